//! Works out which rows of a data file its delete files remove.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, RecordBatch};
use arrow_row::{RowConverter, Rows, SortField};
use futures::TryStreamExt;
use iceberg::arrow::schema_to_arrow_schema;
use iceberg::metadata_columns::{
    RESERVED_FIELD_ID_DELETE_FILE_PATH, delete_file_path_field, delete_file_pos_field,
};
use iceberg::spec::{
    DataContentType, DataFileFormat, Datum, PrimitiveLiteral, Schema, Type, prune_columns,
};
use roaring::RoaringTreemap;
use tidemark_ports::{Context, Error, Result};

use crate::{Lake, LiveFile, Table, column_by_id, read_file};

/// A deletion vector's length and magic number come before its bitmap.
const VECTOR_HEADER_BYTES: usize = 8;

/// Reads each delete file once, however many data files it applies to.
pub struct Deletes<'a> {
    lake: &'a Lake,
    table: &'a Table,
    positions: HashMap<String, HashMap<String, RoaringTreemap>>,
    keys: HashMap<String, HashSet<Box<[u8]>>>,
}

impl<'a> Deletes<'a> {
    pub fn new(lake: &'a Lake, table: &'a Table) -> Self {
        Self { lake, table, positions: HashMap::new(), keys: HashMap::new() }
    }

