//! The little Markdown that every format's text is written in.

use pulldown_cmark::{Event, Parser, Tag, TagEnd};

use super::on_one_line;

pub(crate) const DEEPEST_HEADING: usize = 6;
const STRUCK: &str = "~~";

/// The first heading, without its `{#anchor}`.
pub(crate) fn title(markdown: &str) -> Option<String> {
    let mut events = Parser::new(markdown);
    while let Some(event) = events.next() {
        if let Event::Start(Tag::Heading { level, .. }) = event
            && let Some(title) = on_one_line(&text_until(&mut events, TagEnd::Heading(level)))
        {
            let before_anchor = title.strip_suffix('}').and_then(|rest| rest.rsplit_once(" {#"));
            return Some(before_anchor.map_or(title.as_str(), |(words, _)| words).to_owned());
        }
    }
    None
}

/// Nothing, for blank text.
pub(crate) fn heading(level: usize, text: &str) -> String {
    let marks = "#".repeat(level.clamp(1, DEEPEST_HEADING));
    on_one_line(text).map(|text| format!("{marks} {text}")).unwrap_or_default()
}

/// Text in which no line passes for a heading.
pub(crate) fn plain(text: &str) -> String {
    let line = |line: &str| match is_heading(line) {
        true => format!("\\{}", line.trim_end()),
        false => line.trim_end().to_owned(),
    };
    text.trim().lines().map(line).collect::<Vec<_>>().join("\n")
}

pub(crate) fn is_heading(line: &str) -> bool {
    line.starts_with('#') && line.trim_start_matches('#').starts_with(' ')
}

/// Those that are not blank, with an empty line between them.
pub(crate) fn paragraphs(blocks: impl IntoIterator<Item = String>) -> String {
    blocks.into_iter().filter(|block| !block.trim().is_empty()).collect::<Vec<_>>().join("\n\n")
}

/// Each page is followed by a line that holds a form feed, which the indexer counts.
pub(crate) fn pages(pages: impl IntoIterator<Item = String>) -> String {
    let ended = |page: String| if page.is_empty() { "\x0C\n".into() } else { page + "\n\x0C\n" };
    pages.into_iter().map(ended).collect()
}

/// Marks each line as struck out. Headings, items and tables keep their shape.
pub(crate) fn struck(text: &str) -> String {
    let line = |line: &str| {
        let words = line.trim();
        if words.starts_with("| ") {
            let cell = |cell: &str| if cell == " --- " { cell.into() } else { struck_words(cell) };
            return line.split('|').map(cell).collect::<Vec<_>>().join("|");
        }
        let has_mark = is_heading(words) || words.starts_with("* ");
        let words = words.split_once(' ').filter(|_| has_mark).map_or(words, |(_, rest)| rest);
        let (mark, rest) = line.split_at(line.trim_end().len() - words.len());
        format!("{mark}{}", struck_words(rest))
    };
    text.split('\n').map(line).collect::<Vec<_>>().join("\n")
}

fn struck_words(text: &str) -> String {
    match text.trim() {
        "" => text.to_owned(),
        words => text.replacen(words, &format!("{STRUCK}{}{STRUCK}", words.replace(STRUCK, "")), 1),
    }
}

/// The text is searched and quoted, not rendered, so `max_size` must not read `max\_size`.
/// Only `#` and `|` stay escaped, which would pass for a heading and the end of a cell.
pub(crate) fn without_escapes(markdown: &str) -> String {
    let (mut plain, mut copied) = (String::new(), 0);
    for (event, range) in Parser::new(markdown).into_offset_iter() {
        if matches!(event, Event::Text(_)) && range.start >= copied {
            let (before, text) = (&markdown[copied..range.start], &markdown[range.clone()]);
            let stays_escaped = text.starts_with(['#', '|']);
            plain += before.strip_suffix('\\').filter(|_| !stays_escaped).unwrap_or(before);
            plain += text;
            copied = range.end;
        }
    }
    plain + &markdown[copied..]
}

fn text_until(events: &mut Parser<'_>, end: TagEnd) -> String {
    let inside = events.take_while(|event| *event != Event::End(end));
    let pieces = inside.filter_map(|event| match event {
        Event::Text(text) | Event::Code(text) => Some(text.into_string()),
        Event::SoftBreak | Event::HardBreak => Some(" ".to_owned()),
        _ => None,
    });
    pieces.collect()
}
