use std::sync::Arc;

use jiff::Timestamp;
use tidemark_formats::Typing;
use tidemark_receipts::Action;
use tidemark_records::DocumentId;

use super::change::Change;

/// A row that is still on its batch's tape.
#[derive(Clone)]
pub struct Row {
    pub document: DocumentId,
    /// `None` for a row that is simply added.
    pub change: Option<Arc<Change>>,
    /// What its format says of its record, and that record.
    pub typed: Option<(Arc<Typing>, DocumentId)>,
    /// The same for all rows that a transform made of one record.
    pub record: usize,
    pub event_micros: Option<i64>,
    pub arrived_at: Timestamp,
}

impl Row {
    pub fn action(&self) -> Action {
        self.change.as_ref().map(|change| change.action).unwrap_or_default()
    }
}
