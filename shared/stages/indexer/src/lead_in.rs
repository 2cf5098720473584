//! What a chunk repeats of the text before it, so that it can be read alone.
//!
//! A lead-in is stored and found by keyword, but not embedded. So a text keeps its vector, whatever
//! stands before it.

use std::ops::Range;

use crate::outline::Outline;

/// Each ends a lead-in, and stands for the lines that were left out.
const ROWS_LEFT_OUT: &str = "| … |\n";
const CODE_LEFT_OUT: &str = "…\n";
/// A block's first line is read for each of its chunks.
const MAX_LINE_BYTES: usize = 16 << 10;

/// For the chunk at `chunk` in `text`. It is empty, or has at most `size` characters.
pub(crate) fn of(text: &str, outline: &Outline, chunk: Range<usize>, size: usize) -> String {
    let lead_in =
        table_header(text, outline, chunk.start).or_else(|| opening_fence(text, outline, chunk));
    lead_in.filter(|lines| lines.chars().count() <= size).unwrap_or_default()
}

/// A chunk's text without its lead-in.
pub(crate) fn own_text(chunk: &str) -> &str {
    let mut lines = chunk.split_inclusive('\n');
    match (lines.next(), lines.next(), lines.next()) {
        (Some(header), Some(rule), Some(ROWS_LEFT_OUT)) => {
            &chunk[header.len() + rule.len() + ROWS_LEFT_OUT.len()..]
        }
        (Some(fence), Some(CODE_LEFT_OUT), _) if fence.starts_with(['`', '~']) => {
            &chunk[fence.len() + CODE_LEFT_OUT.len()..]
        }
        _ => chunk,
    }
}

/// The rest of a row that was cut would stand under the wrong headings, so it gets none.
fn table_header(text: &str, outline: &Outline, start: usize) -> Option<String> {
    let begun = outline.tables.partition_point(|(table, _)| table.start < start);
    let (table, columns) = outline.tables[..begun].last().filter(|(table, _)| start < table.end)?;
    if !text[..start].trim_end_matches([' ', '\t']).ends_with('\n') {
        return None;
    }
    let header = Vec::from_iter(first_line(&text[table.clone()])?.split_whitespace()).join(" ");
    let rule = " --- |".repeat(*columns);
    header.contains(char::is_alphanumeric).then(|| format!("{header}\n|{rule}\n{ROWS_LEFT_OUT}"))
}

/// Only where the chunk, read alone, has headings: they may be comments in the code.
fn opening_fence(text: &str, outline: &Outline, chunk: Range<usize>) -> Option<String> {
    let begun = outline.fenced_code.partition_point(|code| code.start < chunk.start);
    let code = outline.fenced_code[..begun].last().filter(|code| chunk.start < code.end)?;
    let fence = first_line(&text[code.clone()])?.trim();
    (!Outline::of(&text[chunk]).headings.is_empty()).then(|| format!("{fence}\n{CODE_LEFT_OUT}"))
}

fn first_line(block: &str) -> Option<&str> {
    block.bytes().take(MAX_LINE_BYTES).position(|byte| byte == b'\n').map(|end| &block[..end])
}
