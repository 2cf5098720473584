//! A Markdown file's front matter, in YAML or TOML, leaves its text and becomes metadata.

use serde_json::{Map, Value};
use serde_saphyr::options::{DuplicateKeyPolicy, NonFiniteFloatPolicy};

use super::{Extracted, markdown, on_one_line};

const MAX_BYTES: usize = 64 << 10;
const MAX_VALUES_FROM_ALIASES: usize = 1000;
/// Site generators take one value or a list for these, and a column has one type.
const LISTS: [&str; 5] = ["tags", "categories", "keywords", "authors", "aliases"];

pub(crate) fn extract(file: &str) -> Extracted {
    let whole = |title: Option<String>, warning| Extracted {
        title: title.or_else(|| markdown::title(file)),
        text: file.to_owned(),
        warning,
        ..Extracted::default()
    };
    let Some((fence, matter, body)) = split(file) else { return whole(None, None) };
    let parsed = match fence {
        _ if matter.len() > MAX_BYTES => Err(format!("it is larger than {} KiB", MAX_BYTES >> 10)),
        _ if matter.trim().is_empty() => Ok(Map::new().into()),
        "+++" => from_toml(matter),
        _ => from_yaml(matter),
    };
    match parsed {
        Ok(Value::Object(mut metadata)) => {
            for (key, value) in &mut metadata {
                if LISTS.iter().any(|name| key.eq_ignore_ascii_case(name)) {
                    *value = as_list(value.take());
                }
            }
            let stated = metadata.iter().find(|(key, _)| key.eq_ignore_ascii_case("title"));
            let title = match stated {
                Some((_, Value::String(title))) => on_one_line(title),
                // `title: 1.10` is no number.
                Some((_, Value::Number(_) | Value::Bool(_))) => title_as_typed(matter),
                _ => None,
            };
            let title = title.or_else(|| markdown::title(body));
            Extracted { title, text: body.to_owned(), metadata, warning: None }
        }
        // Prose between two rules.
        Ok(_) => whole(None, None),
        Err(why) => whole(
            title_as_typed(matter).or_else(|| markdown::title(body)),
            Some(format!("the front matter stays in the text, and gives no columns: {why}")),
        ),
    }
}

/// A tag such as `2024` is text like the others, or the whole list would not fit its column.
fn as_list(value: Value) -> Value {
    let as_text = |item| match item {
        Value::Number(_) | Value::Bool(_) => item.to_string().into(),
        _ => item,
    };
    match value {
        Value::Null | Value::Object(_) => value,
        Value::Array(items) => items.into_iter().map(as_text).collect(),
        _ => vec![as_text(value)].into(),
    }
}

/// The opening fence, what is between the fences, and the rest.
fn split(file: &str) -> Option<(&str, &str, &str)> {
    let (fence, rest) = file.trim_start().split_once('\n')?;
    let fence = Some(fence.trim_end()).filter(|fence| ["---", "+++"].contains(fence))?;
    let is_end =
        |line: &str| line.trim_end() == fence || (fence == "---" && line.trim_end() == "...");
    let length = rest.split_inclusive('\n').take_while(|line| !is_end(line)).map(str::len).sum();
    let (matter, rest) = rest.split_at(length);
    let body = rest.split_once('\n').map_or("", |(_, body)| body.trim_start_matches('\n'));
    (!rest.is_empty()).then_some((fence, matter, body))
}

fn from_yaml(matter: &str) -> Result<Value, String> {
    // `country: no` and `zip: 01234` are text.
    let mut options = serde_saphyr::options! {
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
    };
    options.alias_limits.max_total_replayed_events = MAX_VALUES_FROM_ALIASES;
    serde_saphyr::from_str_with_options(matter, options).map_err(|error| {
        let line = error.location().map_or(1, |place| place.line());
        format!("its line {line} cannot be read as YAML; indent with spaces, and put its value in quotes")
    })
}

fn from_toml(matter: &str) -> Result<Value, String> {
    fn json(value: toml::Value) -> Value {
        match value {
            toml::Value::String(text) => text.into(),
            toml::Value::Integer(number) => number.into(),
            toml::Value::Float(number) if number.is_finite() => number.into(),
            toml::Value::Boolean(flag) => flag.into(),
            toml::Value::Array(items) => items.into_iter().map(json).collect(),
            toml::Value::Table(table) => table.into_iter().map(|(k, v)| (k, json(v))).collect(),
            time => time.to_string().into(),
        }
    }
    toml::from_str(matter).map(toml::Value::Table).map(json).map_err(|error| {
        let before = error.span().and_then(|span| matter.get(..span.start)).unwrap_or_default();
        format!("its line {} cannot be read as TOML", before.matches('\n').count() + 1)
    })
}

fn title_as_typed(matter: &str) -> Option<String> {
    let after_key = |line| str::strip_prefix(line, "title")?.trim_start().strip_prefix([':', '=']);
    let value = matter.lines().find_map(after_key)?.trim();
    let inside = |quote: char| value.strip_prefix(quote)?.strip_suffix(quote);
    on_one_line(inside('"').or_else(|| inside('\'')).unwrap_or(value))
}
