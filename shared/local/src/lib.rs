//! A folder and SQLite behind the ports, so that a laptop runs the handlers that Lambda runs.
//!
//! Depends on the ports and the lake.

mod folder_store;
mod sqlite_catalog;

use std::path::Path;
use std::sync::Arc;

use tidemark_lake::Lake;
use tidemark_ports::{Error, Result, SystemClock};

pub use folder_store::FolderStore;
pub use sqlite_catalog::SqliteCatalog;

/// Opens the lake in a folder, and makes it if need be.
pub fn lake(folder: &Path) -> Result<Lake> {
    let unusable = |why: &dyn std::fmt::Display| {
        Error::config(format!(
            "cannot keep a lake in {}: {why}; choose another with --lake",
            folder.display()
        ))
    };
    let root = std::fs::create_dir_all(folder)
        .and_then(|()| folder.canonicalize())
        .map_err(|error| unusable(&error))?;
    let root_text = root.to_str().ok_or_else(|| unusable(&"its path is not UTF-8"))?;
    let catalog = SqliteCatalog::open(&root.join("catalog.db"))?;
    Ok(Lake::new(
        &format!("file://{root_text}"),
        Arc::new(FolderStore),
        Arc::new(catalog),
        Arc::new(SystemClock),
    ))
}
