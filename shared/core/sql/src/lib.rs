//! SQL over the lake, on DataFusion: a [`Query`] is planned against tables such as [`rows`], an
//! [`Engine`] runs the plan, and [`Columns`] gives its output Iceberg's types.
//!
//! Depends on the lake, the config and the ports.

mod columns;
mod date_function;
mod date_trunc;
mod engine;
mod error;
mod join_order;
mod json_functions;
mod memory;
mod metadata_tables;
mod packed_sort;
mod query;
mod scan;
mod types;
mod viewed_groups;

pub use columns::{Columns, fit};
pub use engine::Engine;
pub use error::{NO_SUCH_COLUMN, error};
pub use metadata_tables::{files, snapshots};
pub use query::{Part, Query, TableRef, Tables};
pub use scan::{rows, rows_in};
pub use types::sql_schema;
