//! Dead letters for the records on the tape.

use std::collections::HashSet;
use std::sync::Arc;

use bytes::Bytes;
use jiff::Timestamp;
use tidemark_config::Layout;
use tidemark_lake::base64::Base64;
use tidemark_ports::TableName;
use tidemark_receipts::DeadLetter;
use tidemark_records::Cause;

use super::{Original, Parser, Record, partition_key};
use crate::batch::{Entry, Row};

/// A smaller record is copied, or its letter would keep all of the buffer that it was read into.
const MAX_COPIED_BYTES: usize = 256 << 10;

impl Parser<'_> {
    pub(super) fn add_letter(
        &mut self,
        record: usize,
        entry: Option<&Entry>,
        table: Option<&TableName>,
        event_micros: Option<i64>,
        cause: Cause,
    ) {
        let data = self.original_of(record);
        let Record { input, original, partition_key: own_key, decoded } = &self.parsed[record];
        let layout = match (original, self.inputs.layout(*input)) {
            (Original::Part(_), _) if decoded.is_some() => Some(Arc::new(Layout::Json)),
            (_, layout) => layout
                .filter(|it| ***it != Layout::Json || self.inputs.stream(*input).is_some())
                .cloned(),
        };
        let decoded = decoded.map(|id| self.documents.get(id).json().to_owned());
        self.letter_bytes +=
            layout.iter().flat_map(serde_json::to_vec).map(|it| it.len()).sum::<usize>();
        let mut meant_for = self.entries.iter().filter(|it| self.inputs.is_for_entry(*input, it));
        let only_entry = meant_for.next().filter(|_| meant_for.next().is_none());
        let letter = DeadLetter {
            cause: cause.summary,
            detail: cause.detail,
            entry: entry.map(|entry| entry.name.clone()),
            table: table
                .map(ToString::to_string)
                .or_else(|| Some(entry.or(only_entry)?.name.clone())),
            source: self.inputs.describe(*input),
            arrived_at: self.inputs.arrived_at(*input),
            event_time: event_micros.and_then(|micros| Timestamp::from_microsecond(micros).ok()),
            partition_key: partition_key(self.inputs, *input, own_key).map(str::to_owned),
            data: Base64(data),
            layout,
            decoded,
            unmended: None,
        };
        self.letters.push((self.released.records + record, letter));
    }

    fn original_of(&mut self, record: usize) -> Bytes {
        let Record { input, original, .. } = &mut self.parsed[record];
        let shared = match original {
            Original::Input => self.inputs.data(*input),
            Original::Bytes(bytes) => bytes,
            Original::Copied(copy) => return copy.clone(),
            Original::Part(id) => return self.documents.get(*id).json().to_owned().into(),
        };
        if shared.len() > MAX_COPIED_BYTES {
            return shared.clone();
        }
        let copy = Bytes::copy_from_slice(shared);
        *original = Original::Copied(copy.clone());
        copy
    }

    /// Makes one dead letter for each record that is not in `failed` yet, and adds it there.
    pub fn reject(
        &mut self,
        entry: &Entry,
        table: Option<&TableName>,
        causes: impl IntoIterator<Item = (Row, Cause)>,
        failed: &mut HashSet<usize>,
    ) {
        for (row, cause) in causes {
            if failed.insert(row.record) {
                self.add_letter(row.record, Some(entry), table, row.event_micros, cause);
            }
        }
    }
}
