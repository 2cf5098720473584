//! Iceberg tables on an object store and a catalog: loading them, writing and reading their
//! data files, and committing snapshots.
//!
//! Depends on the ports and the config.

pub mod base64;
mod column;
mod data_file;
mod history;
mod json;
mod lake;
mod scan;
mod snapshot;
mod table;
mod versioned;

pub use column::{
    ARRIVED_AT, JSON_DOC, RESCUED, arrow_field, arrow_schema, column_by_id, field_at,
};
pub use data_file::{
    EncodedFile, FileEntry, Partition, PartitionRows, Partitions, conform, encode_file, read_file,
    split_by_partition,
};
pub use history::{Completeness, EVENT_TIME_PROPERTY, NO_WATERMARK, SnapshotInfo, as_of};
pub use json::{write_json, write_json_row};
pub use lake::{CONCURRENT_REQUESTS, Lake};
pub use scan::{ChangeKind, FileChange};
pub use snapshot::{LiveFile, SnapshotUpdate};
pub use table::Table;
pub use versioned::{Versioned, from_json, to_json};
