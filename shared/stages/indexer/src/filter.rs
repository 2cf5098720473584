//! A search's filters, and the tags that they look for.

use std::collections::BTreeMap;
use std::str::FromStr;

use tidemark_config::{FieldPath, same_name};
use tidemark_ports::TagFilter;

use crate::order::{Point, Scale};
use crate::recipe::{Column, Recipe};
use crate::row::tag;

/// Each is a clause beside the query's words, and OpenSearch takes 1,024.
const MAX_RANGES: usize = 32;
/// Each is up to two tags, and OpenSearch takes 65,536.
const MAX_VALUES: usize = 32_000;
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
    field: FieldPath,
    comparison: Comparison,
    value: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Comparison {
    Equals,
    Differs,
    Above { or_equal: bool },
    Below { or_equal: bool },
}

/// What a column's type says of its values.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Ordered(Scale),
    Boolean,
    Uuid,
    /// Text, or values of several types.
    Other,
}

impl Filter {
    /// `None` if `sign` is not a comparison.
    pub(crate) fn new(field: FieldPath, sign: &str, value: String) -> Option<Self> {
        let (_, comparison) = SIGNS.into_iter().find(|(known, _)| *known == sign)?;
        Some(Self { field, comparison, value })
    }
}

impl FromStr for Filter {
    type Err = String;

    /// The first sign outside a quoted name ends the field. All after it is the value.
    fn from_str(text: &str) -> Result<Self, String> {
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
        Ok(Self { field: field.parse()?, comparison, value: value.to_owned() })
    }
}

/// The values that one field must equal are alternatives. All else must hold.
pub(crate) fn tag_filters(
    index: &str,
    recipe: &Recipe,
    filters: &[Filter],
) -> Result<Vec<TagFilter>, String> {
    let (mut values, mut ranges) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for Filter { field, comparison, value } in filters {
        let (name, column) = kept_field(index, recipe, field)?;
        let kind = Kind::of(column);
        let unfit =
            |why| format!("cannot compare {name:?} with {value:?}: {why}; {}", kind.advice());
        match *comparison {
            Comparison::Equals | Comparison::Differs => {
                let tags = values.entry((name, *comparison == Comparison::Differs)).or_default();
                tags.push(equal_tag(name, kind, value).map_err(unfit)?);
                tags.extend((!recipe.has_ordered_tags()).then(|| printed_tag(name, column, value)));
            }
            Comparison::Above { or_equal } => {
                ranges.push(bound(name, kind, value).map_err(unfit)?.above(or_equal));
            }
            Comparison::Below { or_equal } => {
                ranges.push(bound(name, kind, value).map_err(unfit)?.below(or_equal));
            }
        }
    }
    if ranges.len() > MAX_RANGES || filters.len() - ranges.len() > MAX_VALUES {
        return Err(format!("filters may have {MAX_RANGES} bounds and {MAX_VALUES} other values"));
    }
    if !ranges.is_empty() && !recipe.has_ordered_tags() {
        return Err(format!(
            "index {index:?} is from an earlier release, and cannot filter by a range yet; run \
             `tidemark index sync {index}`"
        ));
    }
    let by_value = |((_, is_negated), tags)| TagFilter { tags, is_negated, ..TagFilter::default() };
    let by_range = |range| TagFilter { ranges: vec![range], ..TagFilter::default() };
    Ok(values.into_iter().map(by_value).chain(ranges.into_iter().map(by_range)).collect())
}

fn kept_field<'a>(
    index: &str,
    recipe: &'a Recipe,
    field: &FieldPath,
) -> Result<(&'a str, &'a Column), String> {
    let field = field.to_string();
    let sync = format!("in the [[index]] entry and run `tidemark index sync {index}`");
    match recipe.fields.iter().find(|(name, _)| same_name(name, &field)) {
        Some((name, Some(column))) => Ok((name, column)),
        Some(_) => Err(format!(
            "index {index:?} cannot filter by {field:?}, as its table has had no such column; \
             correct `fields` {sync}"
        )),
        None => {
            let kept: Vec<_> = recipe.fields.iter().map(|(name, _)| name).collect();
            Err(format!(
                "index {index:?} cannot filter by {field:?}, as it keeps the fields {kept:?}; add \
                 it to `fields` {sync}"
            ))
        }
    }
}

fn equal_tag(field: &str, kind: Kind, value: &str) -> Result<String, &'static str> {
    let lower_case = value.trim().to_lowercase();
    Ok(match kind {
        Kind::Ordered(Scale::Number) if lower_case == "nan" => tag(field, "NaN"),
        Kind::Ordered(scale) => Point::new(field, scale, value)?.tag(),
        Kind::Boolean if lower_case.parse::<bool>().is_err() => return Err("it is not a boolean"),
        Kind::Boolean | Kind::Uuid => tag(field, &lower_case),
        Kind::Other => tag(field, value),
    })
}

/// The first layout has a value only as it prints, and prints the double 2.0 as 2.
fn printed_tag(field: &str, column: &Column, value: &str) -> String {
    let is_float = ["float", "double"].contains(&column.value_type());
    let number = value.parse::<f64>().ok().filter(|number| is_float && number.is_finite());
    tag(field, &number.map_or_else(|| value.to_owned(), |number| number.to_string()))
}

fn bound(field: &str, kind: Kind, value: &str) -> Result<Point, &'static str> {
    match kind {
        Kind::Ordered(scale) => Point::new(field, scale, value),
        Kind::Other => Point::new(field, Scale::by_look(value), value),
        Kind::Boolean | Kind::Uuid => Err("only numbers and times have ranges"),
    }
}

impl Kind {
    fn of(column: &Column) -> Self {
        match column.value_type() {
            "int" | "long" | "float" | "double" => Self::Ordered(Scale::Number),
            name if name.starts_with("decimal") => Self::Ordered(Scale::Number),
            name if name == "date" || name.starts_with("timestamp") => {
                Self::Ordered(Scale::Instant)
            }
            "time" => Self::Ordered(Scale::TimeOfDay),
            "boolean" => Self::Boolean,
            "uuid" => Self::Uuid,
            _ => Self::Other,
        }
    }

    fn advice(self) -> &'static str {
        match self {
            Self::Ordered(Scale::Number) => "write one such as 1500 or -0.25",
            Self::Ordered(Scale::Instant) => {
                "write a time such as 2026-03-01 or 2026-03-01T09:00:00+01:00"
            }
            Self::Ordered(Scale::TimeOfDay) => "write one such as 13:45:00",
            Self::Boolean => "use = or != with true or false",
            Self::Uuid => "use = or !=",
            Self::Other => "a range takes a number, or a time such as 2026-03-01",
        }
    }
}
