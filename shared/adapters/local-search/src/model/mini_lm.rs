//! The default model, all-MiniLM-L6-v2.

use rten::ModelOptions;
use tidemark_ports::{Context, EmbeddingModel, Result};

use super::loaded::Loaded;
use super::network::Network;
use super::settings::Settings;
use crate::Tokenizer;
use crate::hub::{HubFile, unreadable};

const NAME: &str = "all-MiniLM-L6-v2";
/// It was trained on no more.
const MAX_TOKENS: usize = 256;

pub(crate) const WEIGHTS: HubFile = HubFile {
    repository: "Xenova/all-MiniLM-L6-v2",
    commit: "751bff37182d3f1213fa05d7196b954e230abad9",
    path: "onnx/model.onnx",
    sha256: Some("759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e"),
};

pub(super) fn model() -> EmbeddingModel {
    EmbeddingModel { name: NAME.into(), dimensions: 384 }
}

pub(super) fn is_named(name: &str) -> bool {
    [NAME, WEIGHTS.repository].iter().any(|known| known.eq_ignore_ascii_case(name))
}

pub(super) async fn load() -> Result<Loaded> {
    let tokenizer = Tokenizer::load().await?;
    let weights = WEIGHTS.fetch().await?;
    let model = ModelOptions::with_all_ops().prepack_weights(true).load_file(&weights);
    let network = Network(model.context(unreadable(&weights))?);
    Ok(Loaded::new(network, tokenizer, Settings { max_tokens: MAX_TOKENS, ..Settings::default() }))
}
