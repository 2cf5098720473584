//! One module for each command.

pub mod accept_loss;
pub mod alter;
pub mod as_of;
pub mod changes;
pub mod check;
pub mod completions;
pub mod dead_letters;
pub mod describe;
pub mod drain;
pub mod drop_table;
pub mod erase;
pub mod index;
mod index_eval;
pub mod ingest;
pub mod init;
pub mod invoke;
#[cfg(feature = "load")]
pub mod load;
pub mod maintain;
#[cfg(feature = "mcp")]
pub mod mcp;
pub mod rebuild;
pub mod rollback;
pub mod scan;
pub mod search;
#[cfg(feature = "aws")]
pub mod send;
pub mod snapshots;
#[cfg(feature = "sql")]
pub mod sql;
pub mod status;
pub mod tables;
pub mod try_records;
