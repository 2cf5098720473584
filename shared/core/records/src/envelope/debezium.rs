//! Debezium's change events, in JSON: with or without the schema block, and whole or flattened.

use tidemark_config::TableConfig;

use super::connect::Spelling;
use super::schemaless::declared_names;
use super::settling::Column;
use super::{
    Opened, Opener, Operation, Origin, SourceTable, SourceTime, mongo, position, unknown_operation,
    whole,
};
use crate::{Cause, Documents, Key, Kind, Names, NewObject, Value};

/// What Postgres sends for a large value that did not change: as text, as bytes, as an hstore and
/// as a uuid.
const UNAVAILABLE: [&str; 4] = [
    "__debezium_unavailable_value",
    "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==",
    r#"{"__debezium_unavailable_value":"__debezium_unavailable_value"}"#,
    "b68a35a7-17ad-35b3-af2a-ae46edb4545a",
];
/// Schema changes and transaction markers have one of these, and no operation.
const NOTICE_FIELDS: [&str; 3] = ["ddl", "tableChanges", "status"];
/// What `ExtractNewRecordState` can add to a row, after `__`. Other such names are the row's own.
const ADDED_FIELDS: [&str; 24] = [
    "deleted",
    "op",
    "db",
    "schema",
    "table",
    "collection",
    "connector",
    "snapshot",
    "ts_ms",
    "ts_us",
    "ts_ns",
    "lsn",
    "sequence",
    "txId",
    "file",
    "pos",
    "row",
    "gtid",
    "commit_lsn",
    "change_lsn",
    "event_serial_no",
    "scn",
    "commit_scn",
    "ord",
];
const NO_BLOCK: &str = "have no schema block, so a decimal, date or time that columns does not declare \
    stays as Debezium encoded it, such as \"B88=\" or 20513; set the converter's schemas.enable=true";
const FLATTENED: &str = "are flattened, so no truncation reaches the table; leave ExtractNewRecordState \
    out if the source is ever truncated";
const IF_FLATTENED: &str =
    "if ExtractNewRecordState has flattened it, set delete.tombstone.handling.mode=rewrite";

/// A change event, without its schema block.
#[derive(Clone, Copy)]
pub struct Event<'a> {
    value: Value<'a>,
    is_flat: bool,
    in_value: Names,
    source: Option<Value<'a>>,
    /// Most of the fields that are asked of `source` are other connectors'.
    in_source: Names,
    /// When the database made the change.
    pub source_micros: Option<u64>,
    pub is_from_mongo: bool,
}

/// True of every array.
#[inline(always)]
pub fn may_be_unavailable(value: Value<'_>) -> bool {
    value.kind() == Kind::Array
        || (value.kind() == Kind::String && value.bytes() > UNAVAILABLE[0].len())
}

#[inline]
pub fn is_unavailable(value: Value<'_>) -> bool {
    may_be_unavailable(value) && is_placeholder(value)
}

fn is_placeholder(value: Value<'_>) -> bool {
    let is_marker = |value: Value<'_>, markers: &[&str]| {
        value.kind() == Kind::String && markers.contains(&&*value.text())
    };
    let mut items = value.items();
    match (value.kind(), items.next(), items.next()) {
        (Kind::Array, Some(only), None) => is_marker(only, &UNAVAILABLE),
        // An array of numbers gets the text's bytes.
        (Kind::Array, ..) => {
            let numbers = value.items().map(|item| whole(Some(item)));
            numbers.eq(UNAVAILABLE[0].bytes().map(|byte| Some(byte.into())))
        }
        _ => is_marker(value, &UNAVAILABLE[..3]),
    }
}

/// Whether it is a change to a row, by more than a field that any record might have.
pub fn is_change_event(record: Value<'_>) -> bool {
    Event::of(record).0.is_some_and(|event| {
        let has_image = ["before", "after"].iter().any(|name| event.value.get(name).is_some());
        event.operation().is_ok_and(|it| it.is_some())
            && (event.is_flat || (has_image && event.source.is_some()))
    })
}

fn is_added(name: &str) -> bool {
    name.strip_prefix("__").is_some_and(|name| {
        ADDED_FIELDS.contains(&name)
            || ["source_", "transaction_"].iter().any(|it| name.starts_with(it))
    })
}

