//! Places a `<table>`'s cells as HTML's table model does.

use htmd::element_handler::{Context, Handlers};
use htmd::node::Node;
use tidemark_records::Cause;

use super::inline::is_struck;
use crate::extract::table::{Cell, Header, Places, Table};
use crate::extract::{markdown, on_one_line};

/// As browsers have it.
const WIDEST_CELL: usize = 1000;

pub(super) fn write(
    handlers: &dyn Handlers,
    table: &Node<'_>,
    places: &Places,
) -> Result<String, Cause> {
    places.check()?;
    let text = |node: &Node<'_>| {
        let text = handlers.walk_children_content(node, Context::BLOCK).trim().to_owned();
        let text = if text.is_empty() { icon(node).unwrap_or_default() } else { text };
        let is_struck = is_struck(node) || node.parent().is_some_and(|row| is_struck(&row));
        if is_struck { markdown::struck(&text) } else { text }
    };
    let caption = markdown::paragraphs(children(table, &["caption"]).iter().map(text));
    let mut groups = children(table, &["thead", "tbody", "tfoot"]);
    let head = groups.iter().position(|group| group.tag_name() == Some("thead"));
    groups[..head.map_or(0, |index| index + 1)].rotate_right(head.is_some().into());
    groups.sort_by_key(|group| group.tag_name() == Some("tfoot"));

    let (mut nodes, mut rows, mut head_rows) = (Vec::new(), Vec::new(), None);
    for group in &groups {
        let cells: Vec<_> =
            children(group, &["tr"]).iter().map(|row| children(row, &["td", "th"])).collect();
        rows.extend(place(&cells, &text, places)?);
        nodes.extend(cells);
        head_rows = head_rows.or(head.map(|_| rows.len()));
    }
    if is_layout(table, &nodes, &rows) {
        let cells = rows.into_iter().flatten().map(|cell| cell.text);
        return Ok(markdown::paragraphs(std::iter::once(caption).chain(cells)));
    }
    let header = match head_rows {
        // Some pages put every row there.
        Some(count) if count > 0 && count < rows.len() => Header::Rows(count),
        _ => header(&nodes, &rows),
    };
    Table { caption, header, rows }.write(places)
}

/// A cell spans no rows beyond its group.
fn place(
    group: &[Vec<Node<'_>>],
    text: &dyn Fn(&Node<'_>) -> String,
    places: &Places,
) -> Result<Vec<Vec<Cell>>, Cause> {
    let mut free_from_row: Vec<usize> = Vec::new();
    let mut rows = Vec::new();
    for (row, nodes) in group.iter().enumerate() {
        let (mut cells, mut column) = (Vec::new(), 0);
        for node in nodes {
            let taken = free_from_row[column..].iter().take_while(|free| **free > row).count();
            column += taken;
            let width = span(node, "colspan").clamp(1, WIDEST_CELL);
            let height = Some(span(node, "rowspan")).filter(|rows| *rows > 0).unwrap_or(usize::MAX);
            places.take(taken + width - 1)?;
            free_from_row.resize(free_from_row.len().max(column + width), 0);
            for free in &mut free_from_row[column..column + width] {
                *free = row.saturating_add(height).max(*free);
            }
            cells.push(Cell { text: text(node), column, width, spans_rows: height > 1 });
            column += width;
        }
        rows.push(cells);
    }
    Ok(rows)
}

/// What a cell without text says by a tick or another sign.
fn icon(cell: &Node<'_>) -> Option<String> {
    let meaning = |node: &Node<'_>| match node.tag_name()? {
        "input" if node.attr("checked").is_some() => Some("[x]".to_owned()),
        "title" => on_one_line(&node.first_child()?.text()?),
        _ => on_one_line(&node.attr("aria-label").or_else(|| node.attr("title"))?),
    };
    meaning(&cell.find(|node| meaning(node).is_some())?)
}

fn span(cell: &Node<'_>, name: &str) -> usize {
    let number =
        |value: &str| value.trim().split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
    cell.attr(name).and_then(|value| number(&value)).unwrap_or(1)
}

/// For a table with no `<thead>`.
fn header(nodes: &[Vec<Node<'_>>], rows: &[Vec<Cell>]) -> Header {
    let heads_columns = |(number, (nodes, cells)): &(usize, (&Vec<Node<'_>>, &Vec<Cell>))| {
        let is_heading = |(node, cell): (&Node<'_>, &Cell)| match is_th(node) {
            true => !node.attr("scope").is_some_and(|it| it.to_lowercase().starts_with("row")),
            false => cell.column == 0 && cell.is_blank(),
        };
        let heads_a_section = *number > 0 && matches!(&cells[..], [only] if only.column == 0);
        !heads_a_section && nodes.iter().zip(*cells).all(is_heading)
    };
    let first_cell = nodes.first().and_then(|row| row.first());
    match nodes.iter().zip(rows).enumerate().take_while(heads_columns).count() {
        0 if first_cell.is_some_and(is_th) => Header::Rows(0),
        0 => Header::Unmarked,
        count if count == rows.len() => Header::Unmarked,
        // A heading that reaches down into the body heads its rows.
        count => {
            let ends_there = |row: &Vec<Cell>| row.iter().all(|cell| !cell.spans_rows);
            Header::Rows(rows[..count].iter().rposition(ends_there).map_or(1, |last| last + 1))
        }
    }
}

/// Older pages and e-mails arrange their sections in a table, of which one row has columns.
fn is_layout(table: &Node<'_>, nodes: &[Vec<Node<'_>>], rows: &[Vec<Cell>]) -> bool {
    let has_section = |cell: &Cell| cell.text.lines().rev().skip(1).any(markdown::is_heading);
    let has_columns = |row: &&Vec<Cell>| row.iter().filter(|cell| !cell.is_blank()).count() > 1;
    table.attr("role").is_some_and(|role| matches!(role.trim(), "presentation" | "none"))
        || (!nodes.iter().flatten().any(is_th)
            && rows.iter().filter(has_columns).count() <= 1
            && rows.iter().flatten().any(has_section))
}

fn is_th(node: &Node<'_>) -> bool {
    node.tag_name() == Some("th")
}

fn children<'a>(parent: &Node<'a>, tags: &[&str]) -> Vec<Node<'a>> {
    let all = std::iter::successors(parent.first_child(), Node::next_sibling);
    all.filter(|child| child.tag_name().is_some_and(|tag| tags.contains(&tag))).collect()
}
