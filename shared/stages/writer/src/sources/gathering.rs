//! Joins a file's batches, which must be small while they are JSON, so that they make large files.

use std::collections::BTreeMap;

use tidemark_formats::FileRecord;
use tidemark_lake::Lake;
use tidemark_ports::{Result, TableName};
use xxhash_rust::xxh3::Xxh3;

use super::file_part::FilePart;
use super::file_prefix::digest_text;
use crate::batch::Prepared;

/// Of rows in memory.
pub const MAX_GATHERED_BYTES: usize = 32 << 20;
/// A run that is stopped has to do this much again, however few rows it gave.
const MAX_INPUT_BYTES: u64 = 128 << 20;

/// How much of its file a batch and those before it cover.
pub struct Reach {
    pub length: u64,
    pub digest: String,
    pub is_end: bool,
}

#[derive(Default)]
pub struct Gathering {
    hasher: Xxh3,
    length: u64,
    /// The id of the schema that each table's last rows were fitted to.
    schemas: BTreeMap<TableName, i32>,
    /// With what it takes of memory.
    open: Option<(Prepared, usize)>,
}

impl Gathering {
    /// Whether a batch ran ahead of one that added columns. Its empty lists and objects then became nulls.
    pub fn is_outdated(&self, batch: &Prepared) -> bool {
        batch.schema_ids().any(|(table, id)| self.schemas.get(table).is_some_and(|last| *last > id))
    }

    /// Takes a part's batches, and returns those that have become full.
    pub fn add(
        &mut self,
        lake: &Lake,
        part: &FilePart,
        batches: Vec<Prepared>,
    ) -> Result<Vec<(Prepared, Reach)>> {
        let (mut full, mut rest) = (Vec::new(), &part.records[..]);
        for batch in batches {
            let bytes = batch.bytes();
            let has_room = |(open, held): &(Prepared, usize)| {
                held + bytes <= MAX_GATHERED_BYTES
                    && open.input_bytes + batch.input_bytes <= MAX_INPUT_BYTES
                    && open.taken + batch.taken <= lake.thresholds().batch_items
                    && open.has_same_tables_as(&batch)
            };
            if !self.open.as_ref().is_some_and(has_room) {
                full.extend(self.close(false));
            }
            self.schemas.extend(batch.schema_ids().map(|(table, id)| (table.clone(), id)));
            self.count(rest.split_off(..batch.taken).unwrap_or_default());
            match &mut self.open {
                Some((open, held)) => *held += open.join(lake, batch).map(|()| bytes)?,
                None => self.open = Some((batch, bytes)),
            }
        }
        if part.is_last {
            full.extend(self.close(true));
        }
        Ok(full)
    }

    fn count(&mut self, records: &[FileRecord]) {
        for record in records {
            self.hasher.update(&record.raw);
            self.length += record.raw.len() as u64;
        }
    }

    pub fn close(&mut self, is_end: bool) -> Option<(Prepared, Reach)> {
        let (batch, _) = self.open.take()?;
        Some((batch, Reach { length: self.length, digest: digest_text(&self.hasher), is_end }))
    }
}
