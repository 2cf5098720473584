//! Checks JSON against RFC 8259 while it lays down tokens.
//!
//! Each step takes a position and returns the next, which keeps it in a register.

use std::mem::take;

use super::keys::{Gap, KeyId, Keys, Lead};
use super::scan::{PADDING, plain_length, short_number, tiny_number};
use super::string::{read_escape, unescape};
use super::{
    AMBIGUOUS, DocumentId, Documents, ELABORATE, IRREGULAR, Kind, SPACED, Token, usual_members,
};
use crate::Cause;
use crate::limits::{MAX_INNER_RECORDS, MAX_JSON_DEPTH};

pub enum Fault {
    Syntax { problem: &'static str, at: usize },
    TooDeep,
    TooMany,
    Empty,
}

impl Fault {
    /// `start` is where the record's text begins.
    pub fn into_cause(self, start: usize) -> Cause {
        Cause::new(match self {
            Self::Syntax { problem, at } => {
                let place = format!("at byte {}", at - start + 1);
                return Cause::new(format!("invalid JSON: {problem}")).with_detail(place);
            }
            Self::TooDeep => format!("the record nests more than {MAX_JSON_DEPTH} deep"),
            Self::TooMany => format!("the record holds more than {MAX_INNER_RECORDS} JSON values"),
            Self::Empty => "the record is empty".into(),
        })
    }
}

/// A boxed fault keeps it small.
type Parsed<T> = Result<T, Box<Fault>>;
/// The position after what was read.
type Next = Parsed<usize>;

pub struct Parser<'a> {
    /// With [`PADDING`] after `end`.
    text: &'a str,
    start: usize,
    end: usize,
    tokens: &'a mut Vec<Token>,
    keys: &'a mut Keys,
    /// Those of the innermost array or object so far.
    marks: u8,
}

