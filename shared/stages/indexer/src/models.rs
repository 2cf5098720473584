//! Gives each index the embedding model that it names.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use tidemark_config::IndexConfig;
use tidemark_ports::{Error, Result, lock};

use crate::Indexer;
use crate::state::{Condition, Generation};

/// An indexer for each name that was asked for, so that a model is loaded once.
#[derive(Default)]
pub(crate) struct Models(Mutex<BTreeMap<String, Arc<Indexer>>>);

impl Indexer {
    /// The indexer that writes this index, if it names a model.
    pub(crate) async fn for_index(&self, index: &IndexConfig) -> Result<Option<Arc<Self>>> {
        let Some(name) = &index.model else { return Ok(None) };
        let about = |error: Error| error.about(format_args!("[[index]] {}: model", index.name));
        self.for_model(name.trim()).await.map(Some).map_err(about)
    }

    /// The indexer whose query vectors go with this generation's, if that is another one.
    /// It goes by the generation, since the config may name a model that is not synced yet.
    pub(crate) async fn for_generation(
        &self,
        generation: &Generation,
    ) -> Result<Option<Arc<Self>>, String> {
        let model = &generation.recipe.model;
        let outdated = format!("still holds vectors of {}", model.name);
        if generation.condition == Condition::LacksVectors {
            return Err(outdated);
        }
        if *model == self.embedder.model() {
            return Ok(None);
        }
        match self.for_model(&model.name).await {
            Ok(indexer) if indexer.embedder.model() == *model => Ok(Some(indexer)),
            Ok(_) => Err(format!("{outdated}, whose files have changed")),
            Err(error) => Err(format!("{outdated}, which cannot be used ({error})")),
        }
    }

    async fn for_model(&self, name: &str) -> Result<Arc<Self>> {
        if let Some(known) = lock(&self.models.0).get(name) {
            return Ok(known.clone());
        }
        let embedder = self.embedder.sibling(name).await?;
        let indexer = Arc::new(Self::new(self.lake.clone(), embedder, self.search_index.clone()));
        Ok(lock(&self.models.0).entry(name.to_owned()).or_insert(indexer).clone())
    }
}
