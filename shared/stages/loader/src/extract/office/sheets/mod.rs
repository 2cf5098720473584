//! A workbook: each sheet is a table under its name, followed by its comments and text boxes.

mod cells;

use std::collections::{BTreeMap, BTreeSet};

use tidemark_records::Cause;
use tidemark_records::limits::MAX_RECORD_BYTES;

use super::drawing;
use super::package::{Package, Part, expect};
use super::prose::Prose;
use super::xml::Element;
use crate::extract::markdown::{heading, paragraphs, plain};
use crate::extract::table::{Cell, Table};
use crate::extract::{Extracted, too_much_text};
use cells::{Cells, rich_text};

/// A row and a column, which count from 1.
type Place = (usize, usize);

pub(crate) fn extract(bytes: &[u8]) -> Result<Extracted, Cause> {
    let package = Package::open(bytes)?;
    let main = Part::main(&package)?;
    let workbook = main.xml()?;
    expect(&workbook, "workbook")?;
    let cells = Cells::of(&main, &workbook)?;
    let mut prose = Prose::default();
    for sheet in workbook.all("sheet") {
        // A sheet of old macros has no part.
        let Some(id) = sheet.relationship().filter(|id| !id.is_empty()) else { continue };
        let part = main.by_id(Some(id))?;
        let room = MAX_RECORD_BYTES.saturating_sub(prose.text.len());
        prose.add(&heading(1, sheet.attribute("name").unwrap_or_default()));
        prose.add(&table(read_cells(&part, &cells, room)?).write(&package.places)?);
        for comment in part.related_xml("comments")?.all("comment") {
            let place = comment.attribute("ref").unwrap_or_default();
            let text = comment.at("text").map(rich_text).unwrap_or_default();
            prose.add(&plain(&format!("Comment on {place}: {text}")));
        }
        for drawing in part.related("drawing")? {
            // Its charts show cells that are in the text already.
            let shapes = drawing.xml()?;
            shapes
                .all("sp")
                .into_iter()
                .try_for_each(|it| drawing::read(it, &drawing, &mut prose))?;
        }
    }
    Ok(Extracted { title: main.stated_title(), text: prose.text, ..Extracted::default() })
}

/// Those that are not blank. A shared string can be used any number of times, so `room` is in bytes.
fn read_cells(
    part: &Part<'_>,
    cells: &Cells,
    mut room: usize,
) -> Result<BTreeMap<Place, Cell>, Cause> {
    let (mut found, mut row) = (BTreeMap::new(), 0_usize);
    let sheet = part.stream("sheetData", |element| {
        row = element.number("r").unwrap_or(row.saturating_add(1));
        let mut column = 0_usize;
        for cell in element.all("c") {
            column = cell.attribute("r").and_then(place).map_or(column + 1, |(_, column)| column);
            let cell = Cell::new(column, cells.text(cell)?);
            if !cell.is_blank() {
                room = room.checked_sub(cell.text.len() + " | ".len()).ok_or_else(too_much_text)?;
                found.insert((row, column), cell);
            }
        }
        Ok(())
    })?;
    for (first, last) in sheet.all("mergeCell").into_iter().filter_map(corners) {
        if let Some(cell) = found.get_mut(&first) {
            (cell.width, cell.spans_rows) = (last.1.saturating_sub(first.1) + 1, last.0 > first.0);
        }
    }
    Ok(found)
}

/// Empty rows and columns are left out, and the lone cells above the headings are the caption.
fn table(cells: BTreeMap<Place, Cell>) -> Table {
    let mut rows = BTreeMap::<usize, Vec<Cell>>::new();
    cells.into_iter().for_each(|((row, _), cell)| rows.entry(row).or_default().push(cell));
    let mut rows: Vec<Vec<Cell>> = rows.into_values().collect();
    let first_full = rows.iter().position(|row| row.len() > 1).unwrap_or(0);
    let left_edge = rows.iter().skip(first_full).map(|row| row[0].column).min().unwrap_or(0);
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

fn corners(merged: &Element) -> Option<(Place, Place)> {
    let (first, last) = merged.attribute("ref")?.split_once(':')?;
    Some((place(first)?, place(last)?))
}

/// Of a name such as `AB12`.
fn place(name: &str) -> Option<Place> {
    let digits = name.find(|c: char| !c.is_ascii_alphabetic()).filter(|at| (1..=3).contains(at))?;
    let letters = name[..digits].bytes().map(|it| usize::from(it.to_ascii_uppercase() - b'A') + 1);
    Some((name[digits..].parse().ok()?, letters.fold(0, |column, letter| column * 26 + letter)))
}
