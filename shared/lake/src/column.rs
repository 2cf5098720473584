//! Finds columns in schemas and in batches.

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, Field, Fields, SchemaRef};
use iceberg::arrow::schema_to_arrow_schema;
use iceberg::spec::{NestedFieldRef, Schema, Type};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use tidemark_config::{FieldPath, same_name};
use tidemark_ports::{Context, Result};

/// When the record reached the stream.
pub const ARRIVED_AT: &str = "_arrived_at";
/// JSON text that maps a path to each value of the record that fitted no column.
pub const RESCUED: &str = "_rescued";
/// The doc string that marks a string column as holding JSON text.
pub const JSON_DOC: &str = "JSON text";

/// The field at a path through structs, in any letter case.
pub fn field_at<'a>(schema: &'a Schema, path: &FieldPath) -> Option<&'a NestedFieldRef> {
    let mut fields = schema.as_struct().fields();
    let mut found = None;
    for name in path.names() {
        let field = fields.iter().find(|field| same_name(&field.name, name))?;
        fields = match &*field.field_type {
            Type::Struct(inner) => inner.fields(),
            _ => &[],
        };
        found = Some(field);
    }
    found
}

/// The column with this field id, at the top or inside structs.
pub fn column_by_id(batch: &RecordBatch, id: i32) -> Option<&ArrayRef> {
    fn search<'a>(fields: &Fields, columns: &'a [ArrayRef], id: i32) -> Option<&'a ArrayRef> {
        fields.iter().zip(columns).find_map(|(field, column)| {
            if field_id(field) == Some(id) {
                return Some(column);
            }
            let inner = column.as_struct_opt()?;
            search(inner.fields(), inner.columns(), id)
        })
    }
    search(batch.schema_ref().fields(), batch.columns(), id)
}

pub fn arrow_schema(schema: &Schema) -> Result<SchemaRef> {
    schema_to_arrow_schema(schema).map(SchemaRef::new).context("reading a table's schema")
}

/// An Arrow field that carries an Iceberg field's id.
pub fn arrow_field(field: &NestedFieldRef, data_type: DataType) -> Field {
    let id = (PARQUET_FIELD_ID_META_KEY.to_owned(), field.id.to_string());
    Field::new(&field.name, data_type, !field.required).with_metadata([id].into())
}

pub(crate) fn field_id(field: &Field) -> Option<i32> {
    field.metadata().get(PARQUET_FIELD_ID_META_KEY)?.parse().ok()
}
