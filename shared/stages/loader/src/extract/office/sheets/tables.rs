//! Finds a sheet's tables, which it does not mark.

use std::collections::{BTreeMap, BTreeSet};

use super::cells::Kind;
use super::{Place, side_by_side};
use crate::extract::markdown::{paragraphs, plain};
use crate::extract::table::{Cell, Table};

pub(super) type Row = Vec<(Cell, Kind)>;

/// A table ends at an empty row, if it has a body, and new headings with a body follow.
pub(super) fn split(cells: BTreeMap<Place, (Cell, Kind)>) -> Vec<Table> {
    let (mut blocks, mut last_number) = (Vec::<Vec<Row>>::new(), None);
    for ((number, _), cell) in cells {
        let step = last_number.replace(number).map(|last| number - last);
        match (step, blocks.last_mut()) {
            (Some(0), Some(block)) => block.last_mut().expect("no block is empty").push(cell),
            (Some(1), Some(block)) => block.push(vec![cell]),
            _ => blocks.push(vec![vec![cell]]),
        }
    }
    let (mut tables, mut rows) = (Vec::new(), Vec::<Row>::new());
    // The rows up to the last that has columns. Lone cells after it may be the next one's title.
    let mut length = 0;
    for block in blocks {
        if let (Some(above), Some(first)) = (rows[..length].last(), block.iter().find(has_columns))
            && block.last().is_some_and(|last| !std::ptr::eq(last, first))
            && rows.iter().filter(has_columns).nth(1).is_some()
            && are_headings(first, above)
        {
            tables.push(rows.drain(..length).collect());
            length = 0;
        }
        let last_with_columns = block.iter().rposition(|row| has_columns(&row));
        length = last_with_columns.map_or(length, |last| rows.len() + last + 1);
        rows.extend(block);
    }
    tables.push(rows);
    tables.into_iter().flat_map(side_by_side::split).map(table).collect()
}

fn has_columns(row: &&Row) -> bool {
    row.len() > 1
}

/// They are text: all bold, or under a number or a date.
fn are_headings(row: &Row, above: &Row) -> bool {
    let is_under_value = |(cell, _): &(Cell, Kind)| {
        let found = above.binary_search_by_key(&cell.column, |(other, _)| other.column);
        found.is_ok_and(|index| above[index].1 == Kind::Value)
    };
    row.iter().all(|(_, kind)| *kind == Kind::BoldText)
        || (row.iter().all(|(_, kind)| *kind != Kind::Value) && row.iter().any(is_under_value))
}

/// Empty columns are left out, and the lone cells above the headings are the caption.
fn table(rows: Vec<Row>) -> Table {
    let mut rows: Vec<Vec<Cell>> =
        rows.into_iter().map(|row| row.into_iter().map(|(cell, _)| cell).collect()).collect();
    let first_full = rows.iter().position(|row| row.len() > 1).unwrap_or(0);
    let left_edge = rows.iter().skip(first_full).map(|row| row[0].column).min().unwrap_or(0);
    // Further right, it heads some of the columns.
    let titles = rows[..first_full].iter().take_while(|row| row[0].column <= left_edge).count();
    let caption = paragraphs(rows.drain(..titles).flatten().map(|cell| plain(&cell.text)));

    let used = Vec::from_iter(rows.iter().flatten().map(|it| it.column).collect::<BTreeSet<_>>());
    let index = |column: usize| used.partition_point(|other| *other < column);
    for cell in rows.iter_mut().flatten() {
        let (first, end) = (index(cell.column), index(cell.column + cell.width));
        (cell.column, cell.width, cell.text) = (first, end - first, plain(&cell.text));
    }
    Table { caption, rows, ..Table::default() }
}
