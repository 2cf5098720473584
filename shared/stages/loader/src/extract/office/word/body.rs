//! Word's paragraphs and tables, wherever they stand.

use std::collections::HashMap;

use tidemark_records::Cause;

use super::numbering::{BULLET, Numbering};
use super::styles::Styles;
use super::{NOTES, Note};
use crate::extract::markdown::{heading, plain};
use crate::extract::office::drawing;
use crate::extract::office::package::Part;
use crate::extract::office::prose::{Look, Prose, Runs};
use crate::extract::office::xml::Element;
use crate::extract::on_one_line;
use crate::extract::table::{Cell, Header, Table};

/// What tracked changes have taken away, and properties, whose `tab` is no tab.
const NOT_CONTENT: [&str; 5] = ["del", "moveFrom", "pPr", "rPr", "sdtPr"];

pub(super) struct Reader<'a> {
    styles: &'a Styles<'a>,
    numbering: Numbering<'a>,
    /// The notes cited since the caller last took them, with their labels.
    pub citations: Vec<(Note, String)>,
    citation_counts: HashMap<&'static str, usize>,
    pub title: Option<String>,
    pub first_heading: Option<String>,
    pub has_inserted_file: bool,
}

#[derive(Default)]
struct Paragraph {
    runs: Runs,
    /// The text boxes, pictures and charts that are anchored in it.
    floating: Prose,
}

impl<'a> Reader<'a> {
    pub(super) fn new(styles: &'a Styles<'a>, numbering: Numbering<'a>) -> Self {
        Self {
            styles,
            numbering,
            citations: Vec::new(),
            citation_counts: HashMap::new(),
            title: None,
            first_heading: None,
            has_inserted_file: false,
        }
    }

    /// Of a cell, a note, a text box or a page header.
    pub(super) fn text(&mut self, parent: &Element, part: &Part<'_>) -> Result<String, Cause> {
        let mut prose = Prose::default();
        parent.children.iter().try_for_each(|child| self.block(child, part, &mut prose))?;
        Ok(prose.text)
    }

    pub(super) fn block(
        &mut self,
        element: &Element,
        part: &Part<'_>,
        prose: &mut Prose,
    ) -> Result<(), Cause> {
        match element.name.as_str() {
            "p" | "oMathPara" => self.paragraph(element, part, prose)?,
            "tbl" => prose.add(&self.table(element, part)?.write(&part.package.places)?),
            "altChunk" => self.has_inserted_file = true,
            name if NOT_CONTENT.contains(&name) => {}
            _ => element.children.iter().try_for_each(|child| self.block(child, part, prose))?,
        }
        Ok(())
    }

    fn paragraph(
        &mut self,
        element: &Element,
        part: &Part<'_>,
        prose: &mut Prose,
    ) -> Result<(), Cause> {
        let mut paragraph = Paragraph::default();
        self.inline(element, self.styles.look(element, Look::default()), part, &mut paragraph)?;
        let text = paragraph.runs.finish();
        let is_gone = text.is_empty()
            && ["pPr/rPr/del", "pPr/rPr/moveFrom"].iter().any(|it| element.at(it).is_some());
        let list = self.styles.list(element).filter(|_| !is_gone);
        let label =
            list.and_then(|(id, level)| Some((self.numbering.next_label(id, level)?, level)));
        match (self.styles.heading_level(element), label) {
            _ if text.is_empty() => {}
            (Some(level), label) => {
                let first = if self.styles.is_title(element) {
                    &mut self.title
                } else {
                    &mut self.first_heading
                };
                *first = first.take().or_else(|| on_one_line(&text));
                let number = label.map(|(label, _)| label).filter(|label| label != BULLET);
                prose.add(&heading(level, &format!("{} {text}", number.unwrap_or_default())));
            }
            (None, Some((label, level))) => {
                let indent = self.styles.indent(element).unwrap_or(0).max(level);
                prose.add_item(indent, &label, &plain(&text));
            }
            (None, None) => prose.add(&plain(&text)),
        }
        prose.add(&paragraph.floating.text);
        Ok(())
    }

