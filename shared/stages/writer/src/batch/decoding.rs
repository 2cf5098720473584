//! Finds each record's decoder, and fetches the schemas that headers name.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use memchr::memmem;
use tidemark_config::{Format, Layout};
use tidemark_formats::Decoder;
use tidemark_ports::{Error, Result, SchemaId};
use tidemark_records::{Cause, Header, Payload, unwrap_bare_record, unwrap_record};

use super::Inputs;
use crate::Writer;

/// A batch ends once it has met this many, so that junk which looks like headers cannot stall it.
const STRANGERS_PER_BATCH: usize = 64;
const STRANGERS_PER_RECORD: usize = 256;
const CONCURRENT_LOOKUPS: usize = 4;

/// With the stream whose record named it.
pub type Wanted = (Option<String>, SchemaId);

pub struct Decoders<'a> {
    writer: &'a Writer,
    inputs: &'a dyn Inputs,
    of_last_layout: Option<Arc<Decoder>>,
    /// The schemas that records have named, and that are not at hand.
    pub strangers: BTreeSet<Wanted>,
    /// The batch takes no more inputs than these.
    pub max_inputs: usize,
}

impl<'a> Decoders<'a> {
    pub fn new(writer: &'a Writer, inputs: &'a dyn Inputs) -> Self {
        Self {
            writer,
            inputs,
            of_last_layout: None,
            strangers: BTreeSet::new(),
            max_inputs: inputs.count(),
        }
    }

    pub fn has_met_enough(&self) -> bool {
        self.strangers.len() >= STRANGERS_PER_BATCH
    }

    /// `None` if the input is JSON, or has a header that will say.
    #[inline]
    pub fn of_input(&mut self, index: usize) -> Result<Option<Arc<Decoder>>, Cause> {
        let layout = match (self.inputs.layout(index), self.inputs.stream(index)) {
            (Some(layout), _) if !matches!(**layout, Layout::Json) => layout,
            (None, stream @ Some(_)) => {
                return self
                    .writer
                    .readers_of(stream)
                    .formats
                    .bare()
                    .map(|it| it.cloned())
                    .map_err(Cause::new);
            }
            _ => return Ok(None),
        };
        let is_for_it = |decoder: &Arc<Decoder>| {
            decoder.layout.iter().any(|it| Arc::ptr_eq(it, layout) || it == layout)
        };
        if !self.of_last_layout.as_ref().is_some_and(is_for_it) {
            self.of_last_layout = Some(self.writer.formats.decoder_for(layout)?);
        }
        Ok(self.of_last_layout.clone())
    }

    /// For a payload of an input that has no decoder of its own. JSON needs no registry.
    pub fn of_payload(
        &mut self,
        index: usize,
        header: Option<Header>,
        text: &[u8],
    ) -> Result<Option<Arc<Decoder>>, Cause> {
        let stream = self.inputs.stream(index);
        let formats = &self.writer.readers_of(stream).formats;
        let needs_header = || {
            stream.is_some()
                && matches!(formats.format(), Ok(Some(Format::Avro | Format::Protobuf)))
        };
        let id = match header {
            None if !needs_header() => return Ok(None),
            None if begins_as_json(text) => return Ok(None),
            Some(_) if begins_as_json(text) && !may_be_avro(text) => return Ok(None),
            None => {
                return Err(Cause::new(
                    "the record has no registry's header; for bare records, set schema_file",
                ));
            }
            Some(header) => formats.schema_id(header)?,
        };
        if let Some(decoder) = formats.registered(&id) {
            return decoder.map(Some);
        } else if self.strangers.len() >= STRANGERS_PER_BATCH + STRANGERS_PER_RECORD {
            return Err(Cause::new(format!(
                "the record names over {STRANGERS_PER_RECORD} unknown schemas"
            )));
        }
        let cause = Cause::new("the registry does not know the record's schema").with_detail(&id);
        self.strangers.insert((stream.map(str::to_owned), id));
        Err(cause)
    }

    /// The input's decoder and its bytes, if it is one record that is not JSON text.
    pub fn only_record(&mut self, index: usize) -> Option<(Arc<Decoder>, Bytes)> {
        let (decoder, data) = (self.of_input(index).ok()?, self.inputs.data(index));
        let Ok([Payload { text: Ok(text), header, .. }]) =
            <[_; 1]>::try_from(payloads(decoder.as_deref(), data))
        else {
            return None;
        };
        let decoder = decoder.or_else(|| self.of_payload(index, header, &text).ok()?)?;
        Some((decoder, text))
    }
}

/// `decoder` is the input's own.
pub fn payloads(decoder: Option<&Decoder>, data: &Bytes) -> Vec<Payload> {
    let mut payloads = Vec::new();
    match decoder {
        None => unwrap_record(data, &mut payloads),
        Some(decoder) if decoder.layout.is_some() => payloads.push(Payload::whole(data)),
        Some(decoder) => {
            unwrap_bare_record(data, &mut payloads);
            let rows_of = |payload: Payload| match payload
                .text
                .as_ref()
                .ok()
                .and_then(|it| decoder.rows_in(it))
            {
                Some(Ok(rows)) => {
                    let partition_key = &payload.partition_key;
                    Vec::from_iter(rows.iter().map(|row| Payload {
                        partition_key: partition_key.clone(),
                        ..Payload::whole(row)
                    }))
                }
                Some(Err(cause)) => vec![Payload { text: Err(cause), ..payload }],
                None => vec![payload],
            };
            return payloads.into_iter().flat_map(rows_of).collect();
        }
    }
    payloads
}

fn begins_as_json(text: &[u8]) -> bool {
    let is_text = |text: &str| {
        !text.bytes().any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace())
    };
    let start = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).trim_ascii_start();
    matches!(start, [b'{' | b'[', ..]) && str::from_utf8(text).is_ok_and(is_text)
}

/// For text that begins as JSON does. In Avro `{` is -62, `[` is -46 and a space is a length of 16.
fn may_be_avro(text: &[u8]) -> bool {
    match text {
        [length, string @ ..] if length.is_ascii_whitespace() => {
            usize::from(length / 2) == string.len() || !text.trim_ascii_end().ends_with(b"}")
        }
        _ => memmem::find(text, b"\":").is_none() && !text.trim_ascii_end().ends_with(b"}"),
    }
}

impl Writer {
    /// Returns those that their registry does not know. One that cannot be asked is a failure.
    pub(super) async fn fetch_schemas(&self, wanted: Vec<Wanted>) -> Result<Vec<Wanted>> {
        let lookups = wanted.into_iter().map(|(stream, id)| async move {
            let registry = self
                .registry
                .as_ref()
                .ok_or_else(|| Error::config(format!("no registry is at hand to ask for {id}")))?;
            let Some(schema) = registry.schema(&id).await? else { return Ok(Some((stream, id))) };
            self.readers_of(stream.as_deref()).formats.add_registered(id, &schema);
            Ok::<_, Error>(None)
        });
        let unknown: Vec<_> = stream::iter(Vec::from_iter(lookups))
            .buffered(CONCURRENT_LOOKUPS)
            .try_collect()
            .await?;
        Ok(unknown.into_iter().flatten().collect())
    }
}
