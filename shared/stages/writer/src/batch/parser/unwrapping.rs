//! From one input to the JSON values in it.

use std::sync::Arc;

use tidemark_config::Envelope;
use tidemark_formats::Decoder;
use tidemark_records::limits::MAX_INNER_RECORDS;
use tidemark_records::{Cause, DocumentId, Header, Payload, is_bare_object, log_events};

use super::{Budget, MAX_RECORD_GROWTH_BYTES, Original, Parser, Record, Scratch};
use crate::batch::decoding::payloads;

/// Each log event repeats its group's names, so events can be far larger than their record.
const MAX_LOG_EVENT_BYTES: usize = 48 << 20;

impl Parser<'_> {
    pub(super) fn add_input(&mut self, scratch: &mut Scratch) {
        let data = self.inputs.data(self.taken);
        // Debezium Server sends a tombstone as an empty record.
        if data.is_empty()
            && self.entries.iter().all(|entry| entry.config.envelope == Some(Envelope::Debezium))
        {
            self.dropped += 1;
            return;
        }
        let mut budget = Budget {
            text_bytes: self.documents.text_bytes(),
            values: self.documents.count(),
            slow_failures: self.slow_failures,
            log_room: MAX_LOG_EVENT_BYTES,
            values_room: MAX_INNER_RECORDS,
        };
        let decoder = match self.decoders.of_input(self.taken) {
            Ok(None) if is_bare_object(data) => {
                return self.add_text(Ok(data), Original::Input, &mut budget, scratch);
            }
            Ok(decoder) => decoder,
            Err(cause) => return self.add_text(Err(cause), Original::Input, &mut budget, scratch),
        };
        let (payloads, mut json) =
            (payloads(decoder.as_deref(), data), std::mem::take(&mut scratch.json));
        self.dropped += u64::from(payloads.is_empty());
        for Payload { original, text, header, partition_key } in payloads {
            scratch.partition_key = partition_key;
            let text = text.as_deref().map_err(Cause::clone).and_then(|text| {
                if self.documents.text_bytes() - budget.text_bytes > MAX_RECORD_GROWTH_BYTES {
                    return Err(Cause::new(
                        "the record's other parts have decoded to more than 96 MiB",
                    ));
                }
                self.decode(decoder.clone(), (header, text), &mut json, scratch)
            });
            self.add_text(text, Original::Bytes(original), &mut budget, scratch);
            (scratch.is_decoded, scratch.typing) = (false, None);
        }
        (scratch.partition_key, scratch.json) = (None, json);
    }

    /// The payload as JSON, which may then be in `json`.
    fn decode<'t>(
        &mut self,
        of_input: Option<Arc<Decoder>>,
        (header, text): (Option<Header>, &'t [u8]),
        json: &'t mut Vec<u8>,
        scratch: &mut Scratch,
    ) -> Result<&'t [u8], Cause> {
        let decoder = match of_input {
            None => self.decoders.of_payload(self.taken, header, text)?,
            own => own,
        };
        let Some(decoder) = decoder else { return Ok(text) };
        (scratch.typing, scratch.is_decoded) =
            (decoder.decode(text, header, json)?, !decoder.is_json());
        Ok(json)
    }

    fn add_text(
        &mut self,
        text: Result<&[u8], Cause>,
        original: Original,
        budget: &mut Budget,
        scratch: &mut Scratch,
    ) {
        let mut values = std::mem::take(&mut scratch.values);
        let parsed = text.and_then(|text| {
            let is_whole = self.parse(text, &mut values, &mut budget.log_room)?;
            budget.values_room = budget.values_room.checked_sub(values.len()).ok_or_else(|| {
                Cause::new(format!("the record holds more than {MAX_INNER_RECORDS} JSON values"))
            })?;
            Ok(is_whole)
        });
        match parsed {
            Ok(true) => self.add_record(values[0], original, budget, scratch),
            Ok(false) => values
                .iter()
                .for_each(|value| self.add_record(*value, Original::Part(*value), budget, scratch)),
            Err(cause) => {
                self.parsed.push(Record {
                    input: self.taken,
                    original,
                    partition_key: scratch.partition_key.clone(),
                    decoded: None,
                });
                self.add_letter(self.parsed.len() - 1, None, None, None, cause);
            }
        }
        scratch.values = values;
    }

    /// Sets `values` to the records in the text, and says whether the text is just one record.
    fn parse(
        &mut self,
        text: &[u8],
        values: &mut Vec<DocumentId>,
        room: &mut usize,
    ) -> Result<bool, Cause> {
        values.clear();
        self.documents.parse(text, values)?;
        if values.iter().all(|value| log_events(self.documents.get(*value)).is_none()) {
            return Ok(values.len() == 1);
        }
        for value in std::mem::take(values) {
            let fit =
                |event: String| room.checked_sub(event.len()).map(|left| (*room = left, event).1);
            let Some(events) = log_events(self.documents.get(value))
                .map(|events| events.map(fit).collect::<Option<Vec<_>>>())
            else {
                values.push(value);
                continue;
            };
            let events = events
                .ok_or_else(|| Cause::new("the record's log events unpack to more than 48 MiB"))?;
            self.dropped += u64::from(events.is_empty());
            events.iter().try_for_each(|event| self.documents.parse(event.as_bytes(), values))?;
        }
        Ok(false)
    }
}
