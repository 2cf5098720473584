//! Tells whether a file begins with an earlier one, of which only a length and a hash are kept.

use std::collections::BTreeSet;

use bytes::Bytes;
use tidemark_formats::{Endings, FileRecord, RecordFile, Records};
use tidemark_ports::Result;
use xxhash_rust::xxh3::Xxh3;

/// Of the line endings at an earlier file's end, which a later one may lack. It fits 100 CRLFs.
const MAX_TAIL_BYTES: u64 = 200;

pub fn digest_text(hasher: &Xxh3) -> String {
    format!("{:032x}", hasher.digest128())
}

/// The start of a file that is an earlier one: all of it, or all but its last line endings.
pub struct Shared {
    pub length: u64,
    pub digest: String,
    pub ends_inside_record: bool,
}

pub struct Prefix {
    records: Records,
    is_text: bool,
    hasher: Xxh3,
    length: u64,
    rest: Bytes,
    /// Of the last record read.
    content_end: u64,
    /// Where the last lines end, before their line endings, and the hash up to there.
    line_ends: Vec<(u64, Xxh3)>,
}

impl Prefix {
    pub fn new(file: &RecordFile, endings: Endings) -> Result<Self> {
        Ok(Self {
            records: file.records(endings, BTreeSet::new())?,
            is_text: file.is_text(),
            hasher: Xxh3::new(),
            length: 0,
            rest: Bytes::new(),
            content_end: 0,
            line_ends: Vec::new(),
        })
    }

    /// Ask for shorter files first.
    pub fn shared_with(&mut self, length: u64, digest: &str) -> Result<Option<Shared>> {
        self.line_ends.retain(|(end, _)| end + MAX_TAIL_BYTES >= length);
        if self.extend_to(length)? && digest_text(&self.hasher) == digest {
            let ends_inside_record = self.content_end > length;
            return Ok(Some(Shared { length, digest: digest.to_owned(), ends_inside_record }));
        }
        let found = self.line_ends.iter().find(|(end, hasher)| {
            ["\n", "\r\n"].into_iter().any(|ending| {
                let (mut hasher, lines) = (hasher.clone(), (length - end) as usize / ending.len());
                hasher.update(ending.repeat(lines).as_bytes());
                digest_text(&hasher) == digest
            })
        });
        Ok(found.map(|(end, hasher)| Shared {
            length: *end,
            digest: digest_text(hasher),
            ends_inside_record: false,
        }))
    }

    /// It reads on without hashing, so the prefix cannot be extended afterwards.
    pub fn has_content_after(&mut self, length: u64) -> Result<bool> {
        while self.content_end <= length && self.next_record()?.is_some() {}
        Ok(self.content_end > length)
    }

    /// False if the file is shorter.
    fn extend_to(&mut self, length: u64) -> Result<bool> {
        while self.length < length {
            if self.rest.is_empty() {
                let Some(record) = self.next_record()? else { return Ok(false) };
                self.rest = record.raw;
            }
            self.note_line_end(length);
            let part = self.rest.split_to(self.rest.len().min((length - self.length) as usize));
            self.hasher.update(&part);
            self.length += part.len() as u64;
        }
        Ok(true)
    }

    /// Of the record at hand, if an earlier file of this length could have had it last.
    fn note_line_end(&mut self, length: u64) {
        let Some(last) = self.rest.iter().rposition(|byte| !b"\r\n".contains(byte)) else { return };
        let end = self.length + last as u64 + 1;
        if self.is_text && (end..=end + MAX_TAIL_BYTES).contains(&length) {
            let mut hasher = self.hasher.clone();
            hasher.update(&self.rest[..=last]);
            self.line_ends.push((end, hasher));
        }
    }

    fn next_record(&mut self) -> Result<Option<FileRecord>> {
        let record = self.records.next_record()?;
        self.content_end = self.content_end.max(record.as_ref().map_or(0, |it| it.content_end));
        Ok(record)
    }
}
