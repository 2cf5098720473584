//! What a change event means to its table: an upsert, a delete, a truncation, or a row of history.

use std::collections::HashSet;
use std::sync::Arc;

use iceberg::spec::PrimitiveType;
use smallvec::SmallVec;
use tidemark_config::{ColumnType, Dedupe, Envelope, FieldPath, NamePart, TableConfig};
use tidemark_jq::Arrival;
use tidemark_lake::{POSITION, SOURCE};
use tidemark_receipts::{Action, Step};
use tidemark_records::{
    Cause, DocumentId, Documents, Key, Names, NewObject, Opened, Opener, Operation, Value, push_all,
};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128};

use super::Entry;
use super::change::{Change, Origin, Shaped, source_part};
use super::entry::Refusal;
use super::unavailable::{is_independent, needs_unavailable, unavailable_fields};
use crate::tables::{CHANGE_ID, REMEMBER_DELETES};

/// In a table of changes, the row that an update replaced.
const BEFORE: &str = "_before";

/// An image mostly gives one row.
type Few<T> = SmallVec<[T; 1]>;

/// One image of an event, on its way through an entry.
struct Image<'a> {
    opened: &'a Opened,
    arrival: Arrival<'a>,
    action: Action,
    origin: Origin,
    rows: Few<Output>,
}

/// What the transform and redaction have made of an image.
struct Output {
    whole: DocumentId,
    /// The fields that the source left out.
    unchanged: Vec<String>,
    action: Action,
}

/// Adds the columns that an envelope implies. Its position is the version, unless the entry names
/// another. With no key, the changes are appended, and one that is sent again is a duplicate.
pub fn with_envelope_columns(mut entry: TableConfig) -> TableConfig {
    let column = |name: &str| FieldPath::from_names(&[name.to_owned()]);
    let text = |name: &str| (column(name), ColumnType::Primitive(PrimitiveType::String));
    if entry.envelope.is_none() {
        return entry;
    }
    if entry.key.as_ref().is_none_or(Vec::is_empty) {
        let within = entry.remember_deletes.unwrap_or(REMEMBER_DELETES);
        entry.dedupe = Some(Dedupe { key: vec![column(CHANGE_ID)], within });
        (entry.key, entry.version) = (None, None);
        entry.columns.extend([text(POSITION), text(CHANGE_ID), (column(BEFORE), ColumnType::Json)]);
    } else if entry.version.as_ref().is_none_or(|field| field.is(&[POSITION])) {
        entry.columns.push(text(POSITION));
        entry.version = Some(column(POSITION));
    }
    entry
}

pub fn uses_source(entry: &TableConfig) -> bool {
    let partitions = entry.partition_by.iter().flatten().map(|partition| &partition.field);
    let mut used = (entry.deciding_fields().chain(&entry.event_time).chain(partitions))
        .chain(entry.sort_by.iter().flatten())
        .chain(entry.columns.iter().map(|(field, _)| field));
    used.any(|field| field.is_within(&[SOURCE]))
}

/// Whether an upsert must have the field [`SOURCE`] on its way, though its table may not store it.
pub fn reads_source(entry: &TableConfig) -> bool {
    let needs_field = |part: &NamePart| {
        matches!(part, NamePart::Field(field) if field.is_within(&[SOURCE])
            && (source_part(field).is_none() || !entry.redact.is_empty()))
    };
    uses_source(entry)
        || entry.transform.is_some()
        || entry.delete_when.is_some()
        || entry.name.parts().iter().any(needs_field)
}

