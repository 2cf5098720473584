//! Keys that a table remembers though it has no row to show for them: those that were deleted,
//! and those by which duplicates are dropped.
//!
//! They are in Parquet files that a table property lists, so they change in the same swap as the
//! rows. Each commit adds a file, and merges the smaller ones into it.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::builder::LargeBinaryBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, UInt32Array};
use arrow_select::concat::concat_batches;
use arrow_select::filter::filter_record_batch;
use arrow_select::take::take_record_batch;
use futures::{StreamExt, TryStreamExt, stream};
use iceberg::spec::{NestedField, Operation, PrimitiveType, Schema};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tidemark_lake::base64::Base64;
use tidemark_lake::{
    Bounds, Keeps, Keying, Lake, POSITION, SnapshotInfo, Table, Versioned, arrow_schema, read_file,
    store_rows, to_property,
};
use tidemark_ports::{Context, Result};
use tidemark_receipts::keyed_folder;

use crate::KeyedTable;
use crate::file_search::{Hit, KeyColumns, KeyFile, Search};
use crate::keys::{WHOLE_KEY, sorted_places};
use crate::order::{Log, Order};
use crate::resolve::Truncation;
use crate::source_tables::SourceTable;

const PROPERTY: &str = "tidemark.remembered";
const KEYS_FILE_ENDING: &str = "-keys.parquet";
const CONCURRENT_READS: usize = 8;
const VERSION_FIELD: i32 = WHOLE_KEY + 1;
const COLUMNS: [(&str, PrimitiveType); 5] = [
    ("key", PrimitiveType::Binary),
    ("version", PrimitiveType::Binary),
    ("event_micros", PrimitiveType::Long),
    ("arrival_micros", PrimitiveType::Long),
    ("sequence_number", PrimitiveType::Long),
];

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Remembered {
    /// The fields that the keys and versions are of, and whether they are those of duplicates.
    of: (Vec<i32>, Option<i32>, bool),
    files: Vec<KeysFile>,
    /// The version of the last truncation, and its snapshot's sequence number.
    #[serde(rename = "floor")]
    truncated_at: Option<(Base64, i64)>,
    /// The same for truncations that say which source table they are of.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    sources_truncated_at: BTreeMap<String, (Base64, i64)>,
    /// If the versions are positions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    log: Option<Log>,
    /// Every row came through a keyed commit, so no key is in the table twice.
    pub has_unique_keys: bool,
    /// The last snapshot for which that is known.
    sequence_number: i64,
}

impl Versioned for Remembered {
    /// Version 1 knew only truncations of the whole table.
    const VERSION: u32 = 2;

    fn version(&self) -> u32 {
        if self.sources_truncated_at.is_empty() { 1 } else { Self::VERSION }
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct KeysFile {
    url: String,
    rows: u64,
    bytes: u64,
    /// The greatest of each.
    event_micros: i64,
    arrival_micros: i64,
    sequence_number: i64,
}

pub struct Entry<'a> {
    pub key: &'a [u8],
    pub version: &'a [u8],
    /// The event's, and its arrival's.
    pub times: (i64, i64),
}

impl Remembered {
    pub fn stored(table: &Table) -> Result<Option<Self>> {
        table.json_property(PROPERTY)
    }

    pub(crate) fn of(table: &Table, keying: &Keying, is_empty: bool) -> Result<Self> {
        let of = (keying.key.clone(), keying.version_field(), keying.keeps == Keeps::First);
        let stored = Self::stored(table)?.filter(|stored| stored.of == of);
        let mut remembered = stored.unwrap_or(Self { of, ..Self::default() });
        remembered.catch_up(table);
        remembered.has_unique_keys |= is_empty;
        Ok(remembered)
    }

