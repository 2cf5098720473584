use std::borrow::Cow;
use std::ops::Range;

use tidemark_config::{FieldPath, same_name};

use super::keys::KeyId;
use super::string::unescape;
use super::{AMBIGUOUS, DocumentId, Documents, ELABORATE, IRREGULAR, Names, SPACED, TINY, Token};
use crate::values::SmallNumber;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Null,
    Boolean,
    Number,
    String,
    Array,
    Object,
}

/// A view of one value on the tape.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    pub(super) documents: &'a Documents,
    pub(super) token: &'a Token,
}

/// The key of an object's member.
#[derive(Clone, Copy)]
pub struct Key<'a>(Value<'a>);

impl<'a> Value<'a> {
    #[inline(always)]
    pub fn id(self) -> DocumentId {
        let offset = std::ptr::from_ref(self.token).addr() - self.documents.tokens.as_ptr().addr();
        DocumentId(offset / size_of::<Token>())
    }

    #[inline(always)]
    pub fn kind(self) -> Kind {
        self.token.kind
    }

    /// The JSON text, as it was written.
    #[inline]
    pub fn json(self) -> &'a str {
        &self.documents.text[self.token.start as usize..self.token.end as usize]
    }

    /// That of [`Self::json`].
    #[inline(always)]
    pub fn bytes(self) -> usize {
        (self.token.end - self.token.start) as usize
    }

    /// A string's content, or any other value's JSON text.
    #[inline]
    pub fn text(self) -> Cow<'a, str> {
        if self.kind() != Kind::String {
            return self.json().into();
        }
        let inside =
            &self.documents.text[self.token.start as usize + 1..self.token.end as usize - 1];
        if self.has(ELABORATE) { unescape(inside).into() } else { inside.into() }
    }

    /// The content of a string that has no escapes.
    #[inline(always)]
    pub(crate) fn plain_string(self) -> Option<&'a [u8]> {
        let Token { kind: Kind::String, marks: 0, start, end, .. } = *self.token else {
            return None;
        };
        self.documents.text.as_bytes().get(start as usize + 1..end as usize - 1)
    }

    /// Appends the content of a string that has no escapes.
    #[inline(always)]
    pub(crate) fn push_plain_string(self, bytes: &mut Vec<u8>) -> Option<()> {
        let Token { kind: Kind::String, marks: 0, start, end, .. } = *self.token else {
            return None;
        };
        push_short(bytes, self.documents.text.as_bytes(), start as usize + 1..end as usize - 1);
        Some(())
    }

    /// A number of up to eight characters after its sign.
    #[inline(always)]
    pub(crate) fn small_number(self) -> Option<SmallNumber> {
        if self.has(TINY) {
            return Some(SmallNumber(self.token.detail));
        }
        self.read_small_number()
    }

    #[inline(never)]
    fn read_small_number(self) -> Option<SmallNumber> {
        let Token { kind: Kind::Number, start, end, .. } = *self.token else { return None };
        let text = self.documents.text.as_bytes().get(start as usize..)?;
        SmallNumber::read(text, (end - start) as usize)
    }

    /// A number written with no fraction and no exponent.
    #[inline]
    pub fn is_integer(self) -> bool {
        self.kind() == Kind::Number && !self.has(ELABORATE)
    }

    /// `null`, `[]`, or an object of nothing but these: it says nothing about a column's type.
    pub fn is_empty(self) -> bool {
        match self.kind() {
            Kind::Null => true,
            Kind::Array => self.token.length() == 1,
            Kind::Object => self.fields().all(|(_, value)| value.is_empty()),
            _ => false,
        }
    }

    /// Whether jq would spell it just so.
    pub(crate) fn is_normal(self) -> bool {
        !self.has(SPACED | IRREGULAR)
    }

    /// The same for each of its keys and values.
    pub(crate) fn has_normal_members(self) -> bool {
        !self.has(IRREGULAR)
    }

    /// At any depth. It can be true of a value that repeats none.
    pub(crate) fn may_repeat_a_key(self) -> bool {
        self.has(AMBIGUOUS)
    }

    /// An array's items. Other kinds have none.
    #[inline(always)]
    pub fn items(self) -> impl Iterator<Item = Value<'a>> {
        self.inside(Kind::Array)
    }

    /// An object's keys and values. Other kinds have none.
    #[inline(always)]
    pub fn fields(self) -> impl Iterator<Item = (Key<'a>, Value<'a>)> + Clone {
        self.inside(Kind::Object).map(|value| (Key(value), value))
    }

    /// Those whose keys the `names` may have.
    #[inline(always)]
    pub fn fields_among(self, names: Names) -> impl Iterator<Item = (Key<'a>, Value<'a>)> {
        self.fields_among_or(names, |_| false)
    }

    /// The same, and those whose values are wanted.
    #[inline(always)]
    pub fn fields_among_or(
        self,
        names: Names,
        is_wanted: impl Fn(Value<'a>) -> bool,
    ) -> impl Iterator<Item = (Key<'a>, Value<'a>)> {
        let (mut values, sketches) = (self.inside(Kind::Object), self.documents.keys.sketches());
        std::iter::from_fn(move || {
            let value = values.find(|value| {
                let sketch = sketches.get(usize::from(value.token.key.0));
                sketch.is_none_or(|sketch| names.may_have_sketch(*sketch)) || is_wanted(*value)
            })?;
            Some((Key(value), value))
        })
    }

    /// Appends each wanted member's key, a colon and its value, as they were written, with no commas.
    #[inline]
    pub fn push_members(self, json: &mut Vec<u8>, mut is_wanted: impl FnMut(Value<'a>) -> bool) {
        let (text, mut start) = (self.documents.text.as_bytes(), self.token.start as usize + 1);
        for (key, value) in self.fields() {
            let end = value.token.end as usize;
            match is_wanted(value) {
                true if self.has(SPACED) => {
                    json.extend([key.json(), ":", value.json()].concat().bytes())
                }
                true => push_short(json, text, start..end),
                false => {}
            }
            start = end + 1;
        }
    }

    /// The value that a column of this name would get: the first that is not null, from a key
    /// spelled exactly so or, failing that, in another letter case.
    #[inline(always)]
    pub fn get(self, name: &str) -> Option<Value<'a>> {
        self.get_among(Names::of([name]), name)
    }

    fn get_among(self, names: Names, name: &str) -> Option<Value<'a>> {
        let mut in_other_case = None;
        for (key, value) in self.fields_among(names) {
            if value.kind() == Kind::Null {
                continue;
            } else if key.is(name) {
                return Some(value);
            }
            let is_same = match names.are_ascii() && key.sketch() != 0 {
                true => key.text().eq_ignore_ascii_case(name),
                false => same_name(&key.text(), name),
            };
            in_other_case = in_other_case.or(is_same.then_some(value));
        }
        in_other_case
    }

    /// The first value whose key is spelled exactly so, though it be null.
    #[inline]
    pub fn member(self, name: &str) -> Option<Value<'a>> {
        let mut candidates = self.fields_among(Names::of_exactly(name));
        candidates.find(|(key, _)| key.is(name)).map(|(_, value)| value)
    }

    #[inline]
    pub fn at(self, path: &FieldPath) -> Option<Value<'a>> {
        path.names().iter().try_fold(self, |value, name| value.get(name))
    }

    #[inline(always)]
    fn inside(self, kind: Kind) -> impl Iterator<Item = Value<'a>> + Clone {
        let (DocumentId(index), documents) = (self.id(), self.documents);
        let length = if self.kind() == kind { self.token.detail as usize } else { 1 };
        let mut tokens = documents.tokens[index + 1..index + length].iter();
        std::iter::from_fn(move || {
            let token = tokens.next()?;
            if token.kind as u8 >= Kind::Array as u8 {
                // With a branch, a walk over scalars need not wait for each token to find the next.
                std::hint::cold_path();
                tokens =
                    tokens.as_slice().get(token.detail as usize - 1..).unwrap_or_default().iter();
            }
            Some(Self { documents, token })
        })
    }

    #[inline(always)]
    fn has(self, marks: u8) -> bool {
        self.token.marks & marks != 0
    }

    #[inline(always)]
    pub(super) fn keys_serial(self) -> u64 {
        self.documents.keys.serial
    }

    /// Where the key of a member is in the text.
    #[inline(always)]
    pub(super) fn key_range(self) -> Range<usize> {
        let (text, start) = (self.documents.text.as_bytes(), self.token.start as usize);
        match self.documents.keys.json_bytes(self.token.key) {
            Some(length) if text[..start].ends_with(b"\":") => start - 1 - length..start - 1,
            _ => self.find_key(),
        }
    }

    /// Any quote inside it follows a backslash.
    fn find_key(self) -> Range<usize> {
        let text = self.documents.text.as_bytes();
        let quote_before = |end| text[..end].iter().rposition(|byte| *byte == b'"').unwrap_or(0);
        let close = quote_before(self.token.start as usize);
        let mut open = quote_before(close);
        while text[..open].ends_with(b"\\") {
            open = quote_before(open);
        }
        open..close + 1
    }
}

