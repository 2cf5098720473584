//! Cuts a file into records that know where they end.
//!
//! Its bytes are `unpacked`, its start is `probed` for its layout, and a `splitter` then finds each
//! record. Parquet and Avro files have readers of their own.

mod avro_container;
mod buffer;
mod json_document;
mod json_lines;
mod likely_format;
mod parquet_rows;
mod parquet_values;
mod partition_folders;
mod probe;
mod splitter;
mod unpack;

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use tidemark_config::Layout;
use tidemark_ports::{InputFile, Result};

use avro_container::Container;
use buffer::Buffer;
use parquet_rows::ParquetRows;
use splitter::{Delimited, Split, Splitter};
pub use unpack::Endings;

use crate::csv::Csv;

/// A file whose format is known, and that plainly has it.
pub struct RecordFile {
    input: Arc<dyn InputFile>,
    pub layout: Arc<Layout>,
    framing: Framing,
    /// A hash of its first record, which stays as the file grows. `None` if it has no records.
    pub first_record: Option<u128>,
    /// A hash of its first line, if that is no record. An earlier release knew some such files by it.
    pub first_line: Option<u128>,
    /// What its user should know of how it is read.
    pub caveat: Option<String>,
}

#[derive(Clone, Copy)]
enum Framing {
    JsonLines,
    JsonDocument {
        splits_arrays: bool,
    },
    Csv {
        head_lines: usize,
        ends_lines_with_cr: bool,
    },
    /// The lines inside its outer gzip, which are gzip too.
    PackedLines,
    /// The layout says it all.
    Binary,
}

pub struct FileRecord {
    /// With what parts it from the next. Offsets count these bytes.
    pub raw: Bytes,
    pub data: Bytes,
    /// Of its line or, in a binary file, its own.
    pub number: u64,
    /// The offset just past its content. Zero for what is no record, such as a blank line or a header.
    pub content_end: u64,
}

/// A record, or what lies between two.
struct Piece {
    raw: Bytes,
    data: Bytes,
    /// How much of `raw` is content.
    content: usize,
    lines: u64,
}

impl Piece {
    fn binary(data: Bytes) -> Self {
        Self { raw: data.clone(), content: data.len(), data, lines: 1 }
    }
}

trait Pieces: Send {
    /// `earlier_ends` are where the file ended when it was read before, from this piece's start.
    fn next(&mut self, earlier_ends: &mut dyn Iterator<Item = usize>) -> Result<Option<Piece>>;
}

pub struct Records {
    name: String,
    pieces: Box<dyn Pieces>,
    ahead: Option<FileRecord>,
    offset: u64,
    number: u64,
    earlier_ends: BTreeSet<u64>,
}

impl RecordFile {
    pub fn name(&self) -> &str {
        self.input.name()
    }

    /// Whether an editor could have changed its line endings.
    pub fn is_text(&self) -> bool {
        !matches!(self.framing, Framing::Binary | Framing::PackedLines)
    }

    /// `earlier_ends` are where the file ended when it was read before.
    pub fn records(&self, endings: Endings, earlier_ends: BTreeSet<u64>) -> Result<Records> {
        let pieces = self.pieces(endings).map_err(|error| error.about(self.name()))?;
        Ok(Records {
            name: self.name().to_owned(),
            pieces,
            ahead: None,
            offset: 0,
            number: 1,
            earlier_ends,
        })
    }

    /// Only the records, in their order.
    pub fn each_record(&self) -> Result<impl Iterator<Item = Result<FileRecord>> + use<>> {
        let mut all = self.records(Endings::AsSaved, BTreeSet::new())?;
        let all = std::iter::from_fn(move || all.next_record().transpose());
        Ok(all.filter(|record| !record.as_ref().is_ok_and(|it| it.content_end == 0)))
    }

    fn pieces(&self, endings: Endings) -> Result<Box<dyn Pieces>> {
        fn split(buffer: Buffer, splitter: impl Splitter + 'static) -> Result<Box<dyn Pieces>> {
            Ok(Box::new(Split { buffer, splitter }))
        }
        let bytes = || unpack::unpacked(self.input.clone());
        let text =
            |ends_lines_with_cr| unpack::text_of(self.input.clone(), ends_lines_with_cr, endings);
        match (self.framing, &*self.layout) {
            (_, Layout::Parquet(_)) => Ok(Box::new(ParquetRows::open(self.input.clone())?)),
            (_, Layout::Avro(_)) => Ok(Box::new(Container::open(Buffer::new(bytes()?))?)),
            (_, Layout::Protobuf) => split(Buffer::new(bytes()?), Delimited),
            (Framing::Csv { head_lines, ends_lines_with_cr }, Layout::Csv(layout)) => split(
                text(ends_lines_with_cr)?,
                splitter::CsvRows { csv: Csv::new(layout.clone()), head_lines },
            ),
            (Framing::PackedLines, _) => {
                split(Buffer::new(unpack::unpacked_once(self.input.clone())), splitter::Lines)
            }
            (Framing::JsonDocument { splits_arrays }, _) => {
                split(text(false)?, json_document::JsonDocument::new(splits_arrays))
            }
            _ => split(text(false)?, json_lines::JsonLines::default()),
        }
    }
}

impl Records {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn is_at_start(&self) -> bool {
        self.offset == 0
    }

    pub fn is_at_end(&mut self) -> Result<bool> {
        self.ahead = self.next_record()?;
        Ok(self.ahead.is_none())
    }

    /// Also gives what lies between records, so that every byte is seen.
    pub fn next_record(&mut self) -> Result<Option<FileRecord>> {
        if let Some(record) = self.ahead.take() {
            return Ok(Some(record));
        }
        let (offset, number) = (self.offset, self.number);
        let mut ends = self.earlier_ends.range(offset + 1..).map(|end| (end - offset) as usize);
        let piece = self
            .pieces
            .next(&mut ends)
            .map_err(|error| error.about(format!("{}:{number}", self.name)))?;
        Ok(piece.map(|Piece { raw, data, content, lines }| {
            (self.offset, self.number) = (offset + raw.len() as u64, number + lines);
            FileRecord {
                raw,
                data,
                number,
                content_end: if content == 0 { 0 } else { offset + content as u64 },
            }
        }))
    }
}
