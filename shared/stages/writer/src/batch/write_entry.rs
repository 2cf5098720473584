//! Sorts one entry's rows into their tables, and encodes each table's.

use std::collections::{BTreeMap, HashSet};
use std::mem::take;

use tidemark_ports::{Result, TableName};
use tidemark_receipts::Source;

use super::fit::Rows;
use super::parser::Parser;
use super::write_table::{Attempt, TableCheck};
use super::{Encoded, Entry, Row, Turn};
use crate::Writer;
use crate::tables::Destination;

/// The rows for one table that have one key.
struct Group<'a> {
    table: TableName,
    entry: &'a Entry,
    /// Set if some of the rows are of another source table than this one.
    first_source: Option<String>,
    rows: Vec<Row>,
    encoded: Option<Encoded>,
}

impl Writer {
    /// A record gives all its rows for an entry or none, so a table is encoded again if one of its
    /// records fails in another.
    pub(super) async fn write_entry(
        &self,
        source: &Source,
        position: usize,
        parser: &mut Parser<'_>,
        mut check: TableCheck,
        turn: &Turn,
    ) -> Result<Vec<(TableName, Encoded)>> {
        let mut failed = HashSet::new();
        let mut groups = self.group_rows(position, parser, &mut failed, turn).await?;
        self.tables.load_ahead(&self.lake, groups.iter().map(|group| &group.table).collect()).await;
        let is_last =
            parser.has_taken_all() && position + 1 == self.entries.len() && groups.len() == 1;
        loop {
            let failed_before = failed.len();
            for Group { table, entry, first_source, rows, encoded } in &mut groups {
                let count = rows.len();
                if !failed.is_empty() {
                    rows.retain(|row| !failed.contains(&row.record));
                }
                if rows.len() < count {
                    *encoded = None;
                }
                if encoded.is_none() && !rows.is_empty() {
                    let (documents, first_source) = (parser.documents(), first_source.as_deref());
                    let batch = Rows { entry, documents, rows, source, first_source };
                    let Attempt { encoded: fitted, rejected } =
                        self.write_table(table, &batch, take(&mut check), turn, is_last).await?;
                    let fitted_rows = rows.len().saturating_sub(rejected.len());
                    parser.reject(entry, Some(table), rejected, &mut failed);
                    if fitted_rows < rows.len() {
                        rows.retain(|row| !failed.contains(&row.record));
                    }
                    *encoded = fitted.filter(|_| rows.len() == fitted_rows && !rows.is_empty());
                    if let Some(encoded) = encoded {
                        encoded.wait_within(&self.lake, &mut parser.room_for_rows)?;
                    }
                }
            }
            if failed.len() == failed_before {
                return Ok(groups
                    .into_iter()
                    .filter_map(|it| Some((it.table, it.encoded?)))
                    .collect());
            }
        }
    }

    async fn group_rows(
        &self,
        position: usize,
        parser: &mut Parser<'_>,
        failed: &mut HashSet<usize>,
        turn: &Turn,
    ) -> Result<Vec<Group<'_>>> {
        let (entry, by_route) = (&self.entries[position], parser.take_rows(position));
        let routes = by_route.keys();
        let tables =
            self.routes.resolve(&self.lake, &self.config, &entry.config, routes, turn).await?;
        let (mut groups, mut places) = (Vec::<Group<'_>>::new(), BTreeMap::new());
        for (destination, (route, mut rows)) in tables.into_iter().zip(by_route) {
            let Destination { table, first_source } = match destination {
                Ok(destination) => destination,
                Err(cause) => {
                    parser.reject(
                        entry,
                        None,
                        rows.into_iter().map(|row| (row, cause.clone())),
                        failed,
                    );
                    continue;
                }
            };
            // A routed table that has since got an entry of its own must not get a record twice.
            let owner = self.entries.iter().position(|it| it.config.name.fixed() == Some(&table));
            let owner = owner.filter(|owner| *owner != position);
            rows.retain(|row| {
                parser.is_for_table(row, &table)
                    && owner.is_none_or(|it| !parser.is_taken_by(it, row))
            });
            for row in rows.iter_mut().filter(|_| first_source.is_some()) {
                if let Err(cause) = parser.add_source(row) {
                    parser.reject(entry, Some(&table), [(row.clone(), cause)], failed);
                }
            }
            let entry = entry.for_source(&route.source);
            let key = Vec::from_iter(entry.config.key.iter().flatten().map(ToString::to_string));
            let place = *places.entry((table.clone(), key)).or_insert(groups.len());
            match groups.get_mut(place) {
                None => groups.push(Group { table, entry, first_source, rows, encoded: None }),
                Some(group) => {
                    group.first_source = group.first_source.take().or(first_source);
                    group.rows.extend(rows);
                    group.rows.sort_by_key(|row| row.record);
                }
            }
        }
        Ok(groups)
    }
}
