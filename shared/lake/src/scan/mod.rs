//! Reads a table's rows, or what changed in them between two snapshots.

mod changes;
mod deletes;

pub use changes::{ChangeKind, FileChange};
