//! The parser's innermost loop, for members that have the key expected and a short, plain value.

use super::keys::{Expectations, Gap};
use super::scan::{WINDOW, short_string, tiny_number};
use super::{Kind, Token};

/// Reads them from `at` on, and returns the position and the gap after the last, and their marks.
/// It has the registers to itself, and within its window no index needs a check.
#[inline(never)]
pub fn read(
    text: &[u8],
    (mut at, mut gap): (usize, Gap),
    object: u32,
    mut keys: Expectations<'_>,
    tokens: &mut Vec<Token>,
) -> (usize, Gap, u8) {
    let mut marks = 0;
    while let Some(window) = text.get(at..at + WINDOW)
        && let Some(lead) = keys.lead(gap, window, object)
    {
        // A lead is at most a pattern's length, but only the remainder tells the compiler so.
        let length = (lead.length.wrapping_sub(1) % 32 + 1) as usize;
        let (Some(value), start) = (window[length..].first_chunk::<32>(), at + length) else {
            break;
        };
        let mut push = |token: Token| {
            keys.note(lead.key, object);
            tokens.push(Token { key: lead.key, ..token });
            token.end as usize
        };
        at = if value[0].is_ascii_digit() {
            let Some((length, number)) = tiny_number(value) else { break };
            push(Token::tiny(number, start..start + length))
        } else if value[0] == b'"' {
            let Some(length) = short_string(value) else { break };
            push(Token::new(Kind::String, start..start + length))
        } else if value.starts_with(b"null") {
            push(Token::new(Kind::Null, start..start + 4))
        } else {
            break;
        };
        (gap, marks) = (Gap::after(lead.key), marks | lead.marks);
    }
    (at, gap, marks)
}