impl<'a> Event<'a> {
    /// Also gives its schema block. A tombstone, which serves Kafka's compaction, has no event.
    fn of(record: Value<'a>) -> (Option<Self>, Option<Value<'a>>) {
        let is_flat = |value: Value<'_>, names: Names| {
            (names.may_include("__op") && value.get("__op").is_some())
                || (names.may_include("__deleted") && value.get("__deleted").is_some())
        };
        let in_record = Names::in_object(record);
        let is_wrapped = in_record.may_include("payload")
            && record.member("payload").is_some()
            && !is_flat(record, in_record);
        let value = if is_wrapped { record.get("payload") } else { Some(record) };
        let value = value.filter(|value| value.kind() != Kind::Null);
        let event = value.map(|value| {
            let in_event = if is_wrapped { Names::in_object(value) } else { in_record };
            let (is_flat, source) = (is_flat(value, in_event), value.get("source"));
            let in_source = source.map_or(Names::ALL, Names::in_object);
            let event = Self {
                value,
                is_flat,
                in_value: in_event,
                source,
                in_source,
                source_micros: None,
                is_from_mongo: false,
            };
            let millis = || whole(event.about("ts_ms"))?.checked_mul(1000);
            Self {
                source_micros: whole(event.about("ts_us")).or_else(millis),
                is_from_mongo: event.about("collection").or(event.about("ord")).is_some(),
                ..event
            }
        });
        (event, is_wrapped.then(|| record.get("schema")).flatten())
    }

    /// A field of the event's `source`.
    #[inline(always)]
    pub fn about(&self, name: &str) -> Option<Value<'a>> {
        match self.is_flat {
            true => self.flattened_about(name),
            false => self.source.filter(|_| self.in_source.may_include(name))?.get(name),
        }
    }

    fn flattened_about(&self, name: &str) -> Option<Value<'a>> {
        // `__ts_ms` is when the connector saw the change.
        let short = || self.added("__", name).filter(|_| !name.starts_with("ts_"));
        self.added("__source_", name).or_else(short)
    }

    #[inline(always)]
    fn own(&self, name: &str) -> Option<Value<'a>> {
        match self.is_flat {
            true => self.added("__", name),
            false => self.in_value.may_include(name).then(|| self.value.get(name))?,
        }
    }

    fn added(&self, prefix: &str, name: &str) -> Option<Value<'a>> {
        self.value.get(&[prefix, name].concat())
    }

    /// Its place in its transaction, with `provide.transaction.metadata`.
    pub fn total_order(self) -> Option<u64> {
        match self.is_flat {
            true => whole(self.own("transaction_total_order")),
            false => whole(self.own("transaction")?.get("total_order")),
        }
    }

    pub fn is_read(self) -> bool {
        self.own("op").is_some_and(|op| op.text() == "r")
    }

    /// `None` for an event that changes no row.
    fn operation(self) -> Result<Option<Operation>, Cause> {
        Ok(Some(match self.own("op").map(Value::text).as_deref() {
            Some("r") => Operation::Read,
            Some("c") => Operation::Insert,
            Some("u") => Operation::Update,
            Some("d") => Operation::Delete,
            Some("t") => Operation::Truncate,
            Some("m") => return Ok(None),
            Some(other) => return Err(unknown_operation(other)),
            None if self.is_flat => match self.own("deleted").is_some_and(|it| it.text() == "true")
            {
                true => Operation::Delete,
                false => Operation::Update,
            },
            None if self.is_notice() => return Ok(None),
            None => {
                return Err(Cause::new("the record is not a Debezium change event: it has no op")
                    .with_detail(IF_FLATTENED));
            }
        }))
    }

    fn is_notice(self) -> bool {
        let event = self.value;
        let is_heartbeat = event.fields().next().is_some()
            && event.fields().all(|(key, _)| key.text().starts_with("ts_"));
        let is_about_source = event.get("source").or(event.get("event_count")).is_some()
            || event.get("status").is_some_and(|status| status.text() == "BEGIN");
        is_heartbeat
            || (is_about_source && NOTICE_FIELDS.iter().any(|name| event.get(name).is_some()))
    }

    fn origin(self, source: &mut SourceTable) -> Origin {
        let micros = self.source_micros.or_else(|| whole(self.own("ts_ms"))?.checked_mul(1000));
        let (database, table) =
            (self.about("db"), self.about("table").or_else(|| self.about("collection")));
        Origin {
            source: source.follow([database, self.about("schema").or(database), table]),
            time: micros.and_then(SourceTime::of_micros),
            is_added: self.is_flat.then_some(is_added),
        }
    }

    /// The row that it is about, and for an update the row before.
    fn images(self, operation: Operation) -> [Option<Value<'a>>; 2] {
        match operation {
            _ if self.is_flat => [Some(self.value), None],
            Operation::Delete => [self.value.get("before"), None],
            Operation::Update => [self.value.get("after"), self.value.get("before")],
            _ => [self.value.get("after"), None],
        }
    }
}

