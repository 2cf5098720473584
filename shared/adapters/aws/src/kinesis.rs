//! The stream on Kinesis.

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_kinesis::Client;
use aws_sdk_kinesis::error::ProvideErrorMetadata;
use aws_sdk_kinesis::primitives::{Blob, DateTime};
use aws_sdk_kinesis::types::{self, ScalingType, ShardIteratorType, StreamMode, StreamStatus};
use jiff::{SignedDuration, Timestamp, Unit};
use tidemark_ports::{
    Context, Error, Page, Result, Shard, Start, Stream, StreamInfo, StreamRecord,
};

use crate::error::failure;
use crate::service_time::ServiceClock;

const MAX_RECORDS_PER_READ: u32 = 10_000;
const NOT_FOUND: Option<&str> = Some("ResourceNotFoundException");
const THROTTLED: &str = "ProvisionedThroughputExceededException";

pub struct KinesisStream {
    client: Client,
    starts_at: Option<Timestamp>,
}

impl KinesisStream {
    pub fn new(sdk: &SdkConfig) -> Self {
        Self { client: Client::new(sdk), starts_at: None }
    }

    /// The streams as a mapping with this starting position sees them: without older records.
    pub fn starting_at(self, starts_at: Option<Timestamp>) -> Self {
        Self { starts_at, ..self }
    }

    /// One `PutRecords` of partition keys and data. For each record: why it was refused, if it was.
    pub async fn put(
        &self,
        stream: &str,
        records: impl Iterator<Item = (&str, &[u8])>,
    ) -> Result<Vec<Option<String>>> {
        let doing = format!("putting records into {stream}");
        let entries = records.map(|(key, data)| {
            types::PutRecordsRequestEntry::builder()
                .partition_key(key)
                .data(Blob::new(data))
                .build()
        });
        let entries: Vec<_> = entries.collect::<Result<_, _>>().context(&doing)?;
        let count = entries.len();
        let request = self.client.put_records().stream_name(stream).set_records(Some(entries));
        let results = match request.send().await {
            Ok(reply) => reply.records,
            Err(error) if error.code() == NOT_FOUND => {
                return Err(Error::config(format!(
                    "there is no stream {stream} in this account and region"
                )));
            }
            Err(error) if error.code() == Some(THROTTLED) => {
                return Ok(vec![Some(THROTTLED.into()); count]);
            }
            Err(error) => return Err(failure(doing, &error)),
        };
        (results.len() == count)
            .then_some(())
            .ok_or("the reply leaves records out")
            .context(doing)?;
        let refusal = |result: types::PutRecordsResultEntry| {
            Some(format!("{}: {}", result.error_code?, result.error_message.unwrap_or_default()))
        };
        Ok(results.into_iter().map(refusal).collect())
    }

    /// `None` if the stream does not say, or does not exist.
    pub async fn max_record_bytes(&self, stream: &str) -> Result<Option<usize>> {
        let kib = self.summary(stream).await?.and_then(|(it, _)| it.max_record_size_in_kib);
        Ok(kib.map(|kib| (kib.unsigned_abs() as usize) << 10))
    }

    pub async fn ignores_partition_keys(&self, stream: &str) -> Result<bool> {
        let strategy =
            self.summary(stream).await?.and_then(|(it, _)| it.record_distribution_strategy);
        Ok(strategy == Some(types::RecordDistributionStrategy::Auto))
    }

    /// With the date of Kinesis's reply.
    async fn summary(
        &self,
        stream: &str,
    ) -> Result<Option<(types::StreamDescriptionSummary, Timestamp)>> {
        let (doing, clock) = (format!("describing stream {stream}"), ServiceClock::default());
        let request = self.client.describe_stream_summary().stream_name(stream);
        match request.customize().interceptor(clock.clone()).send().await {
            Ok(reply) => reply
                .stream_description_summary
                .zip(clock.last_date())
                .ok_or("the reply is empty, or has no Date header")
                .context(doing)
                .map(Some),
            Err(error) if error.code() == NOT_FOUND => Ok(None),
            Err(error) => Err(failure(doing, &error)),
        }
    }
}

/// Kinesis counts milliseconds, and sends them as seconds in floating point.
fn timestamp(time: DateTime) -> Result<Timestamp> {
    Timestamp::from_nanosecond(time.as_nanos())
        .and_then(|time| time.round(Unit::Millisecond))
        .context("reading a time from Kinesis")
}

