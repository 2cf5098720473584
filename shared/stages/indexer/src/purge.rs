//! Removes the kept embeddings of text that no live row has.

use std::collections::BTreeSet;

use serde::Serialize;
use tidemark_config::IndexConfig;
use tidemark_ports::{Chunk, Error, Result};

use crate::Indexer;
use crate::kept::{ATTEMPTS, KeptEmbeddings};
use crate::row::text_digest;
use crate::state_file::StateFile;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Purged {
    pub purged: usize,
    pub kept: usize,
}

impl Indexer {
    /// All indexes share the embeddings, so `indexes` must be all that the lake has.
    pub async fn purge(&self, indexes: &[IndexConfig]) -> Result<Purged> {
        for name in StateFile::names(&self.lake).await? {
            if indexes.iter().all(|index| index.name != name) {
                return Err(Error::config(format!(
                    "the lake has an index {name:?} that the config lacks, and a purge would take its \
                     embeddings; add its [[index]] entry or, if it is unused, run `tidemark index drop {name} --yes`"
                )));
            }
        }
        let mut counts = Purged::default();
        for _ in 1..ATTEMPTS {
            if self.try_purge(indexes, &mut counts).await.is_ok() {
                return Ok(counts);
            }
        }
        self.try_purge(indexes, &mut counts).await.map(|()| counts)
    }

    async fn try_purge(&self, indexes: &[IndexConfig], counts: &mut Purged) -> Result<()> {
        // Listed before the tables are read, so nothing here is of a row that they do not show yet.
        let mut listings = Vec::new();
        for embeddings in KeptEmbeddings::all(&self.lake).await? {
            listings.push((embeddings.list().await?, embeddings));
        }
        let mut live = BTreeSet::new();
        for index in indexes {
            let keep = |chunk: Chunk| _ = live.insert(text_digest(&chunk));
            self.visit_live_chunks(index, keep).await?;
        }

        counts.kept = 0;
        for (segments, embeddings) in listings {
            for segment in segments {
                let (purged, kept) = embeddings.retain(&segment, &live).await?;
                *counts = Purged { purged: counts.purged + purged, kept: counts.kept + kept };
            }
        }
        Ok(())
    }
}
