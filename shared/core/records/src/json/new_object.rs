//! Makes an object out of another's members and a few new ones. Only the new ones are parsed.

use std::cell::RefCell;
use std::mem::take;
use std::ops::Range;

use super::parser::Parser;
use super::{AMBIGUOUS, DocumentId, Documents, IRREGULAR, Kind, SPACED, Token, Value};
use crate::Cause;

/// A larger buffer is freed, so that one large record does not stay in memory.
const MAX_SPARE_BYTES: usize = 4096;
const MAX_SPARES: usize = 4;

thread_local! {
    /// The allocator goes through a whole page before it hands a block out again, by when that has left the cache.
    static SPARES: RefCell<Vec<(Vec<Piece>, String)>> = const { RefCell::new(Vec::new()) };
}

/// What [`Documents::add`] is to make.
pub struct NewObject {
    pieces: Vec<Piece>,
    text: String,
    marks: u8,
    /// The tokens of the source's members that are neither kept nor left out yet.
    undecided: Range<usize>,
    /// Those of all its members.
    members: Range<usize>,
    /// Where the source's closing brace is.
    source_end: usize,
}

enum Piece {
    /// Neighbouring members, by their tokens. Their text ends before this, or its comma.
    Kept { tokens: Range<usize>, end: usize },
    /// One member, from here in the text.
    Written(usize),
}

impl NewObject {
    /// It has no members yet, and may keep only those of `source`.
    #[inline]
    pub fn from_members_of(source: Option<Value<'_>>) -> Self {
        let (marks, undecided, source_end) = match source.filter(|it| it.kind() == Kind::Object) {
            Some(source @ Value { token, .. }) => (
                token.marks & (SPACED | IRREGULAR | AMBIGUOUS),
                source.id().0 + 1..source.id().0 + token.length(),
                token.end as usize - 1,
            ),
            None => (0, 0..0, 0),
        };
        let (pieces, text) = SPARES.with_borrow_mut(Vec::pop).unwrap_or_default();
        Self { pieces, text, marks, members: undecided.clone(), undecided, source_end }
    }

    /// Keeps the source's members up to the one that has this value, and leaves that out.
    #[inline]
    pub fn leave_out(&mut self, member: Value<'_>) {
        let tokens = self.undecided.start..member.id().0;
        self.undecided.start = tokens.end + member.token.length();
        if !tokens.is_empty() {
            self.pieces.push(Piece::Kept { tokens, end: member.key_range().start });
        }
    }

    /// Keeps the source's members after the last that was left out.
    #[inline]
    pub fn keep_rest(&mut self) {
        let tokens = take(&mut self.undecided);
        if !tokens.is_empty() {
            self.pieces.push(Piece::Kept { tokens, end: self.source_end });
        }
    }

    /// Adds a member. Append its key's JSON, a colon, and its value's.
    #[inline]
    pub fn member(&mut self) -> &mut String {
        self.pieces.push(Piece::Written(self.text.len()));
        &mut self.text
    }

    /// Adds a member. Append its value's JSON.
    pub fn value_of(&mut self, key_json: &str) -> &mut String {
        let text = self.member();
        push_all(text, [key_json, ":"]);
        text
    }

    pub fn written_bytes(&self) -> usize {
        self.text.len()
    }

    fn written(&self, piece: usize, start: usize) -> &str {
        let next = self.pieces[piece + 1..].iter().find_map(|later| match later {
            Piece::Written(start) => Some(*start),
            Piece::Kept { .. } => None,
        });
        &self.text[start..next.unwrap_or(self.text.len())]
    }
}

impl Drop for NewObject {
    fn drop(&mut self) {
        let (mut pieces, mut text) = (take(&mut self.pieces), take(&mut self.text));
        SPARES.with_borrow_mut(|spares| {
            let bytes = pieces.capacity() * size_of::<Piece>() + text.capacity();
            if bytes <= MAX_SPARE_BYTES && spares.len() < MAX_SPARES {
                pieces.clear();
                text.clear();
                spares.push((pieces, text));
            }
        });
    }
}

impl Documents {
    /// An object that is just its source is not copied. Fails if a written member is not valid.
    pub fn add(&mut self, new: &NewObject) -> Result<DocumentId, Cause> {
        if matches!(&new.pieces[..], [Piece::Kept { tokens, .. }] if *tokens == new.members) {
            self.count += 1;
            return Ok(DocumentId(new.members.start - 1));
        }
        let (start, index) = (self.text.len(), self.tokens.len());
        let (mut marks, mut previous) = (new.marks, None);
        self.tokens.push(Token::new(Kind::Object, start..start));
        for (number, piece) in new.pieces.iter().enumerate() {
            let at = self.text.len();
            self.text.push(if number == 0 { '{' } else { ',' });
            match *piece {
                Piece::Kept { ref tokens, end } => self.copy_members(tokens.clone(), end),
                Piece::Written(from) => {
                    self.text.push_str(new.written(number, from));
                    let parsed = Parser::run(self, at, |parser| {
                        parser.added_member(index, number == 0, previous)
                    });
                    let (key, own_marks) = parsed.map_err(|fault| {
                        self.cut_back(start, index);
                        fault.into_cause(start)
                    })?;
                    (previous, marks) = (Some(key), marks | own_marks);
                }
            }
        }
        self.text.push_str(if new.pieces.is_empty() { "{}" } else { "}" });
        let detail = (self.tokens.len() - index) as u32;
        self.tokens[index] =
            Token { marks, detail, ..Token::new(Kind::Object, start..self.text.len()) };
        self.count += 1;
        Ok(DocumentId(index))
    }

    fn copy_members(&mut self, tokens: Range<usize>, end: usize) {
        let before = self.text.as_bytes()[..end].trim_ascii_end();
        let end = before.strip_suffix(b",").unwrap_or(before).trim_ascii_end().len();
        let from = self.get(DocumentId(tokens.start)).key_range().start;
        let (shift, first_copy) = ((self.text.len() - from) as u32, self.tokens.len());
        self.text.extend_from_within(from..end);
        self.tokens.extend_from_within(tokens);
        for token in &mut self.tokens[first_copy..] {
            (token.start, token.end) = (token.start + shift, token.end + shift);
        }
    }
}

/// Unlike `extend`, it becomes a few moves for each part that is a constant.
#[inline(always)]
pub fn push_all<const N: usize>(text: &mut String, parts: [&str; N]) {
    for part in parts {
        text.push_str(part);
    }
}
