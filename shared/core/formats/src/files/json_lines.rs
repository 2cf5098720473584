//! JSON Lines, and lines of objects with nothing between them, as Firehose joins records.

use std::sync::LazyLock;

use memchr::memmem::Finder;
use memchr::{memchr, memchr2};
use serde::de::IgnoredAny;

use super::splitter::{Cut, Splitter};

static SEAMS: LazyLock<[Finder<'static>; 2]> = LazyLock::new(|| ["}{", "} {"].map(Finder::new));

pub enum Extent {
    Valid(usize),
    Invalid,
    /// Valid so far.
    Unfinished,
}

/// Of the JSON value that `bytes` begin with.
pub fn extent(bytes: &[u8]) -> Extent {
    let mut values = serde_json::Deserializer::from_slice(bytes).into_iter::<IgnoredAny>();
    match values.next() {
        Some(Ok(_)) => Extent::Valid(values.byte_offset()),
        Some(Err(error)) if !error.is_eof() => Extent::Invalid,
        _ => Extent::Unfinished,
    }
}

#[derive(Default)]
pub struct JsonLines {
    /// The line at hand has several objects, and is taken one by one.
    is_splitting: bool,
}

impl Splitter for JsonLines {
    #[inline]
    fn cut(&mut self, bytes: &[u8], is_last: bool) -> Option<Cut> {
        if !self.is_splitting {
            // A flat object's line takes one search.
            if let Some(brace) = memchr2(b'}', b'\n', bytes)
                && bytes[brace..].starts_with(b"}\n")
            {
                let end = brace + 1;
                return Some(Cut { length: end + 1, data: 0..end, content: end, lines: 1 });
            }
            let end = memchr(b'\n', bytes).map(|newline| newline + 1);
            let line = &bytes[..end.unwrap_or(bytes.len())];
            if !has_seam(line) || line.trim_ascii_start().starts_with(b"[") {
                return (end.is_some() || is_last).then(|| Cut::line(line));
            }
        }
        let end = match extent(bytes) {
            Extent::Valid(end) if memchr(b'\n', &bytes[..end]).is_none() => end,
            Extent::Unfinished if !is_last && memchr(b'\n', bytes).is_none() => return None,
            _ => end_of_bad_value(bytes, is_last)?,
        };
        let blanks = bytes[end..].iter().position(|byte| !b" \t\r".contains(byte));
        let next = blanks.map(|blanks| end + blanks).or(is_last.then_some(bytes.len()))?;
        self.is_splitting = bytes.get(next) != Some(&b'\n');
        Some(Cut::line(&bytes[..next + usize::from(!self.is_splitting)]))
    }

    fn was_whole(&self, line: &[u8], end: usize) -> bool {
        serde_json::Deserializer::from_slice(&line[..end])
            .into_iter::<IgnoredAny>()
            .all(|value| value.is_ok())
    }
}

/// Most lines have no brace before their last, and need no closer look.
fn has_seam(line: &[u8]) -> bool {
    memchr(b'}', line).is_some_and(|brace| {
        line.trim_ascii_end().len() - brace > 1
            && SEAMS.iter().any(|it| it.find(&line[brace..]).is_some())
    })
}

/// It ends with its line, or where an object begins that cannot be inside it.
fn end_of_bad_value(bytes: &[u8], is_last: bool) -> Option<usize> {
    let mut at = 0;
    loop {
        let Some(found) = memchr2(b'{', b'\n', &bytes[at..]).map(|it| at + it) else {
            return is_last.then_some(bytes.len());
        };
        let (before, rest) = (bytes[..found].trim_ascii_end().last(), &bytes[found..]);
        at = found + 1;
        match (before, rest[1..].trim_ascii_start().first()) {
            _ if rest[0] == b'\n' => return Some(found),
            (None | Some(b':' | b',' | b'['), _) => {}
            (_, None) if !is_last => return None,
            (Some(b'}'), Some(b'"')) => return Some(found),
            // A value that was cut short ends anywhere, so only the next one's validity can tell.
            (_, Some(b'"')) => match extent(rest) {
                Extent::Valid(_) => return Some(found),
                Extent::Unfinished if !is_last => return None,
                _ => {}
            },
            _ => {}
        }
    }
}
