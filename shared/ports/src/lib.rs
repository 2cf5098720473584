//! The traits behind which all I/O sits, and the plain types that cross them.
//!
//! Depends on no other crate of ours.

mod catalog;
mod clock;
mod doorbell;
mod error;
mod object_store;
mod stream;

pub use catalog::{Catalog, Pointer, TableName};
pub use clock::{Clock, SystemClock, rfc3339};
pub use doorbell::Doorbell;
pub use error::{Context, Error, ErrorKind, Result};
pub use object_store::{Object, ObjectStore};
pub use stream::{Page, Sequence, Shard, Start, Stream, StreamInfo, StreamRecord};
