use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use tidemark_lake::base64::Base64;
use tidemark_ports::{Error, Result, Sequence, StreamRecord};

use crate::{Outcome, Writer};

/// The parts of Lambda's event that the writer uses.
///
/// `aws_lambda_events` has this type too, but it reads a time's decimals as a count of
/// milliseconds: `.5` as 5 ms, and `.123456` as two minutes. That would falsify the watermark.
#[derive(Deserialize)]
pub struct KinesisEvent {
    #[serde(rename = "Records")]
    records: Vec<EventRecord>,
}

#[derive(Deserialize)]
struct EventRecord {
    #[serde(rename = "eventID")]
    id: String,
    #[serde(rename = "eventSourceARN")]
    source_arn: String,
    kinesis: Payload,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Payload {
    sequence_number: Sequence,
    approximate_arrival_timestamp: f64,
    partition_key: Option<String>,
    data: Base64,
}

impl Writer {
    /// The writer function's handler. An error fails the whole batch, and Lambda sends it again.
    pub async fn handle(&self, event: KinesisEvent) -> Result<Outcome> {
        // Lambda sends one shard at a time, but an event made by hand may hold several.
        let mut by_shard: BTreeMap<(String, String), Vec<StreamRecord>> = BTreeMap::new();
        let mut records = event.records.into_iter().peekable();
        while let Some(first) = records.next() {
            let (stream, shard) = first.stream_and_shard()?;
            let of_shard = by_shard.entry((stream.to_owned(), shard.to_owned())).or_default();
            of_shard.push(first.kinesis.into_record()?);
            let is_alike = |next: &EventRecord| {
                next.source_arn == first.source_arn
                    && before(&next.id, ':') == before(&first.id, ':')
            };
            while let Some(next) = records.next_if(is_alike) {
                of_shard.push(next.kinesis.into_record()?);
            }
        }
        let mut outcome = Outcome::default();
        for ((stream, shard), mut records) in by_shard {
            records.sort_by(|a, b| a.sequence.cmp(&b.sequence));
            let writer = self.reading(Some(&stream))?;
            let key = writer.identify(&stream, &shard, &records).await?;
            outcome.add(&writer.shard(&stream, key)?.write(&records).await?);
        }
        outcome.warn();
        Ok(outcome)
    }
}

impl EventRecord {
    fn stream_and_shard(&self) -> Result<(&str, &str)> {
        let not_a_stream = || {
            Error::config(
                "this is not a Kinesis event: eventSourceARN must end in \":stream/NAME\"",
            )
        };
        let (_, resource) = self.source_arn.split_once(":stream/").ok_or_else(not_a_stream)?;
        // A consumer's ARN goes on after the stream's name, and the id after the shard's.
        Ok((before(resource, '/'), before(&self.id, ':')))
    }
}

impl Payload {
    fn into_record(self) -> Result<StreamRecord> {
        // Kinesis keeps milliseconds, which a float of seconds holds only nearly.
        let millis = (self.approximate_arrival_timestamp * 1000.0).round() as i64;
        let arrived_at = Timestamp::from_millisecond(millis)
            .ok()
            .filter(|time| time.as_second().abs() < 1 << 36);
        Ok(StreamRecord {
            sequence: self.sequence_number,
            arrived_at: arrived_at.ok_or_else(|| {
                Error::config("approximateArrivalTimestamp must be in seconds since 1970")
            })?,
            partition_key: self.partition_key,
            data: self.data.0,
        })
    }
}

fn before(text: &str, end: char) -> &str {
    text.split(end).next().unwrap_or(text)
}
