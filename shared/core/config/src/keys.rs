//! The keys of a `[[table]]` entry that say which rows are the same row.

use std::str::FromStr;

use iceberg::spec::PrimitiveType;
use jiff::SignedDuration;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

use crate::message::choose;
use crate::shapes::one_or_many;
use crate::{ColumnType, FieldPath, Redaction, TableConfig, duration};

/// How a keyed table removes the rows that changes replace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DeleteMode {
    #[default]
    Position,
    Equality,
    CopyOnWrite,
}

/// The change data capture format that wraps each row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Envelope {
    Debezium,
    Dms,
    DynamoDb,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dedupe {
    #[serde(deserialize_with = "one_or_many")]
    pub key: Vec<FieldPath>,
    #[serde(deserialize_with = "within")]
    pub within: SignedDuration,
}

impl TableConfig {
    /// The fields of `key` or of `dedupe`.
    #[inline]
    pub fn identifying_fields(&self) -> &[FieldPath] {
        let deduped_by = self.dedupe.as_ref().map(|dedupe| dedupe.key.as_slice());
        self.key.as_deref().or(deduped_by).unwrap_or_default()
    }

    /// The fields that a row cannot be told from others, or be put in order, without.
    pub fn deciding_fields(&self) -> impl Iterator<Item = &FieldPath> {
        self.identifying_fields().iter().chain(&self.version)
    }

    pub(crate) fn check_keys(&self) -> Result<(), String> {
        let keyed_only = [
            ("version", self.version.is_some()),
            ("delete_when", self.delete_when.is_some()),
            ("deletes", self.deletes.is_some()),
            ("remember_deletes", self.remember_deletes.is_some()),
        ];
        // With an envelope, a source table that has no key has its changes appended.
        let may_lack_key = self.envelope.is_some();
        let is_misplaced = |is_set: bool| is_set && self.key.is_none() && self.keys.is_empty();
        if let Some((name, _)) = keyed_only.iter().find(|(_, is_set)| is_misplaced(*is_set)) {
            return Err(format!(
                "{name} needs a keyed table; add key = [\"id\"], with its own key"
            ));
        } else if !self.keys.is_empty() && self.envelope.is_none() {
            return Err(
                "keys names source tables, so it needs an envelope; for one table, use key".into(),
            );
        } else if self.dedupe.is_some() && self.envelope.is_some() {
            return Err("an envelope's position tells duplicates already; remove dedupe".into());
        } else if self.key.is_some() && self.dedupe.is_some() {
            return Err("a keyed table has one row for each key already; remove dedupe".into());
        } else if (self.key.is_some() || self.dedupe.is_some())
            && self.identifying_fields().is_empty()
            && !may_lack_key
        {
            return Err("key names no field; write one or more, such as key = [\"id\"]".into());
        }
        let fields: Vec<&FieldPath> = self.deciding_fields().collect();
        for (position, field) in fields.iter().enumerate() {
            if fields[..position]
                .iter()
                .any(|other| other.is_within(field.names()) || field.is_within(other.names()))
            {
                return Err(format!("key and version name \"{field}\" twice; keep one"));
            }
            self.check_deciding_field(field, position < self.identifying_fields().len())?;
        }
        Ok(())
    }

    fn check_deciding_field(&self, field: &FieldPath, is_key: bool) -> Result<(), String> {
        let role = if is_key { "key" } else { "version" };
        if field.is_ours() {
            return Err(format!(
                "\"{field}\" is Tidemark's own, so it cannot be the {role}; use a field of the record"
            ));
        }
        let loses_meaning = |(redacted, how): &(FieldPath, Redaction)| {
            field.is_within(redacted.names())
                && !(is_key && *how == Redaction::Hash && redacted.is(field.names()))
        };
        if self.redact.iter().any(loses_meaning) {
            return Err(format!(
                "\"{field}\" is redacted, so it cannot be the {role}; only a key can be, by \"hash\""
            ));
        }
        match self.declared_type(field.names()) {
            Some(ColumnType::Primitive(PrimitiveType::Float | PrimitiveType::Double)) if is_key => {
                Err(format!("the key \"{field}\" cannot be a float or a double; use a decimal"))
            }
            None | Some(ColumnType::Primitive(_)) => Ok(()),
            Some(_) => Err(format!("the {role} \"{field}\" needs a plain type, such as long")),
        }
    }
}

impl FromStr for DeleteMode {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let modes = [
            ("position", Self::Position),
            ("equality", Self::Equality),
            ("copy-on-write", Self::CopyOnWrite),
        ];
        choose(text, &modes)
    }
}

impl Envelope {
    pub const ALL: [(&str, Self); 3] =
        [("debezium", Self::Debezium), ("dms", Self::Dms), ("dynamodb", Self::DynamoDb)];
}

impl FromStr for Envelope {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        choose(text, &Self::ALL)
    }
}

fn within<'de, D: Deserializer<'de>>(input: D) -> Result<SignedDuration, D::Error> {
    duration::at_least_a_second(input)?.ok_or_else(|| D::Error::missing_field("within"))
}
