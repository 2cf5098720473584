//! The records that DynamoDB writes to a Kinesis stream, to a Lambda event, or to an export.

use super::{
    Opened, Operation, Origin, SourceTable, SourceTime, position_text, unknown_operation, write_all,
};
use crate::{Cause, Key, Kind, NewObject, TimeReader, Value};

pub fn is_record(record: Value<'_>) -> bool {
    open(record, &mut SourceTable::default()).is_ok_and(|opened| !opened.is_empty())
}

pub fn open(record: Value<'_>, source: &mut SourceTable) -> Result<Vec<Opened>, Cause> {
    match record.get("Records").filter(|records| records.kind() == Kind::Array) {
        Some(records) => records.items().map(|record| open_one(record, source)).collect(),
        None => Ok(vec![open_one(record, source)?]),
    }
}

fn open_one(record: Value<'_>, source: &mut SourceTable) -> Result<Opened, Cause> {
    let written_at = record.get("Metadata").and_then(|it| it.get("WriteTimestampMicros"));
    let (operation, change, time) = match (record.get("eventName"), record.get("dynamodb")) {
        (Some(name), Some(change)) => {
            let operation = match &*name.text() {
                "INSERT" => Operation::Insert,
                "MODIFY" => Operation::Update,
                "REMOVE" => Operation::Delete,
                other => return Err(unknown_operation(other)),
            };
            (operation, change, change.get("ApproximateCreationDateTime"))
        }
        // An incremental export.
        _ if let Some(time) = written_at => {
            let operation = record.get("NewImage").map_or(Operation::Delete, |_| Operation::Update);
            (operation, record, time.get("N").or(Some(time)))
        }
        _ if record.get("Item").is_some() => (Operation::Read, record, None),
        _ => {
            return Err(Cause::new(
                "the record is not a DynamoDB record: it lacks eventName or dynamodb",
            ));
        }
    };
    // Its size tells seconds, milliseconds and microseconds apart.
    let micros = time.and_then(|time| {
        u64::try_from(TimeReader::default().instant(&time.text()).ok()?.micros().0).ok()
    });
    let write = |row: &mut NewObject, key: Key<'_>, value: Value<'_>| {
        write_attribute(row.value_of(key.json()), value)
            .ok_or_else(|| Cause::new("an attribute is not in DynamoDB's typed JSON"))
    };
    let image = match operation {
        Operation::Read => change.get("Item"),
        Operation::Delete => change.get("OldImage").or(change.get("Keys")),
        _ => change.get("NewImage"),
    };
    let origin = Origin::new(
        source.follow([None, None, record.get("tableName")]),
        micros.and_then(SourceTime::of_micros),
    );
    let opened = origin.open(operation, [image, change.get("OldImage")], write)?;
    // A full export's items have no time, and must lose to every change that the stream brings.
    let micros = micros.or((operation == Operation::Read).then_some(0));
    Ok(Opened { position: micros.map(|micros| position_text(&[micros])), ..opened })
}

/// `{"N": "1"}` becomes `1`, and so on.
fn write_attribute(out: &mut String, attribute: Value<'_>) -> Option<()> {
    let (tag, value) = attribute.fields().next()?;
    match (&*tag.text(), value.kind()) {
        ("S" | "B", Kind::String) | ("BOOL", Kind::Boolean) | ("SS" | "BS", Kind::Array) => {
            out.push_str(value.json());
        }
        ("NULL", _) => out.push_str("null"),
        ("N", _) => write_number(out, value)?,
        ("NS", Kind::Array) => write_all(out, ['[', ']'], value.items(), write_number)?,
        ("L", Kind::Array) => write_all(out, ['[', ']'], value.items(), write_attribute)?,
        ("M", Kind::Object) => write_all(out, ['{', '}'], value.fields(), |out, (key, inner)| {
            out.extend([key.json(), ":"]);
            write_attribute(out, inner)
        })?,
        _ => return None,
    }
    Some(())
}

/// The digits stay as they are, since a number may have 38 of them.
fn write_number(out: &mut String, number: Value<'_>) -> Option<()> {
    let digits = number.text();
    digits.parse::<serde_json::Number>().ok().map(|_| out.push_str(&digits))
}
