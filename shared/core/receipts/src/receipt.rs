use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tidemark_lake::{FileEntry, Table, Versioned};
use tidemark_ports::{Sequence, TableName};

use crate::{ChangeFile, DeadLetterFile, EventTimes};

/// Every metadata file has a mark for each shard, so it is short.
const MARK_BYTES: usize = 8;
const VERSION_WITHOUT_PACK: u32 = 3;

/// What became of one batch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    /// Lets a writer know its own receipt after a lost reply.
    pub id: String,
    /// The [`Receipt::mark`] of the one before it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub follows: Option<String>,
    pub covers: Coverage,
    pub first_arrival: Timestamp,
    pub last_arrival: Timestamp,
    pub written_at: Timestamp,
    pub records: u64,
    pub bytes: u64,
    /// Records of which no entry made a row or a dead letter.
    pub dropped: u64,
    pub tables: BTreeMap<TableName, TableWrite>,
    /// The tables' `files` are not at their URLs yet: see [`crate::Chain::carried_files`].
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub carries_files: bool,
    pub dead_letters: Option<DeadLetterFile>,
    /// The `[[table]]` entries that have read this stream, and that this batch's writer lacked.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub left_out: BTreeSet<String>,
}

impl Versioned for Receipt {
    /// Version 1 had no change files, version 2 carried no files, and version 3 had no pack.
    const VERSION: u32 = 4;

    /// A release that knows no packs must refuse one, and can go on with any other receipt.
    fn version(&self) -> u32 {
        let has_pack = self.tables.values().any(|write| !write.packed.is_empty());
        if has_pack { Self::VERSION } else { VERSION_WITHOUT_PACK }
    }
}

/// How much of its source a chain covers, up to and including a receipt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Coverage {
    Shard {
        last_sequence: Sequence,
    },
    File(FileProgress),
    /// Places in one file of dead letters.
    Replay {
        letters: BTreeSet<usize>,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FileProgress {
    pub name: String,
    /// How many bytes have been read, and their hash, which tells a grown file from another.
    pub length: u64,
    pub digest: String,
    /// The same for the last times that it ended before it grew, which tells an older copy.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub former_ends: Vec<(u64, String)>,
    pub reached_end: bool,
    /// It is one of several files, and a receipt of their own ends them all.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_in_backfill: bool,
    /// How many bytes each `[[table]]` entry has had.
    pub entries: BTreeMap<String, u64>,
    pub tables: BTreeMap<TableName, TableProgress>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableProgress {
    pub uuid: String,
    /// How many bytes the table has had.
    pub length: u64,
    pub greatest_event_time: Timestamp,
}

/// A batch's rows for one table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableWrite {
    /// The files hold this table's field ids, and mean nothing to a later one of its name.
    pub uuid: String,
    pub files: Vec<FileEntry>,
    /// Instead of `files`, if the table has a key.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<ChangeFile>,
    /// The files that are not at their URLs, and where each starts in the receipt's pack.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub packed: BTreeMap<String, u64>,
    pub event_times: EventTimes,
    pub rescued_rows: u64,
    /// The `[[table]]` entries that made the rows.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub entries: BTreeSet<String>,
    /// The highest field id of the files' columns, and its name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub newest_column: Option<(i32, String)>,
}

impl TableWrite {
    /// False if the table has gone back to before the files' columns were added. It would give
    /// their field ids to other columns.
    pub fn fits(&self, table: &Table) -> bool {
        let Some((id, name)) = &self.newest_column else { return true };
        let schemas = table.metadata().schemas_iter();
        let mut fields = schemas.filter_map(|schema| schema.field_by_id(*id)).peekable();
        *id <= table.metadata().last_column_id()
            && (fields.peek().is_none() || fields.any(|field| field.name == *name))
    }

    /// Of its data files and its change files.
    pub fn urls(&self) -> impl Iterator<Item = &String> {
        self.sizes().map(|(url, _)| url)
    }

    /// The same, each with its size.
    pub fn sizes(&self) -> impl Iterator<Item = (&String, u64)> + Clone {
        let changes = self.changes.iter().map(|file| (&file.url, file.bytes));
        self.files.iter().map(|file| (&file.url, file.bytes)).chain(changes)
    }

    pub fn row_count(&self) -> u64 {
        let changes = self.changes.iter().map(|file| file.rows);
        self.files.iter().map(|file| file.rows).chain(changes).sum()
    }
}

impl Receipt {
    /// One of no records, as of `time`.
    pub fn empty(id: String, covers: Coverage, time: Timestamp) -> Self {
        Self {
            id,
            follows: None,
            covers,
            first_arrival: time,
            last_arrival: time,
            written_at: time,
            records: 0,
            bytes: 0,
            dropped: 0,
            tables: BTreeMap::new(),
            carries_files: false,
            dead_letters: None,
            left_out: BTreeSet::new(),
        }
    }

    /// Tells it from another that has had its number. One that stands for a lost receipt has none.
    pub fn mark(&self) -> Option<String> {
        let end = self.id.get(self.id.len().saturating_sub(MARK_BYTES)..);
        end.filter(|_| self.records > 0).map(str::to_owned)
    }

    pub fn last_sequence(&self) -> Option<&Sequence> {
        match &self.covers {
            Coverage::Shard { last_sequence } => Some(last_sequence),
            Coverage::File(_) | Coverage::Replay { .. } => None,
        }
    }

    /// The tables whose watermark this receipt closes, because it ends their file.
    pub fn closes(&self) -> Option<&BTreeMap<TableName, TableProgress>> {
        match &self.covers {
            Coverage::File(progress) if progress.reached_end && !progress.is_in_backfill => {
                Some(&progress.tables)
            }
            _ => None,
        }
    }

    /// The tables that have something to commit from this receipt.
    pub fn concerns(&self) -> impl Iterator<Item = &TableName> {
        self.tables.keys().chain(self.closes().into_iter().flat_map(BTreeMap::keys))
    }
}
