//! The ways in which people and programs write a date and a time.

use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::rfc2822;
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::fmt::temporal::Pieces;
use jiff::tz::{Offset, TimeZone};

use super::Why;

const UNKNOWN: Why = "it is not a time in a known spelling; set time_format";
const ABBREVIATED_ZONE: Why =
    "it is ambiguous: zones share abbreviations; set time_format and timezone";
const LONGEST_SPELLING: usize = 100;

const DATES_WITH_NAMES: [&str; 13] = [
    "%d %b %Y",
    "%d %B %Y",
    "%d-%b-%Y",
    "%d/%b/%Y",
    "%Y-%b-%d",
    "%b %d, %Y",
    "%B %d, %Y",
    "%b %d %Y",
    "%B %d %Y",
    "%a, %d %b %Y",
    "%a %b %d %Y",
    "%A, %B %d, %Y",
    "%A, %d %B %Y",
];
const TIMES_OF_DAY: [&str; 6] =
    ["%I:%M:%S%.f %p", "%I:%M %p", "%I:%M:%S%.f%p", "%I:%M%p", "%H:%M:%S%.f", "%H:%M"];

/// A time as it was written: a clock's reading, and perhaps that clock's offset.
pub struct Written {
    pub clock: DateTime,
    pub offset: Option<Offset>,
    pub is_exact: bool,
}

impl Written {
    fn new(clock: DateTime, offset: Option<Offset>) -> Self {
        Self { clock, offset, is_exact: true }
    }
}

pub fn by_pattern(pattern: &str, text: &str) -> Option<Written> {
    let fields = strtime::parse(pattern, text).ok()?;
    if let Some(instant) = fields.timestamp() {
        // The library leaves a fraction out of %s. Which way one counts is plain only after 1970.
        let nanos = fields.subsec_nanosecond().unwrap_or(0);
        let instant = Timestamp::new(instant.as_second(), nanos)
            .ok()
            .filter(|_| nanos == 0 || instant.as_second() > 0)?;
        return Some(Written::new(Offset::UTC.to_datetime(instant), Some(Offset::UTC)));
    }
    let clock = fields.to_datetime().ok()?;
    // %Y would take "26" for the year 26.
    if clock.year() < 1000 && !text.contains(&format!("{:04}", clock.year())) {
        return None;
    }
    // With no separators, nothing says which field a missing digit is of.
    if text.bytes().all(|byte| byte.is_ascii_digit())
        && strtime::format(pattern, clock).is_ok_and(|whole| whole.len() > text.len())
    {
        return None;
    }
    let named = fields.iana_time_zone().map(|_| fields.to_zoned().map(|zoned| zoned.offset()));
    Some(Written::new(clock, named.transpose().ok()?.or(fields.offset())))
}

/// Whether the pattern writes nothing but digits, and no fewer than the text has.
pub fn is_as_long_in_digits(pattern: &str, text: &str) -> bool {
    strtime::format(pattern, DateTime::MAX).is_ok_and(|sample| {
        sample.len() >= text.len() && sample.bytes().all(|byte| byte.is_ascii_digit())
    })
}

/// The library reads second 60 as 59.
#[inline]
pub fn is_leap_second(time: Time, text: &str) -> bool {
    time.second() == 59 && text.contains(":60")
}

/// RFC 3339 and its kin: a `T` or a space, with or without a time and an offset.
#[inline]
pub fn iso_8601(text: &str) -> Option<Written> {
    // Digits alone are for the epoch rules to judge.
    if text.as_bytes().get(4) != Some(&b'-') && text.as_bytes().get(8) != Some(&b'T') {
        return None;
    }
    let pieces = Pieces::parse(text).ok()?;
    let clock = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    let offset = match pieces.to_numeric_offset() {
        None => pieces.to_time_zone().ok()?.map(|zone| offset_in(&zone, clock)).transpose().ok()?,
        offset => offset,
    };
    Some(Written::new(clock, offset))
}

/// `20260304` and `20260304120000` are also epoch times.
pub fn may_be_compact_date(text: &str) -> bool {
    let is_date =
        |digits: &str| digits.parse::<Date>().is_ok_and(|date| (1900..2200).contains(&date.year()));
    matches!(text.len(), 8 | 12 | 14 | 17)
        && text.bytes().all(|byte| byte.is_ascii_digit())
        && is_date(&text[..8])
}

/// Dates with slashes, dots or the month's name, each with an optional time and zone.
pub fn other(text: &str) -> Result<Written, Why> {
    if text.len() > LONGEST_SPELLING {
        return Err(UNKNOWN);
    }
    // Locales put a space that does not break before "PM".
    let text = &text.replace(['\u{a0}', '\u{202f}'], " ");
    let reordered = with_year_before_time(text);
    let (date, rest) = match numeric_date(text) {
        Some((date, rest)) => (date?, rest),
        None => {
            date_with_name(text).or_else(|| date_with_name(reordered.as_deref()?)).ok_or(UNKNOWN)?
        }
    };
    let rest = rest.trim_start_matches([' ', ',', ':', 'T', 't']);
    let (time, zone) =
        if rest.is_empty() { (Time::midnight(), "") } else { leading_time(rest).ok_or(UNKNOWN)? };
    let clock = date.to_datetime(time);
    let offset = match zone.trim() {
        "" => None,
        zone => Some(read_zone(zone, clock).or_else(|| mail_offset(text)).ok_or_else(|| {
            let is_abbreviation =
                (3..=5).contains(&zone.len()) && zone.bytes().all(|byte| byte.is_ascii_uppercase());
            if is_abbreviation { ABBREVIATED_ZONE } else { UNKNOWN }
        })?),
    };
    Ok(Written::new(clock, offset))
}

