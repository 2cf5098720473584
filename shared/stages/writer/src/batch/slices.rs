//! Takes a batch in slices that fit the processor's cache, and forgets each once its rows are in
//! their columns. It stores nothing, so it can give up where only the whole batch can decide, as
//! for a new column's type. The batch is then held whole, which gives the same rows.

use std::collections::{BTreeMap, HashSet};

use tidemark_config::SchemaMode;
use tidemark_lake::Table;
use tidemark_ports::{Result, TableName};
use tidemark_receipts::{Action, Source};
use tidemark_records::limits::MAX_CELLS;

use super::filling::Filling;
use super::fit::Rows;
use super::write_table::is_as_configured;
use super::{Encoded, Entry, Inputs, Parser, Prepared, Row};
use crate::Writer;
use crate::tables::{Destination, Route, key_conflict};

/// A slice grows by its usual size for so many tables, since each has work for every slice.
const TABLES_PER_SLICE: usize = 16;

struct Slices<'a> {
    writer: &'a Writer,
    source: &'a Source,
    inputs: &'a dyn Inputs,
    parser: Parser<'a>,
    /// For each entry, those of its routes that have had rows.
    lanes: Vec<BTreeMap<Route, Lane<'a>>>,
    /// In all their columns.
    cells: usize,
    /// For each entry, the rows that lanes may still reserve room for. One slice can mislead.
    unreserved: Vec<usize>,
}

/// Where one route's rows go.
struct Lane<'a> {
    entry: &'a Entry,
    table: Table,
    filling: Filling,
}

impl Writer {
    pub(super) async fn prepare_in_slices(
        &self,
        source: &Source,
        inputs: &dyn Inputs,
    ) -> Result<Option<Prepared>> {
        let slice_bytes = self.lake.thresholds().slice_bytes;
        let parser = Parser::new(self, inputs, slice_bytes);
        let lanes = self.entries.iter().map(|_| BTreeMap::new()).collect();
        let unreserved = vec![inputs.count() * 9 / 8; self.entries.len()];
        let mut slices =
            Slices { writer: self, source, inputs, parser, lanes, cells: 0, unreserved };
        while !slices.parser.has_ended() {
            let tables: usize = slices.lanes.iter().map(BTreeMap::len).sum();
            if slices.take(slice_bytes * (1 + tables / TABLES_PER_SLICE)).await.is_none() {
                return Ok(None);
            }
        }
        slices.finish()
    }
}

/// `None` gives up. So does an error here, which the whole batch then meets and reports.
impl<'a> Slices<'a> {
    async fn take(&mut self, slice_bytes: usize) -> Option<()> {
        let first_input = self.parser.taken;
        self.parser.parse_up_to(slice_bytes);
        let Parser { decoders, opener, .. } = &self.parser;
        if !(decoders.strangers.is_empty() && opener.settling.unsettled.is_empty()) {
            return None;
        }
        let by_entry = Vec::from_iter((0..self.lanes.len()).map(|it| self.parser.take_rows(it)));
        if by_entry.iter().flat_map(BTreeMap::values).flatten().any(needs_its_batch) {
            return None;
        }
        for (position, by_route) in by_entry.into_iter().enumerate() {
            if by_route.keys().any(|route| !self.lanes[position].contains_key(route)) {
                self.open_lanes(position, &by_route, first_input).await?;
            }
            by_route.iter().try_for_each(|(route, rows)| self.fill(position, route, rows))?;
        }
        self.parser.release();
        Some(())
    }

