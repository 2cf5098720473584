//! Compares files with the table, and writes the difference.
//!
//! A batch counts only if no other loader has added to the table's chain since before its files
//! were read. So an older state of a file cannot land on a newer one, in whatever order events come.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use futures::{StreamExt, stream};
use jiff::Timestamp;
use tidemark_ports::{DocumentStore, Error, File, Result};
use tidemark_receipts::Source;
use tidemark_writer::{DocumentChain, DocumentRecord, UnreadableFile};

use crate::document::Digests;
use crate::refusals::Refusals;
use crate::roots::Roots;
use crate::{Loaded, Loader, document, rules, table};

const CONCURRENT_READS: usize = 4;
const MAX_BATCH_BYTES: usize = 16 << 20;
const MAX_BATCH_FILES: usize = 5000;
/// Each lost race means that another loader has made progress.
const MAX_LOST_RACES: usize = 20;

/// The table as of the chain's head.
struct Base<'a> {
    chain: DocumentChain<'a>,
    digests: BTreeMap<String, Option<Digests>>,
    refusals: Refusals,
    roots: Roots,
}

#[derive(Default)]
struct Batch {
    files: usize,
    bytes: usize,
    records: Vec<DocumentRecord>,
    unreadable: Vec<UnreadableFile>,
    refusals: Refusals,
    counts: Loaded,
}

impl Loader {
    /// Files that are not reached by `stop_at` are among the failures.
    pub(crate) async fn sync(
        &self,
        store: &dyn DocumentStore,
        names: &BTreeSet<String>,
        stop_at: Timestamp,
        loaded: &mut Loaded,
        progress: &(dyn Fn(usize) + Sync),
    ) -> Result<()> {
        let names: Vec<&str> = names.iter().map(String::as_str).collect();
        let (mut done, mut lost_races) = (0, 0);
        let mut base = self.base().await?;
        while done < names.len() && self.lake.clock().now() < stop_at {
            let progress = |more| progress(done + more);
            let batch = self.read_batch(store, &names[done..], &base, stop_at, &progress).await?;
            let files = batch.files;
            if self.write_batch(batch, &mut base, loaded).await? {
                (done, lost_races) = (done + files, 0);
            } else if lost_races < MAX_LOST_RACES {
                (base, lost_races) = (self.base().await?, lost_races + 1);
            } else {
                return Err(Error::failed(format!(
                    "other loaders wrote to {} first, {MAX_LOST_RACES} times in a row; try again",
                    self.table
                )));
            }
        }
        let too_late =
            |name: &&str| (name.to_string(), Error::failed(format!("no time was left for {name}")));
        loaded.failures.extend(names[done..].iter().map(too_late));
        Ok(())
    }

    pub(crate) async fn commit(&self) -> Result<()> {
        self.committer.commit_for(&Source::Documents, &[self.table.clone()].into()).await.map(drop)
    }

    async fn base(&self) -> Result<Base<'_>> {
        let chain = self.writer.document_chain(&self.table).await?;
        self.commit().await?;
        let since =
            rules::in_force_since(&self.lake, &self.table, &self.config.tables[0], chain.version())
                .await?;
        Ok(Base {
            chain,
            digests: table::digests(&self.lake, &self.table, since).await?,
            refusals: Refusals::read(&self.lake, &self.table).await?,
            roots: Roots::read(&self.lake, &self.table).await?,
        })
    }

    async fn read_batch(
        &self,
        store: &dyn DocumentStore,
        names: &[&str],
        base: &Base<'_>,
        stop_at: Timestamp,
        progress: &(dyn Fn(usize) + Sync),
    ) -> Result<Batch> {
        let mut batch = Batch { refusals: base.refusals.clone(), ..Batch::default() };
        let reads = names
            .iter()
            .take(MAX_BATCH_FILES)
            .map(|name| store.read(name, document::max_bytes(name)));
        let mut reads = stream::iter(reads).buffered(CONCURRENT_READS);
        while let Some(read) = reads.next().await {
            let id = names[batch.files];
            match read {
                Ok(file) => batch.add(id, file, base)?,
                Err(error) => batch.counts.failures.push((id.to_owned(), error)),
            }
            batch.files += 1;
            progress(batch.files);
            if batch.bytes >= MAX_BATCH_BYTES || self.lake.clock().now() >= stop_at {
                break;
            }
        }
        Ok(batch)
    }

    /// False if another loader got in first.
    async fn write_batch(
        &self,
        batch: Batch,
        base: &mut Base<'_>,
        loaded: &mut Loaded,
    ) -> Result<bool> {
        let Batch { records, unreadable, refusals, counts, .. } = batch;
        if !base.chain.write(&records, &mut loaded.outcome).await? {
            return Ok(false);
        }
        // The writer counts a delete as a row.
        loaded.outcome.rows = loaded.outcome.rows.saturating_sub(counts.deleted);
        loaded.deleted += counts.deleted;
        if !base.chain.refuse(unreadable, &mut loaded.outcome).await? {
            return Ok(false);
        }
        if refusals != base.refusals {
            refusals.save(&self.lake, &self.table).await?;
            base.refusals = refusals;
        }
        loaded.unchanged += counts.unchanged;
        loaded.still_unreadable += counts.still_unreadable;
        loaded.failures.extend(counts.failures);
        Ok(true)
    }
}

impl Batch {
    fn add(&mut self, id: &str, file: Option<File>, base: &Base<'_>) -> Result<()> {
        let refused_digest = self.refusals.files.remove(id);
        let Some(file) = file else { return self.delete(id, base) };
        let path = base.roots.path(id);
        let digests = Digests::of(path, &file);
        if base.digests.get(id).and_then(Option::as_ref).is_some_and(|row| digests.are_in(row)) {
            self.counts.unchanged += 1;
            return Ok(());
        }
        let cause = match document::upsert(id, path, &file, &digests, base.chain.version()) {
            Ok(data) => return self.upsert(id, data, base),
            Err(cause) => cause,
        };
        if refused_digest.as_ref() == Some(&digests.digest) {
            self.counts.still_unreadable += 1;
        } else {
            let data = document::original(&file);
            self.bytes += data.len();
            self.unreadable.push(UnreadableFile { source: id.to_owned(), cause, data });
        }
        self.refusals.files.insert(id.to_owned(), digests.digest);
        // The text that the file had is outdated, even though its new text is unknown.
        self.delete(id, base)
    }

    /// A document that the transform leaves out loses its row. One that it fails on keeps it.
    fn upsert(&mut self, id: &str, data: Bytes, base: &Base<'_>) -> Result<()> {
        if base.digests.contains_key(id)
            && let Some(Ok(rows)) = base.chain.transformed(&data)
            && !document::is_among(id, &rows)
        {
            self.delete(id, base)?;
            if rows.is_empty() {
                return Ok(());
            }
        }
        self.bytes += data.len();
        self.records.push(DocumentRecord { source: id.to_owned(), data, skips_transform: false });
        Ok(())
    }

    fn delete(&mut self, id: &str, base: &Base<'_>) -> Result<()> {
        if base.digests.contains_key(id) {
            let data = document::delete(id, base.chain.version())?;
            // A transform that is written for documents may lose a delete, which has no text.
            let rows = base.chain.transformed(&data);
            let skips_transform =
                rows.is_some_and(|rows| !document::is_among(id, &rows.unwrap_or_default()));
            self.records.push(DocumentRecord { source: id.to_owned(), data, skips_transform });
            self.counts.deleted += 1;
        }
        Ok(())
    }
}
