//! A batch's changes to a table that has a key, in stream order. They are no data file: only the
//! committer can say which of them count.

use std::sync::Arc;

use arrow_array::builder::{ArrayBuilder, Int64Builder};
use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type};
use arrow_array::{Array, ArrayRef, Int32Array, Int64Array, ListArray, RecordBatch};
use arrow_buffer::OffsetBuffer;
use arrow_schema::SchemaRef;
use iceberg::spec::{ListType, NestedField, NestedFieldRef, PrimitiveType, Schema, Type};
use serde::{Deserialize, Serialize};
use tidemark_lake::{FileEntry, Lake, arrow_schema, with_columns};
use tidemark_ports::{Context, Result, TableName};

/// Far above any table's field ids, and below those that Iceberg reserves.
const FIRST_FIELD_ID: i32 = 2_000_000_000;
const COLUMNS: usize = 6;

/// Parquet: the table's columns, all optional, and then the [`ChangeColumns`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ChangeFile {
    pub url: String,
    pub rows: u64,
    pub bytes: u64,
    pub schema_id: i32,
}

/// A data file reads as changes that are all upserts.
impl From<&FileEntry> for ChangeFile {
    fn from(file: &FileEntry) -> Self {
        Self {
            url: file.url.clone(),
            rows: file.rows,
            bytes: file.bytes,
            schema_id: file.schema_id,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Action {
    #[default]
    Upsert = 0,
    Delete = 1,
    /// Deletes every row. It has no key.
    Truncate = 2,
}

/// A row's arrival at a key, or its leaving one, in a source whose statements can shift keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step {
    /// Each is a hash. The change's is the same when it is sent again.
    pub transaction: i64,
    pub change: i64,
}

/// What a change file says of its rows besides their columns.
pub struct ChangeColumns {
    actions: Int32Array,
    events: Int64Array,
    arrivals: Int64Array,
    unchanged_ends: OffsetBuffer<i32>,
    unchanged: Int32Array,
    transactions: Int64Array,
    changes: Int64Array,
}

/// Holds a table's change files, and the keys that it remembers.
pub fn keyed_folder(lake: &Lake, table: &TableName) -> String {
    lake.url(&format!("_tidemark/keyed/{table}/"))
}

/// The schema with no field required: a delete has only its key.
pub fn all_optional(schema: &Schema) -> Result<Schema> {
    fn relax(field: &NestedFieldRef) -> NestedFieldRef {
        let field_type = match &*field.field_type {
            Type::Struct(inner) => {
                iceberg::spec::StructType::new(inner.fields().iter().map(relax).collect()).into()
            }
            other => other.clone(),
        };
        NestedField { required: false, field_type: field_type.into(), ..(**field).clone() }.into()
    }
    let fields = schema.as_struct().fields().iter().map(relax);
    Schema::builder().with_fields(fields).build().context("describing changes")
}

impl ChangeColumns {
    pub fn schema() -> Result<SchemaRef> {
        let ids = NestedField::list_element(FIRST_FIELD_ID + 4, PrimitiveType::Int.into(), false);
        let fields: [(i32, &str, Type); COLUMNS] = [
            (0, "tidemark:action", PrimitiveType::Int.into()),
            (1, "tidemark:event", PrimitiveType::Long.into()),
            (2, "tidemark:arrival", PrimitiveType::Long.into()),
            (3, "tidemark:unchanged", ListType::new(ids.into()).into()),
            (5, "tidemark:transaction", PrimitiveType::Long.into()),
            (6, "tidemark:change", PrimitiveType::Long.into()),
        ];
        let fields = fields
            .map(|(id, name, kind)| NestedField::optional(FIRST_FIELD_ID + id, name, kind).into());
        arrow_schema(&Schema::builder().with_fields(fields).build().context("describing changes")?)
    }

    /// Takes a batch that ends with these columns.
    pub fn of(batch: &RecordBatch) -> Self {
        let columns = &batch.columns()[batch.num_columns() - COLUMNS..];
        let unchanged = columns[3].as_list::<i32>();
        let [events, arrivals, transactions, changes] =
            [1, 2, 4, 5].map(|place| columns[place].as_primitive::<Int64Type>().clone());
        Self {
            actions: columns[0].as_primitive::<Int32Type>().clone(),
            events,
            arrivals,
            unchanged_ends: unchanged.offsets().clone(),
            unchanged: unchanged.values().as_primitive::<Int32Type>().clone(),
            transactions,
            changes,
        }
    }

    #[inline]
    pub fn action(&self, row: usize) -> Action {
        match self.actions.is_valid(row).then(|| self.actions.value(row)) {
            Some(1) => Action::Delete,
            Some(2) => Action::Truncate,
            _ => Action::Upsert,
        }
    }

    /// Microseconds since the epoch: the event's, then its arrival's. A data file has none.
    #[inline]
    pub fn times(&self, row: usize) -> Option<(i64, i64)> {
        self.events.is_valid(row).then(|| (self.events.value(row), self.arrivals.value(row)))
    }

    /// Top-level fields whose values the source left out, because they did not change.
    #[inline]
    pub fn unchanged(&self, row: usize) -> &[i32] {
        let [start, end] = [row, row + 1].map(|place| self.unchanged_ends[place] as usize);
        &self.unchanged.values()[start..end]
    }

    #[inline]
    pub fn step(&self, row: usize) -> Option<Step> {
        let Self { transactions, changes, .. } = self;
        let step = || Step { transaction: transactions.value(row), change: changes.value(row) };
        transactions.is_valid(row).then(step)
    }
}

/// The [`ChangeColumns`] of a batch, but for its event times.
#[derive(Default)]
pub struct ChangeColumnsBuilder {
    actions: Vec<i32>,
    arrivals: Vec<i64>,
    unchanged: Vec<i32>,
    unchanged_counts: Vec<u32>,
    transactions: Int64Builder,
    changes: Int64Builder,
}

impl ChangeColumnsBuilder {
    #[inline]
    pub fn push(&mut self, action: Action, arrival: i64, unchanged: &[i32], step: Option<Step>) {
        if let Some(step) = step {
            self.pad_steps();
            self.transactions.append_value(step.transaction);
            self.changes.append_value(step.change);
        }
        self.actions.push(action as i32);
        self.arrivals.push(arrival);
        self.unchanged.extend(unchanged);
        self.unchanged_counts.push(unchanged.len() as u32);
    }

    fn pad_steps(&mut self) {
        let missing = self.actions.len() - self.changes.len();
        if missing > 0 {
            self.transactions.append_nulls(missing);
            self.changes.append_nulls(missing);
        }
    }

    pub fn append_to(mut self, rows: &RecordBatch, event_micros: Vec<i64>) -> Result<RecordBatch> {
        self.pad_steps();
        let schema = ChangeColumns::schema()?;
        let arrow_schema::DataType::List(item) = schema.field(3).data_type() else {
            unreachable!("it was made a list");
        };
        let offsets = OffsetBuffer::from_lengths(
            self.unchanged_counts.into_iter().map(|count| count as usize),
        );
        let unchanged = Arc::new(Int32Array::from(self.unchanged));
        let columns: [ArrayRef; COLUMNS] = [
            Arc::new(Int32Array::from(self.actions)),
            Arc::new(Int64Array::from(event_micros)),
            Arc::new(Int64Array::from(self.arrivals)),
            Arc::new(ListArray::new(item.clone(), offsets, unchanged, None)),
            Arc::new(self.transactions.finish()),
            Arc::new(self.changes.finish()),
        ];
        with_columns(rows, schema.fields().iter().cloned().zip(columns))
    }
}
