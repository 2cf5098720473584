use iceberg::spec::Operation;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use tidemark_lake::{FileEntry, SnapshotUpdate, Table, Versioned};
use tidemark_ports::{Result, TableName, rfc3339};

use super::merge::plan_merges;
use super::{Plan, Rewriter};
use crate::{Commit, Committer};

const RESCUED_ROWS: &str = "tidemark.rescued-rows";

pub struct Committed {
    pub commit: Commit,
    /// When it would have been done, had it merged nothing.
    pub done_without_merging: Timestamp,
}

/// Only a doorbell: readers go to the table for what changed.
#[derive(Serialize, Deserialize)]
struct Notice {
    table: TableName,
    sent_at: Timestamp,
}

impl Versioned for Notice {
    const VERSION: u32 = 1;
}

impl Committer {
    /// `None` if the swap was not confirmed. It may have happened, so nothing is deleted.
    pub(crate) async fn commit(
        &self,
        table: &Table,
        plan: &Plan<'_>,
        time_to_merge: SignedDuration,
    ) -> Result<Option<Committed>> {
        let started_merging = self.now();
        let files: Vec<&FileEntry> = plan.writes.iter().flat_map(|write| &write.files).collect();
        let rewriter = Rewriter::new(&self.lake, table, self.config.entry_for(table.name()));
        let mut update = SnapshotUpdate::new(Operation::Append, plan.completeness);
        let mut superseded = Vec::new();
        for group in plan_merges(&files, time_to_merge) {
            if let [file] = group[..]
                && rewriter.is_current(file)
            {
                update.added.push(file.clone());
            } else {
                update.added.extend(rewriter.rewrite_pending(&group).await?);
                superseded.extend(group.iter().map(|file| file.url.clone()));
            }
        }
        let merging = self.now().duration_since(started_merging);

        let rescued_rows: u64 = plan.writes.iter().map(|write| write.rescued_rows).sum();
        update.summary.extend(
            (rescued_rows > 0).then(|| (RESCUED_ROWS.to_owned(), rescued_rows.to_string())),
        );
        update.properties.extend([plan.positions.to_property()?]);
        let Some(snapshot_id) = table.commit(&self.lake, update).await? else { return Ok(None) };
        let done_without_merging = self.now() - merging;

        if let Err(error) = self.lake.store().delete(&superseded).await {
            tracing::warn!("files that were merged into others were not deleted: {error}");
        }
        let commit = Commit {
            table: table.name().clone(),
            snapshot_id: snapshot_id.to_string(),
            rows: files.iter().map(|file| file.rows).sum(),
            late_rows: plan.completeness.late_rows,
            watermark: rfc3339(plan.completeness.watermark),
        };
        Ok(Some(Committed { commit, done_without_merging }))
    }

    pub(crate) async fn send_notice(&self, table: &TableName) -> Result<()> {
        if self.config.indexes.iter().all(|index| index.table != *table) {
            return Ok(());
        }
        self.lake
            .put_json(
                &self.lake.notice_url(table),
                &Notice { table: table.clone(), sent_at: self.now() },
            )
            .await
    }
}