    /// For a snapshot of ours that resolves no changes. Without this property it would, once it
    /// has expired, pass for another engine's.
    pub fn carried_forward(table: &Table) -> Result<Option<(String, String)>> {
        let Some(mut remembered) = Self::stored(table)?.filter(|it| it.has_unique_keys) else {
            return Ok(None);
        };
        remembered.catch_up(table);
        remembered.to_property().map(Some)
    }

    /// Takes in the snapshots since it was stored. One that has expired may have added any row.
    pub(crate) fn catch_up(&mut self, table: &Table) {
        let metadata = table.metadata();
        let kept_keys_unique = |snapshot: SnapshotInfo| {
            snapshot.completeness.is_some()
                || !matches!(snapshot.operation, Operation::Append | Operation::Overwrite)
        };
        let since = metadata.snapshots().filter(|it| it.sequence_number() > self.sequence_number);
        let harmless = since.filter(|later| kept_keys_unique(SnapshotInfo::of(later))).count();
        self.has_unique_keys &=
            harmless as i64 == metadata.last_sequence_number() - self.sequence_number;
        self.sequence_number = metadata.next_sequence_number();
    }

    /// For a table that has gone back to a state whose files of keys have since been merged away.
    pub async fn forget_missing_files(&mut self, lake: &Lake) -> Result<()> {
        for file in std::mem::take(&mut self.files) {
            self.files.extend(lake.store().exists(&file.url).await?.then_some(file));
        }
        Ok(())
    }

    pub fn to_property(&self) -> Result<(String, String)> {
        to_property(PROPERTY, self)
    }

    /// A table that was renamed still has its keys in the folder of its old name.
    pub fn is_another_tables(file_name: &str, table: &Table) -> bool {
        file_name.ends_with(KEYS_FILE_ENDING) && !file_name.starts_with(&table.uuid())
    }

    pub fn urls(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(|file| file.url.as_str())
    }

    /// Each with its size and its number of rows.
    pub(crate) fn files(&self) -> impl Iterator<Item = (&str, u64, u64)> {
        self.files.iter().map(|file| (file.url.as_str(), file.bytes, file.rows))
    }

    pub(crate) fn columns() -> Result<KeyColumns> {
        KeyColumns::new(&schema()?, &[WHOLE_KEY], Some(VERSION_FIELD))
    }

    pub(crate) fn order(&self, keyed: &KeyedTable<'_>) -> Order {
        let name = self.of.1.and_then(|version| keyed.table.schema().name_by_field_id(version));
        let start = Log::new(keyed.lake.clock().now().as_microsecond());
        Order((name == Some(POSITION)).then_some(self.log.clone().unwrap_or(start)))
    }

    /// The last of each source table. One that names none is of the `first`.
    pub(crate) fn truncations(&self, first: &SourceTable) -> Vec<Truncation> {
        let named =
            self.sources_truncated_at.iter().map(|(name, at)| (Some(name.as_str().into()), at));
        let all = self.truncated_at.iter().map(|at| (first.clone(), at)).chain(named);
        all.map(|(source, (version, _))| Truncation { source, version: Some(version.0.to_vec()) })
            .collect()
    }

    /// Takes in a commit's truncations, and what it has learned of the log.
    pub(crate) fn note(&mut self, truncations: &[Truncation], first: &SourceTable, order: &Order) {
        self.log.clone_from(&order.0);
        for Truncation { source, version } in truncations {
            let at = version.clone().map(|version| (version.into(), self.sequence_number));
            if source.is_none() || source == first {
                self.truncated_at = None;
            }
            match (source, at) {
                (None, at) => self.truncated_at = at,
                (Some(name), None) => _ = self.sources_truncated_at.remove(&**name),
                (Some(name), Some(at)) => {
                    _ = self.sources_truncated_at.insert(name.to_string(), at)
                }
            }
        }
    }

