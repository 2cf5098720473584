use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use futures::stream::BoxStream;
use iceberg::spec::{ManifestContentType, ManifestFile, Operation, Schema};
use roaring::RoaringTreemap;
use tidemark_ports::Result;

use super::Implied;
use crate::data_file::ROWS_PER_BATCH;
use crate::snapshot::files_of_all;
use crate::{DeleteFiles, Deletes, Lake, LiveFile, Table, arrow_schema, with_views};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ChangeKind {
    Removed,
    Added,
}

/// Rows of one data file that left the table, or entered it.
#[derive(Clone, Debug)]
pub struct FileChange {
    pub kind: ChangeKind,
    pub file: Arc<LiveFile>,
    /// Never empty.
    pub positions: RoaringTreemap,
}

impl FileChange {
    /// The rows in `schema`, which is one of the table's or any choice of its fields.
    /// [`Table::read`] also gives what a file owes to the table's name mapping or to its partition.
    pub fn read(
        &self,
        lake: &Lake,
        schema: &Schema,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        self.read_as(lake, arrow_schema(schema)?, Implied::by_defaults(schema), ROWS_PER_BATCH)
    }

    pub(crate) fn read_as(
        &self,
        lake: &Lake,
        schema: SchemaRef,
        implied: Implied,
        rows_per_batch: usize,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        self.file.check_readable()?;
        let file = &self.file.file;
        let positions =
            (self.positions.len() < file.record_count()).then(|| self.positions.clone());
        let (url, size) = (file.file_path(), file.file_size_in_bytes());
        Ok(implied.read_file(lake, url, size, schema, positions, rows_per_batch))
    }
}

impl Table {
    /// The rows in `schema`, which is one of the table's or any choice of its fields.
    pub fn read(
        &self,
        lake: &Lake,
        rows: &FileChange,
        schema: &Schema,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        self.read_in_batches_of(ROWS_PER_BATCH, lake, rows, schema, &[])
    }

    /// The top-level columns of text that are `viewed` come as Arrow's views.
    pub fn read_in_batches_of(
        &self,
        at_most: usize,
        lake: &Lake,
        rows: &FileChange,
        schema: &Schema,
        viewed: &[String],
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let implied = Implied::by_table(self, &rows.file, schema)?;
        let schema = with_views(&arrow_schema(schema)?, |field| viewed.contains(field.name()));
        rows.read_as(lake, schema, implied, at_most.min(ROWS_PER_BATCH))
    }

    /// The live rows of a snapshot, oldest first.
    pub async fn scan(&self, lake: &Lake, snapshot_id: i64) -> Result<Vec<FileChange>> {
        self.changes(lake, None, snapshot_id).await
    }

    pub async fn row_count(&self, lake: &Lake) -> Result<u64> {
        let Some(current) = self.metadata().current_snapshot_id() else { return Ok(0) };
        let counted = |manifest: &ManifestFile| match manifest.content {
            ManifestContentType::Data => {
                Some(manifest.added_rows_count? + manifest.existing_rows_count?)
            }
            ManifestContentType::Deletes => None,
        };
        match self.manifests(lake, Some(current)).await?.iter().map(counted).sum() {
            Some(rows) => Ok(rows),
            None => {
                Ok(self.scan(lake, current).await?.iter().map(|file| file.positions.len()).sum())
            }
        }
    }

    /// Changes that, applied in order, turn the rows of `from` into those of `to`.
    ///
    /// Compaction is no change. A file that is written again to change a few rows shows as all
    /// its rows removed and then added. `from` need not be an ancestor, but must not have expired.
    pub async fn changes(
        &self,
        lake: &Lake,
        from: Option<i64>,
        to: i64,
    ) -> Result<Vec<FileChange>> {
        let mut changes = Vec::new();
        for (before, after) in self.spans_between_compactions(from, to) {
            changes.extend(self.difference(lake, before, after).await?);
        }
        Ok(changes)
    }

