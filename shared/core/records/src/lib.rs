//! Turns records into Arrow rows, with no I/O: unwrap, parse, transform, redact, infer a schema,
//! and fit each value to its column.
//!
//! Depends on the config, and on the lake for its column conventions.

mod cause;
mod cloudwatch;
mod columns;
mod envelope;
pub mod erasure;
mod json;
pub mod limits;
mod redact;
mod retype;
mod schema;
mod transform;
mod unwrap;
mod values;

pub use cause::Cause;
pub use cloudwatch::{LOG_EVENTS, log_events};
pub use columns::{Drift, RowBuilder, Scalar, Slot};
pub use envelope::{
    Evidence, Opened, Opener, Operation, Provenance, Settled, SourceTable, SourceTypes, clock,
    envelope_of, is_unavailable,
};
pub use json::{DocumentId, Documents, Key, Kind, Names, NewObject, Value, push_all};
pub use redact::{Redactor, SECRET_VARIABLE, Secret};
pub use retype::{Retyping, retype_column};
pub use schema::{FieldIds, evolve_schema, evolve_schema_for_text, is_promotion, wider};
pub use transform::{Gates, holds_for, run_steps};
pub use unwrap::{Header, Payload, is_bare_object, is_zlib, unwrap_bare_record, unwrap_record};
pub use values::{Instant, TimeReader, is_ambiguous};
