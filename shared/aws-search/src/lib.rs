//! The AWS side of search: Titan Text Embeddings V2, and OpenSearch Serverless.
//!
//! Depends on the ports alone.

mod bulk;
mod collection;
mod connection;
mod layout;
mod titan;

pub use collection::Collection;
pub use titan::Titan;
