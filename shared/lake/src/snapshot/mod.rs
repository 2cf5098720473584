//! Reads a snapshot's manifests, and produces new snapshots.

mod live_files;
mod producer;
mod summary;

pub use live_files::LiveFile;
pub(crate) use live_files::{ManifestCache, files_of_all};
pub use producer::SnapshotUpdate;
