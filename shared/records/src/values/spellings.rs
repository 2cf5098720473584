//! The ways in which people and programs write a date and a time.

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::rfc2822;
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::fmt::temporal::Pieces;
use jiff::tz::{Offset, TimeZone};

use super::Why;

const UNKNOWN: Why = "it is not a time in a known spelling; set time_format";
const LONGEST_SPELLING: usize = 80;

const DATES_WITH_NAMES: [&str; 12] = [
    "%d %b %Y",
    "%d %B %Y",
    "%d-%b-%Y",
    "%d/%b/%Y",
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

    pub fn from_fields(fields: BrokenDownTime) -> Option<Self> {
        if let Some(instant) = fields.timestamp() {
            return Some(Self::new(Offset::UTC.to_datetime(instant), Some(Offset::UTC)));
        }
        let named = fields
            .iana_time_zone()
            .map(|_| fields.to_zoned().map(|zoned| zoned.offset()))
            .transpose()
            .ok()?;
        Some(Self::new(fields.to_datetime().ok()?, named.or(fields.offset())))
    }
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
    let (date, rest) = match numeric_date(text) {
        Some((date, rest)) => (date?, rest),
        None => match DATES_WITH_NAMES.iter().find_map(|pattern| date_with_name(pattern, text)) {
            Some(found) => found,
            None => return Err(UNKNOWN),
        },
    };
    let rest = rest.trim_start_matches([' ', ',', ':', 'T', 't']);
    let (time, zone) =
        if rest.is_empty() { (Time::midnight(), "") } else { leading_time(rest).ok_or(UNKNOWN)? };
    let clock = date.to_datetime(time);
    let offset = match zone.trim() {
        "" => None,
        zone => Some(read_zone(zone, clock).or_else(|| mail_offset(text)).ok_or(UNKNOWN)?),
    };
    Ok(Written::new(clock, offset))
}

/// Microseconds since midnight.
pub fn time_of_day(text: &str) -> Result<i64, Why> {
    match leading_time(text.trim()) {
        Some((time, "")) if time.nanosecond() == 0 => {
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

fn date_with_name<'a>(pattern: &str, text: &'a str) -> Option<(Date, &'a str)> {
    let (fields, length) = BrokenDownTime::parse_prefix(pattern, text).ok()?;
    // The pattern would take "26" for the year 26.
    Some((fields.to_date().ok().filter(|date| date.year() >= 1000)?, &text[length..]))
}

fn leading_time(text: &str) -> Option<(Time, &str)> {
    TIMES_OF_DAY.iter().find_map(|pattern| {
        let (fields, length) = BrokenDownTime::parse_prefix(pattern, text).ok()?;
        Some((fields.to_time().ok()?, &text[length..]))
    })
}

/// `UTC`, an offset, or a name such as `Europe/Paris`. Abbreviations such as `IST` are ambiguous.
fn read_zone(zone: &str, clock: DateTime) -> Option<Offset> {
    let upper = zone.to_uppercase();
    // Go prints "+0000 UTC", and JavaScript "GMT+0100".
    let offset = upper.trim_start_matches("UTC").trim_start_matches("GMT").split(' ').next()?;
    match offset {
        "" | "Z" => Some(Offset::UTC),
        _ if zone.contains('/') => offset_in(&TimeZone::get(zone).ok()?, clock).ok(),
        _ => ["%z", "%:z", "%:::z"]
            .iter()
            .find_map(|pattern| strtime::parse(pattern, offset).ok()?.offset()),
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
