//! JSON as a flat tape of tokens that point into the text, so a record allocates nothing.
//!
//! Numbers stay text until a column gives them a type, and any value can be had as it was
//! written. Serde's value tree offers neither.

mod keys;
mod names;
mod new_object;
mod parser;
mod scan;
mod string;
mod usual_members;
mod value;

use std::ops::Range;

pub(crate) use names::KeyPlaces;
pub use names::Names;
pub use new_object::{NewObject, push_all};
pub use value::{Key, Kind, Value};

use crate::Cause;
use crate::values::SmallNumber;
use keys::{KeyId, Keys};
use parser::Parser;

const TYPICAL_BYTES_PER_TOKEN: usize = 8;

/// A string that has escapes, or a number that has a fraction or an exponent.
const ELABORATE: u8 = 1;
/// An array or an object with white space of its own.
const SPACED: u8 = 2;
/// It holds white space further in, or an escape that jq would spell otherwise.
const IRREGULAR: u8 = 4;
/// It is, or holds, an object that may have a key twice.
const AMBIGUOUS: u8 = 8;
/// A number whose token holds its value.
const TINY: u8 = 16;

/// One value. A key has no token of its own.
#[derive(Clone, Copy, Debug)]
struct Token {
    start: u32,
    end: u32,
    /// For an array or an object, its [`Token::length`]. For a [`TINY`] number, its `SmallNumber`.
    detail: u32,
    key: KeyId,
    kind: Kind,
    marks: u8,
}

impl Token {
    #[inline(always)]
    fn new(kind: Kind, text: Range<usize>) -> Self {
        let (start, end) = (text.start as u32, text.end as u32);
        Self { start, end, detail: 0, key: KeyId::UNKNOWN, kind, marks: 0 }
    }

    #[inline(always)]
    fn tiny(number: SmallNumber, text: Range<usize>) -> Self {
        let marks = if number.integer().is_some() { TINY } else { TINY | ELABORATE };
        Self { marks, detail: number.0, ..Self::new(Kind::Number, text) }
    }

    /// This token and all those inside it.
    #[inline(always)]
    fn length(&self) -> usize {
        if matches!(self.kind, Kind::Array | Kind::Object) { self.detail as usize } else { 1 }
    }
}

/// JSON values. The default is for a few of them.
#[derive(Default)]
pub struct Documents {
    text: String,
    tokens: Vec<Token>,
    keys: Keys,
    count: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DocumentId(usize);

impl Documents {
    /// For many records that are alike, with room for about this much JSON.
    pub fn for_batch(bytes: usize) -> Self {
        let tokens = Vec::with_capacity(bytes / TYPICAL_BYTES_PER_TOKEN);
        Self { text: String::with_capacity(bytes), tokens, keys: Keys::learning(), count: 0 }
    }

    /// Parses one or more JSON values that follow one another, and appends their ids. If any is
    /// invalid, none is added.
    pub fn parse(&mut self, bytes: &[u8], ids: &mut Vec<DocumentId>) -> Result<(), Cause> {
        let text = simdutf8::basic::from_utf8(bytes)
            .map_err(|_| Cause::new("the record is not UTF-8 text"))?;
        let (first_byte, first_token, first_id) = (self.text.len(), self.tokens.len(), ids.len());
        self.text.push_str(text.trim_start_matches('\u{feff}'));
        if let Err(fault) = Parser::run(self, first_byte, |parser| parser.documents(ids)) {
            self.cut_back(first_byte, first_token);
            ids.truncate(first_id);
            return Err(fault.into_cause(first_byte));
        }
        self.count += ids.len() - first_id;
        Ok(())
    }

    /// Parses text that holds one value.
    pub fn parse_one(&mut self, bytes: &[u8]) -> Result<DocumentId, Cause> {
        let mut ids = Vec::with_capacity(1);
        self.parse(bytes, &mut ids)?;
        match ids[..] {
            [id] => Ok(id),
            _ => Err(Cause::new("invalid JSON: several values where one was expected")),
        }
    }

    /// Makes room for further records. The keys stay known, and [`Self::count`] goes on.
    pub fn clear(&mut self) {
        self.cut_back(0, 0);
        self.keys.forget_objects();
    }

    fn cut_back(&mut self, bytes: usize, tokens: usize) {
        self.text.truncate(bytes);
        self.tokens.truncate(tokens);
    }

    #[inline]
    pub fn get(&self, id: DocumentId) -> Value<'_> {
        Value { documents: self, token: &self.tokens[id.0] }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn text_bytes(&self) -> usize {
        self.text.len()
    }
}