/// Microseconds since midnight.
pub fn time_of_day(text: &str) -> Result<i64, Why> {
    match leading_time(text.trim()) {
        Some((time, "" | "Z")) if time.nanosecond() == 0 && !is_leap_second(time, text) => {
            Ok(time.duration_since(Time::midnight()).as_micros() as i64)
        }
        _ => Err("it is not a time of day to the microsecond, such as 13:45:00"),
    }
}

fn numeric_date(text: &str) -> Option<(Result<Date, Why>, &str)> {
    let end =
        text.find(|character: char| !character.is_ascii_digit() && !"/.-".contains(character));
    let (date, rest) = text.split_at(end.unwrap_or(text.len()));
    let [first, second, third] = date.split(['/', '.', '-']).collect::<Vec<_>>()[..] else {
        return None;
    };
    let valid = |year: &str, month: &str, day: &str| {
        Date::new(year.parse().ok()?, month.parse().ok()?, day.parse().ok()?).ok()
    };
    let readings = match (first.len(), third.len()) {
        (4, 1..=2) => [valid(first, second, third), None],
        (1..=2, 4) => [valid(third, first, second), valid(third, second, first)],
        (1..=2, 1..=2) => {
            return Some((Err("it is ambiguous: its year has two digits; set time_format"), rest));
        }
        _ => return None,
    };
    let date = match readings {
        [Some(a), Some(b)] if a != b => {
            Err("it is ambiguous: the day or the month may come first; set time_format")
        }
        [a, b] => a.or(b).ok_or("there is no such date"),
    };
    Some((date, rest))
}

fn date_with_name(text: &str) -> Option<(Date, &str)> {
    DATES_WITH_NAMES.iter().find_map(|pattern| {
        let (fields, length) = BrokenDownTime::parse_prefix(pattern, text).ok()?;
        // The pattern would take "26" for the year 26.
        Some((fields.to_date().ok().filter(|date| date.year() >= 1000)?, &text[length..]))
    })
}

fn leading_time(text: &str) -> Option<(Time, &str)> {
    TIMES_OF_DAY.iter().find_map(|pattern| {
        let (fields, length) = BrokenDownTime::parse_prefix(pattern, text).ok()?;
        let rest = &text[length..];
        // "12:00 America/Lima" is not in the morning.
        let is_inside_word = pattern.ends_with("%p") && rest.starts_with(char::is_alphabetic);
        Some((fields.to_time().ok().filter(|_| !is_inside_word)?, rest))
    })
}

/// `UTC`, an offset, or a name such as `Europe/Paris`. Abbreviations such as `IST` are ambiguous.
fn read_zone(zone: &str, clock: DateTime) -> Option<Offset> {
    if zone.contains('/')
        && let Ok(zone) = TimeZone::get(zone)
    {
        return offset_in(&zone, clock).ok();
    }
    // JavaScript prints "GMT+0100 (CET)", and Go "+0100 CET m=+0.5".
    let upper = zone.split(" (").next()?.split(" m=").next()?.to_uppercase();
    let rest = ["UTC", "GMT", "Z"].iter().find_map(|name| upper.strip_prefix(name));
    let mut words = rest.unwrap_or(&upper).split_whitespace();
    let Some(offset) = words.next() else { return rest.map(|_| Offset::UTC) };
    // Go repeats the offset's hours for a zone that has no abbreviation.
    let is_name = |word: &str| {
        (word.len() > 2 && word.bytes().all(|byte| byte.is_ascii_alphabetic()))
            || offset.starts_with(word)
    };
    if !words.all(is_name) {
        return None;
    }
    let offset = match offset.as_bytes() {
        [b'+' | b'-', _] | [b'+' | b'-', _, b':', ..] => {
            format!("{}0{}", &offset[..1], &offset[1..])
        }
        _ => offset.to_owned(),
    };
    ["%z", "%:z", "%:::z"]
        .iter()
        .find_map(|pattern| strtime::parse(pattern, &offset).ok()?.offset())
}

/// `date`, C and Java put the year last: `Wed Mar 4 12:00:00 UTC 2026`.
fn with_year_before_time(text: &str) -> Option<String> {
    match text.split_whitespace().collect::<Vec<_>>()[..] {
        [weekday, month, day, ref time @ .., year]
            if time.first()?.contains(':') && year.len() == 4 =>
        {
            Some(format!("{weekday} {month} {day} {year} {}", time.join(" ")))
        }
        _ => None,
    }
}

/// Mail dates may name a North American zone, and their standard says what it means.
fn mail_offset(text: &str) -> Option<Offset> {
    let is_defined = ["EST", "EDT", "CST", "CDT", "MST", "MDT", "PST", "PDT"]
        .iter()
        .any(|zone| text.ends_with(zone));
    rfc2822::parse(text).ok().filter(|_| is_defined).map(|zoned| zoned.offset())
}

fn offset_in(zone: &TimeZone, clock: DateTime) -> Result<Offset, jiff::Error> {
    Ok(zone.to_ambiguous_zoned(clock).unambiguous()?.offset())
}
