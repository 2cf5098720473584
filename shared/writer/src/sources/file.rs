use std::io::Read;

use bytes::Bytes;
use jiff::Timestamp;
use tidemark_ports::{Result, TableName};
use tidemark_receipts::{Coverage, FileProgress, TableProgress};
use xxhash_rust::xxh3::Xxh3;

use super::file_identity::{KnownFile, digest_text, identify};
use super::lines::{Line, Lines};
use crate::batch::{Draft, Inputs, MAX_BATCH_BYTES};
use crate::{Outcome, Writer};

const MAX_BATCH_LINES: usize = 200_000;

/// A file of JSON Lines that can be read more than once.
pub trait InputFile: Sync {
    /// The same however the user spells its path.
    fn name(&self) -> &str;

    fn open(&self) -> Result<Box<dyn Read + Send + '_>>;
}

impl Writer {
    /// Writes the lines that each table has not had yet.
    pub async fn ingest(&self, file: &dyn InputFile) -> Result<Outcome> {
        let mut outcome = Outcome::default();
        // After a race with another process, the file's own content must say again where it stands.
        while let Some(mut known) = identify(&self.lake, file).await? {
            self.forget_dropped_tables(&mut known.progress).await?;
            let is_done = known.is_unchanged
                && known.progress.reached_end
                && self.least_had(&known.progress) == known.progress.length;
            if is_done {
                if outcome.records == 0 {
                    tracing::info!(
                        "{} adds nothing: its content was ingested before, as {}; `tidemark dead-letters replay` tries refused lines again",
                        file.name(),
                        known.progress.name
                    );
                }
                break;
            }
            if self.ingest_rest(file, known, &mut outcome).await? {
                break;
            }
        }
        Ok(outcome)
    }

    /// False if another writer got in first.
    async fn ingest_rest(
        &self,
        file: &dyn InputFile,
        known: KnownFile,
        outcome: &mut Outcome,
    ) -> Result<bool> {
        let KnownFile { chain, mut head, mut progress, .. } = known;
        let mut lines = Lines::open(file, progress.entries.values().copied().collect())?;
        let (mut hasher, mut length) = (Xxh3::new(), 0);
        let mut pending: Vec<Line> = Vec::new();
        loop {
            let mut bytes: usize = pending.iter().map(|line| line.raw.len()).sum();
            while bytes < MAX_BATCH_BYTES
                && pending.len() < MAX_BATCH_LINES
                && let Some(line) = lines.next()?
            {
                bytes += line.raw.len();
                pending.push(line);
            }
            let inputs = FileInputs {
                name: file.name(),
                lines: &pending,
                progress: &progress,
                arrived_at: self.lake.clock().now(),
            };
            let draft = self.draft(&chain.source, &inputs).await?;
            for line in pending.drain(..draft.taken) {
                hasher.update(&line.raw);
                length += line.raw.len() as u64;
            }
            progress.reached_end = pending.is_empty() && lines.is_at_end()?;
            if draft.outcome.records == 0 && !progress.reached_end {
                continue;
            }
            if length >= progress.length {
                (progress.name, progress.length, progress.digest) =
                    (file.name().to_owned(), length, digest_text(&hasher));
            }
            self.advance(&mut progress, &draft, length);
            head = chain
                .append(
                    &self.lake,
                    head.as_ref(),
                    draft.receipt(self, Coverage::File(progress.clone())),
                )
                .await?;
            if head.is_some() {
                outcome.add(&draft.outcome);
            }
            if head.is_none() || progress.reached_end {
                return Ok(head.is_some());
            }
        }
    }

    fn advance(&self, progress: &mut FileProgress, draft: &Draft, length: u64) {
        for entry in &self.entries {
            let had = progress.entries.entry(entry.name.clone()).or_default();
            *had = length.max(*had);
        }
        for (table, write) in &draft.tables {
            let before = progress.tables.get(table).map(|had| had.greatest_event_time);
            let greatest_event_time =
                write.event_times.greatest.max(before.unwrap_or(Timestamp::MIN));
            progress.tables.insert(
                table.clone(),
                TableProgress { uuid: write.uuid.clone(), length, greatest_event_time },
            );
        }
    }

    fn least_had(&self, progress: &FileProgress) -> u64 {
        self.entries
            .iter()
            .map(|entry| progress.entries.get(&entry.name).copied().unwrap_or(0))
            .min()
            .unwrap_or(0)
    }

    /// A table that was dropped, and perhaps made again, has not had the file.
    async fn forget_dropped_tables(&self, progress: &mut FileProgress) -> Result<()> {
        for (name, had) in progress.tables.clone() {
            if let Some(entry) = self.config.entry_for(&name)
                && self
                    .tables
                    .current(&self.lake, &name)
                    .await?
                    .is_none_or(|table| table.uuid() != had.uuid)
            {
                progress.tables.remove(&name);
                progress.entries.remove(&entry.name.to_string());
            }
        }
        Ok(())
    }
}

struct FileInputs<'a> {
    name: &'a str,
    lines: &'a [Line],
    progress: &'a FileProgress,
    arrived_at: Timestamp,
}

impl Inputs for FileInputs<'_> {
    fn count(&self) -> usize {
        self.lines.len()
    }

    fn data(&self, index: usize) -> &Bytes {
        &self.lines[index].data
    }

    fn arrived_at(&self, _: usize) -> Timestamp {
        self.arrived_at
    }

    fn describe(&self, index: usize) -> String {
        format!("{}:{}", self.name, self.lines[index].number)
    }

    fn is_for_entry(&self, index: usize, entry: &str) -> bool {
        self.lines[index].content_end > self.progress.entries.get(entry).copied().unwrap_or(0)
    }

    fn is_for_table(&self, index: usize, table: &TableName) -> bool {
        self.progress.tables.get(table).is_none_or(|had| self.lines[index].content_end > had.length)
    }
}
