//! Turns a table's pending changes into new rows and deletes.
//!
//! It reads the `changes`' keys, finds their rows (`look_up`) and what is `remembered` of them, by
//! the key `index` where that covers a file, lets `resolve` decide, and then writes the `rows` that stay and the `removals`.
//!
//! Depends on the pending files and the lake.

mod changes;
mod file_search;
mod forgetting;
mod index;
mod keys;
mod look_up;
mod order;
mod outdated;
mod remembered;
mod removals;
mod resolve;
mod rows;
mod shifts;
mod source_tables;

use std::sync::Arc;

use iceberg::spec::{FormatVersion, Operation};
use jiff::Timestamp;
use tidemark_config::DeleteMode;
use tidemark_lake::{Keeps, Keying, Lake, LiveFile, SnapshotUpdate, Table};
use tidemark_pending::{PendingFiles, Rewriter};
use tidemark_ports::Result;
use tidemark_receipts::ChangeFile;

pub use file_search::KeyCache;
pub use index::{Effort, KeyIndex, purge_key_index, tend_key_index};
pub use outdated::Outdated;
pub use remembered::Remembered;

use changes::Changes;
use file_search::Search;
use index::Probed;
use keys::Keys;
use remembered::Entry;
use resolve::Resolution;

/// What a commit may write to the key index. It must outpace the merges that its changes cause.
const UPKEEP_PER_CHANGE: u64 = 8;
const LEAST_UPKEEP: u64 = 2_000_000;

/// One state of a table that has a key.
pub struct KeyedTable<'a> {
    pub lake: &'a Lake,
    pub table: &'a Table,
    pub keying: &'a Keying,
    pub cache: &'a KeyCache,
    pub pending: &'a PendingFiles<'a>,
    pub rewriter: &'a Rewriter<'a>,
}

pub struct Applied {
    pub rows: u64,
    /// Duplicates, or changes older than what the table had.
    pub ignored: u64,
    /// Files of ours that nothing needs once the update is committed.
    pub spent: Vec<String>,
    /// What the key index needs then.
    pub upkeep: Option<Effort>,
}

