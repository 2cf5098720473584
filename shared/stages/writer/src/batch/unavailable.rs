//! Keeps Debezium's placeholder for an unchanged large value out of what a transform computes.

use serde_json::{Map, Value as Json};
use tidemark_jq::{Arrival, Program, WITHHELD};
use tidemark_records::{Cause, Value, is_unavailable};

type Object = Map<String, Json>;

/// The row's fields that hold a placeholder.
pub fn unavailable_fields(row: Value<'_>) -> Vec<String> {
    let mut names = Vec::new();
    for (key, _) in row.fields().filter(|(_, value)| is_unavailable(*value)) {
        names.push(key.text().into());
    }
    names
}

pub fn needs_unavailable(fields: &[String]) -> Cause {
    Cause::new(format!(
        "the transform needs \"{}\", which Postgres left out as large and unchanged; give the \
         source table REPLICA IDENTITY FULL",
        fields.join("\", \"")
    ))
}

/// `outputs` are what the transform made of `row`, which has placeholders in these `fields`.
pub fn is_independent(
    transform: &Program,
    (row, arrival): (Value<'_>, Arrival<'_>),
    fields: &[String],
    outputs: &[Value<'_>],
) -> bool {
    let object = |json: &[u8]| serde_json::from_slice::<Object>(json).unwrap_or_default();
    let Some(probed) = transform.run_withholding(row.json().as_bytes(), arrival, fields) else {
        // It has looked at a placeholder, so nothing that it has computed or filtered out is sure.
        let input = object(row.json().as_bytes());
        let is_copied = |output: &Value<'_>| {
            let (made, carried) = (object(output.json().as_bytes()), unavailable_fields(*output));
            made.iter()
                .all(|(name, value)| carried.contains(name) || input.get(name) == Some(value))
        };
        return !outputs.is_empty() && outputs.iter().all(is_copied);
    };
    // Only a whole column can keep its old value.
    let is_only_moved = |(output, probed): (&Value<'_>, &Vec<u8>)| {
        let (probed, carried) = (object(probed), unavailable_fields(*output));
        probed
            .iter()
            .all(|(name, value)| carried.contains(name) || !value.to_string().contains(WITHHELD))
    };
    probed.len() == outputs.len() && outputs.iter().zip(&probed).all(is_only_moved)
}
