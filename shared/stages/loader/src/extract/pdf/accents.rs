//! TeX and others draw an accent as a glyph of its own, over or under its letter.

use unicode_normalization::UnicodeNormalization;

use super::glyph::Glyph;

/// In parts of the font's size. An accent is raised for a capital.
const OFF_THE_LINE: f64 = 0.6;
/// A line's accents may be drawn after all its letters.
const GLYPHS_BEFORE: usize = 200;
/// A letter may have two accents.
const GLYPHS_AFTER: usize = 2;

pub(crate) fn attach(mut glyphs: Vec<Glyph>) -> Vec<Glyph> {
    let mut is_attached = vec![false; glyphs.len()];
    for index in 0..glyphs.len() {
        let Some(mark) = combining_form(&glyphs[index]) else { continue };
        let near = index.saturating_sub(GLYPHS_BEFORE)..glyphs.len().min(index + 1 + GLYPHS_AFTER);
        if let Some(letter) = near.rev().find(|&other| carries(&glyphs[other], &glyphs[index])) {
            let letter = &mut glyphs[letter].characters;
            *letter = format!("{}{mark}", letter.replace('ı', "i").replace('ȷ', "j"));
            is_attached[index] = true;
        }
    }
    glyphs.into_iter().zip(is_attached).filter(|(_, is)| !is).map(|(glyph, _)| glyph).collect()
}

fn carries(letter: &Glyph, accent: &Glyph) -> bool {
    let (along, off) = letter.offset_of(accent.start.midpoint(accent.end));
    (0.1..0.9).contains(&(along / letter.width()))
        && off < OFF_THE_LINE * letter.size
        && letter.characters.starts_with(char::is_alphabetic)
        && combining_form(letter).is_none()
}

fn combining_form(glyph: &Glyph) -> Option<char> {
    let mut characters = glyph.characters.chars();
    match characters.next().filter(|_| characters.next().is_none())? {
        '`' | 'ˋ' => Some('\u{300}'),
        'ˊ' => Some('\u{301}'),
        '^' | 'ˆ' => Some('\u{302}'),
        '~' => Some('\u{303}'),
        'ˉ' => Some('\u{304}'),
        'ˇ' => Some('\u{30C}'),
        accent @ ('´' | '¨' | '¯' | '¸' | '˘'..='˝') => accent.nfkd().last(),
        // The marks of other scripts are vowels, whose order is their meaning.
        mark @ '\u{300}'..='\u{36F}' => Some(mark),
        _ => None,
    }
}