    async fn open_lanes(
        &mut self,
        position: usize,
        by_route: &BTreeMap<Route, Vec<Row>>,
        first_input: usize,
    ) -> Option<()> {
        let (writer, source) = (self.writer, self.source);
        let new = by_route.iter().filter(|(route, _)| !self.lanes[position].contains_key(route));
        let new = new.map(|(route, rows)| Some((self.table_of(position, route)?, route, rows)));
        let new: Vec<_> = new.collect::<Option<_>>()?;
        writer.tables.load_ahead(&writer.lake, new.iter().map(|(name, ..)| name).collect()).await;
        for (name, route, rows) in new {
            let table = writer.tables.recent(&writer.lake, &name).await.ok()??;
            let (entry, documents) =
                (writer.entries[position].for_source(&route.source), self.parser.documents());
            let batch = Rows { entry, documents, rows, source, first_source: None };
            // Two routes' rows would have to be put back in the stream's order.
            let is_shared = self.lanes[position].values().any(|lane| *lane.table.name() == name);
            let has_key = !entry.config.identifying_fields().is_empty();
            if is_shared
                || (entry.serves_many_sources
                    && key_conflict(&entry.config, &table).ok()?.is_some())
                || (has_key && batch.requires_more_than_key(table.schema()))
                || !is_as_configured(&table, &batch).ok()?
            {
                return None;
            }
            writer.warn_at_first_write(&table, &batch);
            let (sliced, left) =
                (self.parser.taken - first_input, self.inputs.count() - first_input);
            let expected_rows = (rows.len() * left / sliced * 9 / 8).min(left);
            let expected_rows = expected_rows.min(self.unreserved[position]);
            self.unreserved[position] -= expected_rows;
            let filling = Filling::new(&table, &batch.config_for(&table), expected_rows).ok()?;
            self.lanes[position].insert(route.clone(), Lane { entry, table, filling });
        }
        Some(())
    }

    /// If it is known, and neither another source table's nor another entry's.
    fn table_of(&self, position: usize, route: &Route) -> Option<TableName> {
        let Writer { routes, config, entries, .. } = self.writer;
        let Destination { table, first_source } =
            routes.known(config, &entries[position].config, route)?;
        let owner = entries.iter().position(|it| it.config.name.fixed() == Some(&table));
        (first_source.is_none() && owner.is_none_or(|owner| owner == position)).then_some(table)
    }

    fn fill(&mut self, position: usize, route: &Route, rows: &[Row]) -> Option<()> {
        let Lane { entry, table, filling } = self.lanes[position].get_mut(route)?;
        let (cells_of_others, mut rejected) = (self.cells - filling.builder.cells(), Vec::new());
        for row in rows.iter().filter(|row| self.parser.is_for_table(row, table.name())) {
            if let Err(cause) = filling.push(self.parser.documents(), row) {
                rejected.push((row.clone(), cause));
            }
            if cells_of_others + filling.builder.cells() >= MAX_CELLS {
                return None;
            }
        }
        self.cells = cells_of_others + filling.builder.cells();
        let may_grow = entry.config.schema == SchemaMode::Evolve;
        // A record gives all its rows or none, and the others may be in their columns by now.
        if (may_grow && filling.builder.has_new_field())
            || (self.parser.has_record_of_several_rows && !rejected.is_empty())
        {
            return None;
        }
        self.parser.reject(entry, Some(table.name()), rejected, &mut HashSet::new());
        Some(())
    }

    fn finish(mut self) -> Result<Option<Prepared>> {
        let (lake, mut tables) = (&self.writer.lake, BTreeMap::<TableName, Encoded>::new());
        let lanes = self.lanes.into_iter().flat_map(BTreeMap::into_values);
        for Lane { entry, table, filling } in lanes.filter(|lane| !lane.filling.is_empty()) {
            let (mut encoded, latest_event) = (Encoded::new(&table, entry), filling.latest_event);
            if !filling.finish(self.source, latest_event, &mut encoded)?.is_empty() {
                return Ok(None);
            }
            encoded.wait_within(lake, &mut self.parser.room_for_rows)?;
            tables.entry(table.name().clone()).or_default().add(lake, encoded)?;
        }
        self.writer.encodings.warn_of(&self.parser.opener.caveats);
        Ok(Some(self.parser.finish(tables)))
    }
}

/// A source's types are gathered from all the batch's rows, and a truncation may be refused.
fn needs_its_batch(row: &Row) -> bool {
    row.typed.is_some()
        || row.change.as_ref().is_some_and(|it| it.types.is_some() || it.action == Action::Truncate)
}
