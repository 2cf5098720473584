//! The text of a cell, from its value, the workbook's shared strings and its style.

use std::collections::HashMap;

use tidemark_records::Cause;

use crate::extract::markdown;
use crate::extract::office::number_format::NumberFormat;
use crate::extract::office::package::Part;
use crate::extract::office::prose::{Look, Runs};
use crate::extract::office::xml::{Element, damaged};

pub(super) struct Cells {
    strings: Vec<String>,
    styles: Vec<Style>,
    counts_from_1904: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Value,
    Text,
    BoldText,
}

struct Style {
    format: NumberFormat,
    is_struck: bool,
    is_bold: bool,
}

impl Cells {
    pub(super) fn of(part: &Part<'_>, workbook: &Element) -> Result<Self, Cause> {
        let mut strings = Vec::new();
        for shared in part.related("sharedStrings")? {
            shared.stream("sst", |string| {
                strings.push(rich_text(&string));
                part.package.places.take(1)
            })?;
        }
        Ok(Self {
            strings,
            styles: styles(&part.related_xml("styles")?),
            counts_from_1904: workbook.at("workbookPr").and_then(|it| it.flag("date1904"))
                == Some(true),
        })
    }

    pub(super) fn kind(&self, cell: &Element) -> Kind {
        match (cell.attribute("t"), self.styles.get(cell.number("s").unwrap_or(0))) {
            (None | Some("n" | "d" | "b" | "e"), _) => Kind::Value,
            (_, Some(style)) if style.is_bold => Kind::BoldText,
            _ => Kind::Text,
        }
    }

    pub(super) fn text(&self, cell: &Element) -> Result<String, Cause> {
        let style = self.styles.get(cell.number("s").unwrap_or(0));
        let value = cell.at("v").map_or("", |value| &value.text);
        let text = match cell.attribute("t") {
            Some("inlineStr") => cell.at("is").map(rich_text).unwrap_or_default(),
            Some("str") => unescaped(value),
            // A program that writes formulas need not work them out.
            _ if value.is_empty() => {
                cell.at("f").map(|it| format!("={}", it.text)).unwrap_or_default()
            }
            Some("s") => {
                let index = value.trim().parse::<usize>().ok();
                index.and_then(|index| self.strings.get(index)).ok_or_else(damaged)?.clone()
            }
            Some("b") => if matches!(value, "0" | "false") { "FALSE" } else { "TRUE" }.to_owned(),
            Some("d") => value.trim_end_matches("T00:00:00").replacen('T', " ", 1),
            _ => {
                let format = style.map_or(&NumberFormat::General, |style| &style.format);
                format.show(value, self.counts_from_1904).unwrap_or_else(|| value.to_owned())
            }
        };
        Ok(if style.is_some_and(|it| it.is_struck) { markdown::struck(&text) } else { text })
    }
}

fn styles(sheet: &Element) -> Vec<Style> {
    let list = |name| sheet.at(name).map_or(&[][..], |list| &list.children);
    let code = |it: &Element| {
        Some((it.number("numFmtId")?, NumberFormat::of_code(it.attribute("formatCode")?)))
    };
    let formats: HashMap<usize, NumberFormat> = list("numFmts").iter().filter_map(code).collect();
    let style = |style: &Element| {
        let id = style.number("numFmtId").unwrap_or(0);
        let font = style.number("fontId").and_then(|index| list("fonts").get(index));
        Style {
            format: formats.get(&id).cloned().unwrap_or_else(|| NumberFormat::built_in(id)),
            is_struck: font.and_then(|font| font.switch_at("strike")) == Some(true),
            is_bold: font.and_then(|font| font.switch_at("b")) == Some(true),
        }
    };
    list("cellXfs").iter().map(style).collect()
}

/// Without the readings that Japanese Excel keeps of what was typed.
pub(super) fn rich_text(string: &Element) -> String {
    let mut runs = Runs::default();
    for run in &string.children {
        let look = Look {
            is_struck: run.switch_at("rPr/strike") == Some(true),
            is_raised: run.value_at("rPr/vertAlign") == Some("superscript"),
        };
        match (run.name.as_str(), run.at("t")) {
            ("t", _) => runs.push(look, &unescaped(&run.text)),
            ("r", Some(text)) => runs.push(look, &unescaped(&text.text)),
            _ => {}
        }
    }
    runs.finish()
}

/// `_x000D_` stands for a character that XML cannot hold.
fn unescaped(mut text: &str) -> String {
    let mut plain = String::new();
    while let Some((before, after)) = text.split_once("_x") {
        let code =
            after.get(..5).and_then(|it| u32::from_str_radix(it.strip_suffix('_')?, 16).ok());
        plain += before;
        match code.and_then(char::from_u32) {
            Some(character) => {
                plain.push(if character.is_control() { ' ' } else { character });
                text = &after[5..];
            }
            None => {
                plain += "_x";
                text = after;
            }
        }
    }
    plain + text
}
