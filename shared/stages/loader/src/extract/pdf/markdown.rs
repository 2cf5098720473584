//! Lines set further apart than usual part paragraphs. Those in a larger font are headings.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::hyphens::Spellings;
use super::lines::Line;
use crate::extract::markdown::{self, DEEPEST_HEADING, heading, paragraphs, plain};

const HEADING_SIZE: f64 = 1.15;
const MAX_HEADING_CHARACTERS: usize = 200;
const PARAGRAPH_DROP: f64 = 1.2;
/// Double spacing, in parts of the font's size.
const WIDEST_LEADING: f64 = 2.5;

struct Block {
    text: String,
    size: u32,
}

pub(crate) fn write(pages: &[Vec<Line>]) -> String {
    let lines = || pages.iter().flatten();
    let body_size = commonest(lines().map(|line| (line.size, line.text.len())));
    let wrapped = lines().filter(|line| (0.0..WIDEST_LEADING).contains(&line.drop));
    let tenths = commonest(wrapped.map(|line| ((line.drop * 10.0).round() as u32, 1)));
    let within_paragraph = 0.0..f64::from(tenths) / 10.0 * PARAGRAPH_DROP;
    let spellings = Spellings::of(lines().map(|line| line.text.as_str()));
    let pages: Vec<Vec<Block>> =
        pages.iter().map(|lines| blocks(lines, &within_paragraph, &spellings)).collect();

    let is_heading = |block: &&Block| {
        f64::from(block.size) >= f64::from(body_size) * HEADING_SIZE
            && block.text.chars().count() <= MAX_HEADING_CHARACTERS
            && block.text.contains(char::is_alphabetic)
    };
    let sizes: BTreeSet<u32> =
        pages.iter().flatten().filter(is_heading).map(|block| block.size).collect();
    let written = |block: &Block| match is_heading(&block) {
        true => heading(sizes.range(block.size..).take(DEEPEST_HEADING).count(), &block.text),
        false => plain(&block.text),
    };
    markdown::pages(pages.iter().map(|blocks| paragraphs(blocks.iter().map(written))))
}

fn blocks(lines: &[Line], within_paragraph: &Range<f64>, spellings: &Spellings) -> Vec<Block> {
    let mut blocks: Vec<Block> = Vec::new();
    for line in lines {
        match blocks.last_mut() {
            Some(block)
                if is_like(block.size, line.size) && within_paragraph.contains(&line.drop) =>
            {
                spellings.continue_with(&mut block.text, &line.text);
            }
            _ => blocks.push(Block { text: line.text.clone(), size: line.size }),
        }
    }
    blocks
}

fn is_like(size: u32, other: u32) -> bool {
    f64::from(size.max(other)) < f64::from(size.min(other)) * HEADING_SIZE
}

/// The value with the most weight, and the least of equals.
fn commonest(weighted: impl Iterator<Item = (u32, usize)>) -> u32 {
    let mut weights: BTreeMap<u32, usize> = BTreeMap::new();
    weighted.for_each(|(value, weight)| *weights.entry(value).or_default() += weight);
    weights.into_iter().rev().max_by_key(|(_, weight)| *weight).map_or(0, |(value, _)| value)
}
