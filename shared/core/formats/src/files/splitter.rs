//! Takes records off a buffer, for the formats whose records' ends can be seen in their bytes.

use std::ops::Range;

use prost::encoding::decode_varint;
use tidemark_ports::{Error, Result};

use super::buffer::Buffer;
use super::{Piece, Pieces};
use crate::csv::{Csv, row_length, without_ending};

/// A record past its limit becomes a dead letter, which has to hold it in memory.
pub const MAX_PIECE_BYTES: usize = 64 << 20;

pub struct Cut {
    pub length: usize,
    pub data: Range<usize>,
    /// Zero if it is no record.
    pub content: usize,
    pub lines: u64,
}

impl Cut {
    /// Of text that has at most one line ending, at its end.
    pub fn line(line: &[u8]) -> Self {
        let (data, content) = (0..without_ending(line).len(), line.trim_ascii_end().len());
        Self { length: line.len(), data, content, lines: line.ends_with(b"\n").into() }
    }

    pub fn text(text: &[u8]) -> Self {
        Self { lines: memchr::memchr_iter(b'\n', text).count() as u64, ..Self::line(text) }
    }

    pub fn filler(text: &[u8]) -> Self {
        Self { content: 0, ..Self::text(text) }
    }
}

pub trait Splitter: Send {
    /// Of the first piece of `bytes`, which are not empty. `None` if that needs more of them.
    fn cut(&mut self, bytes: &[u8], is_last: bool) -> Option<Cut>;

    /// Whether a line is what the file had when it ended at `end`, and other records after that.
    fn was_whole(&self, _line: &[u8], _end: usize) -> bool {
        false
    }
}

pub struct Split<S> {
    pub buffer: Buffer,
    pub splitter: S,
}

impl<S: Splitter> Pieces for Split<S> {
    fn next(&mut self, earlier_ends: &mut dyn Iterator<Item = usize>) -> Result<Option<Piece>> {
        let Self { buffer, splitter } = self;
        let mut cut = loop {
            let bytes = &buffer.ready[..];
            match (!bytes.is_empty()).then(|| splitter.cut(bytes, buffer.is_last)).flatten() {
                Some(cut) if cut.length > MAX_PIECE_BYTES => return Err(too_long()),
                Some(cut) => break cut,
                None if buffer.is_last && bytes.is_empty() => return Ok(None),
                None if buffer.is_last => {
                    return Err(Error::damage(
                        "the file ends inside this record; in a Protobuf file, each message follows its length",
                    ));
                }
                None if bytes.len() > MAX_PIECE_BYTES => return Err(too_long()),
                None => buffer.fill()?,
            }
        };
        // A file can grow in the middle of a line. What was whole then stays a piece of its own.
        // What was not became a dead letter or a shorter row, and is now read in full.
        let mut inside = earlier_ends.take_while(|end| *end < cut.length);
        if let Some(end) = inside.find(|end| splitter.was_whole(&buffer.ready[..cut.length], *end))
        {
            cut = Cut { content: cut.content.min(end), ..Cut::text(&buffer.ready[..end]) };
        }
        let raw = buffer.ready.split_to(cut.length);
        Ok(Some(Piece { data: raw.slice(cut.data), raw, content: cut.content, lines: cut.lines }))
    }
}

fn too_long() -> Error {
    let limit = MAX_PIECE_BYTES >> 20;
    Error::damage(format!("the record is longer than {limit} MiB; split it, or remove it"))
}

pub struct Lines;

impl Splitter for Lines {
    fn cut(&mut self, bytes: &[u8], is_last: bool) -> Option<Cut> {
        let end = memchr::memchr(b'\n', bytes).map(|newline| newline + 1);
        Some(Cut::line(&bytes[..end.or(is_last.then_some(bytes.len()))?]))
    }
}

pub struct CsvRows {
    pub csv: Csv,
    /// How many lines of the title and the header are still to come.
    pub head_lines: usize,
}

impl Splitter for CsvRows {
    #[inline]
    fn cut(&mut self, bytes: &[u8], is_last: bool) -> Option<Cut> {
        let row = &bytes[..row_length(bytes, self.csv.delimiter(), is_last)?];
        let cut = Cut::text(row);
        let is_record = self.head_lines == 0 && self.csv.is_record(without_ending(row));
        self.head_lines = self.head_lines.saturating_sub(cut.lines as usize);
        Some(if is_record { cut } else { Cut { content: 0, ..cut } })
    }

    /// If the line is one row, only its last cell has grown.
    fn was_whole(&self, line: &[u8], end: usize) -> bool {
        let is_row = |text| self.csv.has_all_cells(without_ending(text));
        is_row(&line[..end]) && !is_row(line)
    }
}

/// Protobuf messages, each after its length, as `writeDelimitedTo` writes them.
pub struct Delimited;

impl Splitter for Delimited {
    fn cut(&mut self, bytes: &[u8], _: bool) -> Option<Cut> {
        let mut rest = bytes;
        let size =
            usize::try_from(decode_varint(&mut rest).ok()?).ok().filter(|it| *it <= rest.len())?;
        let start = bytes.len() - rest.len();
        Some(Cut {
            length: start + size,
            data: start..start + size,
            content: start + size,
            lines: 1,
        })
    }
}
