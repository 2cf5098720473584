//! Shows what a config would do. The writer itself does it, on a `scratch` lake.

mod scratch;

use std::collections::{BTreeMap, HashSet};
use std::slice;
use std::sync::Arc;

use bytes::Bytes;
use jiff::Timestamp;
use tidemark_config::{Config, Layout};
use tidemark_formats::{FileRecord, Formats, RecordFile};
use tidemark_lake::{Lake, Table, arrow_schema, decode_file, with_fields, write_json_row};
use tidemark_ports::{Context, Result, SchemaRegistry, TableName};
use tidemark_receipts::{Action, ChangeColumns, DeadLetter, Source, all_optional};
use tidemark_records::Secret;

use crate::Writer;
use crate::batch::{Encoded, Inputs, MAX_BATCH_BYTES, Prepared, Turn};
use crate::sources::Letters;

pub struct Trial {
    writer: Writer,
    stream: Option<String>,
    pub partition_key: Option<String>,
    /// Gets what jq's `debug` prints.
    pub debug: Option<fn(&str)>,
}

pub struct Tried {
    pub line: u64,
    pub verdict: Verdict,
}

pub enum Verdict {
    /// `json` is the row as its table would hold it.
    Row {
        table: TableName,
        action: Action,
        json: String,
    },
    Dropped,
    DeadLetter(Box<DeadLetter>),
}

struct Sample<'a> {
    trial: &'a Trial,
    file: &'a RecordFile,
    lines: &'a [FileRecord],
    arrived_at: Timestamp,
}

/// A lake with no tables, which keeps what is written to it in memory.
pub fn empty_lake() -> Lake {
    scratch::scratch_over(None)
}

impl Trial {
    /// Without a stream, every entry gets the records.
    pub fn new(
        lake: Option<Lake>,
        config: Arc<Config>,
        secret: Secret,
        stream: Option<String>,
    ) -> Result<Self> {
        let mut writer = Writer::new(scratch::scratch_over(lake), config, secret)?;
        if stream.is_some() {
            writer = writer.reading(stream.as_deref())?;
        }
        Ok(Self { writer, stream, partition_key: None, debug: None })
    }

    #[must_use]
    pub fn with_registry(self, registry: Arc<dyn SchemaRegistry>) -> Self {
        Self { writer: self.writer.with_registry(registry), ..self }
    }

    /// Those of the entries that get the records.
    pub fn formats(&self) -> &Formats {
        &self.writer.formats
    }

    /// The table as the entry of this name would leave it, whatever the records.
    pub fn as_configured(&self, table: &Table, entry: &str) -> Result<Option<Table>> {
        let entry = self.writer.entries.iter().find(|it| it.name == entry);
        entry.map(|entry| self.writer.as_configured(entry, table)).transpose()
    }

    /// Shows what becomes of the file's first `limit` records.
    pub async fn run(
        &self,
        file: &RecordFile,
        limit: usize,
        show: &mut dyn FnMut(Tried) -> Result<()>,
    ) -> Result<()> {
        let (mut all, lake) = (file.each_record()?.take(limit).peekable(), &self.writer.lake);
        while all.peek().is_some() {
            let (mut lines, mut bytes) = (Vec::new(), 0);
            while bytes < MAX_BATCH_BYTES
                && lines.len() < lake.thresholds().batch_items
                && let Some(record) = all.next().transpose()?
            {
                bytes += record.raw.len();
                lines.push(record);
            }
            let arrived_at = lake.clock().now();
            let batch = Sample { trial: self, file, lines: &lines, arrived_at };
            // A new column's type depends on its whole first batch.
            tidemark_jq::print_debug_with(None);
            let mut rest = batch.lines;
            while !rest.is_empty() {
                rest = &rest[self.prepare(&Sample { lines: rest, ..batch }).await?.taken..];
            }
            tidemark_jq::print_debug_with(self.debug);
            for lines in lines.chunks(1) {
                let verdicts = self.judge(&Sample { lines, ..batch }).await?.into_iter();
                verdicts
                    .map(|verdict| Tried { line: lines[0].number, verdict })
                    .try_for_each(&mut *show)?;
            }
        }
        Ok(())
    }

