//! A workbook: each sheet's tables under its name, followed by its comments and text boxes.

mod cells;
mod side_by_side;
mod tables;

use std::collections::BTreeMap;

use tidemark_records::Cause;
use tidemark_records::limits::MAX_RECORD_BYTES;

use super::drawing;
use super::package::{Package, Part, expect};
use super::prose::Prose;
use super::xml::Element;
use crate::extract::markdown::{heading, plain};
use crate::extract::table::Cell;
use crate::extract::{Extracted, too_much_text};
use cells::{Cells, Kind, rich_text};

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
        for table in tables::split(read_cells(&part, &cells, room)?) {
            prose.add(&table.write(&package.places)?);
        }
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
) -> Result<BTreeMap<Place, (Cell, Kind)>, Cause> {
    let (mut found, mut row) = (BTreeMap::new(), 0_usize);
    let sheet = part.stream("sheetData", |element| {
        row = element.number("r").unwrap_or(row.saturating_add(1));
        let mut column = 0_usize;
        for cell in element.all("c") {
            column = cell.attribute("r").and_then(place).map_or(column + 1, |(_, column)| column);
            let (cell, kind) = (Cell::new(column, cells.text(cell)?), cells.kind(cell));
            if !cell.is_blank() {
                room = room.checked_sub(cell.text.len() + " | ".len()).ok_or_else(too_much_text)?;
                found.insert((row, column), (cell, kind));
            }
        }
        Ok(())
    })?;
    for (first, last) in sheet.all("mergeCell").into_iter().filter_map(corners) {
        if let Some((cell, _)) = found.get_mut(&first) {
            (cell.width, cell.spans_rows) = (last.1.saturating_sub(first.1) + 1, last.0 > first.0);
        }
    }
    Ok(found)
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