impl Parser<'_> {
    /// Lets `parse` read the documents' text from `start` to its end.
    #[inline(always)]
    pub fn run<T>(
        Documents { text, tokens, keys, .. }: &mut Documents,
        start: usize,
        parse: impl FnOnce(&mut Parser<'_>) -> Parsed<T>,
    ) -> Result<T, Fault> {
        let end = text.len();
        text.push_str(PADDING);
        let parsed = parse(&mut Parser { text, start, end, tokens, keys, marks: 0 });
        text.truncate(end);
        parsed.map_err(|fault| *fault)
    }

    pub fn documents(&mut self, ids: &mut Vec<DocumentId>) -> Parsed<()> {
        let (text, before) = (self.text.as_bytes(), ids.len());
        let mut at = self.skip_space(text, self.start);
        while at < self.end {
            let first = self.tokens.len();
            at = self.value(text, at, KeyId::UNKNOWN, KeyId::RECORD, 0)?;
            // Without this, text such as "12-25" would be two numbers.
            let is_bare =
                matches!(self.tokens[first].kind, Kind::Null | Kind::Boolean | Kind::Number);
            if is_bare && at < self.end && !b" \n\r\t\"[{".contains(&text[at]) {
                return Err(syntax(at, "expected white space between two values"));
            } else if ids.len() - before == MAX_INNER_RECORDS {
                return Err(Fault::TooMany.into());
            }
            ids.push(DocumentId(first));
            at = self.skip_space(text, at);
        }
        if ids.len() == before { Err(Fault::Empty.into()) } else { Ok(()) }
    }

    /// Reads a brace or a comma, and one member. Returns its key, and the marks that it gives its object.
    pub fn added_member(
        &mut self,
        object: usize,
        is_first: bool,
        previous: Option<KeyId>,
    ) -> Parsed<(KeyId, u8)> {
        let (text, parent) = (self.text.as_bytes(), KeyId::ADDED);
        let gap =
            if is_first { Gap::first_in(parent) } else { Gap::after(previous.unwrap_or(parent)) };
        let own = &text[self.start..];
        let lead = match self.keys.expected(gap, own).or_else(|| self.keys.expected_addition(own)) {
            Some(lead) => lead,
            None => {
                let lead = self.lead(text, self.start, gap, parent)?;
                self.keys.expect_addition(&own[..lead.length as usize], lead);
                lead
            }
        };
        match self.member(text, self.start, lead, object, 0)? {
            end if end == self.end => Ok((lead.key, self.marks)),
            end => Err(syntax(end, "several values where one was expected")),
        }
    }

    /// `parent` is what the keys inside the value are known under.
    #[inline(always)]
    fn value(
        &mut self,
        text: &[u8],
        mut at: usize,
        key: KeyId,
        parent: KeyId,
        depth: usize,
    ) -> Next {
        loop {
            let first = text[at];
            if first.is_ascii_digit() {
                return self.number(text, at, key);
            } else if first == b'"' {
                let (end, marks) = self.string(text, at)?;
                return Ok(self.push(Kind::String, at, end, key, marks));
            }
            return match first {
                b'n' => self.word(text, at, b"null", Kind::Null, key),
                b'{' => self.object(text, at, key, parent, depth),
                b'[' => self.array(text, at, key, parent, depth),
                b't' => self.word(text, at, b"true", Kind::Boolean, key),
                b'f' => self.word(text, at, b"false", Kind::Boolean, key),
                b'-' => self.long_number(text, at, key),
                b' ' | b'\n' | b'\r' | b'\t' => {
                    at = self.skip_space(text, at);
                    continue;
                }
                _ => Err(self.no_value(at)),
            };
        }
    }

    fn object(
        &mut self,
        text: &[u8],
        start: usize,
        key: KeyId,
        parent: KeyId,
        depth: usize,
    ) -> Next {
        let (index, outer_marks) = self.open(Kind::Object, start, key, depth)?;
        let (mut at, mut gap) = (start, Gap::first_in(parent));
        loop {
            let marks;
            let keys = self.keys.expectations();
            (at, gap, marks) =
                usual_members::read(text, (at, gap), index as u32, keys, self.tokens);
            self.marks |= marks;
            let lead = match self.keys.expected(gap, &text[at..]) {
                Some(lead) => lead,
                None => {
                    let next = self.skip_space(text, at + usize::from(gap.is_first()));
                    if text[next] == b'}' {
                        return Ok(self.close(index, next, outer_marks));
                    }
                    self.lead(text, at, gap, parent)?
                }
            };
            (at, gap) = (self.member(text, at, lead, index, depth)?, Gap::after(lead.key));
        }
    }

    #[inline(always)]
    fn member(&mut self, text: &[u8], at: usize, lead: Lead, object: usize, depth: usize) -> Next {
        let may_repeat = self.keys.may_repeat(lead.key, object);
        if may_repeat || lead.marks != 0 {
            self.marks |= lead.marks | if may_repeat { AMBIGUOUS } else { 0 };
        }
        self.value(text, at + lead.length as usize, lead.key, lead.key, depth + 1)
    }

    /// Reads a lead that was not expected, and expects it next time.
    #[inline(never)]
    fn lead(&mut self, text: &[u8], start: usize, gap: Gap, parent: KeyId) -> Parsed<Lead> {
        let marks_before = take(&mut self.marks);
        let separator = self.skip_space(text, start);
        if !gap.is_first() && text[separator] != b',' {
            return Err(self.expected(separator, "expected a comma or a closing bracket"));
        }
        let quote = self.skip_space(text, separator + 1);
        if text[quote] != b'"' {
            return Err(self.expected(quote, "expected a key in double quotes"));
        }
        let (end, key_marks) = self.string(text, quote)?;
        let colon = self.skip_space(text, end);
        if text[colon] != b':' {
            return Err(self.expected(colon, "expected a colon after a key"));
        }
        let (value, name) = (self.skip_space(text, colon + 1), &self.text[quote + 1..end - 1]);
        let key = match key_marks & ELABORATE {
            0 => self.keys.id_of(parent, name, false),
            _ => self.keys.id_of(parent, &unescape(name), true),
        };
        let marks = std::mem::replace(&mut self.marks, marks_before);
        let lead = Lead { key, marks, length: (value - start) as u32 };
        self.keys.expect(gap, &text[start..value], lead);
        Ok(lead)
    }

    fn array(
        &mut self,
        text: &[u8],
        start: usize,
        key: KeyId,
        parent: KeyId,
        depth: usize,
    ) -> Next {
        let (index, outer_marks) = self.open(Kind::Array, start, key, depth)?;
        let mut at = self.skip_space(text, start + 1);
        let mut is_open = text[at] != b']';
        while is_open {
            let end = self.value(text, at, KeyId::UNKNOWN, parent, depth + 1)?;
            at = self.skip_space(text, end);
            match text[at] {
                b',' => at += 1,
                b']' => is_open = false,
                _ => return Err(self.expected(at, "expected a comma or a closing bracket")),
            }
        }
        Ok(self.close(index, at, outer_marks))
    }

    /// Returns its token's index, and the marks of what is around it.
    #[inline(always)]
    fn open(&mut self, kind: Kind, start: usize, key: KeyId, depth: usize) -> Parsed<(usize, u8)> {
        if depth == MAX_JSON_DEPTH {
            return Err(Fault::TooDeep.into());
        }
        self.push(kind, start, start, key, 0);
        Ok((self.tokens.len() - 1, take(&mut self.marks)))
    }

    #[inline(always)]
    fn close(&mut self, index: usize, bracket: usize, outer_marks: u8) -> usize {
        let (length, marks) = ((self.tokens.len() - index) as u32, self.marks);
        let token = &mut self.tokens[index];
        (token.end, token.detail, token.marks) = (bracket as u32 + 1, length, marks);
        self.marks =
            outer_marks | marks & !SPACED | if marks & SPACED == 0 { 0 } else { IRREGULAR };
        bracket + 1
    }

    /// Returns its end and its marks.
    #[inline(always)]
    fn string(&mut self, text: &[u8], start: usize) -> Parsed<(usize, u8)> {
        let (mut at, mut marks) = (start + 1, 0);
        loop {
            at += plain_length(&text[at..]);
            if text[at] == b'"' {
                return Ok((at + 1, marks));
            } else if text[at] != b'\\' {
                let problem = "a string holds a control character that is not escaped";
                return Err(self.expected(at, problem));
            } else if !b"\"\\nrt".contains(&text[at + 1]) {
                (marks, self.marks) = (marks | IRREGULAR, self.marks | IRREGULAR);
            }
            at += read_escape(&text[at..]).map_err(|why| syntax(at, why))?.1;
            marks |= ELABORATE;
        }
    }

    #[inline(always)]
    fn number(&mut self, text: &[u8], start: usize, key: KeyId) -> Next {
        let Some((length, number)) = tiny_number(&text[start..]) else {
            return self.long_number(text, start, key);
        };
        self.tokens.push(Token { key, ..Token::tiny(number, start..start + length) });
        Ok(start + length)
    }

    #[inline(never)]
    fn long_number(&mut self, text: &[u8], start: usize, key: KeyId) -> Next {
        let (end, is_elaborate) = match short_number(&text[start..]) {
            Some((length, has_fraction)) => (start + length, has_fraction),
            None => self.any_number(text, start)?,
        };
        Ok(self.push(Kind::Number, start, end, key, is_elaborate.into()))
    }

    fn any_number(&self, text: &[u8], start: usize) -> Parsed<(usize, bool)> {
        let after = |at: usize, choices: &[u8]| choices.contains(&text[at]).then_some(at + 1);
        let digits =
            |at: usize| match text[at..].iter().take_while(|byte| byte.is_ascii_digit()).count() {
                0 => Err(self.expected(at, "expected a digit")),
                count => Ok(at + count),
            };
        let first_digit = after(start, b"-").unwrap_or(start);
        let whole_end = digits(first_digit)?;
        if text[first_digit] == b'0' && whole_end > first_digit + 1 {
            return Err(syntax(whole_end, "a number has a leading zero"));
        }
        let mut end = after(whole_end, b".").map_or(Ok(whole_end), digits)?;
        if let Some(power) = after(end, b"eE") {
            end = digits(after(power, b"+-").unwrap_or(power))?;
        }
        Ok((end, end > whole_end))
    }

    #[inline(always)]
    fn word(&mut self, text: &[u8], at: usize, word: &[u8], kind: Kind, key: KeyId) -> Next {
        match text[at..].starts_with(word) {
            true => Ok(self.push(kind, at, at + word.len(), key, 0)),
            false => Err(syntax(at, "expected a value")),
        }
    }

    /// Returns `end`.
    #[inline(always)]
    fn push(&mut self, kind: Kind, start: usize, end: usize, key: KeyId, marks: u8) -> usize {
        self.tokens.push(Token { key, marks, ..Token::new(kind, start..end) });
        end
    }

    /// The position of the next byte that is not white space.
    #[inline(always)]
    fn skip_space(&mut self, text: &[u8], mut at: usize) -> usize {
        while text[at] <= b' ' && matches!(text[at], b' ' | b'\n' | b'\r' | b'\t') {
            (at, self.marks) = (at + 1, self.marks | SPACED);
        }
        at
    }

    #[cold]
    fn no_value(&self, at: usize) -> Box<Fault> {
        match [b"NaN", b"Inf"].iter().any(|word| self.text.as_bytes()[at..].starts_with(*word)) {
            true => syntax(at, "NaN and Infinity are not JSON numbers; send null or a string"),
            false => self.expected(at, "expected a value"),
        }
    }

    #[cold]
    fn expected(&self, at: usize, problem: &'static str) -> Box<Fault> {
        const CUT_SHORT: &str =
            "the text ends inside a value; a record must be whole, and in a file on one line";
        syntax(at, if at < self.end { problem } else { CUT_SHORT })
    }
}

#[cold]
fn syntax(at: usize, problem: &'static str) -> Box<Fault> {
    Box::new(Fault::Syntax { problem, at })
}
