//! The one model of a table that HTML, Word, PowerPoint and Excel fill in, and its Markdown.
//!
//! Each cell's text is written once, in the first row and column that the cell covers.

use std::sync::atomic::{AtomicUsize, Ordering};

use tidemark_records::Cause;

use super::markdown;

/// A few wide and tall cells can ask for any number of empty ones.
const MAX_PLACES: usize = 5_000_000;
const RULE: &str = "---";
/// Stands for a heading that began in a column to the left.
const SAME_HEADING: &str = "…";

#[derive(Default)]
pub(crate) struct Table {
    pub caption: String,
    pub header: Header,
    pub rows: Vec<Vec<Cell>>,
}

#[derive(Clone, Copy, Default)]
pub(crate) enum Header {
    /// So many rows at the top are marked as headings. It may be none.
    Rows(usize),
    /// The file does not say. It is the first row, and those that divide its headings.
    #[default]
    Unmarked,
}

/// A row's cells are in the order of their columns.
pub(crate) struct Cell {
    /// Markdown, of any number of lines.
    pub text: String,
    pub column: usize,
    pub width: usize,
    pub spans_rows: bool,
}

/// Counts the rows times columns of all the tables in a document.
#[derive(Default)]
pub(crate) struct Places(AtomicUsize);

impl Places {
    pub(crate) fn take(&self, count: usize) -> Result<(), Cause> {
        self.0.fetch_add(count.min(MAX_PLACES + 1), Ordering::Relaxed);
        self.check()
    }

    pub(crate) fn check(&self) -> Result<(), Cause> {
        if self.0.load(Ordering::Relaxed) > MAX_PLACES {
            let limit = MAX_PLACES / 1_000_000;
            return Err(Cause::new(format!("the file's tables have over {limit} million cells")));
        }
        Ok(())
    }
}

impl Cell {
    pub(crate) fn new(column: usize, text: String) -> Self {
        Self { text, column, width: 1, spans_rows: false }
    }

    pub(crate) fn is_blank(&self) -> bool {
        self.text.trim().is_empty()
    }
}

impl Table {
    pub(crate) fn write(self, places: &Places) -> Result<String, Cause> {
        let cells = || self.rows.iter().flatten();
        let width = cells().map(|cell| cell.column.saturating_add(1)).max().unwrap_or(0);
        // Cells that overlap count as often as they do.
        let covered = cells().map(|cell| cell.width.min(width)).fold(0, usize::saturating_add);
        places.take(width.saturating_mul(self.rows.len()).max(covered))?;
        let body = match (cells().next(), cells().nth(1)) {
            _ if cells().all(Cell::is_blank) => String::new(),
            // A box round some paragraphs.
            (Some(only), None) if only.text.trim().contains('\n') => only.text.trim().to_owned(),
            _ => self.grid(width),
        };
        Ok(markdown::paragraphs([self.caption, body]))
    }

    fn grid(&self, width: usize) -> String {
        let (header, body) = self.rows.split_at(self.header_rows(width).min(self.rows.len()));
        let mut lines = vec![line(&headings(header, width)), line(&vec![RULE.to_owned(); width])];
        for row in body.iter().filter(|row| !row.iter().all(Cell::is_blank)) {
            let mut texts = vec![String::new(); width];
            row.iter().for_each(|cell| texts[cell.column] = on_one_line(&cell.text));
            lines.push(line(&texts));
        }
        lines.join("\n")
    }

    fn header_rows(&self, width: usize) -> usize {
        let row = |number: usize| self.rows.get(number).into_iter().flatten();
        let has_corner = |number| row(number).any(|cell| cell.column == 0 && !cell.is_blank());
        let groups_the_next = |number| {
            row(number).any(|cell| (2..width).contains(&cell.width) && !cell.is_blank())
                && (!has_corner(number) || row(number).any(|cell| cell.spans_rows))
        };
        match self.header {
            Header::Rows(count) => count,
            Header::Unmarked if !groups_the_next(0) => 1,
            Header::Unmarked if groups_the_next(1) && !has_corner(2) => 3,
            Header::Unmarked => 2,
        }
    }
}

/// Markdown has one header row, so each column gets all its headings, from the top down.
fn headings(rows: &[Vec<Cell>], width: usize) -> Vec<String> {
    let mut columns: Vec<Vec<String>> = vec![Vec::new(); width];
    for cell in rows.iter().flatten().filter(|cell| !cell.is_blank()) {
        columns[cell.column].push(on_one_line(&cell.text));
        let covered = columns[cell.column..].iter_mut().take(cell.width).skip(1);
        covered.for_each(|parts| parts.push(String::new()));
    }
    let heading = |parts: &Vec<String>| {
        let count = parts.iter().rposition(|part| !part.is_empty()).map_or(0, |last| last + 1);
        let parts = parts[..count].iter().map(|it| if it.is_empty() { SAME_HEADING } else { it });
        parts.collect::<Vec<_>>().join(" / ")
    };
    columns.iter().map(heading).collect()
}

fn line(texts: &[String]) -> String {
    let cell = |text: &String| if text.is_empty() { " |".into() } else { format!(" {text} |") };
    std::iter::once("|".to_owned()).chain(texts.iter().map(cell)).collect()
}

/// Markdown cannot nest tables, so each row of an inner one is put in brackets.
fn on_one_line(text: &str) -> String {
    let is_table = text.contains(&format!("| {RULE} |"));
    let piece = |line: &str| match line.strip_prefix("| ").and_then(|it| it.strip_suffix('|')) {
        Some(row) if is_table && row.split([' ', '|']).all(|it| it.is_empty() || it == RULE) => {
            String::new()
        }
        Some(row) if is_table => format!("[{}]", format!(" {row}").replace(" |", " ¦").trim()),
        _ if line.starts_with("\\#") => line[1..].replace('|', "\\|"),
        _ => line.replace('|', "\\|"),
    };
    let pieces: Vec<String> = text.lines().map(str::trim).map(piece).collect();
    super::on_one_line(&pieces.join(" ")).unwrap_or_default()
}
