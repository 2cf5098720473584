//! Unwraps and parses records until memory says stop, and sorts their rows by entry and route.

mod letters;
mod shaping;
mod unwrapping;

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use tidemark_formats::Typing;
use tidemark_lake::SOURCE;
use tidemark_ports::TableName;
use tidemark_receipts::DeadLetter;
use tidemark_records::{Cause, DocumentId, Documents, Gates, NewObject, Opener};

use super::change::Shaped;
use super::decoding::Decoders;
use super::{Encoded, Entry, Inputs, Prepared, Row};
use crate::tables::Route;
use crate::{Outcome, Writer};

/// A batch ends with the record that takes its JSON past this.
pub const MAX_BATCH_BYTES: usize = 16 << 20;
/// What all entries' transforms may make of one record and those inside it.
const MAX_RECORD_GROWTH_BYTES: usize = 96 << 20;
const MAX_RECORD_GROWTH_VALUES: usize = 1_000_000;
/// A batch also ends after this many runaway transforms, so that it makes progress before Lambda
/// ends it. Within one record, the rest are then refused untried.
const MAX_SLOW_FAILURES: usize = 10;

/// One JSON value from the source, and what its dead letter would keep.
struct Record {
    input: usize,
    original: Original,
    /// If it is not the input's.
    partition_key: Option<Bytes>,
    /// If it came in another format than JSON.
    decoded: Option<DocumentId>,
}

enum Original {
    /// The whole input.
    Input,
    Bytes(Bytes),
    /// Either of those, which its dead letters share.
    Copied(Bytes),
    /// One of several in the same bytes.
    Part(DocumentId),
}

pub struct Parser<'a> {
    inputs: &'a dyn Inputs,
    entries: &'a [Entry],
    gates: Gates<'a>,
    documents: Documents,
    parsed: Vec<Record>,
    rows: Vec<BTreeMap<Route, Vec<Row>>>,
    /// For each entry, the records of which it has made a row or a dead letter, in order.
    taken_by: Vec<Vec<usize>>,
    pub decoders: Decoders<'a>,
    pub opener: Opener,
    /// What is left of [`Inputs::room_for_rows`].
    pub room_for_rows: usize,
    max_items: usize,
    may_be_erased: bool,
    released: Released,
    /// For one entry.
    pub has_record_of_several_rows: bool,
    slow_failures: usize,
    /// What letters keep beside their records.
    letter_bytes: usize,
    letters: Vec<(usize, DeadLetter)>,
    pub taken: usize,
    records: u64,
    dropped: u64,
}

/// What the batch has had that is no longer on the tape.
#[derive(Default)]
struct Released {
    text_bytes: usize,
    records: usize,
}

/// Buffers that every record uses again.
#[derive(Default)]
struct Scratch {
    values: Vec<DocumentId>,
    /// The entries that may take the record at hand.
    takers: Vec<usize>,
    shaped: Vec<Shaped>,
    route: Route,
    /// Of the payload at hand, if that has its own.
    partition_key: Option<Bytes>,
    json: Vec<u8>,
    /// Of the payload at hand.
    is_decoded: bool,
    typing: Option<Arc<Typing>>,
}

/// The limits that the parts of one input share: the parser's counts when it began, and the room left.
struct Budget {
    text_bytes: usize,
    values: usize,
    slow_failures: usize,
    log_room: usize,
    values_room: usize,
}

impl<'a> Parser<'a> {
    /// It parses nothing yet. `tape_bytes` is how much JSON it will be asked to hold at once.
    pub fn new(writer: &'a Writer, inputs: &'a dyn Inputs, tape_bytes: usize) -> Self {
        let entries = &writer.entries[..];
        let copies = entries.iter().map(Entry::copies_per_record).max().unwrap_or(0);
        // With some to spare, since a tape that grows is copied.
        let tape_bytes = (tape_bytes + tape_bytes / 8 + 1024).saturating_mul(1 + copies);
        Self {
            inputs,
            entries,
            gates: Gates::new(entries.iter().map(Entry::steps_for_records)),
            documents: Documents::for_batch(tape_bytes.min(2 * MAX_BATCH_BYTES)),
            parsed: Vec::new(),
            rows: vec![BTreeMap::new(); entries.len()],
            taken_by: vec![Vec::new(); entries.len()],
            decoders: Decoders::new(writer, inputs),
            opener: Opener::new(writer.encodings.settled()),
            room_for_rows: inputs.room_for_rows(),
            max_items: writer.lake.thresholds().batch_items,
            may_be_erased: inputs.may_be_erased(),
            released: Released::default(),
            has_record_of_several_rows: false,
            slow_failures: 0,
            letter_bytes: 0,
            letters: Vec::new(),
            taken: 0,
            records: 0,
            dropped: 0,
        }
    }