    /// Adds what `parent` holds.
    fn inline(
        &mut self,
        parent: &Element,
        look: Look,
        part: &Part<'_>,
        paragraph: &mut Paragraph,
    ) -> Result<(), Cause> {
        for element in &parent.children {
            match element.name.as_str() {
                "t" => paragraph.runs.push(look, &element.text),
                "tab" | "ptab" => paragraph.runs.push(look, "\t"),
                "br" | "cr" => paragraph.runs.push(look, "\n"),
                "noBreakHyphen" => paragraph.runs.push(look, "-"),
                "naryPr" => paragraph.runs.push(look, element.value_at("chr").unwrap_or("∫")),
                "sym" => paragraph.runs.push(look, &symbol(element).to_string()),
                "r" => self.inline(element, self.styles.look(element, look), part, paragraph)?,
                "txbxContent" => paragraph.floating.add(&self.text(element, part)?),
                "docPr" | "chart" | "relIds" => {
                    drawing::read(element, part, &mut paragraph.floating)?
                }
                name if NOT_CONTENT.contains(&name) => {}
                name => {
                    if let Some(label) = self.cite(element) {
                        paragraph.runs.push(Look::default(), &label);
                    }
                    let (before, after) = marks_around(name);
                    let (before, after) =
                        if element.children.is_empty() { ("", "") } else { (before, after) };
                    paragraph.runs.push(look, before);
                    self.inline(element, look, part, paragraph)?;
                    paragraph.runs.push(look, after);
                }
            }
        }
        Ok(())
    }

    /// The label of the note that the element cites, if it cites one.
    fn cite(&mut self, element: &Element) -> Option<String> {
        let cited = element.name.strip_suffix("Reference")?;
        let (kind, prefix) = NOTES.into_iter().find(|(kind, _)| *kind == cited)?;
        let count = self.citation_counts.entry(kind).or_default();
        *count += 1;
        let label = format!("[^{prefix}{count}]");
        self.citations.push(((kind, element.attribute("id")?.to_owned()), label.clone()));
        Some(label)
    }

    /// A row has a cell under one that spans rows, but none beside one that spans columns.
    fn table(&mut self, table: &Element, part: &Part<'_>) -> Result<Table, Cause> {
        let mut elements = table.all("tr");
        elements.retain(|row| row.at("trPr/del").is_none());
        let mut rows = Vec::new();
        for row in &elements {
            let (mut cells, mut column) =
                (Vec::new(), row.number_at("trPr/gridBefore").unwrap_or(0));
            for cell in row.all("tc").into_iter().filter(|it| it.at("tcPr/cellDel").is_none()) {
                let width = cell.number_at("tcPr/gridSpan").unwrap_or(1).max(1);
                let spans_rows = cell.value_at("tcPr/vMerge") == Some("restart");
                cells.push(Cell { text: self.text(cell, part)?, column, width, spans_rows });
                column = column.saturating_add(width);
            }
            rows.push(cells);
        }
        let is_marked = |row: &&&Element| row.switch_at("trPr/tblHeader") == Some(true);
        let look = |flag| table.at("tblPr/tblLook").and_then(|look| look.flag(flag));
        let header = match elements.iter().take_while(is_marked).count() {
            0 if (look("firstRow"), look("firstColumn")) == (Some(false), Some(true)) => {
                Header::Rows(0)
            }
            // Authors mark every row by selecting the whole table.
            count if count == 0 || count == rows.len() => Header::Unmarked,
            count => Header::Rows(count),
        };
        Ok(Table {
            caption: plain(table.value_at("tblPr/tblCaption").unwrap_or_default()),
            header,
            rows,
        })
    }
}

/// For the parts of an equation, and the reading over a Japanese word.
fn marks_around(name: &str) -> (&'static str, &'static str) {
    match name {
        "num" | "d" | "rt" => ("(", ")"),
        "den" => ("/(", ")"),
        "sup" => ("^(", ")"),
        "sub" => ("_(", ")"),
        "rad" => ("√(", ")"),
        _ => ("", ""),
    }
}

/// A font of pictures, such as Wingdings, does not say what its characters are.
fn symbol(element: &Element) -> char {
    let code = element.attribute("char").and_then(|code| u32::from_str_radix(code, 16).ok());
    let known = code.and_then(char::from_u32).filter(|it| ('\u{100}'..'\u{E000}').contains(it));
    known.unwrap_or(char::REPLACEMENT_CHARACTER)
}
