//! Writes values as compact JSON, and refuses what JSON cannot say.

use jaq_json::Num;

use crate::{Failure, FailureKind, meter, value::Value};

pub fn to_json(value: &Value, max_bytes: usize) -> Result<Vec<u8>, Failure> {
    let mut writer = Writer { out: Vec::with_capacity(64), max_bytes };
    writer.value(value)?;
    Ok(writer.out)
}

/// The first few bytes of a value, however large it is.
pub fn preview(value: &Value) -> String {
    meter::spend(8);
    if let Value::Float(float) = value {
        return Num::Float(*float).to_string();
    }
    let mut writer = Writer { out: Vec::new(), max_bytes: 40 };
    let rest = if writer.value(value).is_ok() { "" } else { "..." };
    format!("{}{rest}", String::from_utf8_lossy(&writer.out))
}

struct Writer {
    out: Vec<u8>,
    max_bytes: usize,
}

impl Writer {
    fn value(&mut self, value: &Value) -> Result<(), Failure> {
        meter::spend(1);
        match value {
            Value::Null(_) => self.put(b"null"),
            Value::Bool(true) => self.put(b"true"),
            Value::Bool(false) => self.put(b"false"),
            Value::Int(int) => self.put(int.to_string().as_bytes()),
            Value::Float(float) if float.is_finite() => {
                meter::spend(2);
                self.put(Num::Float(*float).to_string().as_bytes())
            }
            Value::Float(_) => Err(not_json("a number is NaN or infinite; was it divided by 0?")),
            Value::Digits(digits) => {
                meter::copy(digits.len());
                self.put(digits)
            }
            Value::String(text) => self.string(text),
            Value::Array(array) => {
                self.put(b"[")?;
                for (at, item) in array.iter().enumerate() {
                    self.put(if at == 0 { b"" } else { b"," })?;
                    self.value(item)?;
                }
                self.put(b"]")
            }
            Value::Object(object) => {
                self.put(b"{")?;
                for (at, (key, value)) in object.iter().enumerate() {
                    self.put(if at == 0 { b"" } else { b"," })?;
                    self.string(key)?;
                    self.put(b":")?;
                    self.value(value)?;
                }
                self.put(b"}")
            }
        }
    }

    fn string(&mut self, text: &[u8]) -> Result<(), Failure> {
        meter::scan(text.len());
        if str::from_utf8(text).is_err() {
            return Err(not_json("a string is not UTF-8"));
        }
        self.put(b"\"")?;
        let mut rest = text;
        while let Some(at) = rest.iter().position(|byte| needs_escape(*byte)) {
            meter::spend(1);
            self.put(&rest[..at])?;
            let (escape, length) = escape(rest[at]);
            self.put(&escape[..length])?;
            rest = &rest[at + 1..];
        }
        self.put(rest)?;
        self.put(b"\"")
    }

    #[inline]
    fn put(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        let room = self.max_bytes - self.out.len();
        if bytes.len() > room {
            self.out.extend_from_slice(&bytes[..room]);
            return Err(FailureKind::OutputBytes.into());
        }
        self.out.extend_from_slice(bytes);
        Ok(())
    }
}

/// Appends text as a JSON string, just as a program's output spells it.
pub fn push_string(json: &mut String, mut text: &str) {
    json.push('"');
    // Without an early end, the first look runs on vector instructions.
    let has_escapes = text.bytes().fold(false, |any, byte| any | needs_escape(byte));
    while has_escapes && let Some(at) = text.bytes().position(needs_escape) {
        let (escape, length) = escape(text.as_bytes()[at]);
        json.push_str(&text[..at]);
        json.extend(escape[..length].iter().copied().map(char::from));
        text = &text[at + 1..];
    }
    json.push_str(text);
    json.push('"');
}

fn needs_escape(byte: u8) -> bool {
    matches!(byte, ..0x20 | b'"' | b'\\')
}

/// With how many of the bytes count.
fn escape(byte: u8) -> ([u8; 6], usize) {
    let short = |letter| ([b'\\', letter, 0, 0, 0, 0], 2);
    let hex = |digit: u8| b"0123456789abcdef"[usize::from(digit)];
    match byte {
        b'\n' => short(b'n'),
        b'\r' => short(b'r'),
        b'\t' => short(b't'),
        b'"' | b'\\' => short(byte),
        _ => ([b'\\', b'u', b'0', b'0', hex(byte >> 4), hex(byte & 15)], 6),
    }
}

fn not_json(why: &str) -> Failure {
    Failure::because(FailureKind::NotJson, why)
}