    pub(crate) async fn find(
        &self,
        keyed: &KeyedTable<'_>,
        search: &Search<'_>,
    ) -> Result<Vec<Hit>> {
        let (columns, wanted) = (&Self::columns()?, vec![true; search.keys.len()]);
        let bounds = &Bounds::new();
        let searches = self.files().map(|(url, bytes, rows)| {
            let file = KeyFile { url, bytes, rows, part: 0..rows, bounds, columns };
            keyed.find_in(file, search, &wanted)
        });
        stream::iter(searches.collect::<Vec<_>>()).buffered(CONCURRENT_READS).try_concat().await
    }

    /// Also forgets what is old enough, both by the clock and by the `watermark`: while a shard is
    /// stuck, an older change may still be on its way. Returns the files that it no longer needs.
    pub(crate) async fn add(
        &mut self,
        keyed: &KeyedTable<'_>,
        entries: RecordBatch,
        forgets_all: bool,
        watermark: Timestamp,
    ) -> Result<Vec<String>> {
        let [by_event, by_arrival] = [watermark, keyed.lake.clock().now()]
            .map(|time| time.as_microsecond() - keyed.keying.remember.as_micros() as i64);
        let is_needed = |event: i64, arrival: i64| event >= by_event || arrival >= by_arrival;
        let is_stale =
            |file: &mut KeysFile| forgets_all || !is_needed(file.event_micros, file.arrival_micros);
        let mut spent: Vec<String> =
            self.files.extract_if(.., is_stale).map(|file| file.url).collect();
        if entries.num_rows() == 0 {
            return Ok(spent);
        }
        let (mut rows, mut batches) = (entries.num_rows() as u64, vec![entries]);
        let most = keyed.lake.thresholds().merged_keys;
        while let Some(file) =
            self.files.pop_if(|file| file.rows <= 2 * rows && file.rows + rows <= most)
        {
            rows += file.rows;
            let keep = |_: &[u8], [event, arrival, _]: [i64; 3]| is_needed(event, arrival);
            batches.push(file.read(keyed.lake, keep).await?);
            spent.push(file.url);
        }
        self.files.extend(KeysFile::write(keyed.lake, keyed.table, &batches).await?);
        Ok(spent)
    }

    /// Forgets what the snapshots after `sequence_number` added, for a rollback.
    pub async fn go_back(
        &mut self,
        lake: &Lake,
        table: &Table,
        sequence_number: i64,
    ) -> Result<()> {
        self.truncated_at.take_if(|(_, since)| *since > sequence_number);
        self.sources_truncated_at.retain(|_, (_, since)| *since <= sequence_number);
        for file in std::mem::take(&mut self.files) {
            if file.sequence_number <= sequence_number {
                self.files.push(file);
            } else {
                let kept = file.read(lake, |_, [.., since]| since <= sequence_number).await?;
                self.files.extend(KeysFile::write(lake, table, &[kept]).await?);
            }
        }
        Ok(())
    }

    /// `is_gone` gets each key and its arrival time. Returns the files that it no longer needs.
    pub(crate) async fn forget(
        &mut self,
        lake: &Lake,
        table: &Table,
        is_gone: &(dyn Fn(&[u8], i64) -> bool + Sync),
    ) -> Result<Vec<String>> {
        let mut spent = Vec::new();
        for file in std::mem::take(&mut self.files) {
            let kept = file.read(lake, |key, [_, arrival, _]| !is_gone(key, arrival)).await?;
            if kept.num_rows() as u64 == file.rows {
                self.files.push(file);
            } else {
                self.files.extend(KeysFile::write(lake, table, &[kept]).await?);
                spent.push(file.url);
            }
        }
        Ok(spent)
    }

    pub(crate) fn key_fields(&self) -> &[i32] {
        &self.of.0
    }

    pub fn is_keys_file(url: &str) -> bool {
        url.ends_with(KEYS_FILE_ENDING)
    }