    /// The letters of which a replay would make no row but a new letter, by place, with its cause.
    pub async fn refusals(
        &self,
        letters: &[(usize, DeadLetter)],
    ) -> Result<BTreeMap<usize, String>> {
        let (mut rest, mut suspects) = (letters, HashSet::new());
        while !rest.is_empty() {
            let prepared = self.prepare(&Letters(rest)).await?;
            rest = &rest[prepared.taken..];
            suspects.extend(prepared.letters.into_iter().map(|letter| letter.source));
        }
        let mut refusals = BTreeMap::new();
        for letter in letters.iter().filter(|(_, letter)| suspects.contains(&letter.source)) {
            let alone = self.prepare(&Letters(slice::from_ref(letter))).await?;
            let refusal = alone.letters.into_iter().next().filter(|_| alone.tables.is_empty());
            refusals.extend(refusal.map(|it| (letter.0, it.cause)));
        }
        Ok(refusals)
    }

    async fn prepare(&self, inputs: &dyn Inputs) -> Result<Prepared> {
        self.writer.prepare_by_parsing(&Source::Files, inputs, &Turn::default()).await
    }

    async fn judge(&self, record: &Sample<'_>) -> Result<Vec<Verdict>> {
        let prepared = self.prepare(record).await?;
        let mut verdicts = Vec::new();
        for (name, encoded) in prepared.tables {
            if let Some(table) = self.writer.tables.recent(&self.writer.lake, &name).await? {
                verdicts.extend(rows_of(&table, encoded)?);
            }
        }
        verdicts.extend(prepared.letters.into_iter().map(Box::new).map(Verdict::DeadLetter));
        let dropped = prepared.outcome.dropped.max(verdicts.is_empty().into());
        verdicts.extend((0..dropped).map(|_| Verdict::Dropped));
        Ok(verdicts)
    }
}

fn rows_of(table: &Table, encoded: Encoded) -> Result<Vec<Verdict>> {
    let schema = all_optional(table.schema())?;
    let columns =
        with_fields(&arrow_schema(&schema)?, ChangeColumns::schema()?.fields().iter().cloned());
    let own = Vec::from_iter(0..schema.as_struct().fields().len());
    let files = encoded.files.into_iter().map(|file| file.content);
    let mut rows = Vec::new();
    for content in files.chain(encoded.changes.into_iter().map(|(_, content)| content)) {
        for batch in decode_file(content, &columns)? {
            let values = batch.project(&own).context("showing a row")?;
            let about = ChangeColumns::of(&batch);
            for (row, action) in (0..batch.num_rows()).map(|row| (row, about.action(row))) {
                let mut json = Vec::new();
                write_json_row(&mut json, &values, row, &schema)?;
                let json = String::from_utf8(json).context("showing a row")?;
                rows.push(Verdict::Row { table: table.name().clone(), action, json });
            }
        }
    }
    Ok(rows)
}

impl Inputs for Sample<'_> {
    fn count(&self) -> usize {
        self.lines.len()
    }

    fn data(&self, index: usize) -> &Bytes {
        &self.lines[index].data
    }

    fn arrived_at(&self, _: usize) -> Timestamp {
        self.arrived_at
    }

    fn describe(&self, index: usize) -> String {
        format!("{}:{}", self.file.name(), self.lines[index].number)
    }

    fn stream(&self, _: usize) -> Option<&str> {
        self.trial.stream.as_deref()
    }

    fn layout(&self, _: usize) -> Option<&Arc<Layout>> {
        Some(&self.file.layout)
    }

    fn partition_key(&self, _: usize) -> Option<&str> {
        self.trial.partition_key.as_deref()
    }
}