impl Entry {
    pub(super) fn shape_event(
        &self,
        documents: &mut Documents,
        opener: &mut Opener,
        (opened, record, arrival): (&mut Opened, DocumentId, Arrival<'_>),
        examined: bool,
        rows: &mut Vec<Shaped>,
    ) -> Result<(), Refusal> {
        let operation = opened.provenance.operation;
        let action = match operation {
            Operation::Delete => Action::Delete,
            Operation::Truncate => Action::Truncate,
            _ => Action::Upsert,
        };
        // A removal has no time but its source's.
        let shows_source = self.reads_source || examined || action != Action::Upsert;
        if shows_source {
            opened.provenance.add_to(&mut opened.row);
        }
        opened.before.iter_mut().for_each(|row| opened.provenance.of_row_before().add_to(row));
        let opened = &*opened;
        let mut prepare = |row: &NewObject, action, provenance, shows_source| {
            let origin = Origin { row: documents.add(row)?, record, provenance, shows_source };
            let mut image = Image { opened, arrival, action, origin, rows: Few::new() };
            self.prepare(documents, opener, &mut image).map(|()| image)
        };
        let current = prepare(&opened.row, action, opened.provenance.clone(), shows_source)?;
        // A source need not send all of the old row, so one that cannot be used is no fault.
        let earlier = opened.before.as_ref().and_then(|row| {
            prepare(row, Action::Delete, opened.provenance.of_row_before(), true).ok()
        });
        if self.config.key.is_none() {
            return self.append(documents, &current, earlier.as_ref(), rows);
        }

        let mut current = self.shape_image(documents, &current)?;
        let mut earlier = earlier.and_then(|image| self.shape_image(documents, &image).ok());
        // An update may change the key, or take the row out of what the transform keeps.
        let identity = |row: &Shaped| {
            let (fields, mut route) = (self.config.identifying_fields().iter(), String::new());
            let key = fields.map(|field| documents.get(row.whole).at(field).map(Value::text));
            self.route(documents, row, &mut route).ok().map(|()| (route, key.collect::<Vec<_>>()))
        };
        let had = earlier.as_mut().map(|earlier| {
            let [kept, had] = [&current, earlier]
                .map(|rows| HashSet::<_>::from_iter(rows.iter().filter_map(identity)));
            earlier.retain(|it| identity(it).is_some_and(|it| !kept.contains(&it)));
            had
        });
        let had = had.filter(|had| !had.is_empty());
        let is_debezium = self.config.envelope == Some(Envelope::Debezium);
        // Debezium sends a change of key as a delete and an insert.
        let is_step = |row: &Shaped| {
            row.action() == Action::Delete
                || (is_debezium && operation == Operation::Insert)
                || had
                    .as_ref()
                    .is_some_and(|had| identity(row).is_some_and(|it| !had.contains(&it)))
        };
        let all = || current.iter().chain(earlier.iter().flatten());
        if let Some(transaction) = opened.transaction.as_ref().filter(|_| all().any(is_step)) {
            let change = &mut opener.scratch;
            change.clear();
            // DMS gives a change a new position when it sends it again.
            change.extend(
                opened.position.as_deref().filter(|_| is_debezium).unwrap_or_default().as_bytes(),
            );
            all().for_each(|row| push_own_fields(change, documents.get(row.whole), &[]));
            let [transaction, change] =
                [transaction.as_bytes(), change].map(|it| xxh3_64(it).cast_signed());
            for row in current.iter_mut().chain(earlier.iter_mut().flatten()) {
                let step = is_step(row).then_some(Step { transaction, change });
                row.change.iter_mut().for_each(|change| Arc::make_mut(change).step = step);
            }
        }
        rows.extend(earlier.into_iter().flatten());
        rows.extend(current);
        Ok(())
    }

    /// Transforms the image, decodes its timestamps and redacts it.
    fn prepare(
        &self,
        documents: &mut Documents,
        opener: &mut Opener,
        image: &mut Image<'_>,
    ) -> Result<(), Refusal> {
        let source = image.opened.provenance.source.name();
        let is_needed = |field: &str| {
            image.action == Action::Upsert
                || self.config.key.is_none()
                || self.config.deciding_fields().any(|deciding| deciding.is(&[field]))
        };
        for mut row in self.transform_image(documents, image)? {
            self.check_is_object(documents.get(row))?;
            let is_keyed_upsert = image.action == Action::Upsert && self.config.key.is_some();
            let is_delete = is_keyed_upsert && self.is_delete(documents, row, image.arrival)?;
            let action = if is_delete { Action::Delete } else { image.action };
            let mut doubts = image.opened.doubts.clone();
            let on_doubt = |field: &str, cause| doubts.push((field.to_owned(), cause));
            if let Some(json) =
                opener.settling.with_timestamps(&self.config, source, documents.get(row), on_doubt)
            {
                row = documents.parse_one(json.as_bytes())?;
            }
            if let Some((_, cause)) = doubts.into_iter().find(|(field, _)| is_needed(field)) {
                return Err(cause.into());
            }
            let unchanged = self.unavailable_in(documents.get(row));
            image.rows.push(Output { whole: self.redact(documents, row)?, unchanged, action });
        }
        Ok(())
    }

    fn unavailable_in(&self, row: Value<'_>) -> Vec<String> {
        let is_debezium = self.config.envelope == Some(Envelope::Debezium);
        if is_debezium { unavailable_fields(row) } else { Vec::new() }
    }

    fn transform_image(
        &self,
        documents: &mut Documents,
        image: &Image<'_>,
    ) -> Result<Few<DocumentId>, Refusal> {
        let (row, mut outputs) = (image.origin.row, Few::new());
        let transformed =
            self.transform(documents, row, image.arrival, |output| outputs.push(output));
        let Some(program) = &self.config.transform else { return Ok(outputs) };
        let missing = self.unavailable_in(documents.get(row));
        match transformed {
            Err(refusal) if refusal.was_slow => Err(refusal),
            Err(Refusal { cause, .. }) if image.action == Action::Truncate => {
                let summary = "the transform failed on a truncation, which has no columns; begin it with \
                    `select(._source.op == \"truncate\") // …`";
                Err(Cause { summary: summary.into(), ..cause }.into())
            }
            outcome if missing.is_empty() || image.action != Action::Upsert => {
                outcome.map(|()| outputs)
            }
            outcome => {
                let made = Vec::from_iter(outputs.iter().map(|output| documents.get(*output)));
                let is_usable = outcome.is_ok()
                    && is_independent(
                        program,
                        (documents.get(row), image.arrival),
                        &missing,
                        &made,
                    );
                let detail = outcome.err().and_then(|refusal| refusal.cause.detail);
                if is_usable {
                    Ok(outputs)
                } else {
                    Err(Cause { detail, ..needs_unavailable(&missing) }.into())
                }
            }
        }
    }

    fn shape_image(
        &self,
        documents: &mut Documents,
        image: &Image<'_>,
    ) -> Result<Few<Shaped>, Refusal> {
        let has_position = self.has_position;
        let position = image.opened.position.as_ref().filter(|_| has_position);
        let mut shape = |&Output { ref whole, ref unchanged, action }: &Output| {
            let mut row = with_own_fields(documents.get(*whole), unchanged);
            if self.stores_source {
                image.origin.provenance.add_to(&mut row);
            }
            position.iter().for_each(|position| add_text(&mut row, POSITION, position));
            let mut stored = documents.add(&row)?;
            if action != Action::Truncate {
                let needs_version = image.action == Action::Upsert && !has_position;
                self.check_deciding_fields(documents.get(stored), needs_version)?;
            }
            if action != Action::Upsert {
                let json = self.only_deciding_fields(documents.get(stored));
                stored = documents.parse_one(json.as_bytes())?;
            }
            Ok(image.shaped(*whole, stored, action, unchanged.clone()))
        };
        let mut shaped = Few::new();
        image
            .rows
            .iter()
            .try_for_each(|output| shape(output).map(|row| shaped.push(row)))
            .map(|()| shaped)
    }

    fn append(
        &self,
        documents: &mut Documents,
        image: &Image<'_>,
        earlier: Option<&Image<'_>>,
        rows: &mut Vec<Shaped>,
    ) -> Result<(), Refusal> {
        let Opened { position, serial, .. } = image.opened;
        for (place, Output { whole, unchanged, .. }) in image.rows.iter().enumerate() {
            let mut row = with_own_fields(documents.get(*whole), unchanged);
            image.origin.provenance.add_to(&mut row);
            position.iter().for_each(|position| add_text(&mut row, POSITION, position));
            let before = earlier.and_then(|earlier| earlier.rows.get(place)).map(|before| {
                let old = documents.get(before.whole);
                let others = Vec::from_iter(other_fields(old, &before.unchanged).map(Value::id));
                let fields = old.fields().filter(|(_, value)| !others.contains(&value.id()));
                let members = fields.map(|(key, value)| [key.json(), ":", value.json()].concat());
                format!("\"{BEFORE}\":{{{}}}", Vec::from_iter(members).join(","))
            });
            before.iter().for_each(|before| row.member().push_str(before));
            // Without a number in its transaction, two equal rows could pass for one that came twice.
            if let Some((serial, position)) = serial.zip(position.as_ref()) {
                let (mut all, mut source) =
                    (format!("{serial} {place} ").into_bytes(), String::new());
                push_own_fields(&mut all, documents.get(*whole), unchanged);
                image.origin.provenance.push_member(&mut source);
                all.extend(format!("{source}\"{POSITION}\":\"{position}\"").bytes());
                all.extend(before.unwrap_or_default().bytes());
                add_text(&mut row, CHANGE_ID, &format!("{:032x}", xxh3_128(&all)));
            }
            let stored = documents.add(&row)?;
            rows.push(image.shaped(*whole, stored, Action::Upsert, Vec::new()));
        }
        Ok(())
    }
}

impl Image<'_> {
    fn shaped(
        &self,
        whole: DocumentId,
        stored: DocumentId,
        action: Action,
        unchanged: Vec<String>,
    ) -> Shaped {
        let (types, origin) = (self.opened.types.clone(), Some(self.origin.clone()));
        let change = Change { action, unchanged, step: None, types, origin };
        Shaped { whole, stored, change: Some(change.into()) }
    }
}

