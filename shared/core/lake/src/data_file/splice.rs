//! Makes a data file of another file's column chunks, without decoding them.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{Schema, SchemaRef};
use bytes::Bytes;
use futures::TryStreamExt;
use parquet::arrow::ArrowSchemaConverter;
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor};
use tidemark_ports::{Context, Result};

use super::encode::describe;
use super::parquet_file::to_parquet;
use super::{EncodedFile, Partition, read_content};
use crate::{Lake, Table, arrow_schema};

type File = (Bytes, ParquetMetaData);

/// Whether rows can go into the table's files in any order and grouping.
pub fn can_splice(table: &Table) -> bool {
    let metadata = table.metadata();
    metadata.default_partition_spec().fields().is_empty()
        && metadata.default_sort_order().is_unsorted()
}

/// Takes a file of ours that has the table's current columns, and perhaps more. One that is stored
/// otherwise there, as optional where the table requires it, is encoded again.
pub async fn splice_file(
    lake: &Lake,
    table: &Table,
    url: &str,
    content: Bytes,
) -> Result<EncodedFile> {
    let (doing, schema) = (format!("copying the columns of {url}"), arrow_schema(table.schema())?);
    let footer = ParquetMetaDataReader::new().parse_and_finish(&content).context(&doing)?;
    let wanted = ArrowSchemaConverter::new().convert(&schema).context(&doing)?;
    let others = fields_lacking(&schema, &wanted, &footer);
    let mut sources = vec![(content.clone(), footer)];
    if !others.fields().is_empty() {
        let rows: Vec<RecordBatch> =
            read_content(lake, url, content, others, None).try_collect().await?;
        sources.push(to_parquet(&rows).context(&doing)?);
    }
    describe(lake, table, &Partition::whole(table), splice(&wanted, &sources).context(&doing)?)
}

fn place_of(leaf: &ColumnDescPtr, footer: &ParquetMetaData) -> Option<usize> {
    footer.file_metadata().schema_descr().columns().iter().position(|own| own == leaf)
}

fn fields_lacking(
    schema: &Schema,
    wanted: &SchemaDescriptor,
    footer: &ParquetMetaData,
) -> SchemaRef {
    let leaves = wanted.columns().iter().enumerate();
    let lacking = leaves.filter(|(_, leaf)| place_of(leaf, footer).is_none());
    let mut roots = Vec::from_iter(lacking.map(|(place, _)| wanted.get_column_root_idx(place)));
    roots.dedup();
    Arc::new(Schema::new(Vec::from_iter(
        roots.into_iter().map(|root| schema.fields()[root].clone()),
    )))
}

/// The sources have the same rows. The library checks that their row groups agree.
fn splice(wanted: &SchemaDescriptor, sources: &[File]) -> ParquetResult<File> {
    let find = |leaf| sources.iter().find_map(|file| Some((file, place_of(leaf, &file.1)?)));
    let leaves: Option<Vec<_>> = wanted.columns().iter().map(find).collect();
    let leaves = leaves.ok_or_else(|| ParquetError::General("a column is missing".into()))?;
    let mut content = Vec::with_capacity(sources[0].0.len());
    let mut file =
        SerializedFileWriter::new(&mut content, wanted.root_schema_ptr(), Arc::default())?;
    for index in 0..sources[0].1.num_row_groups() {
        let mut group = file.next_row_group()?;
        for ((source, footer), place) in &leaves {
            let stored = footer.row_groups().get(index);
            let stored =
                stored.ok_or_else(|| ParquetError::General("a row group is missing".into()))?;
            let description = ColumnCloseResult {
                bytes_written: stored.column(*place).compressed_size().unsigned_abs(),
                rows_written: stored.num_rows().unsigned_abs(),
                metadata: stored.column(*place).clone(),
                bloom_filter: None,
                column_index: None,
                offset_index: None,
            };
            group.append_column(source, description)?;
        }
        group.close()?;
    }
    let footer = file.close()?;
    Ok((content.into(), footer))
}
