//! A table's columns while rows are put into them.

use iceberg::spec::Schema;
use tidemark_config::TableConfig;
use tidemark_lake::{NO_WATERMARK, Table};
use tidemark_ports::Result;
use tidemark_receipts::{ChangeColumnsBuilder, Source, all_optional};
use tidemark_records::{Cause, Documents, RowBuilder};

use super::{Encoded, Row};

pub struct Filling {
    table: Table,
    pub builder: RowBuilder,
    /// If the table has a key.
    changes: Option<ChangeColumnsBuilder>,
    event_micros: Vec<i64>,
    /// The rows that have no event time. Their arrival stands in its place.
    timeless: Vec<usize>,
    pub latest_event: Option<i64>,
}

impl Filling {
    pub fn new(table: &Table, entry: &TableConfig, expected_rows: usize) -> Result<Self> {
        let has_key = !entry.identifying_fields().is_empty();
        let relaxed: Option<Schema> = has_key.then(|| all_optional(table.schema())).transpose()?;
        let mut builder = RowBuilder::new(relaxed.as_ref().unwrap_or(table.schema()), entry)?;
        builder.reserve(expected_rows);
        Ok(Self {
            table: table.clone(),
            builder,
            changes: has_key.then(ChangeColumnsBuilder::default),
            event_micros: Vec::with_capacity(expected_rows),
            timeless: Vec::new(),
            latest_event: None,
        })
    }

    /// Adds the row, or leaves the columns as they were.
    #[inline]
    pub fn push(&mut self, documents: &Documents, row: &Row) -> Result<(), Cause> {
        self.builder.push(documents.get(row.document), row.arrived_at)?;
        if row.event_micros.is_none() {
            self.timeless.push(self.event_micros.len());
        }
        self.event_micros.push(row.event_micros.unwrap_or_else(|| row.arrived_at.as_microsecond()));
        self.latest_event = self.latest_event.max(row.event_micros);
        if let Some(changes) = &mut self.changes {
            let id_of =
                |name: &String| Some(self.table.schema().field_by_name_case_insensitive(name)?.id);
            let (unchanged, step) = match &row.change {
                Some(change) => (change.unchanged.iter().filter_map(id_of).collect(), change.step),
                None => (Vec::new(), None),
            };
            changes.push(row.action(), row.arrived_at.as_microsecond(), &unchanged, step);
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.event_micros.is_empty()
    }

    /// Adds its rows to `encoded` or, if they have too many partitions, returns those past the limit.
    ///
    /// A delete that has no event time must not take the watermark past the rows around it, and so
    /// borrows the time of the batch's `latest_event`.
    pub fn finish(
        mut self,
        source: &Source,
        latest_event: Option<i64>,
        encoded: &mut Encoded,
    ) -> Result<Vec<u32>> {
        let just_after_watermark =
            self.table.watermark().unwrap_or(NO_WATERMARK).as_microsecond() + 1;
        let for_a_file = source.stream_name().is_none().then_some(just_after_watermark);
        if let Some(stand_in) = latest_event.or(for_a_file) {
            self.timeless.iter().for_each(|row| self.event_micros[*row] = stand_in);
        }
        let (batch, drift) = self.builder.finish()?;
        encoded.drift.add(&drift);
        encoded.event_micros.extend(&self.event_micros);
        let Some(changes) = self.changes else { return encoded.add_rows(&self.table, &batch) };
        encoded.add_changes(&self.table, changes.append_to(&batch, self.event_micros)?);
        Ok(Vec::new())
    }
}
