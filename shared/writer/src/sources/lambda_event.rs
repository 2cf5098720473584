use std::collections::BTreeMap;

use aws_lambda_events::kinesis::{KinesisEvent, KinesisEventRecord};
use jiff::Timestamp;
use tidemark_ports::{Context, Error, Result, StreamRecord};

use crate::{Outcome, Writer};

impl Writer {
    /// The writer function's handler. An error fails the whole batch, and Lambda sends it again.
    pub async fn handle(&self, event: KinesisEvent) -> Result<Outcome> {
        // Lambda sends one shard at a time, but an event made by hand may hold several.
        let mut by_shard: BTreeMap<(String, String), Vec<StreamRecord>> = BTreeMap::new();
        for record in event.records {
            by_shard.entry(stream_and_shard(&record)?).or_default().push(stream_record(record)?);
        }
        let mut outcome = Outcome::default();
        for ((stream, shard), mut records) in by_shard {
            records.sort_by(|a, b| a.sequence.cmp(&b.sequence));
            let key = self.identify(&stream, &shard, &records).await?;
            outcome.add(&self.shard(&stream, key)?.write(&records).await?);
        }
        outcome.warn();
        Ok(outcome)
    }
}

fn stream_and_shard(record: &KinesisEventRecord) -> Result<(String, String)> {
    // A consumer's ARN goes on after the stream's name.
    let stream = record
        .event_source_arn
        .as_deref()
        .and_then(|arn| arn.split_once(":stream/")?.1.split('/').next());
    let shard = record.event_id.as_deref().and_then(|id| id.split(':').next());
    stream.zip(shard).map(|(stream, shard)| (stream.to_owned(), shard.to_owned())).ok_or_else(|| {
        Error::config(
            "this is not a Kinesis event: each record needs an eventID such as \"shardId-000000000000:1\" \
             and an eventSourceARN that ends in \":stream/NAME\"",
        )
    })
}

fn stream_record(record: KinesisEventRecord) -> Result<StreamRecord> {
    // The event has seconds as a float, which is exact to the millisecond and not beyond.
    let millis =
        (record.kinesis.approximate_arrival_timestamp.timestamp_micros() + 500).div_euclid(1000);
    Ok(StreamRecord {
        sequence: record.kinesis.sequence_number.try_into()?,
        arrived_at: Timestamp::from_millisecond(millis)
            .context("reading approximateArrivalTimestamp")?,
        data: record.kinesis.data.0.into(),
    })
}
