use std::ops::Range;
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{DataType, FieldRef, Fields, SchemaRef};
use bytes::Bytes;
use futures::future::{BoxFuture, try_join_all};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, RowSelection};
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use roaring::RoaringTreemap;
use tidemark_ports::{Context, Error, Result};

use super::conform::is_variant;
use crate::scan::Implied;
use crate::{Lake, with_views};

/// One request for this much costs less than two requests for less.
const CHEAP_BYTES: u64 = 1 << 20;
pub(crate) const ROWS_PER_BATCH: usize = 4096;

/// Reads a Parquet file as batches in `schema`: all its rows, or those at `positions`.
pub fn read_file(
    lake: &Lake,
    url: &str,
    size: u64,
    schema: SchemaRef,
    positions: Option<RoaringTreemap>,
) -> BoxStream<'static, Result<RecordBatch>> {
    Implied::default().read_file(lake, url, size, schema, positions, ROWS_PER_BATCH)
}

/// As [`read_file`], for a file that is in memory.
pub fn read_content(
    lake: &Lake,
    url: &str,
    content: Bytes,
    schema: SchemaRef,
    positions: Option<RoaringTreemap>,
) -> BoxStream<'static, Result<RecordBatch>> {
    let size = content.len() as u64;
    let file = StoredFile { lake: lake.clone(), url: url.to_owned(), size, tail: content };
    Implied::default().read(async { Ok(file) }, schema, positions, ROWS_PER_BATCH)
}

impl Implied {
    pub fn read_file(
        self,
        lake: &Lake,
        url: &str,
        size: u64,
        schema: SchemaRef,
        positions: Option<RoaringTreemap>,
        rows_per_batch: usize,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        let file = StoredFile::open(lake.clone(), url.to_owned(), size);
        self.read(file, schema, positions, rows_per_batch)
    }

    fn read(
        self,
        file: impl Future<Output = Result<StoredFile>> + Send + 'static,
        schema: SchemaRef,
        positions: Option<RoaringTreemap>,
        rows_per_batch: usize,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        let open = async move {
            let mut file = file.await?;
            let doing = format!("reading {}", file.url);
            let footer = self.footer_for(&mut file, schema.fields()).await.context(&doing)?;
            let mut builder = ParquetRecordBatchStreamBuilder::new_with_metadata(file, footer);
            let leaves = self.leaves(builder.schema().fields(), schema.fields(), 0);
            let mask = ProjectionMask::leaves(builder.parquet_schema(), leaves);
            if let Some(positions) = positions {
                let rows = builder.metadata().file_metadata().num_rows() as usize;
                builder = builder.with_row_selection(selection(&positions, rows).context(&doing)?);
            }
            let batches = builder
                .with_projection(mask)
                .with_batch_size(rows_per_batch)
                .build()
                .context(&doing)?;
            Ok(batches.map(move |batch| self.conform(&batch.context(&doing)?, &schema)))
        };
        stream::once(open).try_flatten().boxed()
    }

    /// It has text that is `wanted` as views decoded as such.
    async fn footer_for(
        &self,
        file: &mut StoredFile,
        wanted: &Fields,
    ) -> ParquetResult<ArrowReaderMetadata> {
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let footer = ArrowReaderMetadata::load_async(file, options.clone()).await?;
        let views =
            Vec::from_iter(wanted.iter().filter(|it| *it.data_type() == DataType::Utf8View));
        if views.is_empty() {
            return Ok(footer);
        }
        let schema =
            with_views(footer.schema(), |own| views.iter().any(|it| self.is_same_field(own, it)));
        ArrowReaderMetadata::try_new(footer.metadata().clone(), options.with_schema(schema))
    }

    /// The file's columns that hold `wanted`, where `in_file` begins at column `first`.
    fn leaves(&self, in_file: &Fields, wanted: &Fields, mut first: usize) -> Vec<usize> {
        let mut leaves = Vec::new();
        for field in in_file {
            let all = first..first + leaf_count(field);
            first = all.end;
            let Some(wanted) = wanted.iter().find(|wanted| self.is_same_field(field, wanted))
            else {
                continue;
            };
            let some = match (field.data_type(), wanted.data_type()) {
                (DataType::Struct(inner), DataType::Struct(parts)) if !is_variant(parts) => {
                    self.leaves(inner, parts, all.start)
                }
                _ => Vec::new(),
            };
            // Even if it has none of the wanted fields, its own nulls are needed.
            leaves.extend(if some.is_empty() { all.collect() } else { some });
        }
        leaves
    }
}

fn selection(positions: &RoaringTreemap, rows: usize) -> Result<RowSelection> {
    // The library does not check this, and its count of rows to skip would overflow.
    if positions.max() >= Some(rows as u64) {
        return Err(Error::failed(format!("it has {rows} rows, fewer than its table says")));
    }
    let ranges = positions.iter().map(|position| position as usize..position as usize + 1);
    Ok(RowSelection::from_consecutive_ranges(ranges, rows))
}

fn leaf_count(field: &FieldRef) -> usize {
    match field.data_type() {
        DataType::Struct(inner) => inner.iter().map(leaf_count).sum(),
        DataType::List(inner) | DataType::Map(inner, _) => leaf_count(inner),
        _ => 1,
    }
}

pub(super) struct StoredFile {
    lake: Lake,
    url: String,
    size: u64,
    /// The end of the file: the footer, and all of a small file.
    tail: Bytes,
}

impl StoredFile {
    pub async fn open(lake: Lake, url: String, size: u64) -> Result<Self> {
        let tail = lake.store().get_range(&url, size.saturating_sub(CHEAP_BYTES)..size).await?;
        Ok(Self { lake, url, size, tail })
    }

    async fn fetch(&self, range: Range<u64>) -> ParquetResult<Bytes> {
        match range.start.checked_sub(self.size - self.tail.len() as u64) {
            Some(start) if range.end <= self.size => {
                Ok(self.tail.slice(start as usize..(start + range.end - range.start) as usize))
            }
            _ => self
                .lake
                .store()
                .get_range(&self.url, range)
                .await
                .map_err(|error| ParquetError::External(error.into())),
        }
    }
}

impl AsyncFileReader for StoredFile {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, ParquetResult<Bytes>> {
        self.fetch(range).boxed()
    }

    fn get_byte_ranges(
        &mut self,
        ranges: Vec<Range<u64>>,
    ) -> BoxFuture<'_, ParquetResult<Vec<Bytes>>> {
        async move {
            let spans = join_neighbours(ranges.clone());
            let fetched = try_join_all(spans.iter().map(|span| self.fetch(span.clone()))).await?;
            let slice = |range: Range<u64>| {
                let span = spans.partition_point(|span| span.start <= range.start) - 1;
                let start = spans[span].start;
                fetched[span].slice((range.start - start) as usize..(range.end - start) as usize)
            };
            Ok(ranges.into_iter().map(slice).collect())
        }
        .boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, ParquetResult<Arc<ParquetMetaData>>> {
        let size = self.size;
        async move { ParquetMetaDataReader::new().load_and_finish(self, size).await.map(Arc::new) }
            .boxed()
    }
}

fn join_neighbours(mut ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, span| {
        let is_near = next.start <= span.end + CHEAP_BYTES;
        if is_near {
            span.end = span.end.max(next.end);
        }
        is_near
    });
    ranges
}
