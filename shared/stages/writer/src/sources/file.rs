use std::sync::Arc;

use futures::future::{Either, LocalBoxFuture};
use futures::stream::{self, FuturesOrdered};
use futures::{FutureExt, StreamExt};
use jiff::{SignedDuration, Timestamp};
use tidemark_formats::RecordFile;
use tidemark_ports::{Context, Result};
use tidemark_receipts::{Coverage, FileProgress, Head, TableProgress};

use super::file_identity::{KnownFile, identify};
use super::file_part::FilePart;
use super::gathering::{Gathering, Reach};
use crate::batch::{Draft, Prepared, Room, Turn};
use crate::{Outcome, Writer};

/// One core reads the file, and cannot feed more than these. Each takes about 50 MB.
const MAX_CORES: usize = 16;
/// No time zone explains an event time that is further ahead.
const MAX_LEAD: SignedDuration = SignedDuration::from_hours(24);

type Queue<T> = FuturesOrdered<LocalBoxFuture<'static, Result<T>>>;

/// The work on a file that is under way. Its parts become rows side by side, are gathered in order,
/// are stored side by side, and are appended to the chain in order.
#[derive(Default)]
struct UnderWay {
    preparing: Queue<(FilePart, Vec<Prepared>)>,
    gathering: Gathering,
    storing: Queue<(Draft, Reach)>,
}

impl Writer {
    /// Writes the records that each table has not had yet.
    pub async fn ingest(&self, file: &RecordFile) -> Result<Outcome> {
        let mut outcome = Outcome::default();
        let head = self.reading(None)?.ingest_new_records(file, false, &mut outcome).await?;
        if let Some((progress, _)) = head.filter(|_| outcome.records == 0) {
            tracing::info!(
                "{} adds nothing: its content was ingested before, as {}. If it left dead letters, `tidemark dead-letters replay` tries them again",
                file.name(),
                progress.name
            );
        }
        Ok(outcome)
    }

    /// Says how far the file's chain then is, and since when, if it has one.
    pub(super) async fn ingest_new_records(
        &self,
        file: &RecordFile,
        is_in_backfill: bool,
        outcome: &mut Outcome,
    ) -> Result<Option<(FileProgress, Timestamp)>> {
        let former = self.as_ingested_before(file).await?;
        let file = former.as_ref().unwrap_or(file);
        // After a race with another process, the file's own content must say again where it stands.
        while let Some(mut known) = identify(&self.lake, file).await? {
            self.forget_dropped_tables(&mut known.progress).await?;
            known.progress.is_in_backfill = is_in_backfill;
            let (progress, had) = (&known.progress, self.least_had(&known.progress));
            let is_done = match known.older_copy_ends {
                Some(length) => had >= length,
                None => known.is_unchanged && progress.reached_end && had == progress.length,
            };
            if is_done || self.ingest_rest(file, &mut known, outcome).await? {
                return Ok(known.head.map(|head| (known.progress, head.receipt.written_at)));
            }
        }
        Ok(None)
    }

    /// The file as an earlier release read it, if tables have rows of that. They must not get them twice.
    async fn as_ingested_before(&self, file: &RecordFile) -> Result<Option<RecordFile>> {
        let Some(former) = file.as_packed_lines()? else { return Ok(None) };
        let Some(mut known) = identify(&self.lake, &former).await? else { return Ok(None) };
        self.forget_dropped_tables(&mut known.progress).await?;
        Ok((!known.progress.tables.is_empty()).then_some(former))
    }

    /// False if another writer got in first.
    async fn ingest_rest(
        &self,
        file: &RecordFile,
        known: &mut KnownFile,
        outcome: &mut Outcome,
    ) -> Result<bool> {
        let mut under_way = UnderWay::default();
        let end = self.keep_busy(file, &mut under_way, known, outcome).await;
        // A thread cannot be stopped, and must not outlive the runtime that it uses.
        futures::join!(under_way.preparing.count(), under_way.storing.count());
        end
    }

