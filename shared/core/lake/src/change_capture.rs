//! The columns and the properties by which a table follows a database.

use iceberg::spec::PrimitiveType;
use serde::{Deserialize, Serialize};
use tidemark_ports::Result;

use crate::{Table, Versioned, to_property};

/// The field that says where a change came from.
pub const SOURCE: &str = "_source";
/// Those of its fields that name a source table.
pub const SOURCE_PARTS: [&str; 3] = ["database", "schema", "table"];
/// The column for a change's place in its source's log. It sorts as text.
pub const POSITION: &str = "_position";
/// In a table that several source tables share, the one whose rows need not store their source.
pub const FIRST_SOURCE_PROPERTY: &str = "tidemark.first-source";
const FOLLOWED_TYPES_PROPERTY: &str = "tidemark.followed-types";
const TIME_DIGITS: usize = 17;

/// `None` if the table is not known. MySQL's schema is its database, which is named once.
pub fn source_name([database, schema, table]: [Option<&str>; 3]) -> Option<String> {
    let parts = [database.filter(|_| database != schema), schema, Some(table?)];
    Some(Vec::from_iter(parts.into_iter().flatten()).join("."))
}

/// The source's own time tells a log that has started again from a change that is sent again.
pub fn timed_position(mut position: String, micros: u64) -> String {
    position.push('@');
    push_padded(&mut position, micros, TIME_DIGITS);
    position
}

/// With zeros before it, to a width of at most 20. `format!` would write them one by one.
pub fn push_padded(text: &mut String, number: u64, width: usize) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number);
    text.push_str(&"00000000000000000000"[..width.saturating_sub(digits.len())]);
    text.push_str(digits);
}

/// The place in the log, and the time if it has one.
pub fn split_position(position: &[u8]) -> (&[u8], Option<i64>) {
    let split = || {
        let (place, time) = position.split_at(position.len().checked_sub(TIME_DIGITS + 1)?);
        let digits = time.strip_prefix(b"@").filter(|it| it.iter().all(u8::is_ascii_digit))?;
        Some((place, Some(digits.iter().fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0')))))
    };
    split().unwrap_or((position, None))
}

/// The columns that have had their source's type, by field id, each with the type that it needs now.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct FollowedTypes {
    pub columns: Vec<(i32, PrimitiveType)>,
}

impl Versioned for FollowedTypes {
    const VERSION: u32 = 1;
}

impl FollowedTypes {
    pub fn of(table: &Table) -> Result<Self> {
        Ok(table.json_property(FOLLOWED_TYPES_PROPERTY)?.unwrap_or_default())
    }

    pub fn to_property(&self) -> Result<(String, String)> {
        to_property(FOLLOWED_TYPES_PROPERTY, self)
    }
}
