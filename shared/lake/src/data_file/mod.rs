//! Parquet data files: splitting rows by partition, encoding with statistics, and reading.

mod conform;
mod encode;
mod entry;
mod partition;
mod read;
mod statistics;

pub use conform::conform;
pub use encode::{EncodedFile, encode_file};
pub use entry::FileEntry;
pub use partition::{Partition, PartitionRows, Partitions, split_by_partition};
pub use read::read_file;