    /// Goes on until the batch ends.
    pub fn parse_all(&mut self) {
        self.parsed.reserve(self.decoders.max_inputs.min(self.max_items));
        self.parse_up_to(usize::MAX);
    }

    /// Goes on until the batch ends, or the tape holds more than this.
    pub fn parse_up_to(&mut self, tape_bytes: usize) {
        let mut scratch = Scratch::default();
        while !self.has_ended() && self.documents.text_bytes() <= tape_bytes {
            if self.entries.iter().any(|entry| self.inputs.is_for_entry(self.taken, entry)) {
                self.records += 1;
                self.add_input(&mut scratch);
            }
            self.taken += 1;
        }
    }

    /// Forgets the records so far, whose rows have all been taken and used.
    pub fn release(&mut self) {
        self.released.text_bytes += self.documents.text_bytes();
        self.released.records += self.parsed.len();
        self.documents.clear();
        self.parsed.clear();
        self.taken_by.iter_mut().for_each(Vec::clear);
        self.has_record_of_several_rows = false;
    }

    pub fn has_ended(&self) -> bool {
        self.taken == self.decoders.max_inputs
            || self.released.text_bytes + self.documents.text_bytes() + self.letter_bytes
                > MAX_BATCH_BYTES
            || self.decoders.has_met_enough()
            || self.documents.count() + self.letters.len() > self.max_items
            || self.slow_failures >= MAX_SLOW_FAILURES
    }

    pub fn has_taken_all(&self) -> bool {
        self.taken == self.inputs.count()
    }

    pub fn take_rows(&mut self, entry: usize) -> BTreeMap<Route, Vec<Row>> {
        std::mem::take(&mut self.rows[entry])
    }

    pub fn is_taken_by(&self, entry: usize, row: &Row) -> bool {
        self.taken_by[entry].binary_search(&row.record).is_ok()
    }

    /// Makes a row say which source table it is of, if it does not yet.
    pub fn add_source(&mut self, row: &mut Row) -> Result<(), Cause> {
        let (origin, stored) = (
            row.change.as_ref().and_then(|it| it.origin.as_ref()),
            self.documents.get(row.document),
        );
        if let Some(origin) = origin.filter(|_| stored.get(SOURCE).is_none()) {
            let mut with_source = NewObject::from_members_of(Some(stored));
            with_source.keep_rest();
            origin.provenance.add_to(&mut with_source);
            row.document = self.documents.add(&with_source)?;
        }
        Ok(())
    }

    pub fn is_for_table(&self, row: &Row, table: &TableName) -> bool {
        self.inputs.is_for_table(self.parsed[row.record].input, table)
    }

    pub fn documents(&self) -> &Documents {
        &self.documents
    }

    /// The dead letters are in the source's order.
    pub fn finish(mut self, tables: BTreeMap<TableName, Encoded>) -> Prepared {
        self.letters.sort_by_key(|(record, _)| *record);
        let letters = Vec::from_iter(self.letters.into_iter().map(|(_, letter)| letter));
        let outcome = Outcome {
            records: self.records,
            dropped: self.dropped,
            dead_letters: letters.len() as u64,
            ..Outcome::default()
        };
        Prepared { outcome, tables, letters, ..Prepared::covering(self.inputs, self.taken) }
    }
}

fn partition_key<'k>(
    inputs: &'k dyn Inputs,
    input: usize,
    own: &'k Option<Bytes>,
) -> Option<&'k str> {
    own.as_deref().and_then(|key| str::from_utf8(key).ok()).or_else(|| inputs.partition_key(input))
}
