//! Where in its text a chunk stands: under which heading, and on which page.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;

use tidemark_ports::Chunk;

use crate::outline::Outline;

/// Ends each page.
const FORM_FEED: char = '\u{c}';
/// Of a query, enough to choose a place by.
const QUERY_CHARACTERS: usize = 1000;
const SHORTEST_STEM: usize = 3;

pub(crate) struct Places<'a> {
    headings: &'a [(usize, String)],
    page_ends: Vec<usize>,
}

impl<'a> Places<'a> {
    pub(crate) fn of(text: &str, outline: &'a Outline) -> Self {
        let page_ends = text.match_indices(FORM_FEED).map(|(at, _)| at).collect();
        Self { headings: &outline.headings, page_ends }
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

/// The heading and the page of the part of a chunk that has most of the query's words.
pub(crate) fn place_for(chunk: &Chunk, query: &str) -> (Option<String>, Option<u32>) {
    let text = &chunk.text;
    let headings = Outline::of(text).headings;
    let page_ends = text.match_indices(FORM_FEED).map(|(at, _)| at);
    let (pages_on, page) = best_part(text, 0..text.len(), page_ends, query);
    let starts = headings.iter().map(|(at, _)| *at).filter(|at| page.contains(at));
    let (_, section) = best_part(text, page.clone(), starts, query);
    let heading = match headings.into_iter().rfind(|(at, _)| *at <= section.start) {
        Some((_, heading)) => Some(heading).filter(|heading| !heading.is_empty()),
        None => chunk.heading.clone(),
    };
    (heading, chunk.page.map(|first| first + pages_on))
}

/// The number and the range of the first part with most of the query's words.
fn best_part(
    text: &str,
    whole: Range<usize>,
    cuts: impl Iterator<Item = usize>,
    query: &str,
) -> (u32, Range<usize>) {
    let bounds = Vec::from_iter([whole.start].into_iter().chain(cuts).chain([whole.end]));
    if bounds.len() == 2 {
        return (0, whole);
    }
    let query: String = query.chars().take(QUERY_CHARACTERS).collect();
    let wanted = BTreeSet::from_iter(tidemark_words::of_query(&query));
    let weight = |part: &Range<usize>| -> usize {
        let words = BTreeSet::from_iter(tidemark_words::of_document(&text[part.clone()]));
        wanted.iter().map(|word| shared_start(word, &words)).sum()
    };
    let parts = (0..).zip(bounds.windows(2).map(|pair| pair[0]..pair[1]));
    parts.min_by_key(|(_, part)| Reverse(weight(part))).unwrap_or((0, whole))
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
