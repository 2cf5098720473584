//! Parts tables that stand beside each other, whose rows have nothing to do with one another.
//!
//! An empty column may also be a gap within one table. So what is right of it must have headings
//! and row labels of its own, and begin or end in another row.

use std::collections::BTreeMap;

use super::cells::Kind;
use super::tables::Row;
use crate::extract::table::Cell;

/// Columns between two empty ones.
struct Band {
    first_column: usize,
    /// Those in which it has several cells.
    rows: Vec<usize>,
    is_labelled: bool,
}

pub(super) fn split(rows: Vec<Row>) -> Vec<Vec<Row>> {
    let bands = bands(&rows);
    let apart = bands.windows(2).filter(|pair| pair[1].stands_apart_from(&pair[0]));
    let edges: Vec<usize> = apart.map(|pair| pair[1].first_column).collect();
    let mut tables: Vec<Vec<Row>> = (0..=edges.len()).map(|_| Vec::new()).collect();
    for row in rows {
        let mut parts = BTreeMap::<usize, Row>::new();
        for cell in row {
            let table = edges.partition_point(|edge| *edge <= cell.0.column);
            parts.entry(table).or_default().push(cell);
        }
        parts.into_iter().for_each(|(table, part)| tables[table].push(part));
    }
    tables
}

fn bands(rows: &[Row]) -> Vec<Band> {
    // A title may be merged across all the tables.
    let rows = || rows.iter().enumerate().filter(|(_, row)| row.len() > 1);
    let mut ends = BTreeMap::<usize, usize>::new();
    for (cell, _) in rows().flat_map(|(_, row)| row) {
        let end = ends.entry(cell.column).or_default();
        *end = (cell.column + cell.width).max(*end);
    }
    let (mut first_columns, mut reached) = (Vec::new(), 0);
    for (column, end) in ends {
        if first_columns.is_empty() || column > reached {
            first_columns.push(column);
        }
        reached = reached.max(end);
    }

    let empty = |&first_column| Band { first_column, rows: Vec::new(), is_labelled: true };
    let mut bands: Vec<Band> = first_columns.iter().map(empty).collect();
    let band_of =
        |(cell, _): &(Cell, Kind)| first_columns.partition_point(|it| *it <= cell.column) - 1;
    for (number, row) in rows() {
        for cells in row.chunk_by(|a, b| band_of(a) == band_of(b)).filter(|cells| cells.len() > 1) {
            bands[band_of(&cells[0])].add(number, cells);
        }
    }
    bands
}

impl Band {
    fn add(&mut self, number: usize, cells: &[(Cell, Kind)]) {
        let labels = if self.rows.is_empty() { cells } else { &cells[..1] };
        self.is_labelled &= cells[0].0.column == self.first_column
            && labels.iter().all(|(_, kind)| *kind != Kind::Value)
            && self.rows.last().is_none_or(|last| last + 1 == number);
        self.rows.push(number);
    }

    fn stands_apart_from(&self, left: &Self) -> bool {
        self.is_labelled
            && self.rows.len().min(left.rows.len()) > 1
            && (self.rows.first(), self.rows.last()) != (left.rows.first(), left.rows.last())
    }
}
