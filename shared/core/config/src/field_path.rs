use std::fmt;
use std::str::FromStr;

use serde::Deserialize;

/// When the record reached the stream.
pub const ARRIVED_AT: &str = "_arrived_at";
/// JSON text that maps a path to each value of the record that fitted no column.
pub const RESCUED: &str = "_rescued";

/// A field named by a dotted path, such as `user.id`. Double quotes keep a dot inside a name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct FieldPath(Vec<String>);

/// Engines compare column names without regard to case, so we do too.
#[inline]
pub fn same_name(a: &str, b: &str) -> bool {
    for (ours, theirs) in a.bytes().zip(b.bytes()) {
        if !(ours | theirs).is_ascii() {
            return a.to_lowercase() == b.to_lowercase();
        } else if !ours.eq_ignore_ascii_case(&theirs) {
            return false;
        }
    }
    a.len() == b.len()
}

impl FieldPath {
    pub fn from_names(names: &[String]) -> Self {
        Self(names.to_vec())
    }

    /// Never empty.
    #[inline]
    pub fn names(&self) -> &[String] {
        &self.0
    }

    pub fn is(&self, names: &[impl AsRef<str>]) -> bool {
        self.0.len() == names.len() && self.is_within(names)
    }

    /// Whether this is the field `outer`, or one inside it.
    pub fn is_within(&self, outer: &[impl AsRef<str>]) -> bool {
        outer.len() <= self.0.len()
            && self.0.iter().zip(outer).all(|(ours, theirs)| same_name(ours, theirs.as_ref()))
    }

    /// Whether it is, or is within, a column of our own.
    pub(crate) fn is_ours(&self) -> bool {
        [ARRIVED_AT, RESCUED].iter().any(|ours| self.is_within(&[ours]))
    }

    pub(crate) fn join(mut self, inner: Self) -> Self {
        self.0.extend(inner.0);
        self
    }
}

impl FromStr for FieldPath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let invalid =
            || format!("{text:?} is not a field; write a dotted path such as \"user.id\"");
        let trimmed = text.trim();
        // People used to JSONPath or jq lead with "$." or ".".
        let mut rest = trimmed
            .strip_prefix("$.")
            .or(trimmed.strip_prefix('.'))
            .unwrap_or(trimmed)
            .trim_start();
        let mut names = Vec::new();
        loop {
            let (name, after) = match rest.strip_prefix('"') {
                Some(quoted) => quoted.split_once('"').ok_or_else(invalid)?,
                None => {
                    let (name, after) = rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len()));
                    // Taken as a name, these would match nothing, and a redaction would not happen.
                    if name.contains([',', '*']) {
                        return Err(format!(
                            "{text:?} is not one field; name each by itself, or put a name with \
                             a comma or a star in double quotes"
                        ));
                    }
                    (name.trim(), after)
                }
            };
            if name.is_empty() {
                return Err(invalid());
            }
            names.push(name.to_owned());
            // A path passes through lists anyway, so "items[].price" is "items.price".
            match after.trim_start_matches("[]").trim_start_matches("[*]") {
                "" => return Ok(Self(names)),
                more => rest = more.strip_prefix('.').ok_or_else(invalid)?.trim_start(),
            }
        }
    }
}

impl TryFrom<String> for FieldPath {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, name) in self.0.iter().enumerate() {
            let dot = if position == 0 { "" } else { "." };
            let is_plain =
                !name.contains(['.', '[', ',', '*']) && name != "$" && name.trim() == name;
            let quote = if is_plain { "" } else { "\"" };
            write!(formatter, "{dot}{quote}{name}{quote}")?;
        }
        Ok(())
    }
}
