//! Joins a page's glyphs into words and lines, in the order in which they are drawn.

use hayro_font::kurbo::{Point, Vec2};
use unicode_normalization::UnicodeNormalization;

use super::glyph::Glyph;

/// Distances are in parts of the font's size.
const SPACE: f64 = 0.15;
const RAISED: f64 = 0.25;
/// Further than a superscript is raised.
const OFF_THE_LINE: f64 = 0.6;
const LIGATURES: std::ops::RangeInclusive<char> = 'ﬀ'..='ﬆ';

pub(crate) struct Line {
    pub text: String,
    /// That of most of its glyphs, in half points.
    pub size: u32,
    /// How far it is below the line before, in parts of its size.
    pub drop: f64,
}

pub(crate) fn join(glyphs: &[Glyph]) -> Vec<Line> {
    let mut lines = Lines::default();
    glyphs.iter().for_each(|glyph| lines.add(glyph));
    lines.end_line();
    lines.done
}

#[derive(Default)]
struct Lines {
    done: Vec<Line>,
    text: String,
    sizes: Vec<u32>,
    /// Where the line in hand and the one before it begin.
    start: Point,
    previous_start: Option<Point>,
    direction: Vec2,
    last_end: Point,
    last_size: f64,
}

impl Lines {
    fn add(&mut self, glyph: &Glyph) {
        let (gap, size) = (glyph.start - self.last_end, glyph.size.max(self.last_size));
        if gap.cross(self.direction).abs() > OFF_THE_LINE * size {
            self.end_line();
        }
        if self.text.is_empty() {
            (self.start, self.direction) = (glyph.start, glyph.direction);
        } else if !(-2.0 * size..SPACE * size).contains(&gap.dot(self.direction)) {
            self.add_space();
        } else if glyph.size < self.last_size
            && self.direction.cross(gap) > RAISED * size
            && !self.text.ends_with(' ')
        {
            // Or 2 to the 7th would read as 27.
            self.text.push('^');
        }
        for character in glyph.characters.chars() {
            match character {
                _ if character.is_whitespace() => self.add_space(),
                _ if character.is_control() => {}
                _ if LIGATURES.contains(&character) => self.text.extend(character.nfkc()),
                _ => self.text.push(character),
            }
        }
        if !glyph.characters.trim().is_empty() {
            self.sizes.push((glyph.size * 2.0).round() as u32);
        }
        (self.last_end, self.last_size) = (glyph.end, glyph.size);
    }

    fn add_space(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with(' ') {
            self.text.push(' ');
        }
    }

    fn end_line(&mut self) {
        let (text, mut sizes) = (std::mem::take(&mut self.text), std::mem::take(&mut self.sizes));
        sizes.sort_unstable();
        let Some(&size) = sizes.get(sizes.len() / 2).filter(|_| !text.is_empty()) else { return };
        let points = self
            .previous_start
            .replace(self.start)
            .map_or(f64::INFINITY, |previous| (self.start - previous).cross(self.direction));
        let drop = points * 2.0 / f64::from(size.max(1));
        self.done.push(Line { text: text.trim_end().nfc().collect(), size, drop });
    }
}