    /// What [`Self::add`] takes. It is sorted by key.
    pub(crate) fn batch_of<'a>(
        &self,
        count: usize,
        entry_at: impl Fn(usize) -> Entry<'a>,
    ) -> Result<RecordBatch> {
        let builder = |length: fn(Entry<'_>) -> usize| {
            LargeBinaryBuilder::with_capacity(count, (0..count).map(&entry_at).map(length).sum())
        };
        let (mut keys, mut versions) = (builder(|it| it.key.len()), builder(|it| it.version.len()));
        let [mut events, mut arrivals] = [(); 2].map(|()| Vec::with_capacity(count));
        for place in sorted_places(count, |place| entry_at(place).key) {
            let Entry { key, version, times: (event, arrival) } = entry_at(place as usize);
            keys.append_value(key);
            versions.append_value(version);
            // A clock in the year 2099 must not keep a key until then.
            events.push(event.min(arrival));
            arrivals.push(arrival);
        }
        let columns: Vec<ArrayRef> = vec![
            Arc::new(keys.finish()),
            Arc::new(versions.finish()),
            Arc::new(Int64Array::from(events)),
            Arc::new(Int64Array::from(arrivals)),
            Arc::new(Int64Array::from_value(self.sequence_number, count)),
        ];
        RecordBatch::try_new(arrow_schema(&schema()?)?, columns).context("remembering keys")
    }
}

impl KeysFile {
    /// The rows for which `keep` holds of their key, event time, arrival time and sequence number.
    async fn read(
        &self,
        lake: &Lake,
        keep: impl Fn(&[u8], [i64; 3]) -> bool,
    ) -> Result<RecordBatch> {
        let schema = arrow_schema(&schema()?)?;
        let batches: Vec<_> =
            read_file(lake, &self.url, self.bytes, schema.clone(), None).try_collect().await?;
        let rows = concat_batches(&schema, &batches).context("reading remembered keys")?;
        let [events, arrivals, numbers] = long_columns(&rows);
        let keys = rows.column(0).as_binary::<i64>();
        let kept = (0..rows.num_rows())
            .map(|row| keep(keys.value(row), [events[row], arrivals[row], numbers[row]]));
        filter_record_batch(&rows, &BooleanArray::from(kept.collect::<Vec<_>>()))
            .context("reading remembered keys")
    }

    /// Sorted by key, as each batch is, so that a search reads few row groups. `None` if there are no rows.
    async fn write(lake: &Lake, table: &Table, batches: &[RecordBatch]) -> Result<Option<Self>> {
        let rows = match batches {
            [only] => Ok(only.clone()),
            _ => concat_batches(batches[0].schema_ref(), batches).and_then(|rows| {
                let keys = rows.column(0).as_binary::<i64>();
                let order = sorted_places(rows.num_rows(), |row| keys.value(row));
                take_record_batch(&rows, &UInt32Array::from(order))
            }),
        };
        let rows = rows.context("remembering keys")?;
        let greatest = long_columns(&rows).map(|column| column.iter().copied().max());
        let [Some(event_micros), Some(arrival_micros), Some(sequence_number)] = greatest else {
            return Ok(None);
        };
        let (folder, id) = (keyed_folder(lake, table.name()), lake.clock().new_id());
        let url = format!("{folder}{}-{id}{KEYS_FILE_ENDING}", table.uuid());
        let (bytes, rows) = (store_rows(lake, &url, &rows).await?, rows.num_rows() as u64);
        Ok(Some(Self { url, rows, bytes, event_micros, arrival_micros, sequence_number }))
    }
}

fn long_columns(rows: &RecordBatch) -> [&[i64]; 3] {
    [2, 3, 4].map(|place| &rows.column(place).as_primitive::<Int64Type>().values()[..])
}

fn schema() -> Result<Schema> {
    let fields = (WHOLE_KEY..).zip(COLUMNS);
    let fields =
        fields.map(|(id, (name, kind))| NestedField::required(id, name, kind.into()).into());
    Schema::builder().with_fields(fields).build().context("remembering keys")
}
