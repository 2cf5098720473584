//! The embedded side of search: a small model run in process, and tantivy with 8-bit vectors.
//!
//! Depends on the ports and on `words`.

mod analysis;
mod batching;
mod graph;
mod graph_files;
mod hub;
mod ideographs;
mod layout;
mod model;
mod nearest;
mod tantivy_index;
mod tokenizer;
mod vectors;

pub use model::LocalModel;
pub use tantivy_index::TantivyIndex;
pub use tokenizer::Tokenizer;
