use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// Two embedders with equal models give the same vector for the same text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EmbeddingModel {
    pub name: String,
    pub dimensions: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Embedding {
    /// Of length one, and made from the whole text.
    Vector(Vec<f32>),
    /// The model cannot read this much at once.
    TooLong,
    /// Ask again later, and less often.
    Throttled,
    /// The model says that it will never take this text.
    Refused,
    /// The call failed for this cause, which may lie in the text or in the model.
    Failed(String),
}

#[async_trait]
pub trait Embedder: Send + Sync {
    /// Costs nothing: it neither loads nor calls the model.
    fn model(&self) -> EmbeddingModel;

    /// The most calls that are worth having in flight.
    fn concurrency(&self) -> usize;

    async fn embed(&self, text: &str) -> Result<Embedding>;

    /// Some models must be told that a text is a query and not a document.
    async fn embed_query(&self, text: &str) -> Result<Embedding> {
        self.embed(text).await
    }

    /// Another model from the same place, by an index's `model` or by an [`EmbeddingModel`]'s name.
    async fn sibling(&self, name: &str) -> Result<Arc<dyn Embedder>> {
        Err(Error::config(format!("there is no model {name:?}")))
    }
}
