//! Records that have been written before, and are written again for one table. No receipt makes
//! their files count: whoever asks for them commits them.

use std::sync::Arc;

use bytes::Bytes;
use jiff::Timestamp;
use tidemark_config::Layout;
use tidemark_ports::{Result, TableName};
use tidemark_receipts::{DeadLetter, Source, TableWrite};
use tidemark_records::Value;
use tidemark_records::erasure::ErasedValues;

use crate::batch::{Entry, Inputs, Turn};
use crate::{Outcome, Writer};

pub struct PastRecord {
    /// As a dead letter says it.
    pub source: String,
    pub arrived_at: Timestamp,
    pub partition_key: Option<String>,
    pub data: Bytes,
    /// Set if a person has mended it as JSON.
    pub layout: Option<Arc<Layout>>,
}

impl From<&DeadLetter> for PastRecord {
    fn from(letter: &DeadLetter) -> Self {
        let DeadLetter { source, arrived_at, partition_key, data, layout, .. } = letter.clone();
        Self { source, arrived_at, partition_key, data: data.0, layout }
    }
}

pub struct Rewritten {
    /// How many of the records it covers: at least one.
    pub taken: usize,
    pub outcome: Outcome,
    pub write: Option<TableWrite>,
    /// They are not stored.
    pub letters: Vec<DeadLetter>,
}

struct Past<'a> {
    stream: &'a str,
    table: &'a TableName,
    records: &'a [PastRecord],
    erased: &'a ErasedValues,
}

impl Writer {
    pub async fn rewrite(
        &self,
        (stream, table): (&str, &TableName),
        records: &[PastRecord],
        erased: &ErasedValues,
    ) -> Result<Rewritten> {
        let (source, inputs) = (Source::stream(stream)?, Past { stream, table, records, erased });
        let mut prepared = self.prepare_by_parsing(&source, &inputs, &Turn::default()).await?;
        let letters = std::mem::take(&mut prepared.letters);
        let mut draft = self.store(prepared, inputs.room()).await?;
        let write = draft.tables.remove(table);
        Ok(Rewritten { taken: draft.taken, outcome: draft.outcome, write, letters })
    }

    /// Whether a stream's dead letter would give the table a row now.
    pub async fn gives_rows(
        &self,
        table: &TableName,
        letter: &DeadLetter,
        erased: &ErasedValues,
    ) -> Result<bool> {
        let stream = letter.stream().unwrap_or_default();
        let inputs = Past { stream, table, records: &[letter.into()], erased };
        let prepared =
            self.prepare_by_parsing(&Source::stream(stream)?, &inputs, &Turn::default()).await?;
        Ok(!prepared.tables.is_empty())
    }
}

impl Inputs for Past<'_> {
    fn count(&self) -> usize {
        self.records.len()
    }

    fn data(&self, index: usize) -> &Bytes {
        &self.records[index].data
    }

    fn arrived_at(&self, index: usize) -> Timestamp {
        self.records[index].arrived_at
    }

    fn describe(&self, index: usize) -> String {
        self.records[index].source.clone()
    }

    fn stream(&self, _: usize) -> Option<&str> {
        Some(self.stream)
    }

    fn layout(&self, index: usize) -> Option<&Arc<Layout>> {
        self.records[index].layout.as_ref()
    }

    fn are_alike(&self) -> bool {
        false
    }

    fn partition_key(&self, index: usize) -> Option<&str> {
        self.records[index].partition_key.as_deref()
    }

    fn is_for_entry(&self, _: usize, entry: &Entry) -> bool {
        entry.config.reads(Some(self.stream)) && entry.config.name.may_make(self.table)
    }

    fn is_for_table(&self, _: usize, table: &TableName) -> bool {
        table == self.table
    }

    fn may_be_erased(&self) -> bool {
        true
    }

    fn is_erased(&self, index: usize, value: Value<'_>) -> bool {
        self.erased.are_in(value, self.records[index].arrived_at)
    }
}
