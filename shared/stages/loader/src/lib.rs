//! Makes a keyed table equal to the files in S3 or a folder.
//!
//! A `handler` event or a path only says which files to look at. `sync` reads them from their
//! document store as they are now, and hands the writer a `document` for each that differs from the
//! `table`. No stream is in between, so a document is one row of one batch, whatever its size.
//!
//! Depends on the writer and the committer.

mod document;
mod extract;
mod folders;
mod handler;
mod refusals;
mod roots;
mod rules;
mod sync;
mod table;

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;
use tidemark_committer::Committer;
use tidemark_config::Config;
use tidemark_lake::Lake;
use tidemark_ports::{DocumentStore, Error, Result, TableName};
use tidemark_writer::{Outcome, Secret, Writer};

use crate::folders::is_hidden;
use crate::roots::Roots;

pub use folders::Folders;
pub use handler::Response;
pub use table::implied_table;

/// Any number of loaders may run at once.
pub struct Loader {
    lake: Lake,
    table: TableName,
    config: Arc<Config>,
    writer: Writer,
    committer: Committer,
}

/// `records` counts the files that changed something, and `rows` the documents written.
#[derive(Debug, Default, Serialize)]
pub struct Loaded {
    #[serde(flatten)]
    pub outcome: Outcome,
    pub deleted: u64,
    pub unchanged: u64,
    /// Files that are as unreadable as they were, and have their dead letter.
    pub still_unreadable: u64,
    /// Files that are left as they were, because they could not be fetched.
    #[serde(skip)]
    pub failures: Vec<(String, Error)>,
}

impl Loader {
    pub fn new(lake: Lake, config: &Config, table: TableName, secret: Secret) -> Result<Self> {
        let config = Arc::new(table::config_for(config, &table)?);
        Ok(Self {
            writer: Writer::new(lake.clone(), config.clone(), secret)?,
            committer: Committer::new(lake.clone(), config.clone()),
            lake,
            table,
            config,
        })
    }

    /// The config as it applies to the document table.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The files at or under `paths`, and those that were there when they were last loaded.
    /// The folders among `paths` are remembered, for the documents' relative paths.
    pub async fn files_at(
        &self,
        store: &dyn DocumentStore,
        paths: &[String],
    ) -> Result<BTreeSet<String>> {
        self.commit().await?;
        let loaded = table::digests(&self.lake, &self.table, Timestamp::MIN).await?.into_keys();
        let refused = refusals::Refusals::read(&self.lake, &self.table).await?.files.into_keys();
        let known: BTreeSet<String> = loaded.chain(refused).collect();
        let mut names = BTreeSet::new();
        for path in paths {
            let folder = format!("{}/", path.strip_suffix('/').unwrap_or(path));
            let is_shown = |name: &String| !name.strip_prefix(&folder).is_some_and(is_hidden);
            let files = store.files_under(&folder).await?;
            if !files.is_empty() {
                Roots::add(&self.lake, &self.table, &folder).await?;
            }
            names.extend(files.into_iter().filter(is_shown));
            names.extend(
                known.range(folder.clone()..).take_while(|id| id.starts_with(&folder)).cloned(),
            );
            if *path != folder && (known.contains(path) || store.read(path, 0).await?.is_some()) {
                names.insert(path.clone());
            }
        }
        names.retain(|name| !self.is_in_lake(name));
        Ok(names)
    }

    /// Writes what has changed in these files, and leaves the last commit to the caller.
    /// `progress` hears how many are done.
    pub async fn load(
        &self,
        store: &dyn DocumentStore,
        names: &BTreeSet<String>,
        loaded: &mut Loaded,
        progress: &(dyn Fn(usize) + Sync),
    ) -> Result<()> {
        self.sync(store, names, Timestamp::MAX, loaded, progress).await
    }

    /// `tidemark load .` must not load the lake into itself.
    fn is_in_lake(&self, name: &str) -> bool {
        let root = self.lake.url("");
        name.starts_with(root.strip_prefix("file://").unwrap_or(&root))
    }
}
