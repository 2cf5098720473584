use std::slice;
use std::sync::Arc;

use arrow_array::{RecordBatch, UInt32Array};
use arrow_ord::sort::{SortColumn, lexsort_to_indices};
use arrow_schema::SortOptions;
use arrow_select::concat::concat_batches;
use arrow_select::take::take_record_batch;
use bytes::Bytes;
use iceberg::spec::{NullOrder, SortDirection, SortOrder};
use parquet::file::metadata::ParquetMetaData;
use tidemark_ports::{Context, Result};

use super::parquet_file::to_parquet;
use super::statistics::column_statistics;
use super::transform::transformed;
use super::{FileEntry, Partition};
use crate::{Lake, Table};

/// A data file that is not stored yet.
pub struct EncodedFile {
    pub entry: FileEntry,
    pub content: Bytes,
}

impl EncodedFile {
    pub async fn store(self, lake: &Lake) -> Result<FileEntry> {
        lake.store().put(&self.entry.url, self.content).await?;
        Ok(self.entry)
    }
}

/// Encodes one or more batches of one partition, which are in the table's current schema, in its sort order.
pub fn encode_file(
    lake: &Lake,
    table: &Table,
    partition: &Partition,
    batches: &[RecordBatch],
) -> Result<EncodedFile> {
    let order = table.metadata().default_sort_order();
    if order.is_unsorted() {
        return encode_sorted(lake, table, partition, batches);
    }
    let rows = concat_batches(batches[0].schema_ref(), batches).context("sorting rows")?;
    encode_sorted(lake, table, partition, &[sorted(&rows, order)?])
}

/// As [`encode_file`], for rows that are in that order already.
pub(super) fn encode_sorted(
    lake: &Lake,
    table: &Table,
    partition: &Partition,
    batches: &[RecordBatch],
) -> Result<EncodedFile> {
    let encoded = to_parquet(batches).context(format_args!("encoding rows of {}", table.name()))?;
    describe(lake, table, partition, encoded)
}

pub(super) fn describe(
    lake: &Lake,
    table: &Table,
    partition: &Partition,
    (content, footer): (Bytes, ParquetMetaData),
) -> Result<EncodedFile> {
    let metadata = table.metadata();
    let entry = FileEntry {
        url: format!(
            "{}/data/{}{}.parquet",
            metadata.location(),
            partition.folder,
            lake.clock().new_id()
        ),
        rows: footer.file_metadata().num_rows().unsigned_abs(),
        bytes: content.len() as u64,
        schema_id: metadata.current_schema_id(),
        spec_id: partition.spec_id,
        partition: partition.values.clone(),
        sort_order_id: i32::try_from(metadata.default_sort_order_id())
            .context("reading the sort order")?,
        split_offsets: footer
            .row_groups()
            .iter()
            .map(|group| group.column(0).byte_range().0.cast_signed())
            .collect(),
        columns: column_statistics(metadata, &footer),
    };
    Ok(EncodedFile { entry, content })
}

/// Stores rows that are no data file of a table, and returns the file's size.
pub async fn store_rows(lake: &Lake, url: &str, rows: &RecordBatch) -> Result<u64> {
    let content = encode_rows(slice::from_ref(rows))?;
    let size = content.len() as u64;
    lake.store().put(url, content).await.map(|()| size)
}

/// Takes one or more batches of one schema.
pub fn encode_rows(batches: &[RecordBatch]) -> Result<Bytes> {
    Ok(to_parquet(batches).context("encoding rows")?.0)
}

/// Equal rows keep their order.
pub fn sorted(rows: &RecordBatch, order: &SortOrder) -> Result<RecordBatch> {
    if order.is_unsorted() {
        return Ok(rows.clone());
    }
    let mut keys = Vec::new();
    for field in &order.fields {
        let options = SortOptions {
            descending: field.direction == SortDirection::Descending,
            nulls_first: field.null_order == NullOrder::First,
        };
        keys.push(SortColumn {
            values: transformed(rows, field.source_id, field.transform)?,
            options: Some(options),
        });
    }
    let positions = UInt32Array::from_iter_values((0..).take(rows.num_rows()));
    keys.push(SortColumn { values: Arc::new(positions), options: None });
    lexsort_to_indices(&keys, None)
        .and_then(|order| take_record_batch(rows, &order))
        .context("sorting rows")
}