impl KeyedTable<'_> {
    /// Adds to `update` what `inputs`, which are in stream order, do to the table.
    pub async fn apply(
        &self,
        inputs: &[ChangeFile],
        update: &mut SnapshotUpdate,
    ) -> Result<Applied> {
        self.apply_over(inputs, None, update).await
    }

    /// As [`KeyedTable::apply`], where the `outdated` must give way to the changes, or go.
    pub async fn apply_over(
        &self,
        inputs: &[ChangeFile],
        outdated: Option<&Outdated<'_>>,
        update: &mut SnapshotUpdate,
    ) -> Result<Applied> {
        let changes = Changes::read(self, inputs).await?;
        let live = self.table.live_files(self.lake, self.table.metadata().current_snapshot_id());
        let live = live.await?;
        let mut remembered = Remembered::of(self.table, self.keying, live.is_empty())?;
        let mut spent = match outdated {
            Some(it) => {
                remembered.forget(self.lake, self.table, &|_, at| (it.has_arrival)(at)).await?
            }
            None => Vec::new(),
        };
        let is_blind = outdated.is_none() && self.can_delete_unseen(&changes);
        let searched = if self.keying.looks_up_rows() && !is_blind { &live[..] } else { &[] };
        let search = self.start_search(&changes.keys, searched, &remembered).await?;
        let earlier = remembered.find(self, &search).await?;
        let mut found = self.look_up(&search, searched, remembered.has_unique_keys).await?;
        outdated.iter().for_each(|outdated| outdated.clear_versions(&mut found));

        let first_source = &changes.sources.first;
        let resolution = if self.keying.looks_up_rows() {
            if changes.has_truncation() {
                self.find_sources(&changes.sources, &mut found).await?;
            }
            let (truncations, order) =
                (remembered.truncations(first_source), remembered.order(self));
            let restarted_after = order.restarted_after();
            let resolution =
                resolve::keep_latest(&changes, &found.rows, &earlier, truncations, order);
            if resolution.order.restarted_after() != restarted_after {
                tracing::warn!(
                    "{}: its source's positions have started again lower; later changes win by their time",
                    self.table.name()
                );
            }
            match is_blind && !live.is_empty() {
                true => self.remove_unseen(&changes, update).await?,
                false => {
                    self.remove(&changes, &resolution, &found, outdated, &live, update).await?
                }
            }
            resolution
        } else {
            resolve::keep_first(&changes, &earlier, self.keying.remember)
        };
        update.added.extend(self.write_rows(&changes, &resolution, &found).await?);

        let watermark = update.completeness.watermark;
        let entry_at = |place: usize| {
            let (change, version) = &resolution.to_remember[place];
            let (event, arrival) = changes.about.times(*change).unwrap_or_default();
            let early = shifts::forgotten_early_by(version, self.keying.remember);
            Entry {
                key: changes.key_bytes(*change),
                version,
                times: (event - early, arrival - early),
            }
        };
        let entries = remembered.batch_of(resolution.to_remember.len(), entry_at)?;
        remembered.note(&resolution.truncations, first_source, &resolution.order);
        let forgets_all =
            first_source.is_none() && resolution.truncations.iter().any(|it| it.version.is_none());
        spent.extend(remembered.add(self, entries, forgets_all, watermark).await?);
        update.properties.extend([remembered.to_property()?]);
        spent.extend(inputs.iter().map(|input| input.url.clone()));

        self.count_late_rows(&changes, &resolution, update);
        update.operation = match update.removed.is_empty() && update.deletes.is_empty() {
            true => Operation::Append,
            false if update.added.is_empty() => Operation::Delete,
            false => Operation::Overwrite,
        };
        Ok(Applied {
            rows: resolution.stays.iter().filter(|stays| **stays).count() as u64,
            ignored: resolution.counts.iter().filter(|counts| !**counts).count() as u64,
            spent,
            upkeep: self.upkeep_after(search, changes.numbers().len() as u64),
        })
    }

    async fn start_search<'k>(
        &self,
        keys: &'k Keys,
        live: &[Arc<LiveFile>],
        remembered: &Remembered,
    ) -> Result<Search<'k>> {
        let files =
            live.iter().map(|it| (it.url(), it.file.file_size_in_bytes(), it.file.record_count()));
        let files = Vec::from_iter(files.chain(remembered.files()));
        let rows: u64 = files.iter().map(|(.., rows)| rows).sum();
        let is_small = rows <= self.lake.thresholds().unindexed_rows;
        let probed = if is_small { Probed::default() } else { self.probe(keys).await? };
        let uncovered =
            files.iter().filter(|(url, bytes, _)| probed.hits_in(url, *bytes).is_none());
        self.cache.keep_only(self.table.name(), uncovered.map(|(url, ..)| *url));
        Ok(Search { keys, probed, rows_searched: 0.into() })
    }

    /// A table whose keys rise with time is searched by its files' bounds, and never needs an index.
    fn upkeep_after(&self, search: Search<'_>, changes: u64) -> Option<Effort> {
        let (searched, thresholds) = (search.rows_searched.into_inner(), self.lake.thresholds());
        let is_due = match search.probed.has_index {
            true => searched + changes > thresholds.unindexed_rows,
            false => searched > thresholds.rows_to_start_index.max(thresholds.unindexed_rows),
        };
        let entries = LEAST_UPKEEP.max(UPKEEP_PER_CHANGE * changes);
        is_due.then_some(Effort {
            starts_index: true,
            is_thorough: false,
            entries,
            until: Timestamp::MAX,
        })
    }

    /// Whether an equality delete of every changed key is right whatever the table holds.
    fn can_delete_unseen(&self, changes: &Changes<'_>) -> bool {
        let metadata = self.table.metadata();
        self.keying.keeps == Keeps::Latest { version_field: None, deletes: DeleteMode::Equality }
            && metadata.format_version() < FormatVersion::V3
            && metadata.partition_specs_iter().all(|spec| spec.fields().is_empty())
            && !changes.has_truncation()
            && changes.numbers().all(|change| changes.about.unchanged(change).is_empty())
    }

    /// A change that is ignored corrects no earlier snapshot, so it is not late.
    fn count_late_rows(
        &self,
        changes: &Changes<'_>,
        resolution: &Resolution,
        update: &mut SnapshotUpdate,
    ) {
        let Some(watermark) = self.table.known_watermark() else {
            return;
        };
        let late = |counts: bool| {
            let all = changes.numbers().zip(&resolution.counts);
            let times = all.filter_map(move |(change, has_counted)| {
                changes.about.times(change).filter(|_| *has_counted == counts)
            });
            times.map(|(event, _)| event).filter(|event| *event <= watermark.as_microsecond())
        };
        let known = &mut update.completeness;
        known.late_rows = known.late_rows.saturating_sub(late(false).count() as u64);
        if known.late_rows == late(true).count() as u64 {
            let since = late(true).min().map(Timestamp::from_microsecond);
            known.late_since = since.map(|time| time.unwrap_or(Timestamp::MIN));
        }
    }
}
