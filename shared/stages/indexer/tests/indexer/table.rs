//! Writes a table of `id`, `text` and `lang`, as any engine might.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, StringArray};
use iceberg::arrow::schema_to_arrow_schema;
use iceberg::spec::{
    FormatVersion, NestedField, Operation, PartitionSpec, PrimitiveType, Schema, SortOrder,
    TableMetadataBuilder,
};
use tidemark_lake::{Completeness, Lake, SnapshotUpdate, Table, encode_file, split_by_partition};
use tidemark_ports::TableName;

pub fn schema_of(names: &[&str]) -> Schema {
    let field = |(id, name)| NestedField::optional(id, name, PrimitiveType::String.into()).into();
    Schema::builder().with_fields((1..).zip(names.iter().copied()).map(field)).build().unwrap()
}

pub async fn create(lake: &Lake, name: &TableName) {
    let metadata = TableMetadataBuilder::new(
        schema_of(&["id", "text", "lang"]),
        PartitionSpec::unpartition_spec(),
        SortOrder::unsorted_order(),
        Table::default_location(lake, name),
        FormatVersion::V2,
        HashMap::new(),
    );
    assert!(Table::create(lake, name, metadata.unwrap()).await.unwrap());
}

/// Replaces so many of the table's files with one of `rows`, whose values are split by `|`.
/// A `¦` stands for a `|` within a value. The watermark is the time of the commit.
pub async fn commit(
    lake: &Lake,
    table: &Table,
    operation: Operation,
    files_removed: usize,
    rows: &[impl AsRef<str>],
) -> i64 {
    let completeness = Completeness::up_to(lake.clock().now());
    let mut update = SnapshotUpdate::new(operation, completeness);
    update.removed = table.live_files(lake, table.metadata().current_snapshot_id()).await.unwrap();
    update.removed.truncate(files_removed);

    let schema = Arc::new(schema_to_arrow_schema(table.schema()).unwrap());
    let column = |at| -> ArrayRef {
        let value = |row: &str| Some(row.split('|').nth(at)?.replace('¦', "|"));
        Arc::new(StringArray::from_iter(rows.iter().map(|row| value(row.as_ref()))))
    };
    let batch =
        RecordBatch::try_new(schema.clone(), (0..schema.fields().len()).map(column).collect())
            .unwrap();
    if !rows.is_empty() {
        let partition = &split_by_partition(table, &batch, 1).unwrap().kept[0].partition;
        let file = encode_file(lake, table, partition, &[batch]).unwrap();
        update.added.push(file.store(lake).await.unwrap());
    }
    table.commit(lake, update).await.unwrap().unwrap()
}
