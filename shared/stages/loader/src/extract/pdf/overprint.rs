//! Text is drawn again, slightly shifted, to look bold or to cast a shadow. It is read once.

use std::collections::HashMap;

use super::glyph::Glyph;

/// Distances are in parts of the font's size.
const JUMP: f64 = 0.1;
const SHIFT: f64 = 0.2;
/// The side of the squares by which glyphs are found, in points.
const SQUARE: f64 = 4.0;
const CANDIDATES_IN_A_SQUARE: usize = 8;

pub(crate) fn once(glyphs: Vec<Glyph>) -> Vec<Glyph> {
    let mut page = Page::default();
    let runs: Vec<usize> = glyphs.chunk_by(is_followed_by).map(<[Glyph]>::len).collect();
    let mut glyphs = glyphs.into_iter();
    for length in runs {
        let repeated = page.repeated(&glyphs.as_slice()[..length]);
        glyphs.by_ref().take(length).skip(repeated).for_each(|glyph| page.add(glyph));
    }
    page.glyphs
}

#[derive(Default)]
struct Page {
    glyphs: Vec<Glyph>,
    by_square: HashMap<(i32, i32), Vec<usize>>,
}

impl Page {
    fn add(&mut self, glyph: Glyph) {
        self.by_square.entry(square(&glyph)).or_default().push(self.glyphs.len());
        self.glyphs.push(glyph);
    }

    /// How many glyphs at the start of a run are on the page already.
    fn repeated(&self, run: &[Glyph]) -> usize {
        let (x, y) = square(&run[0]);
        let around = (0..9).map(|n| (x.wrapping_add(n / 3 - 1), y.wrapping_add(n % 3 - 1)));
        let near = around
            .filter_map(|square| self.by_square.get(&square))
            .flat_map(|indexes| indexes.iter().rev().take(CANDIDATES_IN_A_SQUARE));
        near.map(|&index| shared_start(&self.glyphs[index..], run)).max().unwrap_or(0)
    }
}

/// Two texts that begin alike and go on differently, as 100 under 150, are both kept whole.
fn shared_start(drawn: &[Glyph], run: &[Glyph]) -> usize {
    let count = drawn.iter().zip(run).take_while(|(first, again)| is_copy(first, again)).count();
    let both_go_on = count > 0
        && count < run.len().min(drawn.len())
        && is_followed_by(&drawn[count - 1], &drawn[count]);
    if both_go_on { 0 } else { count }
}

/// The second `l` of "all" is a whole width further on.
fn is_copy(first: &Glyph, again: &Glyph) -> bool {
    let (along, off) = first.offset_of(again.start);
    first.characters == again.characters
        && along.abs() < (SHIFT * first.size).min(first.width() * 0.6)
        && off < SHIFT * first.size
        && (first.size - again.size).abs() < JUMP * first.size
}

fn is_followed_by(glyph: &Glyph, next: &Glyph) -> bool {
    (next.start - glyph.end).length() < JUMP * glyph.size && !is_copy(glyph, next)
}

fn square(glyph: &Glyph) -> (i32, i32) {
    ((glyph.start.x / SQUARE).floor() as i32, (glyph.start.y / SQUARE).floor() as i32)
}
