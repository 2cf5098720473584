//! Each kind of input, trimmed against its chain of receipts so that no record counts twice.

mod backfill;
mod closing;
mod creations;
mod documents;
mod drain;
mod file;
mod file_identity;
mod file_part;
mod file_prefix;
mod gathering;
mod lambda_event;
mod left_out;
mod past;
mod replay;
mod shard;
mod stream_identity;
mod taken_files;

pub use backfill::Backfill;
pub use documents::{DocumentChain, DocumentRecord, UnreadableFile};
pub use drain::Drain;
pub use lambda_event::KinesisEvent;
pub use left_out::forget_reader;
pub use past::{PastRecord, Rewritten};
pub use replay::LetterId;
pub(crate) use replay::Letters;
pub(crate) use shard::Shards;
pub use taken_files::TakenFiles;
