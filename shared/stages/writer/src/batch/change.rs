//! What a record means to a table that has a key: an upsert or a delete.

use std::sync::Arc;

use tidemark_config::{FieldPath, same_name};
use tidemark_jq::Arrival;
use tidemark_lake::{SOURCE, SOURCE_PARTS};
use tidemark_receipts::{Action, Step};
use tidemark_records::{
    Cause, DocumentId, Documents, Kind, Operation, Provenance, SourceTypes, Value, holds_for,
};

use super::Entry;
use super::entry::Refusal;

/// One row of a record.
pub struct Shaped {
    /// All its fields, after the transform and redaction. See [`Origin::shows_source`].
    pub whole: DocumentId,
    /// Those that go into the table.
    pub stored: DocumentId,
    pub change: Option<Arc<Change>>,
}

#[derive(Clone, Default)]
pub struct Change {
    pub action: Action,
    /// Fields whose values the source left out, because they did not change.
    pub unchanged: Vec<String>,
    pub step: Option<Step>,
    /// Those of the origin's row.
    pub types: Option<SourceTypes>,
    pub origin: Option<Origin>,
}

/// What an envelope says of a row.
#[derive(Clone)]
pub struct Origin {
    /// The row as it came out of its envelope.
    pub row: DocumentId,
    pub record: DocumentId,
    pub provenance: Provenance,
    /// Whether that row has been given the field [`SOURCE`].
    pub shows_source: bool,
}

impl Shaped {
    pub fn plain(row: DocumentId) -> Self {
        Self { whole: row, stored: row, change: None }
    }

    pub fn origin(&self) -> Option<&Origin> {
        self.change.as_ref()?.origin.as_ref()
    }

    /// A deleted row's own times say nothing of when it was deleted.
    pub fn is_removal(&self) -> bool {
        let operation = self.origin().map(|origin| origin.provenance.operation);
        self.action() != Action::Upsert
            || matches!(operation, Some(Operation::Delete | Operation::Truncate))
    }

    pub fn action(&self) -> Action {
        self.change.as_ref().map(|change| change.action).unwrap_or_default()
    }

    /// A part of its source table's name, if the row does not show that itself.
    pub fn unshown_part(&self, field: &FieldPath) -> Option<&str> {
        let origin = self.origin().filter(|origin| !origin.shows_source)?;
        origin.provenance.source.parts()[source_part(field)?]
    }

    /// A field of the row or, failing that, of its envelope.
    pub fn naming<'a>(&self, documents: &'a Documents, field: &FieldPath) -> Option<Value<'a>> {
        documents.get(self.whole).at(field).or_else(|| {
            let origin = self.origin()?;
            let [opened, envelope] = [origin.row, origin.record].map(|id| documents.get(id));
            opened.at(field).or(envelope.get("payload").unwrap_or(envelope).at(field))
        })
    }

    #[inline]
    pub fn time<'a>(&self, documents: &'a Documents, field: &FieldPath) -> Option<Value<'a>> {
        match self.origin().map(|origin| documents.get(origin.row)) {
            Some(opened) if self.is_removal() => opened.get(SOURCE)?.get("time"),
            Some(opened) if field.is_within(&[SOURCE]) => opened.at(field),
            _ => documents.get(self.whole).at(field),
        }
    }
}

/// The field's place among the [`SOURCE_PARTS`].
pub fn source_part(field: &FieldPath) -> Option<usize> {
    SOURCE_PARTS.iter().position(|part| field.is(&[SOURCE, part]))
}

impl Entry {
    /// For a record that has no envelope.
    pub(super) fn shape_change(
        &self,
        documents: &mut Documents,
        row: DocumentId,
        arrival: Arrival<'_>,
    ) -> Result<Shaped, Refusal> {
        let is_delete = self.is_delete(documents, row, arrival)?;
        let whole = self.redact(documents, row)?;
        self.check_deciding_fields(documents.get(whole), true)?;
        if !is_delete {
            return Ok(Shaped::plain(whole));
        }
        let json = self.only_deciding_fields(documents.get(whole));
        let change = Change { action: Action::Delete, ..Change::default() };
        Ok(Shaped {
            whole,
            stored: documents.parse_one(json.as_bytes())?,
            change: Some(change.into()),
        })
    }

