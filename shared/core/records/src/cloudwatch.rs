//! CloudWatch Logs subscriptions: one record for each log event.

use crate::{Documents, Kind, Value};

/// A record without this field is no subscription's message.
pub const LOG_EVENTS: &str = "logEvents";

/// If this is a subscription's message, the JSON text of each of its log events.
///
/// A message that is a JSON object gives its fields; any other gives `timestamp` and `message`.
/// `_log` says where it came from. A control message has no events.
#[inline]
pub fn log_events(document: Value<'_>) -> Option<impl Iterator<Item = String>> {
    // Most records are turned away here, at their first key.
    let (first_key, _) = document.fields().next()?;
    if !matches!(
        &*first_key.text(),
        "messageType"
            | "owner"
            | "logGroup"
            | "logStream"
            | "subscriptionFilters"
            | LOG_EVENTS
            | "policyLevel"
    ) {
        return None;
    }
    let is_data = match &*document.get("messageType")?.text() {
        "DATA_MESSAGE" => true,
        "CONTROL_MESSAGE" => false,
        _ => return None,
    };
    let events = document.get(LOG_EVENTS)?;
    if events.is_empty()
        || events.kind() != Kind::Array
        || !events.items().all(|event| event.get("message").is_some())
    {
        return None;
    }
    let [owner, group, stream] =
        ["owner", "logGroup", "logStream"].map(|name| json_of(document, name));
    Some(events.items().filter(move |_| is_data).map(move |event| {
        let [id, timestamp, message, fields] =
            ["id", "timestamp", "message", "extractedFields"].map(|name| json_of(event, name));
        let log = format!(r#""_log":{{"id":{id},"timestamp":{timestamp},"owner":{owner},"group":{group},"stream":{stream},"fields":{fields}}}"#);
        match event.get("message").and_then(|message| object_without_end(&message.text())) {
            Some(fields) => format!("{fields},{log}}}"),
            None => format!(r#"{{"timestamp":{timestamp},"message":{message},{log}}}"#),
        }
    }))
}

fn json_of<'a>(object: Value<'a>, name: &str) -> &'a str {
    object.get(name).map_or("null", Value::json)
}

/// The text of an object that has fields, but for its closing brace.
fn object_without_end(message: &str) -> Option<String> {
    let mut documents = Documents::default();
    let id = documents.parse_one(message.as_bytes()).ok()?;
    let object = documents.get(id);
    object.fields().next()?;
    object.json().strip_suffix('}').map(str::to_owned)
}