impl Opener {
    pub(super) fn open_debezium(
        &mut self,
        record: Value<'_>,
        entry: &TableConfig,
    ) -> Result<Option<Opened>, Cause> {
        let (Some(event), block) = Event::of(record) else { return Ok(None) };
        let Some(operation) = event.operation()? else { return Ok(None) };
        let opened = if event.is_from_mongo {
            check_has_document(operation, event.images(operation)[0])?;
            match event.is_flat {
                true => self.open_row(event, operation, block, entry)?,
                false => open_document(event, operation, &mut self.last_source)?,
            }
        } else {
            let caveats = [(block.is_none(), NO_BLOCK), (event.is_flat, FLATTENED)];
            for (_, caveat) in caveats.into_iter().filter(|(applies, _)| *applies) {
                self.caveats.entry(caveat).or_insert_with(|| entry.name.to_string());
            }
            self.open_row(event, operation, block, entry)?
        };
        Ok(Some(Opened {
            position: position::position(event),
            transaction: position::transaction(event),
            serial: event.total_order().or(whole(event.about("event_serial_no"))),
            ..opened
        }))
    }

    fn open_row(
        &mut self,
        event: Event<'_>,
        operation: Operation,
        block: Option<Value<'_>>,
        entry: &TableConfig,
    ) -> Result<Opened, Cause> {
        let (origin, images) = (event.origin(&mut self.last_source), event.images(operation));
        let schema = block.map(|block| self.schemas.read(block, event.is_flat));
        let (source, declared, mut doubts) =
            (self.last_source.name(), declared_names(entry, |_| true), Vec::new());
        let is_plain = |key: Key<'_>, value: Value<'_>| {
            !is_unavailable(value)
                && match &schema {
                    Some(schema) => matches!(schema.spelling(&key.text()), Spelling::Plain),
                    None if value.kind() == Kind::Array => false,
                    None => !declared.may_have(key) || entry.declared_type(&[key.text()]).is_none(),
                }
        };
        let write = |row: &mut NewObject, key: Key<'_>, value: Value<'_>| {
            let spelling = schema.as_ref().map(|schema| schema.spelling(&key.text()));
            let (field, out) = (&*key.text(), row.value_of(key.json()));
            // The table cannot give the old value if the key has changed.
            let old =
                images[1].filter(|_| is_unavailable(value)).and_then(|before| before.get(field));
            let (value, start) = (old.unwrap_or(value), out.len());
            match spelling {
                _ if is_unavailable(value) => out.push_str(value.json()),
                Some(spelling) => spelling.write(out, value, entry.declared_type(&[field])),
                None => {
                    let column = Column { entry, source, field };
                    if let Err(cause) = self.settling.write_declared(out, column, value) {
                        out.replace_range(start.., "null");
                        doubts.push((field.to_owned(), cause));
                    }
                }
            }
            Ok(())
        };
        let watched = if schema.is_some() { Names::ALL } else { declared };
        let opened = origin.open_keeping((watched, is_plain), operation, images, write)?;
        let types = schema.map(|schema| schema.types_of(images[0]));
        Ok(Opened { types, doubts, ..opened })
    }
}

/// A delete's key is only in the message's key, which a Kinesis record's data does not hold.
fn check_has_document(operation: Operation, image: Option<Value<'_>>) -> Result<(), Cause> {
    let has_id = image.is_some_and(|it| it.kind() == Kind::String || it.get("_id").is_some());
    match operation {
        Operation::Delete if !has_id => Err(Cause::new(
            "the MongoDB delete does not say which document; turn on the collection's \
             changeStreamPreAndPostImages, and set capture.mode=change_streams_update_full_with_pre_image",
        )),
        Operation::Update if image.is_none() => Err(Cause::new(
            "the MongoDB update holds no document: it was deleted before Debezium looked it up, or \
             capture.mode is not one with update_full",
        )),
        _ => Ok(()),
    }
}

fn open_document(
    event: Event<'_>,
    operation: Operation,
    source: &mut SourceTable,
) -> Result<Opened, Cause> {
    let ([after, before], mut tapes) = (event.images(operation), <[Documents; 2]>::default());
    let [first, second] = &mut tapes;
    let after = after.map(|text| mongo::parse(first, text)).transpose()?;
    let before = before.map(|text| mongo::parse(second, text)).transpose()?;
    let write = |row: &mut NewObject, key: Key<'_>, value: Value<'_>| {
        mongo::write_plain(row.value_of(key.json()), value);
        Ok(())
    };
    let opened = event.origin(source).open(operation, [after, before], write)?;
    Ok(Opened { types: after.map(mongo::types), ..opened })
}
