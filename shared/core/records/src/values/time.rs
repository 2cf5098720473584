use std::ops::Range;

use jiff::SignedDuration;
use jiff::civil::{self, DateTime};
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use tidemark_config::{EpochUnit, TableConfig, TimeFormat};

use super::spellings::{self, Written};
use super::{Why, number, plain_time};
use crate::Value;

const EPOCH: DateTime = civil::date(1970, 1, 1).at(0, 0, 0, 0);
/// The years 1 to 9999, which every engine reads.
const IN_RANGE: Range<SignedDuration> =
    SignedDuration::from_secs(-62_135_596_800)..SignedDuration::from_secs(253_402_300_800);
const NO_MATCH: Why = "it does not match time_format";
const OUT_OF_RANGE: Why = "it is outside the years 1 to 9999";

/// A point on a clock, counted from 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instant {
    since_epoch: SignedDuration,
    /// False for digits below a nanosecond, a leap second, and a local time that the zone repeats
    /// or skips.
    is_exact: bool,
}

impl Instant {
    /// Rounded down, and whether that is exactly what was written.
    #[inline]
    pub fn micros(self) -> (i64, bool) {
        let (seconds, nanos) = (self.since_epoch.as_secs(), self.since_epoch.subsec_nanos());
        (
            seconds * 1_000_000 + i64::from(nanos.div_euclid(1000)),
            self.is_exact && nanos % 1000 == 0,
        )
    }

    pub(crate) fn nanos(self) -> Result<(i64, bool), Why> {
        let nanos = self
            .since_epoch
            .as_nanos()
            .try_into()
            .map_err(|_| "it is outside the years 1678 to 2261")?;
        Ok((nanos, self.is_exact))
    }
}

/// Reads times as one `[[table]]` entry's producers write them.
#[derive(Clone)]
pub struct TimeReader {
    format: TimeFormat,
    zone: TimeZone,
    is_in_utc: bool,
}

impl Default for TimeReader {
    fn default() -> Self {
        Self { format: TimeFormat::Unambiguous, zone: TimeZone::UTC, is_in_utc: true }
    }
}

impl TimeReader {
    pub fn new(entry: &TableConfig) -> Self {
        let (format, zone) = (entry.time_format.clone(), entry.timezone.clone());
        Self { format, is_in_utc: zone == TimeZone::UTC, zone }
    }

    pub(crate) fn is_in_utc(&self) -> bool {
        self.is_in_utc
    }

    /// The instant. A time without a zone is in the table's.
    #[inline]
    pub fn instant(&self, text: &str) -> Result<Instant, Why> {
        self.plain_instant(text.as_bytes()).map_or_else(|| self.any_instant(text), Ok)
    }

    /// The same for a string or a number of a record.
    #[inline]
    pub fn instant_of(&self, value: Value<'_>) -> Result<Instant, Why> {
        let plain = value.plain_string().and_then(|text| self.plain_instant(text));
        plain.map_or_else(|| self.instant(&value.text()), Ok)
    }

    /// For the commonest spelling alone.
    #[inline(always)]
    pub(crate) fn plain_instant(&self, text: &[u8]) -> Option<Instant> {
        let (since_epoch, says_utc) = plain_time::read(text)?;
        let is_certain =
            (says_utc || self.is_in_utc) && !matches!(self.format, TimeFormat::Pattern(_));
        in_range(since_epoch, true).ok().filter(|_| is_certain)
    }

    fn any_instant(&self, text: &str) -> Result<Instant, Why> {
        let Written { clock, offset, is_exact } = self.read(text)?;
        let (offset, is_certain) = match offset {
            Some(offset) => (offset, true),
            None => match self.zone.to_ambiguous_timestamp(clock).offset() {
                AmbiguousOffset::Unambiguous { offset } => (offset, true),
                AmbiguousOffset::Gap { before, .. } | AmbiguousOffset::Fold { before, .. } => {
                    (before, false)
                }
            },
        };
        in_range(
            clock.duration_since(EPOCH) - offset.duration_since(Offset::UTC),
            is_exact && is_certain,
        )
    }

