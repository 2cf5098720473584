//! A model in memory, with the calls that wait for it.

use std::sync::{Arc, Mutex};

use tidemark_ports::{Context, Embedding, Error, Result, lock};
use tokio::sync::oneshot;

use super::files::{ModelFiles, TOKENIZER};
use super::network::Network;
use super::settings::Settings;
use crate::Tokenizer;
use crate::batching::{Encoder, embed_all};

pub(super) struct Loaded {
    network: Network,
    tokenizer: Tokenizer,
    pub settings: Settings,
    waiting: Mutex<Vec<(String, oneshot::Sender<Embedding>)>>,
    /// One run at a time, since the model uses every core. Calls gather meanwhile.
    running: Mutex<()>,
}

impl Loaded {
    pub(super) fn new(network: Network, tokenizer: Tokenizer, settings: Settings) -> Self {
        Self { network, tokenizer, settings, waiting: Mutex::default(), running: Mutex::default() }
    }

    /// With its dimensions. It is tried on a word, so that no index is begun with a model that fails.
    pub(super) fn from_files(files: ModelFiles) -> Result<(Self, usize)> {
        let tokenizer = Tokenizer::parse(&files.tokenizer)
            .map_err(|error| Error::config(format!("cannot use {TOKENIZER}: {error}")))?;
        let loaded = Self::new(Network::load(files.weights)?, tokenizer, files.settings);
        let vectors = loaded.vectors(&[loaded.token_ids("tide")?]).map_err(Error::config)?;
        Ok((loaded, vectors.concat().len()))
    }

    /// Calls that come together are computed together.
    pub(super) async fn embed(self: &Arc<Self>, text: String) -> Result<Embedding> {
        let (reply, answer) = oneshot::channel();
        let is_first = {
            let mut waiting = lock(&self.waiting);
            waiting.push((text, reply));
            waiting.len() == 1
        };
        if is_first {
            let loaded = Arc::clone(self);
            tokio::task::spawn_blocking(move || loaded.answer_waiting());
        }
        answer.await.context("embedding")
    }

    fn answer_waiting(&self) {
        let _running = lock(&self.running);
        let calls = std::mem::take(&mut *lock(&self.waiting));
        embed_all(self, calls, |reply, embedding| _ = reply.send(embedding));
    }
}

impl Encoder for Loaded {
    fn max_tokens(&self) -> usize {
        self.settings.max_tokens
    }

    fn token_ids(&self, text: &str) -> Result<Vec<u32>> {
        match self.settings.lowers_case {
            true => self.tokenizer.token_ids(&text.to_lowercase()),
            false => self.tokenizer.token_ids(text),
        }
    }

    fn vectors(&self, rows: &[Vec<u32>]) -> Result<Vec<Vec<f32>>> {
        let (states, [_, width, dimensions]) =
            self.network.states(rows).context("running the embedding model")?;
        let pool = |(row, states): (&Vec<u32>, &[f32])| {
            self.settings.pooling.direction(&states[..row.len() * dimensions], dimensions)
        };
        Ok(rows.iter().zip(states.chunks_exact(width * dimensions)).map(pool).collect())
    }
}
