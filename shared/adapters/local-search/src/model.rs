//! An embedding model that runs in process: all-MiniLM-L6-v2, or the one that an index names.

mod files;
mod loaded;
mod mini_lm;
mod network;
mod onnx_graph;
mod pooling;
mod settings;
mod transformer;

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use tidemark_ports::{Context, Embedder, Embedding, EmbeddingModel, Result};
use tokio::sync::OnceCell;

use self::files::ModelFiles;
use self::loaded::Loaded;
pub(crate) use self::mini_lm::WEIGHTS;

/// In hexadecimal.
const DIGEST_LENGTH: usize = 16;

pub struct LocalModel {
    model: EmbeddingModel,
    /// Only the default is known without its files, and waits for its first text to be loaded.
    loaded: OnceCell<Arc<Loaded>>,
    config_folder: PathBuf,
}

impl LocalModel {
    /// The default. The folders of its siblings are found from `config_folder`.
    pub fn new(config_folder: impl Into<PathBuf>) -> Self {
        let config_folder = config_folder.into();
        Self { model: mini_lm::model(), loaded: OnceCell::new(), config_folder }
    }

    async fn loaded(&self) -> Result<&Arc<Loaded>> {
        self.loaded.get_or_try_init(|| async { mini_lm::load().await.map(Arc::new) }).await
    }
}

#[async_trait]
impl Embedder for LocalModel {
    fn model(&self) -> EmbeddingModel {
        self.model.clone()
    }

    fn concurrency(&self) -> usize {
        64
    }

    async fn embed(&self, text: &str) -> Result<Embedding> {
        let loaded = self.loaded().await?;
        loaded.embed(format!("{}{text}", loaded.settings.document_prompt)).await
    }

    async fn embed_query(&self, text: &str) -> Result<Embedding> {
        let loaded = self.loaded().await?;
        loaded.embed(format!("{}{text}", loaded.settings.query_prompt)).await
    }

    /// Its name ends in a digest of its files, so that other weights are another model.
    async fn sibling(&self, name: &str) -> Result<Arc<dyn Embedder>> {
        let config_folder = self.config_folder.clone();
        if mini_lm::is_named(name) && !config_folder.join(name).is_dir() {
            return Ok(Arc::new(Self::new(config_folder)));
        }
        let place = without_digest(name).trim_end_matches('/');
        let files = ModelFiles::read(place, &config_folder).await?;
        let load = move || (files.digest, Loaded::from_files(files));
        let (digest, loaded) = tokio::task::spawn_blocking(load).await.context("loading")?;
        let (loaded, dimensions) = loaded.map_err(|error| error.about(place))?;
        let model = EmbeddingModel { name: format!("{place}@{digest:016x}"), dimensions };
        Ok(Arc::new(Self { model, loaded: OnceCell::from(Arc::new(loaded)), config_folder }))
    }
}

fn without_digest(name: &str) -> &str {
    let is_digest =
        |end: &str| end.len() == DIGEST_LENGTH && end.bytes().all(|it| it.is_ascii_hexdigit());
    name.rsplit_once('@').filter(|(_, end)| is_digest(end)).map_or(name, |(place, _)| place)
}
