//! What the field `_source` says of a row. Most tables never see it, so it is written only on demand.

use std::sync::Arc;

use jiff::Timestamp;
use tidemark_jq::push_string;
use tidemark_lake::SOURCE;
use tidemark_ports::rfc3339;

use super::{Operation, SourceTable};
use crate::{NewObject, push_all};

#[derive(Clone)]
pub struct Provenance {
    pub source: SourceTable,
    pub operation: Operation,
    pub(super) time: Option<SourceTime>,
}

#[derive(Clone)]
pub(super) enum SourceTime {
    Instant(Timestamp),
    AsSent(Arc<str>),
}

impl SourceTime {
    pub fn of_micros(micros: u64) -> Option<Self> {
        Timestamp::from_microsecond(micros.try_into().ok()?).ok().map(Self::Instant)
    }
}

impl Provenance {
    /// That of the row which an update has replaced.
    pub fn of_row_before(&self) -> Self {
        Self { operation: Operation::Delete, ..self.clone() }
    }

    pub fn has_time(&self) -> bool {
        self.time.is_some()
    }

    pub fn add_to(&self, row: &mut NewObject) {
        self.push_member(row.member());
    }

    /// The field's key, a colon and its value.
    pub fn push_member(&self, json: &mut String) {
        push_all(json, ["\"", SOURCE, "\":{", self.source.members(), ",\"time\":"]);
        match &self.time {
            // Of a fixed width, so that it can be a version.
            Some(SourceTime::Instant(time)) => push_all(json, ["\"", &rfc3339(*time), "\""]),
            Some(SourceTime::AsSent(time)) => push_string(json, time),
            None => json.push_str("null"),
        }
        push_all(json, [",\"op\":\"", self.operation.name(), "\"}"]);
    }
}
