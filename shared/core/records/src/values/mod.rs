//! Reads numbers and times from text, exactly or not at all.

pub mod number;
mod plain_time;
mod small_number;
mod spellings;
mod time;

pub use small_number::{ONES, SmallNumber};
pub use spellings::time_of_day;
pub use time::{Instant, TimeReader};

/// Why a value does not fit a type. It never quotes the value.
pub type Why = &'static str;

/// Whether `time_format` could settle it.
pub fn is_ambiguous(why: Why) -> bool {
    why.starts_with("it is ambiguous")
}
