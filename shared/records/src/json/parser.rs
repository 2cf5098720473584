//! Checks JSON against RFC 8259 while it lays down tokens.

use super::string::{plain_length, read_escape};
use super::{Kind, Token};
use crate::limits::MAX_JSON_DEPTH;

pub enum Fault {
    Syntax(&'static str),
    TooDeep,
}

pub struct Parser<'a> {
    text: &'a [u8],
    at: usize,
    tokens: &'a mut Vec<Token>,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a [u8], at: usize, tokens: &'a mut Vec<Token>) -> Self {
        Self { text, at, tokens }
    }

    pub fn position(&self) -> usize {
        self.at
    }

    /// The index of the next top-level value's first token, or `None` at the end of the text.
    pub fn next_document(&mut self) -> Result<Option<usize>, Fault> {
        if self.next_byte().is_none() {
            return Ok(None);
        }
        let first = self.tokens.len();
        self.value(0)?;
        // Without this, text such as "12-25" would be two numbers.
        let is_bare = matches!(self.tokens[first].kind, Kind::Null | Kind::Boolean | Kind::Number);
        match self.text.get(self.at) {
            Some(byte) if is_bare && !b" \n\r\t\"[{".contains(byte) => {
                Err(Fault::Syntax("expected white space between two values"))
            }
            _ => Ok(Some(first)),
        }
    }

    /// Skips white space.
    #[inline]
    fn next_byte(&mut self) -> Option<u8> {
        loop {
            match *self.text.get(self.at)? {
                b' ' | b'\n' | b'\r' | b'\t' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    #[inline]
    fn value(&mut self, depth: usize) -> Result<(), Fault> {
        match self.next_byte() {
            Some(b'"') => self.string(),
            Some(b'-' | b'0'..=b'9') => self.number(),
            Some(b'{') => self.container(Kind::Object, b'}', depth),
            Some(b'[') => self.container(Kind::Array, b']', depth),
            Some(b't') => self.word(b"true", Kind::Boolean),
            Some(b'f') => self.word(b"false", Kind::Boolean),
            Some(b'n') => self.word(b"null", Kind::Null),
            Some(b'N' | b'I')
                if [b"NaN", b"Inf"].iter().any(|word| self.text[self.at..].starts_with(*word)) =>
            {
                Err(Fault::Syntax("NaN and Infinity are not JSON numbers; send null or a string"))
            }
            _ => Err(self.expected("expected a value")),
        }
    }

    fn container(&mut self, kind: Kind, close: u8, depth: usize) -> Result<(), Fault> {
        if depth == MAX_JSON_DEPTH {
            return Err(Fault::TooDeep);
        }
        let index = self.tokens.len();
        self.push(kind, self.at, false);
        self.at += 1;
        let mut is_open = self.next_byte() != Some(close);
        while is_open {
            if kind == Kind::Object {
                self.key()?;
            }
            self.value(depth + 1)?;
            match self.next_byte() {
                Some(b',') => self.at += 1,
                Some(byte) if byte == close => is_open = false,
                _ => return Err(self.expected("expected a comma or a closing bracket")),
            }
        }
        self.at += 1;
        self.tokens[index].end = self.at as u32;
        self.tokens[index].length = (self.tokens.len() - index) as u32;
        Ok(())
    }

    #[inline]
    fn key(&mut self) -> Result<(), Fault> {
        if self.next_byte() != Some(b'"') {
            return Err(self.expected("expected a key in double quotes"));
        }
        self.string()?;
        if self.next_byte() != Some(b':') {
            return Err(self.expected("expected a colon after a key"));
        }
        self.at += 1;
        Ok(())
    }

    #[inline]
    fn string(&mut self) -> Result<(), Fault> {
        let start = self.at;
        let mut has_escapes = false;
        self.at += 1;
        loop {
            self.at += plain_length(&self.text[self.at..]);
            match self.text.get(self.at) {
                Some(b'"') => break,
                Some(b'\\') => {
                    self.at += read_escape(&self.text[self.at..]).map_err(Fault::Syntax)?.1
                }
                _ => {
                    return Err(
                        self.expected("a string holds a control character that is not escaped")
                    );
                }
            }
            has_escapes = true;
        }
        self.at += 1;
        self.push(Kind::String, start, has_escapes);
        Ok(())
    }

    #[inline]
    fn number(&mut self) -> Result<(), Fault> {
        let start = self.at;
        self.skip_any(b"-");
        let has_zero_first = self.text.get(self.at) == Some(&b'0');
        if self.digits()? > 1 && has_zero_first {
            return Err(Fault::Syntax("a number has a leading zero"));
        }
        let whole_end = self.at;
        if self.skip_any(b".") {
            self.digits()?;
        }
        if self.skip_any(b"eE") {
            self.skip_any(b"+-");
            self.digits()?;
        }
        self.push(Kind::Number, start, self.at > whole_end);
        Ok(())
    }

    #[inline]
    fn digits(&mut self) -> Result<usize, Fault> {
        let count = self.text[self.at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += count;
        if count == 0 { Err(self.expected("expected a digit")) } else { Ok(count) }
    }

    #[inline]
    fn skip_any<const N: usize>(&mut self, choices: &[u8; N]) -> bool {
        let is_next =
            self.text.get(self.at).is_some_and(|byte| choices.iter().any(|choice| choice == byte));
        self.at += usize::from(is_next);
        is_next
    }

    #[inline]
    fn word(&mut self, word: &[u8], kind: Kind) -> Result<(), Fault> {
        if !self.text[self.at..].starts_with(word) {
            return Err(Fault::Syntax("expected a value"));
        }
        self.at += word.len();
        self.push(kind, self.at - word.len(), false);
        Ok(())
    }

    #[inline]
    fn push(&mut self, kind: Kind, start: usize, is_elaborate: bool) {
        self.tokens.push(Token {
            kind,
            is_elaborate,
            start: start as u32,
            end: self.at as u32,
            length: 1,
        });
    }

    #[cold]
    fn expected(&self, problem: &'static str) -> Fault {
        const CUT_SHORT: &str =
            "the text ends inside a value; a record must be whole, and in a file on one line";
        Fault::Syntax(if self.at < self.text.len() { problem } else { CUT_SHORT })
    }
}
