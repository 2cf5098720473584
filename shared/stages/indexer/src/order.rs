//! Writes numbers and times as tags whose bytes sort as the values do.
//!
//! So a range is exact at any size, and is the same in every search engine. Indexes store these
//! tags, so a change to them needs a new layout.

use std::ops::Range;

use jiff::civil::Time;
use jiff::fmt::temporal::Pieces;
use tidemark_records::TimeReader;

use crate::digest::Digest;

/// Longer text is neither a number nor a time.
const MAX_VALUE_BYTES: usize = 100;
/// Makes an exponent positive and five digits long.
const EXPONENT_BIAS: i32 = 50_000;
/// Sorts before every character of a key.
const BEFORE_DIGITS: char = '!';
/// Sorts after them.
const AFTER_DIGITS: char = ':';

/// Values compare only with those on the same scale.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scale {
    Number,
    /// A date is its midnight, and a time without a zone is in UTC.
    Instant,
    TimeOfDay,
}

/// A value's place among those of its field.
pub(crate) struct Point {
    prefix: String,
    key: String,
}

impl Scale {
    /// For a value whose column does not say.
    pub(crate) fn by_look(text: &str) -> Self {
        let text = text.trim();
        match text.split_once(':') {
            _ if text.parse::<f64>().is_ok() => Self::Number,
            Some((hour, _)) if hour.len() <= 2 => Self::TimeOfDay,
            _ => Self::Instant,
        }
    }
}

impl Point {
    pub(crate) fn new(field: &str, scale: Scale, text: &str) -> Result<Self, &'static str> {
        let text = text.trim();
        let (letter, key) = match scale {
            _ if text.len() > MAX_VALUE_BYTES => return Err("it is over 100 bytes long"),
            Scale::Number => ('n', number_key(text)),
            Scale::Instant => ('t', number_key(&nanos_since_1970(text)?.to_string())),
            Scale::TimeOfDay => ('c', number_key(&nanos_since_midnight(text)?.to_string())),
        };
        let key = key.ok_or("it is not a number")?;
        Ok(Self { prefix: format!("<{}{letter}", Digest::of(&[field])), key })
    }

    pub(crate) fn tag(&self) -> String {
        format!("{}{}", self.prefix, self.key)
    }

    pub(crate) fn above(&self, or_equal: bool) -> Range<String> {
        self.edge(!or_equal)..format!("{}{AFTER_DIGITS}", self.prefix)
    }

    pub(crate) fn below(&self, or_equal: bool) -> Range<String> {
        self.prefix.clone()..self.edge(or_equal)
    }

    fn edge(&self, is_past_it: bool) -> String {
        self.tag().chars().chain(is_past_it.then_some(BEFORE_DIGITS)).collect()
    }
}

/// The sign, the exponent and the digits. Those of a negative number count down.
fn number_key(text: &str) -> Option<String> {
    // This only checks the spelling: a double would round the digits.
    text.parse::<f64>().ok().filter(|number| !number.is_nan())?;
    let (is_negative, unsigned) = (text.starts_with('-'), text.trim_start_matches(['+', '-']));
    if unsigned.starts_with(['i', 'I']) {
        return Some(if is_negative { "0" } else { "4" }.to_owned());
    }
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let all_digits = format!("{whole}{fraction}");
    let digits = all_digits.trim_start_matches('0');
    if digits.is_empty() {
        return Some("2".to_owned());
    }
    let exponent = i32::from(exponent.parse::<i16>().ok()?) + digits.len() as i32;
    let exponent = exponent - fraction.len() as i32 + EXPONENT_BIAS;
    let size = format!("{exponent}{}", digits.trim_end_matches('0'));
    if !is_negative {
        return Some(format!("3{size}"));
    }
    let downward: String = size.bytes().map(|digit| char::from(b'9' - digit + b'0')).collect();
    Some(format!("1{downward}{AFTER_DIGITS}"))
}

fn nanos_since_1970(text: &str) -> Result<i128, &'static str> {
    if text.len() <= 6 && text.parse::<u32>().is_ok() {
        return Err("it is ambiguous: a year or a month, or seconds since 1970");
    }
    // The reader's advice is about a table's config.
    let instant = TimeReader::default().instant(text);
    let (micros, _) = instant.map_err(|why| why.split(';').next().unwrap_or(why))?.micros();
    let time = Pieces::parse(text).ok().and_then(|pieces| pieces.time());
    Ok(i128::from(micros) * 1000 + time.map_or(0, |time| i128::from(time.nanosecond())))
}

fn nanos_since_midnight(text: &str) -> Result<i128, &'static str> {
    let time = ["%H:%M:%S%.f", "%H:%M"].iter().find_map(|form| Time::strptime(form, text).ok());
    Ok(time.ok_or("it is not a time of day")?.duration_since(Time::midnight()).as_nanos())
}
