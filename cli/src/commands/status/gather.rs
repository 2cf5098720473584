//! The lines of `status --json`.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde_json::{Value, json};
use tidemark_committer::STALE_CHANGES;
use tidemark_config::{Config, IndexConfig};
use tidemark_indexer::{Lag, Refusals};
use tidemark_lake::{Lake, Table, files_of_all};
use tidemark_ports::{Result, TableName, rfc3339};
use tidemark_receipts::{DeadLetterFile, UnreplayedLetters, check_owner};
use tidemark_sources::status::{Pending, SourceStatus, Unread};

use crate::drift::rescued_rows;
use crate::views::Views;

/// A query spends longer opening a file of this size than reading it.
const SMALL_FILE_BYTES: u64 = 1 << 20;
const MAX_LETTER_FILES: usize = 1000;
const CONCURRENT_LETTER_FILES: usize = 16;

pub struct Gathering<'a> {
    pub lake: &'a Lake,
    pub config: &'a Arc<Config>,
    pub sources: &'a [SourceStatus],
    pub now: Timestamp,
}

/// `needs_action` is false for a table that the config no longer writes.
pub fn loss(about: impl ToString, loss: impl ToString, needs_action: bool) -> Value {
    json!({
        "kind": "loss",
        "about": about.to_string(),
        "loss": loss.to_string(),
        "needs_action": needs_action,
    })
}

/// In the snapshots that the table still has.
fn stale_changes(table: &Table) -> u64 {
    let summaries = table.metadata().snapshots().map(|it| &it.summary().additional_properties);
    summaries.filter_map(|summary| summary.get(STALE_CHANGES)?.parse::<u64>().ok()).sum()
}

impl Gathering<'_> {
    fn age(&self, time: Timestamp) -> i64 {
        self.now.duration_since(time).as_secs().max(0)
    }

    pub fn shards(&self) -> impl Iterator<Item = Value> {
        let shards =
            self.sources.iter().flat_map(|source| source.shards().map(move |it| (source, it)));
        shards.map(|(source, shard)| {
            let (state, lag) = match shard.unread {
                Unread::Nothing => ("caught_up", Some(0)),
                Unread::NothingEver => ("finished", Some(0)),
                Unread::Since(arrival) => ("behind", Some(self.age(arrival))),
                Unread::Unknown => ("unknown", None),
            };
            json!({
                "kind": "shard",
                "stream": source.stream(),
                "shard": shard.shard,
                "state": state,
                "lag_seconds": lag,
                "read_through": shard.read_through.map(rfc3339),
                "pending_batches": shard.pending_batches,
            })
        })
    }

    /// The table's line, after one for each of its losses.
    pub async fn table(&self, name: &TableName) -> Result<Vec<Value>> {
        let table = self.lake.require_table(name).await?;
        if self.config.names(name) {
            check_owner(self.lake, &table).await?;
        }
        let mut lines = self.losses(&table)?;
        match self.figures(&table).await {
            Ok(figures) => lines.push(figures),
            Err(error) if lines.is_empty() => return Err(error),
            // The loss says more than the file that it has made unreadable.
            Err(_) => {}
        }
        Ok(lines)
    }

    fn losses(&self, table: &Table) -> Result<Vec<Value>> {
        let (name, mut lines) = (table.name(), Vec::new());
        let mut checks = self.sources.iter().map(|source| source.check(table));
        match table.check_is_not_replaced().and_then(|()| checks.try_for_each(|check| check)) {
            Err(stop) if stop.is_loss() => lines.push(loss(name, stop, true)),
            other => other?,
        }
        for source in self.sources {
            let unrouted = source.awaited_routing(table, self.config)?;
            let is_still_written = self.config.entry_for(name).is_some() && unrouted.is_none();
            let text = source.left_out(table)?.or(unrouted);
            lines.extend(text.map(|text| loss(name, text, is_still_written)));
        }
        Ok(lines)
    }

    async fn figures(&self, table: &Table) -> Result<Value> {
        let name = table.name();
        let lateness = self.config.lateness_of(name, table.allowed_lateness());
        let (mut pending, mut holders) = (Pending::default(), Vec::new());
        for source in self.sources {
            source.add_pending(table, &mut pending)?;
            holders.extend(source.holder(table, lateness, self.now)?);
        }
        let manifests = table.manifests(self.lake, table.metadata().current_snapshot_id()).await?;
        let manifest_count = manifests.len();
        let files = files_of_all(self.lake, manifests).await?;
        let sizes =
            || files.iter().filter(|it| it.is_data()).map(|it| it.file.file_size_in_bytes());
        let mut line = json!({
            "kind": "table",
            "name": name,
            "watermark": table.known_watermark().map(rfc3339),
            "watermark_age_seconds": table.known_watermark().map(|watermark| self.age(watermark)),
            "committed_at": table.history().last().map(|last| rfc3339(last.committed_at)),
            "held_back_by": holders.into_iter().min_by_key(|holder| holder.frontier),
            "pending_batches": pending.batches,
            "pending_rows": pending.rows,
            "pending_seconds": pending.oldest_arrival.map_or(0, |arrival| self.age(arrival)),
            "rescued_rows": rescued_rows(table, &files),
            "stale_changes": stale_changes(table),
            "freshness_seconds": self.config.freshness_of(name).as_secs(),
            "allowed_lateness_seconds": lateness.as_secs(),
            "data_files": sizes().count(),
            "small_files": sizes().filter(|size| *size < SMALL_FILE_BYTES).count(),
            "delete_files": files.len() - sizes().count(),
            "bytes": sizes().sum::<u64>(),
            "manifests": manifest_count,
            "snapshots": table.metadata().snapshots().len(),
        });
        if table.is_view() {
            let lag = Views::new(self.lake.clone(), self.config.clone()).lag(table).await?;
            (line["kind"], line["lag_seconds"]) =
                ("view".into(), lag.map(|lag| lag.as_secs()).into());
        }
        Ok(line)
    }

    pub async fn index(&self, index: &IndexConfig) -> Result<Value> {
        let lag = Lag::read(self.lake, index).await?;
        Ok(json!({
            "kind": "index",
            "name": index.name,
            "table": index.table,
            "is_built": lag.is_built,
            "watermark": lag.watermark.map(rfc3339),
            "snapshots_behind": lag.snapshots,
            "lag_seconds": lag.since.map_or(0, |oldest| self.age(oldest)),
            "awaiting_vectors": lag.awaiting_vectors,
            "awaiting_vectors_since": lag.awaiting_vectors_since.map(rfc3339),
            "dead_letters": Refusals::read(self.lake, index).await?.chunks.len(),
        }))
    }

    pub async fn dead_letters(&self) -> Result<Value> {
        let names = DeadLetterFile::names(self.lake).await?;
        let arrivals = stream::iter(names.iter().rev().take(MAX_LETTER_FILES)).map(async |name| {
            let letters = UnreplayedLetters::read(self.lake, name).await?.letters;
            Result::<Vec<_>>::Ok(letters.iter().map(|(_, letter)| letter.arrived_at).collect())
        });
        let arrivals = arrivals.buffered(CONCURRENT_LETTER_FILES).try_concat().await?;
        Ok(json!({
            "kind": "dead_letters",
            "count": arrivals.len(),
            "newest": arrivals.into_iter().max().map(rfc3339),
            "is_complete": names.len() <= MAX_LETTER_FILES,
        }))
    }
}
