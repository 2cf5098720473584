//! A run of a file's records, which one core turns into rows.

use std::sync::Arc;

use bytes::Bytes;
use jiff::{SignedDuration, Timestamp};
use tidemark_config::Layout;
use tidemark_formats::{FileRecord, Records};
use tidemark_lake::Lake;
use tidemark_ports::{Result, TableName};
use tidemark_receipts::{FileProgress, Source};

use super::gathering::MAX_GATHERED_BYTES;
use crate::Writer;
use crate::batch::{Entry, Inputs, MAX_BATCH_BYTES, Prepared, Turn};

const SAMPLED_RECORDS: usize = 256;

pub struct FilePart {
    pub records: Vec<FileRecord>,
    pub is_last: bool,
    name: String,
    layout: Arc<Layout>,
    /// What the tables had of the file before this run.
    had: Arc<FileProgress>,
    arrived_at: Timestamp,
}

impl FilePart {
    pub fn read(
        file: &mut Records,
        layout: &Arc<Layout>,
        had: Arc<FileProgress>,
        lake: &Lake,
    ) -> Result<Self> {
        let (mut records, mut bytes, arrived_at) = (Vec::new(), 0, lake.clock().now());
        // The first part decides the types of new columns. Later ones are held several at a time.
        let max_bytes = if file.is_at_start() { MAX_BATCH_BYTES } else { MAX_BATCH_BYTES / 2 };
        while bytes < max_bytes
            && records.len() < lake.thresholds().batch_items
            && let Some(record) = file.next_record()?
        {
            bytes += record.raw.len();
            records.push(record);
            // The first records tell how many will fit, which spares the list from being copied as it grows.
            if records.len() == SAMPLED_RECORDS {
                let expected = SAMPLED_RECORDS * (max_bytes / bytes.max(1) + 1);
                records.reserve(expected.min(lake.thresholds().batch_items));
            }
        }
        // A stream's arrival times are whole milliseconds, and a rebuild knows its rows by that.
        let arrived_at = arrived_at
            + SignedDuration::from_micros((arrived_at.as_microsecond() % 1000 == 0).into());
        let name = file.name().to_owned();
        Ok(Self {
            records,
            is_last: file.is_at_end()?,
            name,
            layout: layout.clone(),
            had,
            arrived_at,
        })
    }

    /// Usually one, but a transform can make more rows than one batch holds.
    pub async fn batches(&self, writer: &Writer, turn: Turn) -> Result<Vec<Prepared>> {
        let (mut batches, mut records) = (Vec::new(), &self.records[..]);
        let mut room = MAX_GATHERED_BYTES;
        while !records.is_empty() {
            let batch =
                writer.prepare(&Source::Files, &Rest { part: self, records, room }, &turn).await?;
            (records, room) = (&records[batch.taken..], room.saturating_sub(batch.bytes()));
            batches.push(batch);
        }
        turn.pass().await?;
        Ok(batches)
    }
}

struct Rest<'a> {
    part: &'a FilePart,
    records: &'a [FileRecord],
    room: usize,
}

impl Inputs for Rest<'_> {
    fn count(&self) -> usize {
        self.records.len()
    }

    fn data(&self, index: usize) -> &Bytes {
        &self.records[index].data
    }

    fn arrived_at(&self, _: usize) -> Timestamp {
        self.part.arrived_at
    }

    fn describe(&self, index: usize) -> String {
        format!("{}:{}", self.part.name, self.records[index].number)
    }

    fn layout(&self, _: usize) -> Option<&Arc<Layout>> {
        Some(&self.part.layout)
    }

    fn room_for_rows(&self) -> usize {
        self.room
    }

    fn is_for_entry(&self, index: usize, entry: &Entry) -> bool {
        self.records[index].content_end
            > self.part.had.entries.get(&entry.name).copied().unwrap_or(0)
    }

    fn is_for_table(&self, index: usize, table: &TableName) -> bool {
        let had = self.part.had.tables.get(table);
        had.is_none_or(|had| self.records[index].content_end > had.length)
    }
}
