//! Each kind of input, trimmed against its chain of receipts so that no record counts twice.

mod file;
mod file_identity;
mod lambda_event;
mod lines;
mod replay;
mod shard;
mod stream_identity;

pub use file::InputFile;
pub use shard::ShardWriter;
pub(crate) use shard::Shards;