    /// What a clock in the table's zone shows, for columns that keep no zone.
    pub(crate) fn wall_clock(&self, text: &str) -> Result<Instant, Why> {
        let Written { clock, offset, is_exact } = self.read(text)?;
        let shift = offset.map_or(SignedDuration::ZERO, |offset| {
            let instant = offset.to_timestamp(clock).unwrap_or(jiff::Timestamp::MAX);
            self.zone.to_offset(instant).duration_since(offset)
        });
        in_range(clock.duration_since(EPOCH) + shift, is_exact)
    }

    /// Days since 1970.
    pub(crate) fn date(&self, text: &str) -> Result<i32, Why> {
        // Debezium's ISO dates end in Z.
        let text = text.strip_suffix('Z').filter(|date| date.len() == 10).unwrap_or(text);
        let Written { clock, is_exact, .. } = self.read(text)?;
        if !is_exact || clock.time() != civil::Time::midnight() {
            return Err("it has a time of day");
        }
        Ok((in_range(clock.duration_since(EPOCH), true)?.since_epoch.as_hours() / 24) as i32)
    }

    fn read(&self, text: &str) -> Result<Written, Why> {
        let mut written = self.read_spelling(text.trim())?;
        written.is_exact &= !spellings::is_leap_second(written.clock.time(), text);
        Ok(written)
    }

    fn read_spelling(&self, text: &str) -> Result<Written, Why> {
        if let TimeFormat::Pattern(pattern) = &self.format
            && let Some(written) = spellings::by_pattern(pattern, text)
        {
            return Ok(written);
        }
        if let Some(written) = spellings::iso_8601(text) {
            return Ok(written);
        }
        match (number::scaled_down(text, 0), &self.format) {
            (Ok(_), TimeFormat::Epoch(unit)) => from_epoch(text, *unit),
            // A mistyped "20261304" must not pass for a day in 1970.
            (Ok(_), TimeFormat::Pattern(pattern))
                if spellings::is_as_long_in_digits(pattern, text) =>
            {
                Err(NO_MATCH)
            }
            (Ok(_), _) if spellings::may_be_compact_date(text) => {
                Err("it is ambiguous: a date without separators, or an epoch time; set time_format")
            }
            (Ok((whole, _)), _) => from_epoch(text, unit_by_size(whole)),
            // A date whose order seems plain may still not be in the order that the user set.
            (Err(_), TimeFormat::Pattern(_)) => Err(NO_MATCH),
            (Err(_), _) => spellings::other(text),
        }
    }
}

/// Each unit is read as such from 1973 to 5138, so the ranges do not meet.
fn unit_by_size(whole: i128) -> EpochUnit {
    match whole.unsigned_abs().checked_ilog10().unwrap_or(0) {
        ..11 => EpochUnit::Seconds,
        11..14 => EpochUnit::Millis,
        14..17 => EpochUnit::Micros,
        _ => EpochUnit::Nanos,
    }
}

fn from_epoch(text: &str, unit: EpochUnit) -> Result<Written, Why> {
    let (nanos, is_exact) = number::scaled_down(text, 9 - unit as u32).map_err(|_| OUT_OF_RANGE)?;
    let clock = SignedDuration::try_from_nanos_i128(nanos)
        .and_then(|elapsed| EPOCH.checked_add(elapsed).ok());
    Ok(Written { clock: clock.ok_or(OUT_OF_RANGE)?, offset: Some(Offset::UTC), is_exact })
}

#[inline(always)]
fn in_range(since_epoch: SignedDuration, is_exact: bool) -> Result<Instant, Why> {
    if IN_RANGE.contains(&since_epoch) {
        Ok(Instant { since_epoch, is_exact })
    } else {
        Err(OUT_OF_RANGE)
    }
}
