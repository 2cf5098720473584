//! A folder and SQLite behind the ports, so that a laptop runs the handlers that Lambda runs.
//!
//! Depends on the ports and the lake.

mod folder_store;
mod folders;
mod local_file;
mod sqlite_catalog;

use std::path::Path;
use std::sync::{Arc, Once};

use tidemark_lake::Lake;
use tidemark_ports::{Error, Result, SystemClock, admit_unsuitable, suits_other_engines};

pub use folder_store::FolderStore;
pub use local_file::LocalFile;
pub use sqlite_catalog::SqliteCatalog;

const SCHEME: &str = "file://";
const CATALOG_FILE: &str = "catalog.db";

/// Opens the lake in a folder, and makes it if need be.
pub fn lake(folder: &Path) -> Result<Lake> {
    check_path(folder)?;
    let root = root(folder)?;
    let catalog = SqliteCatalog::open(&Path::new(&root[SCHEME.len()..]).join(CATALOG_FILE))?;
    Ok(Lake::new(&root, Arc::new(FolderStore), Arc::new(catalog), Arc::new(SystemClock)))
}

pub fn holds_lake(folder: &Path) -> bool {
    folder.join(CATALOG_FILE).metadata().is_ok_and(|catalog| catalog.len() > 0)
}

/// Goes by the path that the tables will record: from the root, and with links followed.
fn check_path(folder: &Path) -> Result<()> {
    let absolute = std::path::absolute(folder).unwrap_or_else(|_| folder.to_owned());
    let resolved = absolute.ancestors().find_map(|existing| {
        Some(existing.canonicalize().ok()?.join(absolute.strip_prefix(existing).ok()?))
    });
    let path = resolved.unwrap_or(absolute).display().to_string();
    if !suits_other_engines(&path) {
        let warning = admit_unsuitable(&path, folder.join(CATALOG_FILE).exists())?;
        // One command opens its lake several times.
        static WARNED: Once = Once::new();
        WARNED.call_once(|| tracing::warn!("{warning}"));
    }
    Ok(())
}

/// The URL of a lake's folder, which it makes if need be.
pub fn root(folder: &Path) -> Result<String> {
    let unusable = |why: &dyn std::fmt::Display| {
        Error::config(format!(
            "cannot keep a lake in {}: {why}; choose another with --lake",
            folder.display()
        ))
    };
    let path = std::fs::create_dir_all(folder)
        .and_then(|()| folder.canonicalize())
        .map_err(|error| unusable(&error))?;
    Ok(format!("{SCHEME}{}", path.to_str().ok_or_else(|| unusable(&"its path is not UTF-8"))?))
}
