//! Keeps a search index equal to its table, and searches it.
//!
//! A sync goes `handler` → `sync` → `lease` → `run` → `plan` → `source` → `row` → `chunking` →
//! `batch` → `delivery`, which takes vectors from `kept` or `embedding`. `late_vectors` makes up for an
//! outage of the model. `state` and `vector_debt` are all that it remembers.
//! A search goes `search_function` → `search` → `fusion`.
//!
//! Depends on the ports, the config and the lake, on `records` for times and on `words`, and on no
//! model or search engine.

mod backoff;
mod batch;
mod chunking;
mod copies;
mod cursors;
mod dead_letters;
mod delivery;
mod digest;
mod dropping;
mod embedding;
mod evaluation;
mod filter;
mod filter_tags;
mod fusion;
mod handler;
mod indexer;
mod kept;
mod keywords;
mod lag;
mod late_vectors;
mod lead_in;
mod lease;
mod models;
mod order;
mod outline;
mod pace;
mod place;
mod plan;
mod predecessor;
mod purge;
mod query_vector;
mod recipe;
mod refusals;
mod repair;
mod row;
mod run;
mod search;
mod search_function;
mod search_request;
mod segment;
mod shortfall;
mod source;
mod state;
mod state_file;
mod sync;
mod vector_debt;
mod verify;

pub use chunking::split;
pub use dead_letters::RefusedChunk;
pub use evaluation::Quality;
pub use filter::Filter;
pub use handler::IndexerResponse;
pub use indexer::Indexer;
pub use lag::Lag;
pub use purge::Purged;
pub use refusals::{Refusal, Refusals};
pub use search::{Answer, Hit, Mode, Query, Unanswered};
pub use search_function::HttpResponse;
pub use shortfall::Shortfall;
pub use sync::{Effort, Progress, SyncOptions, SyncReport, SyncStatus, WhenBusy};
pub use verify::Verdict;
