//! The Lambda handler. An event says only which indexes to look at, never what has changed.

use jiff::{SignedDuration, Timestamp};
use percent_encoding::percent_decode_str;
use serde::Serialize;
use serde_json::Value;
use tidemark_config::IndexConfig;
use tidemark_ports::{Result, TableName};

use crate::{Indexer, Lag, SyncOptions, SyncReport, SyncStatus, WhenBusy};

/// Time to finish the batch in hand and give back the lease.
const MAX_MARGIN: SignedDuration = SignedDuration::from_secs(60);

#[derive(Debug, Serialize)]
pub struct IndexerResponse {
    pub indexes: Vec<SyncReport>,
}

impl Indexer {
    /// Syncs the indexes of the tables that a commit notice names, or all for any other event.
    /// One that fails holds back no other.
    pub async fn handle(
        &self,
        indexes: &[IndexConfig],
        event: &Value,
        deadline: Timestamp,
        when_busy: WhenBusy,
    ) -> Result<IndexerResponse> {
        let clock = self.lake.clock();
        let stop_at = deadline
            - (deadline.duration_since(clock.now()) / 4).clamp(SignedDuration::ZERO, MAX_MARGIN);
        let mut work: Vec<_> = concerned(indexes, event)
            .map(|index| {
                let (name, status) = (index.name.clone(), SyncStatus::OutOfTime);
                (index, SyncReport { index: name, status, ..SyncReport::default() })
            })
            .collect();

        // Each gets an even share of the time, and then of what the quick ones left over.
        let mut first_error = None;
        let mut failed = Vec::new();
        for _ in 0..2 {
            let unfinished = work.iter_mut().filter(|(index, report)| {
                report.status == SyncStatus::OutOfTime && !failed.contains(&&index.name)
            });
            let unfinished: Vec<_> = unfinished.collect();
            let sharing = (1..=unfinished.len() as i32).rev();
            for ((index, report), sharing) in unfinished.into_iter().zip(sharing) {
                let now = clock.now();
                let deadline =
                    Some(stop_at - stop_at.duration_since(now) / sharing * (sharing - 1));
                let options = SyncOptions { deadline, when_busy, ..SyncOptions::default() };
                if let Err(error) = self.sync_into(index, options, report, &|_| {}).await {
                    tracing::error!(index = index.name, "{error}");
                    failed.push(&index.name);
                    first_error.get_or_insert(error);
                }
            }
        }
        let indexes = work.into_iter().map(|(_, report)| report).collect();
        first_error.map_or(Ok(IndexerResponse { indexes }), Err)
    }

    /// How long the oldest commit has waited that one of the event's indexes does not have in full.
    pub async fn lag(&self, indexes: &[IndexConfig], event: &Value) -> SignedDuration {
        let mut longest = SignedDuration::ZERO;
        for index in concerned(indexes, event) {
            // The sync reads the same, and reports the error.
            let Ok(lag) = Lag::read(&self.lake, index).await else { continue };
            for since in lag.since.into_iter().chain(lag.awaiting_vectors_since) {
                longest = longest.max(self.lake.clock().now().duration_since(since));
            }
        }
        longest
    }
}

fn concerned<'a>(
    indexes: &'a [IndexConfig],
    event: &Value,
) -> impl Iterator<Item = &'a IndexConfig> + use<'a> {
    let noticed = noticed_tables(event);
    indexes
        .iter()
        .filter(move |index| noticed.as_ref().is_none_or(|tables| tables.contains(&index.table)))
}

/// `None` unless the event is made of commit notices.
fn noticed_tables(event: &Value) -> Option<Vec<TableName>> {
    let table_of = |record: &Value| {
        let key = percent_decode_str(record["s3"]["object"]["key"].as_str()?).decode_utf8().ok()?;
        key.rsplit_once("notices/")?.1.strip_suffix(".json")?.parse().ok()
    };
    event["Records"].as_array()?.iter().map(table_of).collect()
}
