use std::str::FromStr;

use jiff::Timestamp;
use jiff::fmt::strtime;
use jiff::tz::TimeZone;

/// Settles how a table reads times that could be read in more than one way.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum TimeFormat {
    /// Any spelling that has only one meaning.
    #[default]
    Unambiguous,
    Epoch(EpochUnit),
    /// A `strptime` pattern.
    Pattern(String),
}

/// The value is the unit's number of decimal places in a second.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EpochUnit {
    Seconds = 0,
    Millis = 3,
    Micros = 6,
    Nanos = 9,
}

impl FromStr for TimeFormat {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ok(match text.to_lowercase().as_str() {
            "epoch_seconds" => Self::Epoch(EpochUnit::Seconds),
            "epoch_millis" => Self::Epoch(EpochUnit::Millis),
            "epoch_micros" => Self::Epoch(EpochUnit::Micros),
            "epoch_nanos" => Self::Epoch(EpochUnit::Nanos),
            _ if text.contains('%')
                && strtime::format(text, &Timestamp::UNIX_EPOCH.to_zoned(TimeZone::UTC))
                    .is_ok() =>
            {
                Self::Pattern(text.to_owned())
            }
            _ => {
                return Err(format!(
                    "{text:?} is not a time format; write a pattern such as \"%d/%m/%Y %H:%M:%S\", \
                     or epoch_seconds, epoch_millis, epoch_micros or epoch_nanos"
                ));
            }
        })
    }
}
