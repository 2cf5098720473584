//! From a file's stored bytes to those that hold its records.

use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::bufread::{GzDecoder, ZlibDecoder};
use tidemark_ports::{Error, InputFile, Result};
use tidemark_records::is_zlib;
use tidemark_records::limits::MAX_WRAPPINGS;

use super::buffer::{Buffer, read_failure};

/// Small objects cost one request, and large ones few.
const FIRST_RANGE_BYTES: u64 = 256 << 10;
const LARGEST_RANGE_BYTES: u64 = 4 << 20;
const BUFFER_BYTES: usize = 64 << 10;

type Reader = Box<dyn Read + Send>;

/// Reads on from an offset, in ranges that grow.
pub struct Ranges {
    input: Arc<dyn InputFile>,
    offset: u64,
    step: u64,
    ready: Bytes,
}

impl Ranges {
    pub fn new(input: Arc<dyn InputFile>, offset: u64, first_step: u64) -> Self {
        Self { input, offset, step: first_step, ready: Bytes::new() }
    }

    /// The last `kept` bytes that it gave, and at least as many again if the file has them. The first
    /// call, which has nothing to keep, may find a range fetched already.
    pub fn next_after(&mut self, kept: usize) -> Result<Bytes> {
        if self.ready.is_empty() {
            self.fetch(kept as u64)?;
        }
        Ok(std::mem::take(&mut self.ready))
    }

    pub fn has_ended(&self) -> bool {
        self.offset >= self.input.size()
    }

    fn fetch(&mut self, again: u64) -> Result<()> {
        let start = self.offset - again;
        let end = self.input.size().min(start + self.step.max(2 * again));
        if start < end {
            self.ready = self.input.read(start..end)?;
            (self.offset, self.step) = (end, LARGEST_RANGE_BYTES.min(self.step * 4));
        }
        Ok(())
    }
}

impl Read for Ranges {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.ready.is_empty() {
            self.fetch(0).map_err(io::Error::other)?;
        }
        (&mut self.ready).reader().read(buffer)
    }
}

/// The same as [`as_text`] of what is [`unpacked`].
pub fn text_of(
    input: Arc<dyn InputFile>,
    ends_lines_with_cr: bool,
    endings: Endings,
) -> Result<Buffer> {
    let mut stored = Ranges::new(input, 0, FIRST_RANGE_BYTES);
    stored.fetch(0)?;
    // No byte order mark begins with ASCII.
    let is_plain = stored.ready.first().is_some_and(u8::is_ascii) && !is_compressed(&stored.ready);
    Ok(match endings {
        Endings::AsSaved if is_plain && !ends_lines_with_cr => Buffer::as_stored(stored),
        _ => Buffer::new(as_text(unpack(stored)?, ends_lines_with_cr, endings)),
    })
}

pub fn unpacked(input: Arc<dyn InputFile>) -> Result<Reader> {
    unpack(Ranges::new(input, 0, FIRST_RANGE_BYTES))
}

fn is_compressed(start: &[u8]) -> bool {
    match start {
        [0x1F, 0x8B, ..] | [0x28, 0xB5, 0x2F, 0xFD, ..] => true,
        // "x^" could begin a header of CSV.
        _ => is_zlib(start) && !start.starts_with(b"x^"),
    }
}

/// Firehose compresses records that may be compressed already.
fn unpack(stored: Ranges) -> Result<Reader> {
    let mut reader: Reader = Box::new(stored);
    for _ in 0..=MAX_WRAPPINGS {
        let mut magic = Vec::new();
        reader.by_ref().take(4).read_to_end(&mut magic).map_err(read_failure)?;
        let whole: Reader = Box::new(Read::chain(Cursor::new(magic.clone()), reader));
        if !is_compressed(&magic) {
            return Ok(whole);
        }
        reader = Box::new(Members::Between(BufReader::with_capacity(BUFFER_BYTES, whole)));
    }
    Err(Error::config(format!("it is compressed more than {MAX_WRAPPINGS} times over")))
}

