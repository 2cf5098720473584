//! DrawingML: the shapes of a slide, and the diagrams and charts that all three programs share.

use tidemark_records::Cause;

use super::chart;
use super::package::Part;
use super::prose::{Look, Prose, Runs};
use super::xml::Element;
use crate::extract::markdown::plain;
use crate::extract::table::{Cell, Header, Table};

/// Placeholders that say nothing about a slide.
const NOT_CONTENT: [&str; 3] = ["sldNum", "dt", "sldImg"];

/// Adds all the text at and under `element`, in the order in which it is stacked.
pub(super) fn read(element: &Element, part: &Part<'_>, prose: &mut Prose) -> Result<(), Cause> {
    match element.name.as_str() {
        "sp" => match (placeholder(element), element.at("txBody")) {
            (Some(kind), _) if NOT_CONTENT.contains(&kind) => {}
            (kind, Some(body)) => paragraphs(body, matches!(kind, Some("body" | "obj")), prose),
            _ => {}
        },
        "cNvPr" | "docPr" => prose.add(&plain(element.attribute("descr").unwrap_or_default())),
        "tbl" => prose.add(&table(element).write(&part.package.places)?),
        "chart" => {
            let chart = part.by_id(element.relationship())?.xml()?;
            prose.add(&chart::table(&chart).write(&part.package.places)?);
        }
        // SmartArt.
        "relIds" => paragraphs(&part.by_id(element.attribute("dm"))?.xml()?, true, prose),
        _ => element.children.iter().try_for_each(|child| read(child, part, prose))?,
    }
    Ok(())
}

/// The part that a shape plays in its slide's layout, such as `title`.
pub(super) fn placeholder(shape: &Element) -> Option<&str> {
    Some(shape.at("nvSpPr/nvPr/ph")?.attribute("type").unwrap_or("obj"))
}

/// Its paragraphs, with no bullets but those that they ask for.
pub(super) fn text(body: &Element) -> String {
    let mut prose = Prose::default();
    paragraphs(body, false, &mut prose);
    prose.text
}

fn paragraphs(body: &Element, has_bullets: bool, prose: &mut Prose) {
    let mut counts: Vec<usize> = Vec::new();
    for paragraph in body.all("p") {
        let text = line(paragraph);
        if text.is_empty() {
            continue;
        }
        let level = paragraph.at("pPr").and_then(|it| it.number("lvl")).unwrap_or(0).min(8);
        let has = |bullet: &str| paragraph.at("pPr").and_then(|it| it.at(bullet));
        counts.resize(level + 1, 0);
        if let Some(numbering) = has("buAutoNum") {
            let number = numbering.number("startAt").unwrap_or(1).saturating_add(counts[level]);
            counts[level] += 1;
            prose.add_item(level, &format!("{number}."), &text);
            continue;
        }
        counts[level] = 0;
        match has("buChar").is_some() || (has_bullets && has("buNone").is_none()) {
            true => prose.add_item(level, "*", &text),
            false => prose.add(&text),
        }
    }
}

fn line(paragraph: &Element) -> String {
    let mut runs = Runs::default();
    for run in &paragraph.children {
        let property = |name| run.at("rPr").and_then(|properties| properties.attribute(name));
        let look = Look {
            is_struck: property("strike").is_some_and(|strike| strike != "noStrike"),
            is_raised: property("baseline").is_some_and(|by| !by.starts_with(['0', '-'])),
        };
        if run.name == "br" {
            runs.push(Look::default(), "\n");
        }
        run.all("t").iter().for_each(|text| runs.push(look, &text.text));
    }
    plain(&runs.finish())
}

/// A cell that another one covers is there too.
fn table(table: &Element) -> Table {
    let cell = |(column, cell): (usize, &Element)| Cell {
        text: text(cell),
        column,
        width: cell.number("gridSpan").unwrap_or(1),
        spans_rows: cell.number("rowSpan").is_some_and(|rows| rows > 1),
    };
    let row = |row: &Element| row.all("tc").into_iter().enumerate().map(cell).collect();
    let heads_only_rows = table.at("tblPr").is_some_and(|properties| {
        properties.flag("firstCol") == Some(true) && properties.flag("firstRow") != Some(true)
    });
    Table {
        header: if heads_only_rows { Header::Rows(0) } else { Header::Unmarked },
        rows: table.all("tr").into_iter().map(row).collect(),
        ..Table::default()
    }
}
