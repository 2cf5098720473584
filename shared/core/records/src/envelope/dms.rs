//! The JSON records that AWS DMS writes to a Kinesis target.

use super::{Opened, Operation, Origin, SourceTable, SourceTime, position_text, unknown_operation};
use crate::{Cause, Key, Names, NewObject, Value};

pub fn is_record(record: Value<'_>) -> bool {
    record
        .get("metadata")
        .is_some_and(|it| it.get("record-type").and(it.get("operation")).is_some())
}

pub fn open(record: Value<'_>, source: &mut SourceTable) -> Result<Option<Opened>, Cause> {
    let about = |name: &str| record.get("metadata")?.get(name);
    let name = about("operation").map(Value::text).ok_or_else(|| {
        Cause::new("the record is not a DMS record: it has no metadata.operation")
    })?;
    let operation = match &*name.to_lowercase() {
        // A reload begins with one of these.
        "truncate-table" | "drop-table" => Operation::Truncate,
        _ if about("record-type").is_some_and(|kind| kind.text() == "control") => return Ok(None),
        "load" => Operation::Read,
        "insert" => Operation::Insert,
        "update" => Operation::Update,
        "delete" => Operation::Delete,
        other => return Err(unknown_operation(other)),
    };
    let time = about("commit-timestamp")
        .or(about("timestamp"))
        .map(|time| SourceTime::AsSent(time.text().into()));
    let origin =
        Origin::new(source.follow([None, about("schema-name"), about("table-name")]), time);
    let write = |row: &mut NewObject, key: Key<'_>, value: Value<'_>| {
        row.value_of(key.json()).push_str(value.json());
        Ok(())
    };
    // When DMS sent it. That alone is on both the full load's rows and the changes that follow.
    let sent = about("timestamp").and_then(|time| time.text().parse::<jiff::Timestamp>().ok());
    Ok(Some(Opened {
        position: sent.map(|time| position_text(&[time.as_microsecond().unsigned_abs()])),
        transaction: about("transaction-id").map(|id| id.text().into()),
        ..origin.open_keeping(
            (Names::of([]), |_, _| true),
            operation,
            [record.get("data"), record.get("before-image")],
            write,
        )?
    }))
}
