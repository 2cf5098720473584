//! The tags that a search's filters look for.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::Value;
use tidemark_config::{FieldPath, same_name};
use tidemark_ports::TagFilter;

use crate::filter::{Comparison, Filter};
use crate::order::{Point, Scale};
use crate::recipe::{Column, Recipe};
use crate::row::tag;
use crate::shortfall::Shortfall;

/// Each is a clause beside the query's words, and OpenSearch takes 1,024.
const MAX_RANGES: usize = 32;
/// Each is a tag, and OpenSearch takes no more.
const MAX_VALUES: usize = 65_536;

pub(crate) struct Tags {
    pub filters: Vec<TagFilter>,
    /// A value that no row can have.
    pub unfit: Option<Shortfall>,
    /// A value that may not be meant as it is read. It matters if nothing is found.
    pub doubt: Option<Shortfall>,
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

/// The values that one field must equal are alternatives. All else must hold.
///
/// An alternative that does not fit its column only finds nothing, with a warning. In any other
/// comparison such a value is an error, since it could show rows that were meant to be hidden.
pub(crate) fn tag_filters(
    index: &str,
    recipe: &Recipe,
    filters: &[Filter],
) -> Result<Tags, String> {
    let (mut values, mut ranges) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    let (mut warning, mut doubt) = (None, None);
    for filter in filters {
        let is_kept = |other: &&Filter| kept_field(index, recipe, &other.field).is_ok();
        let Filter { field, comparison, value, .. } =
            filter.as_equality.as_deref().filter(is_kept).unwrap_or(filter);
        let (name, column) = kept_field(index, recipe, field)?;
        let (kind, value) = (Kind::of(column), &*as_indexed(recipe, column, value));
        let unfit =
            |why| format!("cannot compare {name:?} with {value:?}: {why}; {}", kind.advice());
        let about = |cause: &str| Shortfall::Filter { field: name.to_owned(), cause: cause.into() };
        if kind == Kind::Other {
            doubt = doubt.or(doubt_about_text(*comparison, value).map(about));
        }
        match *comparison {
            Comparison::Equals => {
                let tag = equal_tag(recipe, name, kind, value).unwrap_or_else(|why| {
                    warning = Some(about(&format!("{why}; {}", kind.advice())));
                    tag(name, value)
                });
                values.entry((name, false)).or_default().push(tag);
            }
            Comparison::Differs => {
                let tag = equal_tag(recipe, name, kind, value).map_err(unfit)?;
                values.entry((name, true)).or_default().push(tag);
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
    let filters = values.into_iter().map(by_value).chain(ranges.into_iter().map(by_range));
    Ok(Tags { filters: filters.collect(), unfit: warning, doubt })
}

fn doubt_about_text(comparison: Comparison, value: &str) -> Option<&'static str> {
    let is_year = value.len() == 4 && value.parse::<u16>().is_ok();
    match comparison {
        Comparison::Equals if value.starts_with('=') => Some("it begins with =; write only one"),
        Comparison::Equals if value.starts_with(['"', '\'']) => {
            Some("its quotes are taken as a part of it")
        }
        Comparison::Above { .. } | Comparison::Below { .. } if is_year => {
            Some("it is read as a number; to compare dates, write one such as 2026-01-01")
        }
        _ => None,
    }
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

/// Many spellings are one double: 0.10000000000000001 is 0.1.
fn as_indexed<'a>(recipe: &Recipe, column: &Column, value: &'a str) -> Cow<'a, str> {
    let is_float = ["float", "double"].contains(&column.value_type());
    match value.trim().parse::<f64>().ok().filter(|number| is_float && number.is_finite()) {
        Some(number) if recipe.has_ordered_tags() => Value::from(number).to_string().into(),
        Some(number) => number.to_string().into(),
        None => value.into(),
    }
}

fn equal_tag(
    recipe: &Recipe,
    field: &str,
    kind: Kind,
    value: &str,
) -> Result<String, &'static str> {
    let lower_case = value.trim().to_lowercase();
    Ok(match kind {
        Kind::Ordered(Scale::Number) if lower_case == "nan" => tag(field, "NaN"),
        Kind::Ordered(scale) if recipe.has_ordered_tags() => Point::new(field, scale, value)?.tag(),
        Kind::Boolean if lower_case.parse::<bool>().is_err() => return Err("it is not a boolean"),
        Kind::Boolean | Kind::Uuid => tag(field, &lower_case),
        Kind::Ordered(_) | Kind::Other => tag(field, value),
    })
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