    async fn keep_busy(
        &self,
        file: &RecordFile,
        under_way: &mut UnderWay,
        known: &mut KnownFile,
        outcome: &mut Outcome,
    ) -> Result<bool> {
        let UnderWay { preparing, gathering, storing } = under_way;
        let had = Arc::new(known.progress.clone());
        let mut records = file.records(known.endings, had.entries.values().copied().collect())?;
        let (mut turns, mut has_more, mut failure) = (Turn::default(), true, None);
        // With one job more than there are cores, none is idle while it waits for an earlier one.
        let cores = self.cores.map_or(1, |cores| cores.get().min(MAX_CORES));
        let at_once = cores + usize::from(cores > 1);
        loop {
            while has_more && failure.is_none() && preparing.len() + storing.len() < at_once {
                let part = FilePart::read(&mut records, &file.layout, had.clone(), &self.lake);
                has_more = part.as_ref().is_ok_and(|part| !part.is_last);
                preparing.push_back(self.start_preparing(part, turns.take_next()));
            }
            let stored = storing.by_ref().map(Either::Left);
            let full =
                match stream::select(stored, preparing.by_ref().map(Either::Right)).next().await {
                    None => return failure.map_or(Ok(true), Err),
                    Some(Either::Left(stored)) => {
                        if !self.append(file, stored?, known, outcome).await? {
                            return Ok(false);
                        }
                        continue;
                    }
                    Some(Either::Right(_)) if failure.is_some() => continue,
                    Some(Either::Right(Ok((part, mut batches)))) => {
                        if batches.iter().any(|batch| gathering.is_outdated(batch)) {
                            batches = part.batches(self, Turn::default()).await?;
                        }
                        gathering.add(&self.lake, &part, batches)?
                    }
                    // What came before the fault still counts.
                    Some(Either::Right(Err(error))) => {
                        failure = Some(error);
                        Vec::from_iter(gathering.close(false))
                    }
                };
            storing.extend(full.into_iter().map(|(batch, reach)| self.start_storing(batch, reach)));
        }
    }

    fn start_preparing(
        &self,
        part: Result<FilePart>,
        turn: Turn,
    ) -> LocalBoxFuture<'static, Result<(FilePart, Vec<Prepared>)>> {
        self.start(move |writer| async move {
            let part = part?;
            let batches = part.batches(&writer, turn).await?;
            Ok((part, batches))
        })
    }

    fn start_storing(
        &self,
        batch: Prepared,
        reach: Reach,
    ) -> LocalBoxFuture<'static, Result<(Draft, Reach)>> {
        self.start(
            move |writer| async move { Ok((writer.store(batch, Room::default()).await?, reach)) },
        )
    }

    /// On a thread of its own, if the writer has cores.
    fn start<T: Send + 'static, Work: Future<Output = Result<T>> + 'static>(
        &self,
        work: impl FnOnce(Self) -> Work + Send + 'static,
    ) -> LocalBoxFuture<'static, Result<T>> {
        let writer = self.clone();
        if self.cores.is_none() {
            return work(writer).boxed_local();
        }
        let runtime = tokio::runtime::Handle::current();
        let thread = tokio::task::spawn_blocking(move || runtime.block_on(work(writer)));
        thread.map(|ended| ended.context("writing a batch")?).boxed_local()
    }

    /// False if another writer got in first.
    async fn append(
        &self,
        file: &RecordFile,
        (draft, reach): (Draft, Reach),
        KnownFile { chain, head, progress, older_copy_ends, .. }: &mut KnownFile,
        outcome: &mut Outcome,
    ) -> Result<bool> {
        progress.reached_end = reach.is_end;
        // A file that has given nothing is not remembered, so a mended transform can have it.
        if head.is_none() && draft.tables.is_empty() && draft.outcome.dead_letters == 0 {
            outcome.add(&draft.outcome);
            return Ok(true);
        } else if draft.outcome.records == 0 && !reach.is_end {
            return Ok(true);
        }
        // An older copy's last blank lines lie where the file has records.
        let length = older_copy_ends.map_or(reach.length, |end| reach.length.min(end));
        if length >= progress.length {
            (progress.name, progress.length, progress.digest) =
                (file.name().to_owned(), length, reach.digest);
        }
        self.advance(progress, &draft, length);
        let covers = Coverage::File(progress.clone());
        *head = draft.append_to(chain, &self.lake, head.as_ref(), covers).await?;
        if let Some(Head { receipt, .. }) = head {
            outcome.add(&draft.outcome);
            for (table, write) in &draft.tables {
                if write.event_times.greatest > receipt.written_at + MAX_LEAD {
                    outcome.tables_with_future_rows.insert(table.clone());
                }
            }
        }
        Ok(head.is_some())
    }

    fn advance(&self, progress: &mut FileProgress, draft: &Draft, length: u64) {
        for entry in self.entries.iter() {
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
