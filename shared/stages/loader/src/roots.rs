//! The folders that have been loaded. A file's `path` starts at the outermost of them, so it stays
//! the same when the file or a subfolder is loaded alone.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use tidemark_lake::{IfDamaged, Lake, Versioned};
use tidemark_ports::{Result, TableName, file_name};
use tidemark_receipts::Source;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Roots {
    /// Each ends in `/`.
    folders: BTreeSet<String>,
}

impl Versioned for Roots {
    const VERSION: u32 = 1;
}

impl Roots {
    pub(crate) async fn read(lake: &Lake, table: &TableName) -> Result<Self> {
        Ok(lake.get_json(&url(lake, table)).await?.map(|(saved, _)| saved).unwrap_or_default())
    }

    pub(crate) async fn add(lake: &Lake, table: &TableName, folder: &str) -> Result<()> {
        if key(folder).is_some() {
            return Ok(());
        }
        let add = async |stored: Option<Self>| {
            let mut roots = stored.unwrap_or_default();
            let is_new = roots.below(folder).is_none() && roots.folders.insert(folder.to_owned());
            Ok((is_new.then_some(roots), ()))
        };
        lake.update_json(&url(lake, table), IfDamaged::StartAgain, add).await
    }

    /// An object's is its key, since the function knows no folder.
    pub(crate) fn path<'a>(&self, id: &'a str) -> &'a str {
        key(id).or_else(|| self.below(id)).unwrap_or_else(|| file_name(id))
    }

    fn below<'a>(&self, name: &'a str) -> Option<&'a str> {
        let mut cuts = name.match_indices('/').map(|(at, _)| name.split_at(at + 1));
        cuts.find(|(folder, _)| self.folders.contains(*folder)).map(|(_, rest)| rest)
    }
}

fn key(name: &str) -> Option<&str> {
    Some(name.strip_prefix("s3://")?.split_once('/')?.1)
}

fn url(lake: &Lake, table: &TableName) -> String {
    Source::Documents.url(lake, &format!("roots/{table}.json"))
}
