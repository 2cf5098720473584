//! all-MiniLM-L6-v2, run in process.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use rten::{Model, ModelOptions};
use rten_tensor::NdTensor;
use rten_tensor::prelude::*;
use rten_text::Tokenizer;
use tidemark_ports::{Context, Embedder, Embedding, EmbeddingModel, Result};

use crate::hub::HubFile;
use crate::ideographs;

const DIMENSIONS: usize = 384;
/// The model was trained on no more, the two marker tokens included.
const MAX_TOKENS: usize = 256;

const WEIGHTS: HubFile = HubFile {
    repository: "Xenova/all-MiniLM-L6-v2",
    commit: "751bff37182d3f1213fa05d7196b954e230abad9",
    path: "onnx/model.onnx",
    sha256: "759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e",
};
const VOCABULARY: HubFile = HubFile {
    path: "tokenizer.json",
    sha256: "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
    ..WEIGHTS
};

/// Downloads and loads the model when it is first asked for a vector.
#[derive(Default)]
pub struct MiniLm {
    loaded: tokio::sync::OnceCell<Arc<Loaded>>,
}

struct Loaded {
    model: Model,
    vocabulary: PathBuf,
}

#[async_trait]
impl Embedder for MiniLm {
    fn model(&self) -> EmbeddingModel {
        EmbeddingModel { name: "all-MiniLM-L6-v2".into(), dimensions: DIMENSIONS }
    }

    /// The model uses every core. A second call tokenizes while the first computes.
    fn concurrency(&self) -> usize {
        2
    }

    async fn embed(&self, text: &str) -> Result<Embedding> {
        let loaded = Arc::clone(self.loaded.get_or_try_init(load).await?);
        let text = text.to_owned();
        tokio::task::spawn_blocking(move || loaded.embed(&text)).await.context("embedding")?
    }
}

async fn load() -> Result<Arc<Loaded>> {
    let vocabulary = VOCABULARY.fetch().await?;
    let weights = WEIGHTS.fetch().await?;
    let model = ModelOptions::with_all_ops().prepack_weights(true).load_file(&weights);
    let model = model.context(unreadable(&weights))?;
    Ok(Arc::new(Loaded { model, vocabulary }))
}

fn unreadable(path: &Path) -> String {
    format!("loading {} (delete it to download it again)", path.display())
}

impl Loaded {
    fn embed(&self, text: &str) -> Result<Embedding> {
        let tokens = self.tokenize(text)?;
        if tokens.len() > MAX_TOKENS {
            return Ok(Embedding::TooLong);
        }
        let states = self.run(tokens).context("running the embedding model")?;

        // The mean over the tokens, scaled to length one.
        let mut sum = vec![0.0; DIMENSIONS];
        for state in states.chunks_exact(DIMENSIONS) {
            sum.iter_mut().zip(state).for_each(|(total, value)| *total += value);
        }
        let length = sum.iter().map(|value| value * value).sum::<f32>().sqrt();
        Ok(Embedding::Vector(sum.into_iter().map(|value| value / length).collect()))
    }

    fn tokenize(&self, text: &str) -> Result<Vec<i32>> {
        thread_local! {
            // A tokenizer cannot cross threads.
            static TOKENIZER: OnceCell<Result<Tokenizer>> = const { OnceCell::new() };
        }
        // BERT's own tokenizer does these two steps, and this one leaves them out.
        let mut text = ideographs::space_out(text);
        text.retain(|character| !is_invisible(character));

        TOKENIZER.with(|cell| {
            let load =
                || Tokenizer::from_file(&self.vocabulary).context(unreadable(&self.vocabulary));
            let tokenizer = cell.get_or_init(load).as_ref().map_err(Clone::clone)?;
            let encoded = tokenizer.encode(&text, None).context("tokenizing")?;
            Ok(encoded.token_ids().iter().map(|id| id.cast_signed()).collect())
        })
    }

    fn run(&self, tokens: Vec<i32>) -> Result<Vec<f32>, Box<dyn std::error::Error>> {
        let shape = [1, tokens.len()];
        let node = |name| self.model.node_id(name);
        let inputs = vec![
            (node("input_ids")?, NdTensor::from_data(shape, tokens).into()),
            (node("attention_mask")?, NdTensor::full(shape, 1).into()),
            (node("token_type_ids")?, NdTensor::full(shape, 0).into()),
        ];
        let [states] = self.model.run_n(inputs, [node("last_hidden_state")?], None)?;
        Ok(NdTensor::<f32, 3>::try_from(states)?.to_vec())
    }
}

fn is_invisible(character: char) -> bool {
    (character.is_control() && !character.is_whitespace())
        || matches!(
            character,
            '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}' | '\u{feff}' | '\u{fffd}'
        )
}