/// The row's members that are not columns with a value of their own.
fn other_fields<'a>(row: Value<'a>, unchanged: &[String]) -> impl Iterator<Item = Value<'a>> {
    let mut names = Names::of([SOURCE]);
    unchanged.iter().for_each(|name| names.add(name));
    let is_other = move |key: Key<'_>| key.is(SOURCE) || unchanged.iter().any(|name| key.is(name));
    row.fields_among(names).filter(move |(key, _)| is_other(*key)).map(|(_, value)| value)
}

fn with_own_fields(row: Value<'_>, unchanged: &[String]) -> NewObject {
    let mut object = NewObject::from_members_of(Some(row));
    other_fields(row, unchanged).for_each(|value| object.leave_out(value));
    object.keep_rest();
    object
}

/// Neither needs escapes.
#[inline(always)]
fn add_text(row: &mut NewObject, name: &str, text: &str) {
    push_all(row.member(), ["\"", name, "\":\"", text, "\""]);
}

/// For hashes that tables keep, so the text must not change.
fn push_own_fields(text: &mut Vec<u8>, row: Value<'_>, unchanged: &[String]) {
    let mut others = other_fields(row, unchanged).map(Value::id);
    let mut next_other = others.next();
    row.push_members(text, |value| {
        let is_other = next_other == Some(value.id());
        if is_other {
            next_other = others.next();
        }
        !is_other
    });
}
