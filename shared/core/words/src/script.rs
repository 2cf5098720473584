use unicode_normalization::char::is_combining_mark;

/// What a character says about where words end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Script {
    Separator,
    /// Its words have separators between them.
    Spaced,
    /// Chinese characters.
    Ideographic,
    /// Kana, Hangul, Thai, Lao, Burmese and Khmer, whose words run on into the next.
    Syllabic,
}

impl Script {
    pub(crate) fn of(character: char) -> Self {
        match character {
            _ if !character.is_alphanumeric() && !is_combining_mark(character) => Self::Separator,
            // Variation selectors choose a glyph.
            '\u{fe00}'..='\u{fe0f}' | '\u{e0100}'..='\u{e01ef}' => Self::Separator,
            '\u{3005}'..='\u{3007}'
            | '\u{3400}'..='\u{4dbf}'
            | '\u{4e00}'..='\u{9fff}'
            | '\u{f900}'..='\u{faff}'
            | '\u{20000}'..='\u{3ffff}' => Self::Ideographic,
            '\u{e00}'..='\u{eff}'
            | '\u{1000}'..='\u{109f}'
            | '\u{1100}'..='\u{11ff}'
            | '\u{1780}'..='\u{17ff}'
            | '\u{3040}'..='\u{30ff}'
            | '\u{31f0}'..='\u{31ff}'
            | '\u{ac00}'..='\u{d7ff}' => Self::Syllabic,
            _ => Self::Spaced,
        }
    }
}