fn shard(shard: types::Shard) -> Shard {
    let end = shard.sequence_number_range.and_then(|range| range.ending_sequence_number);
    Shard {
        id: shard.shard_id,
        parents: shard.parent_shard_id.into_iter().chain(shard.adjacent_parent_shard_id).collect(),
        closed: end.is_some(),
    }
}

fn record(record: types::Record) -> Result<StreamRecord> {
    let arrival = record.approximate_arrival_timestamp.ok_or("it has no arrival time");
    Ok(StreamRecord {
        arrived_at: timestamp(arrival.context("reading a record from Kinesis")?)?,
        sequence: record.sequence_number.try_into()?,
        partition_key: record.partition_key,
        data: record.data.into_inner().into(),
    })
}

#[async_trait]
impl Stream for KinesisStream {
    async fn describe(&self, stream: &str) -> Result<Option<StreamInfo>> {
        let Some((summary, described_at)) = self.summary(stream).await? else { return Ok(None) };
        let mode = summary.stream_mode_details.map(|details| details.stream_mode);
        Ok(Some(StreamInfo {
            created_at: timestamp(summary.stream_creation_timestamp)?,
            described_at,
            retention: SignedDuration::from_hours(summary.retention_period_hours.into()),
            open_shards: summary.open_shard_count.unsigned_abs(),
            can_be_scaled: mode == Some(StreamMode::Provisioned)
                && summary.stream_status == StreamStatus::Active,
        }))
    }

    async fn shards(&self, stream: &str) -> Result<Vec<Shard>> {
        let mut shards = Vec::new();
        let mut request = self.client.list_shards().stream_name(stream);
        loop {
            let page = request.send().await;
            let page =
                page.map_err(|error| failure(format!("listing {stream}'s shards"), &error))?;
            shards.extend(page.shards.into_iter().flatten().map(shard));
            match page.next_token {
                // Kinesis refuses a stream name beside a token.
                Some(token) => request = self.client.list_shards().next_token(token),
                None => return Ok(shards),
            }
        }
    }

    async fn seek(&self, stream: &str, shard: &str, start: &Start) -> Result<String> {
        let doing = format!("seeking in {shard} of {stream}");
        let request = self.client.get_shard_iterator().stream_name(stream).shard_id(shard);
        let start = match (start, self.starts_at) {
            (Start::Oldest, Some(first)) => Start::ArrivedAt(first),
            (Start::ArrivedAt(time), Some(first)) => Start::ArrivedAt(first.max(*time)),
            _ => start.clone(),
        };
        let request = match start {
            Start::Oldest => request.shard_iterator_type(ShardIteratorType::TrimHorizon),
            Start::After(sequence) => request
                .shard_iterator_type(ShardIteratorType::AfterSequenceNumber)
                .starting_sequence_number(sequence.to_string()),
            Start::ArrivedAt(time) => request
                .shard_iterator_type(ShardIteratorType::AtTimestamp)
                .timestamp(DateTime::from_millis(time.as_millisecond())),
        };
        let reply = request.send().await.map_err(|error| failure(&doing, &error))?;
        reply.shard_iterator.ok_or("the reply has no iterator").context(doing)
    }

    async fn read(&self, iterator: &str, max_records: u32) -> Result<Page> {
        let doing = "reading from Kinesis";
        let limit = max_records.clamp(1, MAX_RECORDS_PER_READ).cast_signed();
        let reply = self.client.get_records().shard_iterator(iterator).limit(limit).send().await;
        let reply = reply.map_err(|error| failure(doing, &error))?;
        // Zero moves the watermark, so it is never assumed of an open shard.
        let behind =
            reply.millis_behind_latest.or(reply.next_shard_iterator.is_none().then_some(0));
        let behind = behind.ok_or("the reply has no MillisBehindLatest").context(doing)?;
        Ok(Page {
            records: reply.records.into_iter().map(record).collect::<Result<_>>()?,
            next: reply.next_shard_iterator,
            behind: SignedDuration::from_millis(behind),
        })
    }

    async fn set_shard_count(&self, stream: &str, count: u32) -> Result<()> {
        let doing = format!("scaling {stream} to {count} shards");
        let request = self.client.update_shard_count().stream_name(stream);
        let request = request.target_shard_count(count.try_into().context(&doing)?);
        let reply = request.scaling_type(ScalingType::UniformScaling).send().await;
        reply.map(drop).map_err(|error| failure(doing, &error))
    }
}
