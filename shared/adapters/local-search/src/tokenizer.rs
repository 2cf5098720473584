//! The model's own tokenizer, as its `tokenizer.json` defines it.

use std::fs;

use tidemark_ports::{Context, Result};

use crate::hub::{HubFile, unreadable};
use crate::model::WEIGHTS;

const DEFINITION: HubFile = HubFile {
    path: "tokenizer.json",
    sha256: Some("da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0"),
    ..WEIGHTS
};

pub struct Tokenizer(tokenizers::Tokenizer);

impl Tokenizer {
    /// The default model's. Downloads its file, unless that is in the cache.
    pub async fn load() -> Result<Self> {
        let path = DEFINITION.fetch().await?;
        Self::parse(&fs::read(&path).context(unreadable(&path))?).context(unreadable(&path))
    }

    pub(crate) fn parse(json: &[u8]) -> tokenizers::Result<Self> {
        let mut tokenizer = tokenizers::Tokenizer::from_bytes(json)?;
        // The file may cut and pad every text to one length, but no text may lose its end.
        tokenizer.with_truncation(None)?.with_padding(None);
        Ok(Self(tokenizer))
    }

    /// With the markers that the model expects at the start and the end.
    pub fn token_ids(&self, text: &str) -> Result<Vec<u32>> {
        Ok(self.0.encode_fast(text, true).context("tokenizing")?.get_ids().to_vec())
    }
}
