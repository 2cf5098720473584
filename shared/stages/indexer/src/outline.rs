//! The headings, tables and blocks of code in a Markdown text.

use std::ops::Range;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

const MAX_HEADING_CHARACTERS: usize = 200;

/// Each list is in the order of the text. Offsets are in bytes.
#[derive(Default)]
pub(crate) struct Outline {
    /// Each with its start.
    pub headings: Vec<(usize, String)>,
    /// Each with its number of columns.
    pub tables: Vec<(Range<usize>, usize)>,
    pub fenced_code: Vec<Range<usize>>,
}

impl Outline {
    pub(crate) fn of(text: &str) -> Self {
        let options = Options::ENABLE_YAML_STYLE_METADATA_BLOCKS
            | Options::ENABLE_PLUSES_DELIMITED_METADATA_BLOCKS
            | Options::ENABLE_TABLES;
        let (mut outline, mut open) = (Self::default(), None);
        for (event, range) in Parser::new_ext(text, options).into_offset_iter() {
            match (event, &mut open) {
                (Event::Start(Tag::Table(columns)), _) => {
                    outline.tables.push((range, columns.len()));
                }
                (Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))), _) => {
                    outline.fenced_code.push(range);
                }
                (Event::Start(Tag::Heading { .. }), _) => open = Some(String::new()),
                (Event::Text(part) | Event::Code(part), Some(heading)) => heading.push_str(&part),
                (Event::SoftBreak | Event::HardBreak, Some(heading)) => heading.push(' '),
                (Event::End(TagEnd::Heading(_)), Some(heading)) => {
                    outline.headings.push((range.start, shown(heading)));
                    open = None;
                }
                _ => {}
            }
        }
        outline
    }
}

/// The parser's own option for `{#anchor}` would also take the `{id}` of `GET /users/{id}`.
fn shown(heading: &str) -> String {
    let before_anchor = heading.strip_suffix('}').and_then(|rest| rest.rsplit_once(" {#"));
    let words = before_anchor.map_or(heading, |(words, _)| words);
    words.trim().chars().take(MAX_HEADING_CHARACTERS).collect()
}
