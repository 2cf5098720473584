//! Takes a batch into the index: finds or pays for its vectors, then writes it.

use std::collections::{BTreeMap, BTreeSet};

use tidemark_ports::{Error, IndexEntry};

use crate::batch::{self, Batch};
use crate::copies::Copies;
use crate::dead_letters::DeadLetters;
use crate::digest::Digest;
use crate::embedding::{Calls, Embedded};
use crate::lead_in::own_text;
use crate::lease::Stop;
use crate::row::{row_of, text_digest};
use crate::run::Run;
use crate::state::{Condition, Generation, Rows};
use crate::{Progress, backoff};

impl Run<'_> {
    /// On success every chunk is written or a dead letter. The caller then updates the lease.
    /// `toward` is the snapshot of the step that the batch is part of.
    pub(crate) async fn deliver(
        &mut self,
        generation: &Generation,
        toward: Option<i64>,
        mut batch: Batch,
    ) -> Result<(), Stop> {
        if batch.is_empty() {
            return Ok(());
        }
        let name = &generation.name;
        self.lease.carry_on().await?;
        // Writing to a missing index would make one with the wrong mapping.
        if !self.indexer.search_index.exists(name).await? {
            return Err(Stop::IndexLost);
        }
        let dead_letters = DeadLetters::new(&self.indexer.lake, name);
        if generation.recipe.model == self.indexer.embedder.model() {
            let (mut refused, mut owed) = (BTreeSet::new(), Rows::new());
            for entries in batch.entries.chunks_mut(batch::CHUNKS) {
                refused.extend(self.add_vectors(entries).await?);
            }
            for IndexEntry { chunk, .. } in batch.entries.iter().filter(|it| it.vector.is_none()) {
                if refused.contains(&text_digest(chunk)) {
                    dead_letters.add(chunk, "the embedding model refused the text", true).await?;
                    self.report.dead_letters += 1;
                } else if let Some(row) = row_of(&chunk.id) {
                    *owed.entry(row).or_default() += 1;
                }
            }
            self.owe_vectors(name, owed).await?;
        } else if !batch.entries.is_empty() {
            self.record(name, |generation| generation.condition = Condition::LacksVectors).await?;
        }

        let Copies { unwanted, superseded } = self.find_copies(generation, &batch, toward).await?;
        self.lease.announce(batch.writes(name), toward).await?;
        self.write(name, unwanted, batch.entries, &dead_letters).await?;
        if !superseded.is_empty() {
            self.write(name, superseded, Vec::new(), &dead_letters).await?;
        }
        self.lease.writes_were_answered();
        Ok(())
    }

    /// Gives the texts that the model refused. In an outage, only kept vectors are added.
    async fn add_vectors(&mut self, entries: &mut [IndexEntry]) -> Result<Vec<Digest>, Stop> {
        let indexer = self.indexer;
        let digests: Vec<Digest> = entries.iter().map(|entry| text_digest(&entry.chunk)).collect();
        let mut vectors = indexer.kept.find(&digests).await?;

        let mut seen: BTreeSet<Digest> = vectors.keys().copied().collect();
        let texts = entries.iter().map(|entry| own_text(&entry.chunk.text));
        let missing: Vec<_> =
            digests.iter().copied().zip(texts).filter(|(digest, _)| seen.insert(*digest)).collect();
        let calls = Calls::new(indexer);
        let on_progress = self.on_progress;
        let on_each = || on_progress(Progress::Embedded);
        let asked = if self.outage.is_some() { &[] } else { &missing[..] };
        let Embedded { vectors: paid, refused, outage, error } =
            calls.embed_all(asked, self.lease.deadline(), &on_each).await;
        self.outage = self.outage.take().or(outage);

        indexer.kept.keep(&paid).await?;
        self.report.embedded += paid.len() as u64;
        let lengths: BTreeMap<_, _> =
            missing.iter().map(|(id, text)| (id, text.chars().count())).collect();
        self.report.embedded_characters +=
            paid.iter().map(|(id, _)| lengths[id] as u64).sum::<u64>();
        error.map_or(Ok(()), Err)?;
        if self.outage.is_none() && paid.len() + refused.len() < missing.len() {
            return Err(Stop::OutOfTime);
        }
        self.lease.renew_if_due().await?;
        if !paid.is_empty() {
            indexer.kept.merge_small_segments().await?;
        }

        let paid_count = paid.len();
        vectors.extend(paid);
        for (entry, digest) in entries.iter_mut().zip(&digests) {
            entry.vector = vectors.get(digest).cloned();
        }
        let with_vector = entries.iter().filter(|entry| entry.vector.is_some()).count();
        self.report.reused += (with_vector - paid_count) as u64;
        Ok(refused)
    }

    /// Sends the items that failed again, for as long as some get through.
    async fn write(
        &mut self,
        generation: &str,
        mut deletes: Vec<String>,
        mut puts: Vec<IndexEntry>,
        dead_letters: &DeadLetters<'_>,
    ) -> Result<(), Stop> {
        let mut fruitless = 0;
        loop {
            let unwritten = self.indexer.search_index.write(generation, &deletes, &puts).await?;
            let mut unwritten: BTreeMap<_, _> =
                unwritten.iter().map(|item| (item.id.as_str(), item)).collect();
            let sent = (deletes.len(), puts.len());
            deletes.retain(|id| unwritten.contains_key(id.as_str()));
            puts.retain(|entry| unwritten.contains_key(entry.chunk.id.as_str()));
            self.report.deleted += (sent.0 - deletes.len()) as u64;
            self.report.written += (sent.1 - puts.len()) as u64;

            for IndexEntry { chunk, .. } in &puts {
                let item = unwritten[chunk.id.as_str()];
                if item.permanent {
                    dead_letters.add(chunk, &item.cause, false).await?;
                    self.report.dead_letters += 1;
                    unwritten.remove(chunk.id.as_str());
                }
            }
            puts.retain(|entry| unwritten.contains_key(entry.chunk.id.as_str()));

            let Some(example) = unwritten.values().next() else { return Ok(()) };
            fruitless = if unwritten.len() < sent.0 + sent.1 { 0 } else { fruitless + 1 };
            if fruitless == backoff::MAX_FRUITLESS_ATTEMPTS {
                let (count, cause) = (unwritten.len(), &example.cause);
                return Err(Error::failed(format!(
                    "{generation} did not take {count} chunks: {cause}"
                ))
                .into());
            }
            backoff::pause(self.indexer.lake.clock(), fruitless).await;
        }
    }
}
