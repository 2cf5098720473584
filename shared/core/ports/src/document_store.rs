use std::collections::BTreeMap;

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;

use crate::Result;

/// Users' documents by name, as they are now. A name is an `s3://` URL or an absolute path.
#[async_trait]
pub trait DocumentStore: Send + Sync {
    /// The names at any depth under `folder`, which ends in `/`. Hidden ones may be left out.
    async fn files_under(&self, folder: &str) -> Result<Vec<String>>;

    /// `None` if there is no such file.
    async fn read(&self, name: &str, max_bytes: u64) -> Result<Option<File>>;
}

pub struct File {
    pub size: u64,
    pub modified_at: Option<Timestamp>,
    /// What its owner has noted on it: an S3 object's `x-amz-meta-` headers, without that prefix.
    pub metadata: BTreeMap<String, String>,
    pub content: Content,
}

pub enum Content {
    Whole(Bytes),
    TooLarge,
    /// In a storage class that has to be restored first.
    Archived,
}
