use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::builder::{ArrayBuilder, StringBuilder};
use arrow_array::{ArrayRef, RecordBatch, TimestampMicrosecondArray};
use arrow_schema::SchemaRef;
use iceberg::spec::{NestedField, PrimitiveType, Schema};
use jiff::Timestamp;
use tidemark_config::TableConfig;
use tidemark_lake::{ARRIVED_AT, RESCUED, arrow_schema};
use tidemark_ports::{Context, Result};

use super::object::Object;
use super::{Fitting, Slot, Unfit};
use crate::limits::MAX_CELLS;
use crate::schema::Declarations;
use crate::{Cause, TimeReader, Value};

/// The rows that had a value rescued.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Drift {
    pub rows: u64,
    /// Values by the column that they did not fit. Keys that have no column are not named, since
    /// they may be data.
    pub by_column: BTreeMap<String, u64>,
}

impl Drift {
    pub fn add(&mut self, other: &Self) {
        self.rows += other.rows;
        other.by_column.iter().for_each(|(column, count)| {
            *self.by_column.entry(column.clone()).or_default() += count
        });
    }
}

/// Builds one batch of a table's rows.
pub struct RowBuilder {
    schema: SchemaRef,
    /// For each of its fields.
    filled: Vec<Filled>,
    record: Object,
    cells_per_row: usize,
    fitting: Fitting,
    arrivals: Vec<i64>,
    rescued: Option<StringBuilder>,
    drift: Drift,
}

#[derive(PartialEq)]
enum Filled {
    FromRecord,
    WithArrival,
    WithRescued,
}

fn how_filled(field: &NestedField) -> Filled {
    match (field.name.as_str(), field.field_type.as_primitive_type()) {
        (ARRIVED_AT, Some(PrimitiveType::Timestamptz)) => Filled::WithArrival,
        (RESCUED, Some(PrimitiveType::String)) if !field.required => Filled::WithRescued,
        _ => Filled::FromRecord,
    }
}

impl RowBuilder {
    pub fn new(schema: &Schema, entry: &TableConfig) -> Result<Self> {
        let fields = schema.as_struct().fields();
        let from_record: Vec<_> = fields
            .iter()
            .filter(|field| how_filled(field) == Filled::FromRecord)
            .cloned()
            .collect();
        let record = Object::new(&from_record, &Declarations::of(entry))?;
        Ok(Self {
            schema: arrow_schema(schema)?,
            filled: fields.iter().map(|field| how_filled(field)).collect(),
            cells_per_row: record.cells(),
            record,
            fitting: Fitting { times: TimeReader::new(entry), ..Fitting::default() },
            arrivals: Vec::new(),
            rescued: fields
                .iter()
                .any(|field| how_filled(field) == Filled::WithRescued)
                .then(StringBuilder::new),
            drift: Drift::default(),
        })
    }

    /// Before the first row, it saves copying the columns as they grow.
    pub fn reserve(&mut self, rows: usize) {
        if self.arrivals.is_empty() {
            let rows = rows.min(MAX_CELLS / self.cells_per_row.max(1) + 1);
            self.record.reserve(rows);
            self.arrivals.reserve(rows);
        }
    }

    /// Adds a row for a JSON object, or leaves the batch as it was.
    pub fn push(&mut self, object: Value<'_>, arrived_at: Timestamp) -> Result<(), Cause> {
        self.push_with(arrived_at, |builder, slot| {
            builder.record.put(slot, object, None, &mut builder.fitting)
        })
    }

    /// What [`Slot::put`] takes for a top-level field.
    pub fn column_of(&self, field: &str) -> Option<usize> {
        self.record.place_of(field)
    }