    /// Those of a snapshot's delete files that may remove rows of `data`, by the spec's rules.
    pub fn applying_to<'f>(
        &self,
        data: &LiveFile,
        deletes: &'f [Arc<LiveFile>],
    ) -> Vec<&'f LiveFile> {
        let applies = |delete: &&LiveFile| {
            let same_partition =
                delete.spec_id == data.spec_id && delete.file.partition() == data.file.partition();
            if delete.file.content_type() == DataContentType::EqualityDeletes {
                let is_global =
                    self.table.spec(delete.spec_id).is_ok_and(|spec| spec.is_unpartitioned());
                delete.sequence_number > data.sequence_number && (same_partition || is_global)
            } else {
                delete.sequence_number >= data.sequence_number
                    && same_partition
                    && may_name(delete, data.url())
            }
        };
        deletes.iter().map(AsRef::as_ref).filter(applies).collect()
    }

    /// The positions in `data` that `deletes` remove.
    pub async fn deleted(
        &mut self,
        data: &LiveFile,
        deletes: &[&LiveFile],
    ) -> Result<RoaringTreemap> {
        let mut deleted = RoaringTreemap::new();
        let mut by_columns: HashMap<Vec<i32>, Vec<&LiveFile>> = HashMap::new();
        for delete in deletes {
            if delete.file.content_type() == DataContentType::EqualityDeletes {
                by_columns
                    .entry(delete.file.equality_ids().unwrap_or_default())
                    .or_default()
                    .push(delete);
            } else if delete.file.file_format() == DataFileFormat::Puffin {
                deleted |= self.read_vector(delete).await?;
            } else if let Some(positions) = self.read_positions(delete).await?.get(data.url()) {
                deleted |= positions;
            }
        }
        for (ids, deletes) in by_columns {
            deleted |= self.equal_rows(data, &ids, &deletes).await?;
        }
        Ok(deleted)
    }

    async fn read_vector(&self, delete: &LiveFile) -> Result<RoaringTreemap> {
        let start = delete.file.content_offset().unwrap_or_default().unsigned_abs();
        let length = delete.file.content_size_in_bytes().unwrap_or_default().unsigned_abs();
        let blob = self.lake.store().get_range(delete.url(), start..start + length).await?;
        RoaringTreemap::deserialize_from(blob.get(VECTOR_HEADER_BYTES..).unwrap_or_default())
            .context(format_args!("reading {}", delete.url()))
    }

    async fn read_positions(
        &mut self,
        delete: &LiveFile,
    ) -> Result<&HashMap<String, RoaringTreemap>> {
        if !self.positions.contains_key(delete.url()) {
            let fields = [delete_file_path_field().clone(), delete_file_pos_field().clone()];
            let mut by_url: HashMap<String, RoaringTreemap> = HashMap::new();
            for batch in self.read(delete, Schema::builder().with_fields(fields).build()).await? {
                let urls = batch.column(0).as_string::<i32>().iter().flatten();
                for (url, position) in
                    urls.zip(batch.column(1).as_primitive::<Int64Type>().values())
                {
                    by_url.entry(url.to_owned()).or_default().insert(position.unsigned_abs());
                }
            }
            self.positions.insert(delete.url().to_owned(), by_url);
        }
        Ok(&self.positions[delete.url()])
    }

    async fn equal_rows(
        &mut self,
        data: &LiveFile,
        ids: &[i32],
        deletes: &[&LiveFile],
    ) -> Result<RoaringTreemap> {
        for delete in deletes {
            if !self.keys.contains_key(delete.url()) {
                let batches = self.read_keys(delete, ids).await?;
                let keys = batches.iter().flatten().map(|key| key.as_ref().into()).collect();
                self.keys.insert(delete.url().to_owned(), keys);
            }
        }
        let sets: Vec<_> = deletes.iter().map(|delete| &self.keys[delete.url()]).collect();
        let batches = self.read_keys(data, ids).await?;
        let rows = (0..).zip(batches.iter().flatten());
        Ok(rows
            .filter(|(_, key)| sets.iter().any(|set| set.contains(key.as_ref())))
            .map(|(position, _)| position)
            .collect())
    }

    async fn read_keys(&self, file: &LiveFile, ids: &[i32]) -> Result<Vec<Rows>> {
        let has_all =
            |schema: &&Arc<Schema>| ids.iter().all(|id| schema.field_by_id(*id).is_some());
        // The columns may have been dropped since.
        let mut schemas =
            std::iter::once(self.table.schema()).chain(self.table.metadata().schemas_iter());
        let schema = schemas.find(has_all).ok_or_else(|| {
            Error::failed(format!("{} has deletes by columns that it never had", self.table.name()))
        })?;
        let pruned = prune_columns(schema, ids.iter().copied(), false).and_then(|pruned| {
            let fields = Type::to_struct_type(pruned).unwrap_or_default();
            Schema::builder().with_fields(fields.fields().to_vec()).build()
        });
        let encode = |batch: RecordBatch| {
            let columns: Vec<ArrayRef> =
                ids.iter().filter_map(|id| column_by_id(&batch, *id).cloned()).collect();
            let fields = columns.iter().map(|column| SortField::new(column.data_type().clone()));
            RowConverter::new(fields.collect())?.convert_columns(&columns)
        };
        self.read(file, pruned)
            .await?
            .into_iter()
            .map(encode)
            .collect::<Result<_, _>>()
            .context("comparing keys")
    }

    async fn read(
        &self,
        live: &LiveFile,
        schema: iceberg::Result<Schema>,
    ) -> Result<Vec<RecordBatch>> {
        let schema = schema
            .and_then(|schema| schema_to_arrow_schema(&schema))
            .context("applying deletes")?;
        read_file(self.lake, live.url(), live.file.file_size_in_bytes(), schema.into(), None)
            .try_collect()
            .await
    }
}

fn may_name(delete: &LiveFile, url: &str) -> bool {
    if let Some(referenced) = delete.file.referenced_data_file() {
        return referenced == url;
    }
    let bound = |bounds: &HashMap<i32, Datum>| match bounds
        .get(&RESERVED_FIELD_ID_DELETE_FILE_PATH)?
        .literal()
    {
        PrimitiveLiteral::String(bound) => Some(bound.as_str().cmp(url)),
        _ => None,
    };
    bound(delete.file.lower_bounds()).is_none_or(|order| order.is_le())
        && bound(delete.file.upper_bounds()).is_none_or(|order| order.is_ge())
}
