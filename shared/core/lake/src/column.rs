//! Finds columns in schemas and in batches.

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{DataType, Field, FieldRef, Fields, SchemaRef};
use iceberg::arrow::schema_to_arrow_schema;
use iceberg::spec::{NestedFieldRef, Schema, Type, prune_columns};
use parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use parquet::variant::VariantType;
pub use tidemark_config::{ARRIVED_AT, RESCUED};
use tidemark_config::{FieldPath, same_name};
use tidemark_ports::{Context, Result};

use crate::Table;

/// The doc string that marks a string column as holding JSON text.
pub const JSON_DOC: &str = "JSON text";

const RETYPED_PREFIX: &str = "tidemark.retyped.";

/// The table property that names the field which took over from a retyped one.
pub fn retyped_property(field_id: i32) -> String {
    format!("{RETYPED_PREFIX}{field_id}")
}

impl Table {
    /// The ids of the fields that have taken over from one of another type.
    pub fn retyped_fields(&self) -> Vec<i32> {
        let properties = self.metadata().properties().iter();
        let successors = properties.filter(|(key, _)| key.starts_with(RETYPED_PREFIX));
        successors.filter_map(|(_, id)| id.parse().ok()).collect()
    }
}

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

/// Only these fields of a schema, inside the structs that hold them.
pub fn only_fields(schema: &Schema, ids: impl IntoIterator<Item = i32>) -> Result<Schema> {
    let pruned = prune_columns(schema, ids, true).and_then(|pruned| {
        let fields = Type::to_struct_type(pruned).unwrap_or_default();
        Schema::builder().with_fields(fields.fields().to_vec()).build()
    });
    pruned.context("choosing columns")
}

/// A schema with more fields after its own.
pub fn with_fields(schema: &SchemaRef, more: impl IntoIterator<Item = FieldRef>) -> SchemaRef {
    let fields: Fields = schema.fields().iter().cloned().chain(more).collect();
    SchemaRef::new(arrow_schema::Schema::new(fields))
}

/// A schema in which the chosen columns of text are views.
pub fn with_views(schema: &SchemaRef, is_chosen: impl Fn(&Field) -> bool) -> SchemaRef {
    let fields = schema.fields().iter().map(|field| match field.data_type() {
        DataType::Utf8 if is_chosen(field) => {
            Field::clone(field).with_data_type(DataType::Utf8View).into()
        }
        _ => field.clone(),
    });
    SchemaRef::new(arrow_schema::Schema::new(Fields::from_iter(fields)))
}

/// A batch with more columns after its own.
pub fn with_columns(
    batch: &RecordBatch,
    more: impl IntoIterator<Item = (FieldRef, ArrayRef)>,
) -> Result<RecordBatch> {
    let (fields, columns): (Vec<_>, Vec<_>) = more.into_iter().unzip();
    let columns = batch.columns().iter().cloned().chain(columns).collect();
    RecordBatch::try_new(with_fields(batch.schema_ref(), fields), columns).context("adding columns")
}

/// An Arrow field that carries an Iceberg field's id.
pub fn arrow_field(field: &NestedFieldRef, data_type: DataType) -> Field {
    let id = (PARQUET_FIELD_ID_META_KEY.to_owned(), field.id.to_string());
    let arrow = Field::new(&field.name, data_type, !field.required).with_metadata([id].into());
    if field.field_type.is_variant() { arrow.with_extension_type(VariantType) } else { arrow }
}

pub(crate) fn field_id(field: &Field) -> Option<i32> {
    field.metadata().get(PARQUET_FIELD_ID_META_KEY)?.parse().ok()
}
