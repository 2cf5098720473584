//! The traits behind which all I/O sits, and the plain types that cross them.
//!
//! Depends on no other crate of ours.

mod catalog;
mod clock;
mod document_store;
mod doorbell;
mod embedder;
mod error;
mod input_file;
mod lake_root;
mod language;
mod lock;
mod object_store;
mod schema_registry;
mod search_index;
mod stream;
mod workers;

pub use catalog::{Catalog, CatalogMode, Pointer, ServiceJobs, TableName};
pub use clock::{Clock, SystemClock, rfc3339};
pub use document_store::{Content, DocumentStore, File};
pub use doorbell::Doorbell;
pub use embedder::{Embedder, Embedding, EmbeddingModel};
pub use error::{Context, Error, ErrorKind, Result, with_causes};
pub use input_file::{InputFile, InputStore, ListedInput, MemoryFile};
pub use lake_root::{admit_unsuitable, suits_other_engines};
pub use language::Language;
pub use lock::lock;
pub use object_store::{Listed, Object, ObjectStore, file_name};
pub use schema_registry::{RegisteredSchema, SchemaId, SchemaRegistry};
pub use search_index::{
    Chunk, IndexEntry, IndexQuery, RankBy, ScoredChunk, SearchIndex, TagFilter, Unwritten,
};
pub use stream::{Page, Sequence, Shard, Start, Stream, StreamInfo, StreamRecord};
pub use workers::Workers;
