//! Parquet data files: splitting rows by partition, encoding with statistics, and reading.

mod chunks;
mod conform;
mod encode;
mod entry;
mod parquet_file;
mod partition;
mod read;
mod repeats;
mod rewrite;
mod row_groups;
mod splice;
mod statistics;
mod transform;

pub use conform::conform;
pub use encode::{EncodedFile, encode_file, encode_rows, sorted, store_rows};
pub use entry::FileEntry;
pub use parquet_file::decode_file;
pub use partition::{Partition, PartitionRows, split_by_partition};
pub(crate) use read::ROWS_PER_BATCH;
pub use read::{read_content, read_file};
pub use rewrite::{FULL_FILE_ENDING, Rewriting, Rewritten};
pub use row_groups::{Bounds, RowGroup, row_groups};
pub use splice::{can_splice, splice_file};