    fn spans_between_compactions(&self, from: Option<i64>, to: i64) -> Vec<(Option<i64>, i64)> {
        let history = self.history_to(Some(to));
        let Some(start) = history.iter().position(|snapshot| Some(snapshot.id) == from) else {
            return vec![(from, to)];
        };
        let mut spans: Vec<(Option<i64>, i64)> = Vec::new();
        for pair in
            history[start..].windows(2).filter(|pair| pair[1].operation != Operation::Replace)
        {
            match spans.last_mut() {
                Some((_, end)) if *end == pair[0].id => *end = pair[1].id,
                _ => spans.push((Some(pair[0].id), pair[1].id)),
            }
        }
        spans
    }

    async fn difference(
        &self,
        lake: &Lake,
        before: Option<i64>,
        after: i64,
    ) -> Result<Vec<FileChange>> {
        let (mut old, mut new) =
            futures::try_join!(self.manifests(lake, before), self.manifests(lake, Some(after)))?;
        drop_unchanged_data(&mut old, &mut new);
        let (old, new) = futures::try_join!(files_of_all(lake, old), files_of_all(lake, new))?;
        let [(old_data, old_deletes), (new_data, new_deletes)]: [(Vec<_>, Vec<_>); 2] =
            [old, new].map(|files| files.into_iter().partition(|file| file.is_data()));

        let [old_deletes, new_deletes] =
            [old_deletes, new_deletes].map(|files| DeleteFiles::new(self, &files));
        let mut deletes = Deletes::new(lake, self);
        let mut gone: HashMap<&str, &Arc<LiveFile>> =
            old_data.iter().map(|file| (file.url(), file)).collect();
        let mut changes = Vec::new();
        let mut note = |kind, file: &Arc<LiveFile>, positions: RoaringTreemap| {
            if !positions.is_empty() {
                changes.push(FileChange { kind, file: file.clone(), positions });
            }
        };
        for file in &new_data {
            let now = new_deletes.applying_to(file);
            let Some(old_file) = gone.remove(file.url()) else {
                note(ChangeKind::Added, file, file.all_rows() - deletes.deleted(file, &now).await?);
                continue;
            };
            let then = old_deletes.applying_to(old_file);
            if !then
                .iter()
                .map(|delete| delete.identity())
                .eq(now.iter().map(|delete| delete.identity()))
            {
                let (then, now) =
                    (deletes.deleted(file, &then).await?, deletes.deleted(file, &now).await?);
                note(ChangeKind::Removed, file, &now - &then);
                note(ChangeKind::Added, file, then - now);
            }
        }
        for file in old_data.iter().filter(|file| gone.contains_key(file.url())) {
            let then = old_deletes.applying_to(file);
            note(ChangeKind::Removed, file, file.all_rows() - deletes.deleted(file, &then).await?);
        }
        changes.sort_by_key(|change| change.kind);
        Ok(changes)
    }
}

/// While the deletes stay the same, a data manifest that both snapshots have holds no change.
fn drop_unchanged_data(old: &mut Vec<ManifestFile>, new: &mut Vec<ManifestFile>) {
    let urls = |manifests: &[ManifestFile], content| -> HashSet<String> {
        let of_kind = manifests.iter().filter(|manifest| manifest.content == content);
        of_kind.map(|manifest| manifest.manifest_path.clone()).collect()
    };
    if urls(old, ManifestContentType::Deletes) == urls(new, ManifestContentType::Deletes) {
        let shared = &urls(old, ManifestContentType::Data) & &urls(new, ManifestContentType::Data);
        old.retain(|manifest| !shared.contains(&manifest.manifest_path));
        new.retain(|manifest| !shared.contains(&manifest.manifest_path));
    }
}

impl LiveFile {
    pub fn all_rows(&self) -> RoaringTreemap {
        let mut positions = RoaringTreemap::new();
        positions.insert_range(0..self.file.record_count());
        positions
    }
}