    /// Adds the row that `fill` makes, or leaves the batch as it was.
    #[inline]
    pub fn push_scalars(
        &mut self,
        arrived_at: Timestamp,
        fill: impl FnOnce(&mut Slot<'_>) -> Option<()>,
    ) -> bool {
        let put = |Self { record, fitting, .. }: &mut Self, number| {
            let filled = fill(&mut Slot { record, number, times: &fitting.times });
            filled
                .ok_or(Unfit::Value("it is not plain"))
                .and_then(|()| record.check_required(number))
        };
        self.push_with(arrived_at, put).is_ok()
    }

    fn push_with(
        &mut self,
        arrived_at: Timestamp,
        put: impl FnOnce(&mut Self, usize) -> Result<(), Unfit>,
    ) -> Result<(), Cause> {
        let (slot, cells_before) = (self.arrivals.len(), self.fitting.cells);
        self.fitting.rescued.clear();
        self.fitting.cells += self.cells_per_row;
        let fitted = match put(self, slot) {
            Ok(()) => self.keep_rescued(),
            Err(Unfit::Record(cause)) => Err(*cause),
            Err(Unfit::Value(why)) => Err(Cause::new(why)),
        };
        if fitted.is_ok() {
            self.arrivals.push(arrived_at.as_microsecond());
        } else {
            self.record.cut_back(slot);
            self.fitting.cells = cells_before;
        }
        fitted
    }

    #[inline(always)]
    fn keep_rescued(&mut self) -> Result<(), Cause> {
        if self.fitting.rescued.is_empty() { Ok(()) } else { self.keep_rescued_values() }
    }

    /// The column gets its nulls only when a value follows them.
    fn keep_rescued_values(&mut self) -> Result<(), Cause> {
        let values = &self.fitting.rescued;
        let Some(column) = &mut self.rescued else {
            return values.iter().find(|value| !value.is_approximated).map_or(Ok(()), |value| {
                let summary = match &value.column {
                    Some(column) => format!("a value does not fit the column \"{column}\", and the table has no {RESCUED} column"),
                    None => format!("a field has no column, and the table has no {RESCUED} column; add one of them, or remove the field in a transform"),
                };
                Err(Cause::new(summary).with_detail(format!("at {}", value.place)))
            });
        };
        column.append_nulls(self.arrivals.len() - column.len());
        column.append_value(rescued_json(
            values.iter().map(|value| (value.place.as_str(), value.json.as_str())),
        ));
        self.drift.rows += 1;
        for path in values.iter().filter_map(|value| value.column.as_deref()) {
            *self.drift.by_column.entry(path.to_owned()).or_default() += 1;
        }
        Ok(())
    }

    /// Whether a value has been seen for which the schema might grow a column.
    pub fn has_new_field(&self) -> bool {
        self.fitting.has_new_field
    }

    pub fn cells(&self) -> usize {
        self.fitting.cells
    }

    pub fn is_full(&self) -> bool {
        self.cells() >= MAX_CELLS
    }

    pub fn finish(mut self) -> Result<(RecordBatch, Drift)> {
        let doing = "building rows";
        let fields = || self.filled.iter().zip(self.schema.fields());
        let types = fields()
            .filter(|(filled, _)| **filled == Filled::FromRecord)
            .map(|(_, field)| field.data_type());
        let mut from_record =
            self.record.finish(self.arrivals.len(), types).context(doing)?.into_iter();
        let arrivals = TimestampMicrosecondArray::from(self.arrivals);
        let columns = fields().filter_map(|(filled, field)| -> Option<ArrayRef> {
            match filled {
                Filled::FromRecord => from_record.next(),
                Filled::WithArrival => {
                    Some(Arc::new(arrivals.clone().with_data_type(field.data_type().clone())))
                }
                Filled::WithRescued => {
                    let column = self.rescued.as_mut()?;
                    column.append_nulls(arrivals.len() - column.len());
                    Some(Arc::new(column.finish()))
                }
            }
        });
        let batch = RecordBatch::try_new(self.schema.clone(), columns.collect()).context(doing)?;
        Ok((batch, self.drift))
    }
}

/// The content of `_rescued`, from each value's place and JSON text. A record that repeats a key
/// gets `#2`, `#3` and so on after the place, so that no JSON reader drops a value.
pub(crate) fn rescued_json<'a>(values: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let mut uses: foldhash::HashMap<String, usize> = foldhash::HashMap::default();
    let pairs = values.map(|(place, json)| {
        let mut key = place.to_owned();
        while let Some(count) = uses.get_mut(&key) {
            *count += 1;
            key = format!("{key}#{count}");
        }
        uses.insert(key.clone(), 1);
        format!("{}:{json}", serde_json::Value::from(key))
    });
    format!("{{{}}}", pairs.collect::<Vec<_>>().join(","))
}
