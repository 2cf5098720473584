//! Reads the keys and versions of a commit's changes. Their other columns wait until it is known
//! which of them stay.

use std::ops::Range;

use arrow_array::{Array, BinaryArray, RecordBatch};
use arrow_select::concat::concat_batches;
use futures::{StreamExt, TryStreamExt, stream};
use tidemark_lake::{arrow_schema, only_fields, with_fields};
use tidemark_ports::{Context, Result};
use tidemark_receipts::{Action, ChangeColumns, ChangeFile, all_optional};

use crate::KeyedTable;
use crate::keys::{Keys, column, ordered};
use crate::source_tables::{SourceTable, SourceTables};

const CONCURRENT_READS: usize = 16;

/// A change is named by its number, in stream order.
pub struct Changes<'a> {
    pub inputs: &'a [ChangeFile],
    /// Each input's first change.
    pub starts: Vec<usize>,
    pub about: ChangeColumns,
    /// For each change. `None` for a truncation, and for a row from before the table had this key.
    pub key_of: Vec<Option<u32>>,
    /// For each change, or empty if no row says.
    sources_of: Vec<SourceTable>,
    pub keys: Keys,
    pub sources: SourceTables,
    versions: Option<BinaryArray>,
}

impl<'a> Changes<'a> {
    pub async fn read(keyed: &KeyedTable<'_>, inputs: &'a [ChangeFile]) -> Result<Self> {
        let sources = SourceTables::of(keyed.table);
        let fields = keyed.keying.fields().chain(sources.fields());
        let deciding = all_optional(&only_fields(keyed.table.schema(), fields)?)?;
        let about = ChangeColumns::schema()?;
        let schema = with_fields(&arrow_schema(&deciding)?, about.fields().iter().cloned());
        let read = |input: &ChangeFile| {
            keyed
                .pending
                .read(input.clone(), schema.clone(), None)
                .try_collect::<Vec<RecordBatch>>()
        };
        let reads: Vec<_> = inputs.iter().map(read).collect();
        let batches = stream::iter(reads).buffered(CONCURRENT_READS).try_concat().await?;
        let batch = concat_batches(&schema, &batches).context("reading changes")?;
        drop(batches);

        let (keys, key_of) = Keys::of(&batch, &keyed.keying.key)?;
        let sources_of = sources.fields().next().map(|_| sources.of_rows(&batch));
        let starts = inputs
            .iter()
            .scan(0, |next, input| Some(std::mem::replace(next, *next + input.rows as usize)));
        let versions = keyed.keying.version_field().map(|id| ordered(column(&batch, id)?));
        Ok(Self {
            inputs,
            starts: starts.collect(),
            about: ChangeColumns::of(&batch),
            key_of,
            sources_of: sources_of.unwrap_or_default(),
            keys,
            sources,
            versions: versions.transpose()?,
        })
    }

    pub fn numbers(&self) -> Range<usize> {
        0..self.key_of.len()
    }

    pub fn source(&self, change: usize) -> &SourceTable {
        self.sources_of.get(change).unwrap_or(&self.sources.first)
    }

    pub fn version(&self, change: usize) -> Option<&[u8]> {
        let versions = self.versions.as_ref()?;
        versions.is_valid(change).then(|| versions.value(change))
    }

    pub fn has_truncation(&self) -> bool {
        self.numbers().any(|change| self.about.action(change) == Action::Truncate)
    }

    pub fn key_bytes(&self, change: usize) -> &[u8] {
        self.key_of[change].map_or(&[], |key| self.keys.bytes.value(key as usize))
    }

    /// Its input, and its position there.
    pub fn place(&self, change: usize) -> (usize, u64) {
        let input = self.starts.partition_point(|start| *start <= change) - 1;
        (input, (change - self.starts[input]) as u64)
    }
}
