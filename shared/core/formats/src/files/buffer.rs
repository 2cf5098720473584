use std::io::{self, Read};

use bytes::Bytes;
use tidemark_ports::{Error, Result};

use super::unpack::Ranges;

const FIRST_READ_BYTES: usize = 64 << 10;
const USUAL_READ_BYTES: usize = 1 << 20;

/// The next bytes of a file, which records can share without a copy.
pub struct Buffer {
    source: Source,
    read_bytes: usize,
    pub ready: Bytes,
    /// Nothing follows `ready`.
    pub is_last: bool,
}

enum Source {
    Reader(Box<dyn Read + Send>),
    /// The bytes are wanted as they are stored, and need no copy.
    Stored(Ranges),
}

impl Buffer {
    pub fn new(reader: Box<dyn Read + Send>) -> Self {
        Self::of(Source::Reader(reader))
    }

    pub fn as_stored(ranges: Ranges) -> Self {
        Self::of(Source::Stored(ranges))
    }

    fn of(source: Source) -> Self {
        Self { source, read_bytes: FIRST_READ_BYTES, ready: Bytes::new(), is_last: false }
    }

    /// At least doubles what is ready, so that a long record is not searched again and again.
    pub fn fill(&mut self) -> Result<()> {
        let reader = match &mut self.source {
            Source::Reader(reader) => reader,
            Source::Stored(ranges) => {
                self.ready = ranges.next_after(self.ready.len())?;
                self.is_last = ranges.has_ended();
                return Ok(());
            }
        };
        let more = self.read_bytes.max(self.ready.len());
        let mut bytes = Vec::with_capacity(self.ready.len() + more);
        bytes.extend_from_slice(&self.ready);
        let read = reader.by_ref().take(more as u64).read_to_end(&mut bytes);
        self.is_last = read.map_err(read_failure)? < more;
        (self.ready, self.read_bytes) = (bytes.into(), USUAL_READ_BYTES.min(self.read_bytes * 4));
        Ok(())
    }

    /// False if the file ends sooner.
    pub fn fill_to(&mut self, length: usize) -> Result<bool> {
        while self.ready.len() < length && !self.is_last {
            self.fill()?;
        }
        Ok(self.ready.len() >= length)
    }
}

/// The file's own, if it could not be had. Any other comes of unpacking what was had.
pub fn read_failure(error: io::Error) -> Error {
    error
        .downcast()
        .unwrap_or_else(|error| Error::damage(format!("it cannot be unpacked: {error}")))
}