impl<'a> Key<'a> {
    #[inline]
    pub fn text(self) -> Cow<'a, str> {
        self.0.documents.keys.name(self.id()).map_or_else(|| self.read_text(), Cow::from)
    }

    /// Whether it is spelled exactly so.
    #[inline(always)]
    pub fn is(self, name: &str) -> bool {
        match self.0.documents.keys.name_bytes(self.id()) {
            Some(own) => same_bytes(own, name.as_bytes()),
            None => self.read_text() == name,
        }
    }

    /// As it was written, with its quotes.
    #[inline]
    pub fn json(self) -> &'a str {
        let Documents { text, keys, .. } = self.0.documents;
        keys.json(self.id()).unwrap_or_else(|| &text[self.0.key_range()])
    }

    #[cold]
    fn read_text(self) -> Cow<'a, str> {
        let json = self.json();
        let inside = &json[1..json.len() - 1];
        if inside.contains('\\') { unescape(inside).into() } else { inside.into() }
    }

    #[inline(always)]
    pub(super) fn id(self) -> KeyId {
        self.0.token.key
    }

    #[inline(always)]
    pub(super) fn sketch(self) -> u8 {
        self.0.documents.keys.sketch(self.id())
    }
}

/// Copying a fixed number of bytes takes a few moves, where any other number takes a call.
#[inline(always)]
fn push_short(bytes: &mut Vec<u8>, text: &[u8], range: Range<usize>) {
    match text[range.start..].first_chunk::<48>() {
        Some(block) if range.len() <= block.len() => {
            let end = bytes.len() + range.len();
            bytes.extend_from_slice(block);
            bytes.truncate(end);
        }
        _ => bytes.extend_from_slice(&text[range]),
    }
}

/// Most names are short enough for two overlapping words, which spares them a call.
#[inline(always)]
fn same_bytes(ours: &[u8], theirs: &[u8]) -> bool {
    fn ends<const N: usize>(bytes: &[u8]) -> [Option<&[u8; N]>; 2] {
        [bytes.first_chunk(), bytes.last_chunk()]
    }
    match ours.len() {
        length if length != theirs.len() => false,
        2..4 => ends::<2>(ours) == ends(theirs),
        4..8 => ends::<4>(ours) == ends(theirs),
        8..16 => ends::<8>(ours) == ends(theirs),
        16..=32 => ends::<16>(ours) == ends(theirs),
        _ => ours == theirs,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_of_any_length_differ_by_any_one_byte() {
        for name in (0..40).map(|length| vec![b'a'; length]) {
            assert!(same_bytes(&name, &name.clone()) && !same_bytes(&name, &[b'a'; 40]));
            for place in 0..name.len() {
                let mut other = name.clone();
                other[place] = b'b';
                assert!(!same_bytes(&name, &other), "{place} of {}", name.len());
            }
        }
    }
}
