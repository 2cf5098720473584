//! Turns a batch of records into Parquet files and one receipt.
//!
//! `sources` trims each kind of input against its chain, `batch` takes what is left from bytes to
//! stored files, and `tables` finds, makes and grows the tables on the way.
//!
//! Depends on the records, receipts and lake crates. It links no search engine, model or SQL.

mod batch;
mod outcome;
mod sources;
mod tables;
mod trial;

use std::collections::BTreeMap;
use std::num::NonZero;
use std::sync::Arc;

use tidemark_config::Config;
use tidemark_formats::Formats;
use tidemark_lake::Lake;
use tidemark_ports::{Doorbell, Error, Result, SchemaRegistry, Stream};

pub use outcome::Outcome;
pub use sources::{
    Backfill, DocumentChain, DocumentRecord, Drain, KinesisEvent, LetterId, PastRecord, Rewritten,
    TakenFiles, UnreadableFile, forget_reader,
};
pub use tables::{TABLE_TRUSTED_FOR, entry_routing_to, tables_routed_by};
pub use tidemark_records::Secret;
pub use trial::{Trial, Tried, Verdict, empty_lake};

use batch::Entry;
use sources::Shards;
use tables::{Encodings, Routes, TableCache};

/// What it remembers between batches only saves requests. Any number of writers may run at once.
#[derive(Clone)]
pub struct Writer {
    lake: Lake,
    config: Arc<Config>,
    entries: Arc<[Entry]>,
    formats: Arc<Formats>,
    /// For each stream that an entry names.
    readers_by_stream: Arc<BTreeMap<String, Readers>>,
    /// For any other stream, and for files.
    other_readers: Readers,
    registry: Option<Arc<dyn SchemaRegistry>>,
    stream: Option<Arc<dyn Stream>>,
    doorbell: Option<Arc<dyn Doorbell>>,
    cores: Option<NonZero<usize>>,
    shards: Arc<Shards>,
    routes: Arc<Routes>,
    encodings: Arc<Encodings>,
    tables: Arc<TableCache>,
}

/// The entries that read one source.
#[derive(Clone)]
struct Readers {
    entries: Arc<[Entry]>,
    formats: Arc<Formats>,
}

impl Writer {
    pub fn new(lake: Lake, config: Arc<Config>, secret: Secret) -> Result<Self> {
        if config.tables.is_empty() {
            return Err(Error::config(
                "the config has no [[table]] to write to; add one, or pass --table NAMESPACE.NAME",
            ));
        }
        let readers = |stream: Option<&str>| {
            let chosen = config.tables.iter().filter(|table| table.reads(stream));
            let entries = chosen.map(|table| Entry::new(table, &secret)).collect::<Result<_>>()?;
            Ok(Readers { entries, formats: Formats::for_source(&config, stream)?.into() })
        };
        let named = config.tables.iter().flat_map(|table| table.stream.iter().flatten());
        let by_stream = named.map(|name| Ok((name.0.clone(), readers(Some(&name.0))?)));
        Ok(Self {
            entries: config
                .tables
                .iter()
                .map(|it| Entry::new(it, &secret))
                .collect::<Result<_>>()?,
            formats: Formats::of(config.tables.clone())?.into(),
            readers_by_stream: Arc::new(by_stream.collect::<Result<_>>()?),
            other_readers: readers(None)?,
            registry: None,
            lake,
            config,
            stream: None,
            doorbell: None,
            cores: None,
            shards: Arc::default(),
            routes: Arc::default(),
            encodings: Arc::default(),
            tables: Arc::default(),
        })
    }

    /// With only the entries for this stream or, for `None`, for files.
    fn reading(&self, stream: Option<&str>) -> Result<Self> {
        let Readers { entries, formats } = self.readers_of(stream).clone();
        if stream.is_some() {
            formats.bare()?;
        }
        match stream {
            _ if !entries.is_empty() => Ok(Self { entries, formats, ..self.clone() }),
            Some(stream) => Err(Error::config(format!(
                "no [[table]] reads the stream {stream:?}; add it to an entry's stream"
            ))),
            None => Err(Error::config(
                "every [[table]] has a stream, so none takes files; name one with --table",
            )),
        }
    }

    fn readers_of(&self, stream: Option<&str>) -> &Readers {
        stream.and_then(|it| self.readers_by_stream.get(it)).unwrap_or(&self.other_readers)
    }

    /// Fails if the entries that name a stream cannot read it together.
    pub fn check_formats(&self) -> Result<()> {
        self.readers_by_stream.values().try_for_each(|readers| readers.formats.bare().map(drop))
    }

    /// Without it, a record whose header names a schema fails its batch.
    #[must_use]
    pub fn with_registry(self, registry: Arc<dyn SchemaRegistry>) -> Self {
        Self { registry: Some(registry), ..self }
    }

    /// Without it, the writer cannot tell a stream from an earlier one of the same name.
    #[must_use]
    pub fn with_stream(self, stream: Arc<dyn Stream>) -> Self {
        Self { stream: Some(stream), ..self }
    }

    /// Makes [`Writer::ingest`] prepare and store its batches on threads of their own.
    #[must_use]
    pub fn with_cores(self, cores: NonZero<usize>) -> Self {
        Self { cores: Some(cores), ..self }
    }

    #[must_use]
    pub fn with_doorbell(self, doorbell: Arc<dyn Doorbell>) -> Self {
        Self { doorbell: Some(doorbell), ..self }
    }
}
