//! Writes the changes that stay as data files, with what they keep of the rows that they replace.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{Array, ArrayRef, Int64Array, RecordBatch, new_null_array};
use arrow_select::interleave::interleave;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use iceberg::spec::Schema;
use roaring::RoaringTreemap;
use tidemark_lake::{
    ChangeKind, FileChange, FileEntry, ROW_ID, can_splice, lineage_fields, only_fields,
    splice_file, with_columns,
};
use tidemark_ports::{Context, Result};
use tidemark_receipts::ChangeFile;

use crate::KeyedTable;
use crate::changes::Changes;
use crate::keys::column;
use crate::look_up::{Found, StoredRow};
use crate::resolve::{Resolution, Row};
use crate::source_tables::SourceTables;

const CONCURRENT_READS: usize = 8;

/// Rows that were read, each as its batch and its place there.
#[derive(Default)]
struct ReadRows<'a> {
    batches: Vec<RecordBatch>,
    places: HashMap<(&'a str, u64), (usize, usize)>,
}

impl KeyedTable<'_> {
    pub(crate) async fn write_rows(
        &self,
        changes: &Changes<'_>,
        resolution: &Resolution,
        found: &Found,
    ) -> Result<Vec<FileEntry>> {
        let mut staying: Vec<usize> =
            changes.numbers().filter(|change| resolution.stays[*change]).collect();
        let row_ids = self.row_ids(changes, resolution, found, &staying).await?;
        let mut files = Vec::new();
        if row_ids.is_none() && can_splice(self.table) {
            let inputs = changes.inputs.iter().zip(&changes.starts);
            for (input, start) in inputs.filter(|(input, _)| self.is_worth_splicing(input)) {
                let own = *start..start + input.rows as usize;
                let is_whole = |change: usize| {
                    resolution.stays[change] && changes.about.unchanged(change).is_empty()
                };
                if own.clone().all(is_whole) {
                    files.push(self.splice(input).await?);
                    let first = staying.partition_point(|change| change < start);
                    staying.drain(first..first + own.len());
                }
            }
        }
        let mut next = 0;
        let numbered = self.read_changes(changes, &staying).map_ok(|batch| {
            next += batch.num_rows();
            (next - batch.num_rows()..next, batch)
        });
        let (staying, row_ids) = (&staying, &row_ids);
        let batches = numbered.and_then(|(range, batch)| async move {
            let rows = &staying[range.clone()];
            let batch = self.fill_unchanged(batch, rows, changes, resolution, found).await?;
            let Some(ids) = row_ids else { return Ok(batch) };
            // With no sequence number of their own, the rows count as updated by this commit.
            let lineage: [ArrayRef; 2] = [
                Arc::new(ids.slice(range.start, range.len())),
                new_null_array(ids.data_type(), range.len()),
            ];
            with_columns(&batch, lineage_fields(self.table).into_iter().zip(lineage))
        });
        files.extend(self.rewriter.write(batches.boxed(), None).await?);
        Ok(files)
    }

    /// Smaller files are merged, for which they must be decoded anyway.
    fn is_worth_splicing(&self, input: &ChangeFile) -> bool {
        input.rows >= self.lake.thresholds().spliced_rows
            && input.schema_id == self.table.metadata().current_schema_id()
    }

    async fn splice(&self, input: &ChangeFile) -> Result<FileEntry> {
        let content = match self.pending.content(&input.url).await? {
            Some(content) => content,
            None => self.lake.read(&input.url).await?,
        };
        splice_file(self.lake, self.table, &input.url, content).await?.store(self.lake).await
    }

    /// The rows of the `wanted` changes, which are in order, in the table's current schema.
    fn read_changes<'s>(
        &'s self,
        changes: &'s Changes<'_>,
        wanted: &[usize],
    ) -> BoxStream<'s, Result<RecordBatch>> {
        let mut by_input: BTreeMap<usize, RoaringTreemap> = BTreeMap::new();
        for (input, position) in wanted.iter().map(|change| changes.place(*change)) {
            by_input.entry(input).or_default().insert(position);
        }
        let files = by_input.into_iter().map(|(input, rows)| {
            let file = changes.inputs[input].clone();
            let is_whole = rows.len() == file.rows;
            (file, (!is_whole).then_some(rows))
        });
        self.rewriter.read_pending(self.pending, files.collect())
    }

    /// The id of the row that each of the `staying` changes updates. `None` if none has one.
    async fn row_ids(
        &self,
        changes: &Changes<'_>,
        resolution: &Resolution,
        found: &Found,
        staying: &[usize],
    ) -> Result<Option<Int64Array>> {
        let updated = |change: &usize| {
            let key = changes.key_of[*change]? as usize;
            found.rows[key].first().filter(|_| resolution.is_same_row[key])
        };
        if lineage_fields(self.table).is_empty() || staying.iter().all(|row| updated(row).is_none())
        {
            return Ok(None);
        }
        let no_columns = Schema::builder().build().context("reading row ids")?;
        let read =
            self.read_stored(staying.iter().filter_map(updated).collect(), &no_columns).await?;
        let ids =
            read.batches.iter().map(|batch| Ok(column(batch, ROW_ID)?.as_primitive::<Int64Type>()));
        let ids: Vec<_> = ids.collect::<Result<_>>()?;
        let id_of = |row: &StoredRow| {
            let (batch, place) = read.places[&(row.file.url(), row.position)];
            ids[batch].is_valid(place).then(|| ids[batch].value(place))
        };
        Ok(Some(staying.iter().map(|change| id_of(updated(change)?)).collect()))
    }

    async fn fill_unchanged(
        &self,
        batch: RecordBatch,
        rows: &[usize],
        changes: &Changes<'_>,
        resolution: &Resolution,
        found: &Found,
    ) -> Result<RecordBatch> {
        let fields: BTreeSet<i32> =
            rows.iter().flat_map(|row| changes.about.unchanged(*row)).copied().collect();
        let (schema, mut columns, _) = batch.into_parts();
        for written_as in fields {
            let id = self.rewriter.lineage(written_as).last().unwrap_or(written_as);
            let top_level = self.table.schema().as_struct().fields();
            let Some(place) = top_level.iter().position(|field| field.id == id) else { continue };
            let source_of = |row: &usize| {
                let is_left_out = changes.about.unchanged(*row).contains(&written_as);
                is_left_out.then(|| resolution.source_of(changes, *row, written_as)).flatten()
            };
            let sources: Vec<Option<Row>> = rows.iter().map(source_of).collect();
            let (mut stored, mut changed) = (Vec::new(), Vec::new());
            for source in sources.iter().flatten() {
                match *source {
                    Row::Stored { key } => stored.push(&found.rows[key as usize][0]),
                    Row::Changed(change) => changed.push(change),
                }
            }
            changed.sort_unstable();
            let address = |change: usize| {
                let (input, position) = changes.place(change);
                (changes.inputs[input].url.as_str(), position)
            };
            let mut read =
                self.read_stored(stored, &only_fields(self.table.schema(), [id])?).await?;
            let batches = self.read_changes(changes, &changed).try_collect().await?;
            read.add(changed.iter().map(|change| address(*change)), batches);

            let arrays =
                read.batches.iter().map(|batch| column(batch, id)).chain([Ok(&columns[place])]);
            let arrays: Vec<&dyn Array> =
                arrays.map(|array| array.map(AsRef::as_ref)).collect::<Result<_>>()?;
            let pick = |(row, source): (usize, &Option<Row>)| match *source {
                None => (read.batches.len(), row),
                Some(Row::Changed(change)) => read.places[&address(change)],
                Some(Row::Stored { key }) => {
                    let stored = &found.rows[key as usize][0];
                    read.places[&(stored.file.url(), stored.position)]
                }
            };
            let picks: Vec<_> = sources.iter().enumerate().map(pick).collect();
            columns[place] = interleave(&arrays, &picks).context("keeping unchanged values")?;
        }
        RecordBatch::try_new(schema, columns).context("keeping unchanged values")
    }

    /// Says of each row that was found which source table it is of.
    pub(crate) async fn find_sources(
        &self,
        sources: &SourceTables,
        found: &mut Found,
    ) -> Result<()> {
        let schema =
            only_fields(self.table.schema(), self.keying.fields().chain(sources.fields()))?;
        let read = self.read_stored(found.rows.iter().flatten().collect(), &schema).await?;
        let by_batch = Vec::from_iter(read.batches.iter().map(|batch| sources.of_rows(batch)));
        let places =
            found.rows.iter().flatten().map(|row| read.places[&(row.file.url(), row.position)]);
        let places = Vec::from_iter(places);
        for (row, (batch, place)) in found.rows.iter_mut().flatten().zip(places) {
            row.source = by_batch[batch][place].clone();
        }
        Ok(())
    }

    /// With their lineage.
    async fn read_stored<'r>(
        &self,
        rows: Vec<&'r StoredRow>,
        schema: &Schema,
    ) -> Result<ReadRows<'r>> {
        let mut by_file: BTreeMap<&str, FileChange> = BTreeMap::new();
        for StoredRow { file, position, .. } in rows {
            let (kind, positions) = (ChangeKind::Removed, RoaringTreemap::new());
            let of_file = by_file.entry(file.url());
            of_file
                .or_insert(FileChange { kind, file: file.clone(), positions })
                .positions
                .insert(*position);
        }
        let reads =
            by_file.values().map(|rows| rows.read_with_lineage(self.lake, self.table, schema));
        let reads = reads.map(|batches| Ok(batches?.try_collect::<Vec<_>>()));
        let reads = stream::iter(reads.collect::<Result<Vec<_>>>()?).buffered(CONCURRENT_READS);
        let batches = reads.try_concat().await?;
        let addresses =
            by_file.iter().flat_map(|(url, rows)| rows.positions.iter().map(|row| (*url, row)));
        let mut read = ReadRows::default();
        read.add(addresses, batches);
        Ok(read)
    }
}

impl<'a> ReadRows<'a> {
    fn add(&mut self, addresses: impl Iterator<Item = (&'a str, u64)>, batches: Vec<RecordBatch>) {
        let numbered = (self.batches.len()..).zip(&batches);
        let places =
            numbered.flat_map(|(number, rows)| (0..rows.num_rows()).map(move |row| (number, row)));
        self.places.extend(addresses.zip(places));
        self.batches.extend(batches);
    }
}
