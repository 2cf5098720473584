//! A search's filters, as they are written.

use std::str::FromStr;

use tidemark_config::FieldPath;

/// Those that begin with another come before it.
const SIGNS: [(&str, Comparison); 6] = [
    ("!=", Comparison::Differs),
    (">=", Comparison::Above { or_equal: true }),
    ("<=", Comparison::Below { or_equal: true }),
    (">", Comparison::Above { or_equal: false }),
    ("<", Comparison::Below { or_equal: false }),
    ("=", Comparison::Equals),
];
const SYNTAX: &str = "write FIELD=VALUE, or compare with !=, >, >=, < or <=, as in lang=en or \
                      'year>=2024'; a shell needs those quotes";

/// A test of one field, such as `lang=en` or `year>=2024`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Filter {
    pub(crate) field: FieldPath,
    pub(crate) comparison: Comparison,
    pub(crate) value: String,
    /// What `a>b=c` means if the index keeps a field `a>b`.
    pub(crate) as_equality: Option<Box<Filter>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Comparison {
    Equals,
    Differs,
    Above { or_equal: bool },
    Below { or_equal: bool },
}

impl Filter {
    /// `None` if `sign` is not a comparison.
    pub(crate) fn new(field: FieldPath, sign: &str, value: String) -> Option<Self> {
        let (_, comparison) = SIGNS.into_iter().find(|(known, _)| *known == sign)?;
        Some(Self { field, comparison, value, as_equality: None })
    }

    /// The first sign outside a quoted name ends the field. All after it is the value.
    fn by_first_sign(text: &str) -> Result<Self, String> {
        let mut is_quoted = false;
        let found = text.char_indices().find_map(|(at, character)| {
            is_quoted ^= character == '"';
            let (field, rest) = text.split_at(at);
            let sign = SIGNS.iter().find(|(sign, _)| !is_quoted && rest.starts_with(sign));
            sign.map(|(sign, comparison)| (field, *comparison, &rest[sign.len()..]))
        });
        let (field, comparison, value) = found.ok_or(SYNTAX)?;
        // In "lang != en", neither space is meant.
        let value = if field.ends_with(' ') { value.trim() } else { value };
        Ok(Self { field: field.parse()?, comparison, value: value.to_owned(), as_equality: None })
    }

    fn by_equals_sign(text: &str) -> Option<Self> {
        let (field, value) = text.split_once('=')?;
        Self::new(field.parse().ok()?, "=", value.to_owned())
    }
}

impl FromStr for Filter {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let equality = Self::by_equals_sign(text);
        match Self::by_first_sign(text) {
            Ok(filter) if filter.comparison == Comparison::Equals => Ok(filter),
            Ok(filter) => Ok(Self { as_equality: equality.map(Box::new), ..filter }),
            Err(why) => equality.ok_or(why),
        }
    }
}
