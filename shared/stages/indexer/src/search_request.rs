//! Reads the request in a function URL's event.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::Value;
use tidemark_config::{FieldPath, parse_duration};
use tidemark_lake::base64::Base64;

use crate::{Filter, HttpResponse, Mode, Query};

const MAX_BODY_BYTES: usize = 256 << 10;
const DEFAULT_LIMIT: usize = 10;
const DEFAULT_WAIT: SignedDuration = SignedDuration::from_secs(10);
const MAX_WAIT: SignedDuration = SignedDuration::from_secs(60);
const EXAMPLE: &str = r#"send a JSON object such as {"index": "docs", "query": "tides"}"#;
const BAD_MODE: &str = r#"mode must be "hybrid", "keyword" or "vector""#;
const BAD_LIMIT: &str = "limit must be a whole number";
const BAD_FILTER: &str = r#"filter must give each field a value, a list of values, or comparisons with "=", "!=", ">", ">=", "<" or "<=", as in {"lang": ["en", "de"], "year": {">=": 2024}}"#;
const BAD_TIME: &str =
    r#"complete_up_to must be a time with its offset, such as "2026-03-01T09:00:00Z""#;
const BAD_WAIT: &str = r#"wait must be a duration of at most "60s", such as "10s""#;

pub(crate) struct SearchRequest {
    pub index: String,
    text: String,
    mode: Mode,
    limit: usize,
    filters: Vec<Filter>,
    pub complete_up_to: Option<Timestamp>,
    pub wait: SignedDuration,
}

/// Each value is checked apart, so that an error can name its key.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Body {
    index: Value,
    query: Value,
    mode: Option<Value>,
    limit: Option<Value>,
    filter: Option<Value>,
    complete_up_to: Option<Value>,
    wait: Option<Value>,
}

impl SearchRequest {
    pub(crate) fn from_event(event: &Value) -> Result<Self, HttpResponse> {
        match event["requestContext"]["http"]["method"].as_str() {
            Some("POST") => {}
            Some(_) => {
                let refusal = HttpResponse::error(405, format!("use POST, and {EXAMPLE}"));
                return Err(refusal.with_header("allow", "POST"));
            }
            None => return Err(HttpResponse::error(400, "this is not a function URL's event")),
        }
        // Lambda encodes the body unless its Content-Type is a kind of text.
        let body = if event["isBase64Encoded"] == true {
            Base64::deserialize(&event["body"]).map_err(|error| HttpResponse::error(400, error))?.0
        } else {
            event["body"].as_str().unwrap_or_default().to_owned().into()
        };
        if body.len() > MAX_BODY_BYTES {
            let problem = format!("a request may have {MAX_BODY_BYTES} bytes; shorten the query");
            return Err(HttpResponse::error(413, problem));
        }
        let json = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body);
        let body = serde_json::from_slice(json).map_err(|error| format!("{error}; {EXAMPLE}"));
        body.and_then(Self::new).map_err(|problem| HttpResponse::error(400, problem))
    }

    fn new(body: Body) -> Result<Self, String> {
        if body.wait.is_some() && body.complete_up_to.is_none() {
            return Err("wait needs complete_up_to, the time to wait for".into());
        }
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let request = Self {
            index: text(&body.index).ok_or("index must be a string")?,
            text: text(&body.query).ok_or("query must be a string")?,
            mode: optional(body.mode, mode, BAD_MODE)?.unwrap_or_default(),
            limit: optional(body.limit, limit, BAD_LIMIT)?.unwrap_or(DEFAULT_LIMIT),
            filters: optional(body.filter, filters, BAD_FILTER)?.unwrap_or_default(),
            complete_up_to: optional(body.complete_up_to, time, BAD_TIME)?,
            wait: optional(body.wait, wait, BAD_WAIT)?.unwrap_or(DEFAULT_WAIT),
        };
        request.query().check().map(|()| request)
    }

    pub(crate) fn query(&self) -> Query<'_> {
        Query { text: &self.text, mode: self.mode, limit: self.limit, filters: &self.filters }
    }
}

fn optional<T>(
    value: Option<Value>,
    read: fn(Value) -> Option<T>,
    problem: &str,
) -> Result<Option<T>, String> {
    value.map(|value| read(value).ok_or_else(|| problem.to_owned())).transpose()
}

fn mode(value: Value) -> Option<Mode> {
    match value.as_str()?.to_lowercase().as_str() {
        "hybrid" => Some(Mode::Hybrid),
        "keyword" => Some(Mode::Keyword),
        "vector" => Some(Mode::Vector),
        _ => None,
    }
}

fn limit(value: Value) -> Option<usize> {
    value.as_u64()?.try_into().ok()
}

fn time(value: Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}

fn wait(value: Value) -> Option<SignedDuration> {
    parse_duration(value.as_str()?).ok().filter(|wait| *wait <= MAX_WAIT)
}

/// An empty list or object for a field is refused. Taken as no filter, it would show rows that the
/// caller meant to hide.
fn filters(value: Value) -> Option<Vec<Filter>> {
    let mut filters = Vec::new();
    for (field, wanted) in BTreeMap::<String, Value>::deserialize(value).ok()? {
        let field: FieldPath = field.parse().ok()?;
        let comparisons = match wanted {
            Value::Object(signs) if !signs.is_empty() => signs.into_iter().collect(),
            values => vec![("=".to_owned(), values)],
        };
        for (sign, values) in comparisons {
            let values = match values {
                Value::Array(items) if !items.is_empty() && ["=", "!="].contains(&&*sign) => items,
                single => vec![single],
            };
            for value in values {
                filters.push(Filter::new(field.clone(), &sign, scalar(value)?)?);
            }
        }
    }
    Some(filters)
}

fn scalar(value: Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}