    /// To jq, `0` and the object that a mistyped `=` gives are true. Rows must not go for that.
    pub(super) fn is_delete(
        &self,
        documents: &mut Documents,
        row: DocumentId,
        arrival: Arrival<'_>,
    ) -> Result<bool, Refusal> {
        let Some(condition) = &self.config.delete_when else { return Ok(false) };
        if let Some(answer) =
            condition.expression().and_then(|it| holds_for(it, documents, row, arrival))
        {
            return Ok(answer);
        }
        let answers = condition.run_on(documents.get(row).json().as_bytes(), arrival);
        let answers = answers.map_err(|failure| Refusal::of("delete_when", failure))?;
        if answers.iter().any(|answer| !matches!(&answer[..], b"true" | b"false" | b"null")) {
            let cause = "delete_when gave neither true nor false; compare with == or !=";
            return Err(Cause::new(cause).into());
        }
        Ok(answers.iter().any(|answer| answer == b"true"))
    }

    pub(super) fn check_deciding_fields(
        &self,
        row: Value<'_>,
        needs_version: bool,
    ) -> Result<(), Cause> {
        let keys = self.config.identifying_fields().iter().map(|field| ("key", field));
        let version = self.config.version.iter().filter(|_| needs_version);
        for (role, field) in keys.chain(version.map(|field| ("version", field))) {
            let problem = match row.at(field) {
                None if role == "key" && self.serves_many_sources => {
                    "is missing or null; if its source table has another key or none, say so in keys"
                }
                None => "is missing or null",
                Some(value) if matches!(value.kind(), Kind::Object | Kind::Array) => {
                    "is an object or an array"
                }
                Some(value)
                    if role == "key"
                        && value.kind() == Kind::Number
                        && !value.is_integer()
                        && self.config.declared_type(field.names()).is_none() =>
                {
                    "is not a whole number; declare it as a decimal or a string"
                }
                Some(_) => continue,
            };
            return Err(Cause::new(format!("the {role} \"{field}\" {problem}")));
        }
        Ok(())
    }

    /// A delete's other fields must neither make columns nor make it a dead letter.
    pub(super) fn only_deciding_fields(&self, row: Value<'_>) -> String {
        let is_from_envelope = self.config.envelope.is_some();
        // Postgres sends only a deleted row's key, and Debezium fills the rest with blanks.
        let is_blank = |field: &&FieldPath| {
            let text = row.at(field).map(Value::text).unwrap_or_default();
            is_from_envelope && (matches!(&*text, "" | "0") || text.starts_with("1970-01-01"))
        };
        let version = self.config.version.iter().filter(|field| !is_blank(field));
        let fields = self.config.identifying_fields().iter().chain(version);
        // The committer must know whose rows a truncation is about.
        let source = [SOURCE.to_owned()];
        let source = is_from_envelope.then_some(&source[..]);
        pick(row, &Vec::from_iter(source.into_iter().chain(fields.map(FieldPath::names))))
    }
}

/// The JSON of an object with only the values at `paths`.
fn pick(object: Value<'_>, paths: &[&[String]]) -> String {
    let fields = object.fields().filter_map(|(key, value)| {
        let inner = paths.iter().filter(|path| same_name(&path[0], &key.text()));
        let inner: Vec<&[String]> = inner.map(|path| &path[1..]).collect();
        let json =
            if inner.first()?.is_empty() { value.json().into() } else { pick(value, &inner) };
        Some(format!("{}:{json}", key.json()))
    });
    format!("{{{}}}", fields.collect::<Vec<_>>().join(","))
}
