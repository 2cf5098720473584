//! From a batch's bytes to stored files, and the receipt that would make them count.

mod change;
mod change_file;
mod decoding;
mod encoded;
mod entry;
mod event;
mod filling;
mod fit;
mod flat;
mod parser;
mod placing;
mod prepared;
mod retyped;
mod row;
mod slices;
mod source_types;
mod turn;
mod unavailable;
mod untouched;
mod write_entry;
mod write_table;

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use tidemark_config::Layout;
use tidemark_lake::{CONCURRENT_REQUESTS, Lake};
use tidemark_ports::{Result, TableName};
use tidemark_receipts::{
    Chain, Contents, Coverage, DeadLetterFile, EventTimes, Head, Receipt, Source, TableWrite,
};
use tidemark_records::{Opener, Value};

pub(crate) use encoded::Encoded;
pub(crate) use entry::Entry;
pub(crate) use parser::MAX_BATCH_BYTES;
pub(crate) use placing::Room;
pub(crate) use prepared::Prepared;
pub(crate) use turn::Turn;

use crate::tables::CONCURRENT_TABLES;
use crate::{Outcome, Writer};
use parser::Parser;
use placing::Placing;
use row::Row;
use write_table::TableCheck;

/// A run of records from one source.
pub(crate) trait Inputs: Sync {
    fn count(&self) -> usize;

    fn data(&self, index: usize) -> &Bytes;

    fn arrived_at(&self, index: usize) -> Timestamp;

    /// Where a person would find the record.
    fn describe(&self, index: usize) -> String;

    fn stream(&self, _index: usize) -> Option<&str> {
        None
    }

    /// `None` is its stream's format or, without a stream, JSON.
    fn layout(&self, _index: usize) -> Option<&Arc<Layout>> {
        None
    }

    /// Whether they all have one stream and one layout.
    fn are_alike(&self) -> bool {
        true
    }

    fn partition_key(&self, _index: usize) -> Option<&str> {
        None
    }

    /// False if [`Inputs::is_erased`] never holds.
    fn may_be_erased(&self) -> bool {
        false
    }

    /// Whether a record in this input, or a row of one, has been erased since it first came.
    fn is_erased(&self, _index: usize, _value: Value<'_>) -> bool {
        false
    }

    /// Whether the record is a change to a keyed table as it stands.
    fn skips_transform(&self, _index: usize) -> bool {
        false
    }

    fn room(&self) -> Room {
        Room::default()
    }

    /// How many bytes of rows may wait in memory, to share their files with a later batch's.
    fn room_for_rows(&self) -> usize {
        0
    }

    /// False if the `[[table]]` entry has had this record.
    fn is_for_entry(&self, _index: usize, _entry: &Entry) -> bool {
        true
    }

    /// False if the table has had this record.
    fn is_for_table(&self, _index: usize, _table: &TableName) -> bool {
        true
    }
}

/// A batch whose files and dead letters are stored, but count for nothing yet.
pub(crate) struct Draft {
    /// How many of the inputs it covers: at least one, and as many as fit in memory.
    pub taken: usize,
    pub outcome: Outcome,
    pub tables: BTreeMap<TableName, TableWrite>,
    /// Its data files, if they are to go into the receipt.
    contents: Contents,
    pack: Bytes,
    pub dead_letters: Option<DeadLetterFile>,
    /// The entries that have read its stream, and that the config lacks.
    pub left_out: BTreeSet<String>,
    /// The first and the last.
    pub arrivals: (Timestamp, Timestamp),
    bytes: u64,
}

impl Writer {
    pub(crate) async fn draft(
        &self,
        source: &Source,
        inputs: &dyn Inputs,
        turn: &Turn,
    ) -> Result<Draft> {
        self.store(self.prepare(source, inputs, turn).await?, inputs.room()).await
    }

    pub(crate) async fn prepare(
        &self,
        source: &Source,
        inputs: &dyn Inputs,
        turn: &Turn,
    ) -> Result<Prepared> {
        match self.prepare_flat(source, inputs, turn).await? {
            Break(prepared) => Ok(prepared),
            Continue(check) => self.prepare_checked(source, inputs, check, turn).await,
        }
    }

    /// As JSON, whatever the records' format.
    pub(crate) async fn prepare_by_parsing(
        &self,
        source: &Source,
        inputs: &dyn Inputs,
        turn: &Turn,
    ) -> Result<Prepared> {
        self.prepare_checked(source, inputs, TableCheck::Nothing, turn).await
    }

    pub(crate) async fn store(&self, prepared: Prepared, room: Room) -> Result<Draft> {
        let Prepared { taken, outcome, mut tables, letters, arrivals, input_bytes } = prepared;
        tables.values_mut().try_for_each(|rows| rows.encode_waiting(&self.lake))?;
        let stagings =
            tables.iter_mut().map(|(table, rows)| self.lake.stage(table, &mut rows.files));
        let stagings = stream::iter(stagings.collect::<Vec<_>>());
        stagings.buffered(CONCURRENT_TABLES).collect::<()>().await;
        let Placing { carried, pack, offsets, on_their_own } = self.place(&tables, room);
        let now = self.lake.clock().now();
        let mut draft = Draft {
            taken,
            outcome,
            tables: BTreeMap::new(),
            contents: carried,
            pack,
            dead_letters: None,
            left_out: BTreeSet::new(),
            arrivals: arrivals.unwrap_or((now, now)),
            bytes: input_bytes,
        };
        tables.into_iter().for_each(|(table, rows)| draft.add_table(table, rows, &offsets));
        let uploads = stream::iter(on_their_own)
            .map(|(url, content)| async move { self.lake.store().put(&url, content).await })
            .buffered(CONCURRENT_REQUESTS);
        let store_letters = async {
            if letters.is_empty() {
                Ok(None)
            } else {
                DeadLetterFile::write(&self.lake, letters).await.map(Some)
            }
        };
        (_, draft.dead_letters) =
            futures::try_join!(uploads.try_collect::<Vec<_>>(), store_letters)?;
        Ok(draft)
    }

