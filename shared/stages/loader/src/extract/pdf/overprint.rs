//! Text is drawn again, slightly shifted, to look bold or to cast a shadow. It is read once.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::glyph::Glyph;

/// Distances are in parts of the font's size.
const JUMP: f64 = 0.1;
const SHIFT: f64 = 0.2;
/// The side of the squares by which glyphs are found, in points.
const SQUARE: f64 = 4.0;
const CANDIDATES_IN_A_SQUARE: usize = 8;

pub(crate) fn once(glyphs: Vec<Glyph>) -> Vec<Glyph> {
    without_covered_runs(without_stutters(glyphs))
}

/// Where the pen backs up, draws the last glyphs again, and goes on.
fn without_stutters(glyphs: Vec<Glyph>) -> Vec<Glyph> {
    let lengths: Vec<usize> = glyphs.chunk_by(is_followed_by).map(<[Glyph]>::len).collect();
    let (mut kept, mut glyphs) = (Vec::<Glyph>::new(), glyphs.into_iter());
    for length in lengths {
        let run = &glyphs.as_slice()[..length];
        let last = |count: usize| &kept[kept.len() - count..];
        let repeated = (1..=length.min(kept.len()))
            .find(|count| is_copy(&last(*count)[0], &run[0]))
            .filter(|count| last(*count).iter().zip(run).all(|(first, it)| is_copy(first, it)));
        kept.extend(glyphs.by_ref().take(length).skip(repeated.unwrap_or(0)));
    }
    kept
}

/// A run goes whole or not at all, so that 100 under 150 loses no digit. The longest stay, since
/// some programs draw a few letters of a line first, and then all of it.
fn without_covered_runs(glyphs: Vec<Glyph>) -> Vec<Glyph> {
    let mut runs: Vec<(usize, &[Glyph])> = Vec::new();
    for run in glyphs.chunk_by(is_followed_by) {
        runs.push((runs.last().map_or(0, |(start, last)| start + last.len()), run));
    }
    runs.sort_by_key(|(_, run)| Reverse(run.len()));
    let (mut page, mut is_kept) = (Page::default(), vec![false; glyphs.len()]);
    for (start, run) in runs {
        let is_inked = |glyph: &Glyph| !glyph.characters.trim().is_empty();
        let has_ink = run.iter().any(is_inked);
        if !run.iter().filter(|it| is_inked(it) || !has_ink).all(|glyph| page.has(glyph)) {
            run.iter().for_each(|glyph| page.0.entry(square(glyph)).or_default().push(glyph));
            is_kept[start..start + run.len()].fill(true);
        }
    }
    glyphs.into_iter().zip(is_kept).filter(|(_, is)| *is).map(|(glyph, _)| glyph).collect()
}

#[derive(Default)]
struct Page<'a>(HashMap<(i32, i32), Vec<&'a Glyph>>);

impl Page<'_> {
    fn has(&self, glyph: &Glyph) -> bool {
        let (x, y) = square(glyph);
        let around = (0..9).map(|n| (x.wrapping_add(n / 3 - 1), y.wrapping_add(n % 3 - 1)));
        around
            .filter_map(|square| self.0.get(&square))
            .flat_map(|drawn| drawn.iter().take(CANDIDATES_IN_A_SQUARE))
            .any(|drawn| is_copy(drawn, glyph))
    }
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
