//! Receipts pass batches from the writer to the committer, exactly once.
//!
//! Each shard or file has a chain of them, numbered from 1. Creating the next one is a batch's
//! only atomic step: files and dead letters that no receipt names do not count.
//!
//! Depends on the ports and the lake.

mod carried;
mod chain;
mod change_file;
mod damage;
mod dead_letter;
mod dead_letter_file;
mod event_times;
mod floor;
mod new_chain;
mod owner;
mod pack;
mod receipt;
mod scrub;
mod source;

pub use carried::Contents;
pub use chain::{Chain, Head};
pub use change_file::{
    Action, ChangeColumns, ChangeColumnsBuilder, ChangeFile, Step, all_optional, keyed_folder,
};
pub use dead_letter::DeadLetter;
pub use dead_letter_file::{DeadLetterFile, UnreplayedLetters};
pub use event_times::EventTimes;
pub use new_chain::{announce_chain, last_announcement};
pub use owner::{POSITIONS_PROPERTY, check_owner};
pub use receipt::{Coverage, FileProgress, Receipt, TableProgress, TableWrite};
pub use source::{ShardKey, Source};