/// What is inside a file's outer gzip.
pub fn unpacked_once(input: Arc<dyn InputFile>) -> Reader {
    let stored: Reader = Box::new(Ranges::new(input, 0, FIRST_RANGE_BYTES));
    Box::new(Members::Between(BufReader::with_capacity(BUFFER_BYTES, stored)))
}

pub fn is_gzip_in_gzip(input: &Arc<dyn InputFile>) -> Result<bool> {
    let is_gzip = |reader: Reader| {
        let mut magic = Vec::new();
        reader.take(2).read_to_end(&mut magic).map_err(read_failure).map(|_| magic == [0x1F, 0x8B])
    };
    Ok(is_gzip(Box::new(Ranges::new(input.clone(), 0, 2)))?
        && is_gzip(unpacked_once(input.clone()))?)
}

/// gzip, zlib or zstd streams, one after another. Firehose can put a newline after each.
enum Members {
    Between(BufReader<Reader>),
    Gzip(GzDecoder<BufReader<Reader>>),
    Zlib(ZlibDecoder<BufReader<Reader>>),
    Zstd(zstd::Decoder<'static, BufReader<Reader>>),
    Failed,
}

impl Read for Members {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let read = match self {
                Self::Gzip(member) => member.read(buffer)?,
                Self::Zlib(member) => member.read(buffer)?,
                Self::Zstd(member) => member.read(buffer)?,
                Self::Between(rest) => match rest.fill_buf()?.first() {
                    None => return Ok(0),
                    Some(byte) if byte.is_ascii_whitespace() => return rest.take(1).read(buffer),
                    Some(_) => 0,
                },
                Self::Failed => return Err(io::Error::other("its compressed data is damaged")),
            };
            if read > 0 || buffer.is_empty() {
                return Ok(read);
            }
            *self = match std::mem::replace(self, Self::Failed) {
                Self::Gzip(member) => Self::Between(member.into_inner()),
                Self::Zlib(member) => Self::Between(member.into_inner()),
                Self::Zstd(member) => Self::Between(member.finish()),
                Self::Between(rest) if rest.buffer().starts_with(&[0x1F]) => {
                    Self::Gzip(GzDecoder::new(rest))
                }
                Self::Between(rest) if rest.buffer().starts_with(&[0x78]) => {
                    Self::Zlib(ZlibDecoder::new(rest))
                }
                // A frame, or one that only holds a tool's notes.
                Self::Between(rest) if matches!(rest.buffer(), [0x28 | 0x50..=0x5F, ..]) => {
                    Self::Zstd(zstd::Decoder::with_buffer(rest)?.single_frame())
                }
                _ => Self::Failed,
            };
        }
    }
}

/// The line endings that a file is read with. Offsets count the bytes that result.
#[derive(Clone, Copy)]
pub enum Endings {
    AsSaved,
    Lf,
    CrLf,
}

/// Follows a byte order mark. Other bytes pass as they are, so that a dead letter can keep them.
pub fn as_text(bytes: Reader, ends_lines_with_cr: bool, endings: Endings) -> Reader {
    let text =
        Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes));
    let ending: &[u8] = match endings {
        Endings::AsSaved if !ends_lines_with_cr => return text,
        Endings::AsSaved | Endings::Lf => b"\n",
        Endings::CrLf => b"\r\n",
    };
    let old = if ends_lines_with_cr { b'\r' } else { b'\n' };
    Box::new(Reended { text: BufReader::new(text), old, ending, line: Bytes::new() })
}

struct Reended {
    text: BufReader<Reader>,
    old: u8,
    ending: &'static [u8],
    line: Bytes,
}

impl Read for Reended {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.line.is_empty() {
            let mut line = Vec::new();
            self.text.by_ref().take(LARGEST_RANGE_BYTES).read_until(self.old, &mut line)?;
            if line.pop_if(|last| *last == self.old).is_some() {
                line.pop_if(|last| *last == b'\r');
                line.extend(self.ending);
            }
            self.line = line.into();
        }
        (&mut self.line).reader().read(buffer)
    }
}
