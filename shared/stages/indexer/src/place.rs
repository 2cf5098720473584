//! Where in its text a chunk stands: under which heading, and on which page.

use std::collections::BTreeSet;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use tidemark_ports::Chunk;

/// Ends each page.
const FORM_FEED: char = '\u{c}';
const MAX_HEADING_CHARACTERS: usize = 200;
/// Of a query, enough to choose a page by.
const QUERY_CHARACTERS: usize = 1000;
const SHORTEST_STEM: usize = 3;

pub(crate) struct Places {
    /// Each with the byte that it starts at.
    headings: Vec<(usize, String)>,
    page_ends: Vec<usize>,
}

impl Places {
    pub(crate) fn of(text: &str) -> Self {
        let page_ends = text.match_indices(FORM_FEED).map(|(at, _)| at).collect();
        Self { headings: headings(text), page_ends }
    }

    /// The last that begins by `start`. Before the text's first, a chunk that holds it has that.
    pub(crate) fn heading(&self, start: usize, end: usize) -> Option<String> {
        let begun = self.headings.partition_point(|(at, _)| *at <= start);
        let (at, heading) = self.headings.get(begun.saturating_sub(1))?;
        (*at < end && !heading.is_empty()).then(|| heading.clone())
    }

    pub(crate) fn page(&self, start: usize) -> Option<u32> {
        let ended = self.page_ends.partition_point(|at| *at < start);
        (!self.page_ends.is_empty()).then_some(ended as u32 + 1)
    }
}

/// Of the pages that a chunk runs over, the first that has most of the query's words.
pub(crate) fn page_for(chunk: &Chunk, query: &str) -> Option<u32> {
    let first = chunk.page?;
    if !chunk.text.contains(FORM_FEED) {
        return Some(first);
    }
    let query: String = query.chars().take(QUERY_CHARACTERS).collect();
    let wanted = BTreeSet::from_iter(tidemark_words::of_query(&query));
    let weight = |page: &str| -> usize {
        let words = BTreeSet::from_iter(tidemark_words::of_document(page));
        wanted.iter().map(|word| shared_start(word, &words)).sum()
    };
    let pages = (first..).zip(chunk.text.split(FORM_FEED));
    pages.min_by_key(|(_, page)| std::cmp::Reverse(weight(page))).map(|(number, _)| number)
}

/// How many characters of `word` one of `words` begins with. Stems are the search engine's to
/// take, and this stands in for them. It also makes long words count for more than "the".
fn shared_start(word: &String, words: &BTreeSet<String>) -> usize {
    let neighbours =
        [words.range::<String, _>(..word).next_back(), words.range::<String, _>(word..).next()];
    let shared =
        |other: &String| word.chars().zip(other.chars()).take_while(|(a, b)| a == b).count();
    let longest = neighbours.into_iter().flatten().map(shared).max().unwrap_or(0);
    if longest >= SHORTEST_STEM || words.contains(word) { longest } else { 0 }
}

fn headings(text: &str) -> Vec<(usize, String)> {
    let options = Options::ENABLE_YAML_STYLE_METADATA_BLOCKS
        | Options::ENABLE_PLUSES_DELIMITED_METADATA_BLOCKS
        | Options::ENABLE_TABLES;
    let (mut headings, mut open) = (Vec::new(), None);
    for (event, range) in Parser::new_ext(text, options).into_offset_iter() {
        match (event, &mut open) {
            (Event::Start(Tag::Heading { .. }), _) => open = Some(String::new()),
            (Event::Text(part) | Event::Code(part), Some(heading)) => heading.push_str(&part),
            (Event::SoftBreak | Event::HardBreak, Some(heading)) => heading.push(' '),
            (Event::End(TagEnd::Heading(_)), Some(heading)) => {
                let shown = heading.trim().chars().take(MAX_HEADING_CHARACTERS).collect();
                headings.push((range.start, shown));
                open = None;
            }
            _ => {}
        }
    }
    headings
}