    fn place(&self, tables: &BTreeMap<TableName, Encoded>, mut room: Room) -> Placing {
        // Packed rows pass through a table's commit, and a few tables may have a whole stream's.
        if tables.len() < self.lake.thresholds().tables_per_pack {
            room.in_pack = 0;
        }
        let data = tables.values().flat_map(|rows| &rows.files);
        let changes = tables.values().flat_map(|rows| &rows.changes);
        Placing::new(
            data.map(|file| (file.entry.url.clone(), file.content.clone())).collect(),
            changes.map(|(file, content)| (file.url.clone(), content.clone())).collect(),
            room,
        )
    }

    /// `check` is what is known of the first table, if the batch has no other.
    async fn prepare_checked(
        &self,
        source: &Source,
        inputs: &dyn Inputs,
        mut check: TableCheck,
        turn: &Turn,
    ) -> Result<Prepared> {
        let bytes: usize = (0..inputs.count()).map(|index| inputs.data(index).len()).sum();
        if bytes > 2 * self.lake.thresholds().slice_bytes
            && let Some(prepared) = self.prepare_in_slices(source, inputs).await?
        {
            return Ok(prepared);
        }
        let mut parser = self.parse_whole(inputs, bytes, turn).await?;
        let mut tables: BTreeMap<TableName, Encoded> = BTreeMap::new();
        for position in 0..self.entries.len() {
            let check = take(&mut check);
            for (table, rows) in
                self.write_entry(source, position, &mut parser, check, turn).await?
            {
                tables.entry(table).or_default().add(&self.lake, rows)?;
            }
        }
        Ok(parser.finish(tables))
    }

    /// A batch is parsed again once the encoding of one of its columns has been settled, or the
    /// schemas that it names have been fetched.
    async fn parse_whole<'a>(
        &'a self,
        inputs: &'a dyn Inputs,
        bytes: usize,
        turn: &Turn,
    ) -> Result<Parser<'a>> {
        let (mut unknown, mut max_inputs) = (BTreeSet::new(), inputs.count());
        loop {
            let mut parser = Parser::new(self, inputs, bytes);
            parser.decoders.max_inputs = max_inputs;
            parser.parse_all();
            let wanted = Vec::from_iter(parser.decoders.strangers.difference(&unknown).cloned());
            if !wanted.is_empty() {
                // Otherwise a batch could need more schemas than are kept, and never end.
                if parser.decoders.has_met_enough() {
                    max_inputs = parser.taken;
                }
                drop(parser);
                unknown.extend(self.fetch_schemas(wanted).await?);
                continue;
            }
            let Opener { settling, caveats, .. } = &parser.opener;
            self.encodings.warn_of(caveats);
            if settling.unsettled.is_empty() {
                return Ok(parser);
            }
            turn.wait().await?;
            if !self.encodings.settle(&self.lake, &settling.unsettled).await? {
                return Ok(parser);
            }
        }
    }
}

impl Draft {
    /// `offsets` are those of all the files in the pack.
    fn add_table(&mut self, table: TableName, encoded: Encoded, offsets: &BTreeMap<String, u64>) {
        let Encoded { uuid, entries, newest_column, files, changes, event_micros, drift, .. } =
            encoded;
        self.outcome.rows += event_micros.len() as u64;
        self.outcome.rescued_rows += drift.rows;
        if let Some(event_times) = EventTimes::new(event_micros) {
            let mut write = TableWrite {
                uuid,
                files: files.into_iter().map(|file| file.entry).collect(),
                changes: changes.into_iter().map(|(file, _)| file).collect(),
                packed: BTreeMap::new(),
                event_times,
                rescued_rows: drift.rows,
                entries,
                newest_column,
            };
            let packed = write.urls().filter_map(|url| Some((url.clone(), *offsets.get(url)?)));
            write.packed = packed.collect();
            self.tables.insert(table.clone(), write);
        }
        self.outcome.drift.insert(table, drift);
    }

    /// Makes the batch count, as the receipt after `head`. `None` if the chain had moved on.
    pub async fn append_to(
        &self,
        chain: &Chain,
        lake: &Lake,
        head: Option<&Head>,
        covers: Coverage,
    ) -> Result<Option<Head>> {
        let receipt = Receipt {
            id: lake.clock().new_id().to_string(),
            follows: None,
            covers,
            first_arrival: self.arrivals.0,
            last_arrival: self.arrivals.1,
            written_at: lake.clock().now(),
            records: self.outcome.records,
            bytes: self.bytes,
            dropped: self.outcome.dropped,
            tables: self.tables.clone(),
            carries_files: false,
            dead_letters: self.dead_letters.clone(),
            left_out: self.left_out.clone(),
        };
        chain.append(lake, head, receipt, self.contents.clone(), self.pack.clone()).await
    }
}
