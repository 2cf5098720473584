//! Iceberg tables on an object store and a catalog: loading them, writing and reading their
//! data files, and committing snapshots.
//!
//! Depends on the ports and the config.

mod as_of;
pub mod base64;
mod change_capture;
mod column;
mod data_file;
mod deletes;
mod history;
mod history_gaps;
mod interventions;
mod json;
mod keying;
mod lake;
mod notice;
mod owner;
mod scan;
mod snapshot;
mod swapping;
mod table;
mod thresholds;
mod versioned;

pub use as_of::as_of;
pub use change_capture::{
    FIRST_SOURCE_PROPERTY, FollowedTypes, POSITION, SOURCE, SOURCE_PARTS, push_padded, source_name,
    split_position, timed_position,
};
pub use column::{
    ARRIVED_AT, JSON_DOC, RESCUED, arrow_field, arrow_schema, column_by_id, field_at, only_fields,
    retyped_property, with_columns, with_fields, with_views,
};
pub use data_file::{
    Bounds, EncodedFile, FULL_FILE_ENDING, FileEntry, Partition, PartitionRows, Rewriting,
    Rewritten, RowGroup, can_splice, conform, decode_file, encode_file, encode_rows, read_content,
    read_file, row_groups, sorted, splice_file, split_by_partition, store_rows,
};
pub use deletes::{
    DeleteFile, DeleteFiles, Deletes, MAX_POSITIONS_PER_FILE, ReadDeletes, Removal,
    equality_deletes, position_deletes,
};
pub use history::{
    Completeness, EVENT_TIME_PROPERTY, KEEP_SNAPSHOTS_PROPERTY, NO_WATERMARK, SnapshotInfo,
    VIEW_PROPERTY,
};
pub use interventions::{DroppedTables, HELD_UNTIL_PROPERTY};
pub use json::{write_json, write_json_row};
pub use keying::{Keeps, Keying};
pub use lake::{CONCURRENT_REQUESTS, Lake};
pub use scan::{ChangeKind, FileChange, ROW_ID, lineage_fields};
pub use snapshot::{
    LiveFile, SnapshotUpdate, by_partition, files_of_all, is_cluttered, merge_groups, named_files,
    outlines_of_all,
};
pub use swapping::{IfDamaged, try_swaps, until_swapped};
pub use table::{Table, metadata_number};
pub use thresholds::Thresholds;
pub use versioned::{Versioned, from_json, to_json, to_property};
