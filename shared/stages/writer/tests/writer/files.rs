//! What a file gives: when it is saved again, and when its dead letters are replayed.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::json;
use tempfile::TempDir;
use tidemark_committer::Committer;
use tidemark_config::Config;
use tidemark_lake::base64::Base64;
use tidemark_lake::{Lake, NO_WATERMARK, Table};
use tidemark_receipts::{DeadLetter, Source};
use tidemark_writer::{Outcome, Secret, Writer};

use crate::any_record::file_named;

/// A lake with the table `a.b`.
struct Site {
    lake: Lake,
    config: Arc<Config>,
    _folder: TempDir,
}

fn config(settings: &str) -> Arc<Config> {
    Config::parse(&format!("[[table]]\nname = 'a.b'\n{settings}"), "test").unwrap().into()
}

impl Site {
    fn new(settings: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let lake = tidemark_local::lake(folder.path()).unwrap();
        Self { lake, config: config(settings), _folder: folder }
    }

    fn writer(&self) -> Writer {
        Writer::new(self.lake.clone(), self.config.clone(), Secret::default()).unwrap()
    }

    async fn ingest(&self, text: &str) -> Outcome {
        self.writer().ingest(&file_named("records.jsonl", text)).await.unwrap()
    }

    async fn take_from_a_stream(&self, record: &str) {
        let event = json!({ "Records": [{
            "eventID": "shardId-000000000000:1",
            "eventSourceARN": "arn:aws:kinesis:us-east-1:123456789012:stream/events",
            "kinesis": {
                "sequenceNumber": "1",
                "approximateArrivalTimestamp": 1_700_000_000,
                "data": Base64::from(record.as_bytes().to_vec()),
            },
        }]});
        let event = serde_json::from_str(&event.to_string()).unwrap();
        self.writer().handle(event).await.unwrap();
    }

    /// Mends the event time, replays, and commits.
    async fn replay(&mut self) -> (u64, Table) {
        self.config = config("event_time = 'at'");
        let outcome = self.writer().replay(&|_, _| true).await.unwrap();
        let committer = Committer::new(self.lake.clone(), self.config.clone());
        committer.commit_all(&Source::Replays).await.unwrap();
        (outcome.rows, self.lake.require_table(&"a.b".parse().unwrap()).await.unwrap())
    }
}

#[tokio::test]
async fn a_record_is_dropped_only_if_no_entry_makes_anything_of_it() {
    let site = Site::new(
        "transform = 'select(.n == 1)'\n[[table]]\nname = 'a.c'\ntransform = 'select(.n - 1 == 1)'",
    );
    let outcome = site.ingest("{\"n\":1}\n{\"n\":2}\n{\"n\":3}\n{\"n\":\"bad\"}\n").await;
    assert_eq!((outcome.rows, outcome.dead_letters, outcome.dropped), (2, 1, 1));
}

#[tokio::test]
async fn a_file_saved_with_other_line_endings_adds_only_its_new_lines() {
    let file = |count: u32, ending: &str| -> String {
        (0..count).map(|n| format!("{{\"n\":{n}}}{ending}")).collect()
    };
    for [first, other] in [["\n", "\r\n"], ["\r\n", "\n"]] {
        let (site, mut added) = (Site::new(""), Vec::new());
        for (count, ending) in [(2, first), (2, other), (3, other), (3, other), (4, first)] {
            added.push(site.ingest(&file(count, ending)).await.records);
        }
        assert_eq!(added, [2, 0, 1, 0, 1], "{first:?}");
    }
}

#[tokio::test]
async fn a_copy_that_ends_in_more_blank_lines_adds_nothing() {
    let site = Site::new("");
    site.ingest("{\"n\":1}\n{\"n\":2}").await;
    for (end, added) in [("\r\n\r\n", 0), ("\r\n\r\n{\"n\":3}", 3)] {
        let copy = file_named("copy.jsonl", format!("{{\"n\":1}}\r\n{{\"n\":2}}{end}"));
        assert_eq!(site.writer().ingest(&copy).await.unwrap().records, added);
    }
}

#[tokio::test]
async fn the_line_endings_at_a_files_end_do_not_make_it_another_file() {
    let many = "\r\n".repeat(100);
    let shapes = [
        ("records.jsonl", "{\"n\":1}\n{\"n\":2}", Some("{\"n\":3}")),
        ("records.jsonl", "{\"n\":1}\nbad", Some("{\"n\":3}")),
        ("records.csv", "n,m\n1,1\n2,2", Some("3,3")),
        ("records.json", "[\n{\"n\":1},\n{\"n\":2}\n]", None),
    ];
    for (name, text, more) in shapes {
        for first in ["\n", "\n\n", "\r\n", &"\n".repeat(40), &many] {
            let site = Site::new("");
            let writer = site.writer();
            let added = async |name: &str, text: String| {
                writer.ingest(&file_named(name, text)).await.unwrap().records
            };
            assert_eq!(added(name, format!("{text}{first}")).await, 2);
            for end in ["", "\n", "\r\n\r\n"] {
                let copy = format!("copy of {name}");
                assert_eq!(added(&copy, format!("{text}{end}")).await, 0, "{name} {first:?}");
            }
            // The new record may end before the first file did.
            for expected in [1, 0].into_iter().filter(|_| more.is_some()) {
                let grown = format!("{text}\n{}\n", more.unwrap());
                assert_eq!(added(name, grown).await, expected, "{name} {first:?}");
            }
        }
    }
}

#[tokio::test]
async fn a_file_whose_last_record_is_longer_is_another_file() {
    let site = Site::new("");
    for text in ["n,m\n1,a\n2,b\n", "n,m\n1,a\n2,b ", "n,m\n1,a\n2,bc\n"] {
        let file = file_named(&format!("{}.csv", text.len()), text);
        assert_eq!(site.writer().ingest(&file).await.unwrap().records, 2, "{text:?}");
    }
}

const MISTYPED: &str = "event_time = 'ta'";
const EARLIER: &str = r#"{"at":"2020-01-01T00:00:00Z"}"#;
const LATER: &str = r#"{"at":"2020-01-02T00:00:00Z"}"#;

#[tokio::test]
async fn a_replay_of_files_moves_the_watermark_once() {
    let mut site = Site::new(MISTYPED);
    site.ingest(LATER).await;
    site.ingest(EARLIER).await;
    for added in [2, 0] {
        let (rows, table) = site.replay().await;
        let later: Timestamp = "2020-01-02T00:00:00Z".parse().unwrap();
        assert_eq!((rows, table.watermark(), table.history().len()), (added, Some(later), 1));
    }
}

#[tokio::test]
async fn a_replay_of_a_streams_records_moves_no_watermark() {
    let mut site = Site::new(MISTYPED);
    site.take_from_a_stream(LATER).await;
    let (rows, table) = site.replay().await;
    assert_eq!((rows, table.watermark().unwrap_or(NO_WATERMARK)), (1, NO_WATERMARK));
}

#[tokio::test]
async fn a_replay_of_a_file_leaves_the_watermark_to_a_stream_that_feeds_the_table() {
    let mut site = Site::new(MISTYPED);
    site.ingest(LATER).await;
    site.config = config("event_time = 'at'");
    site.take_from_a_stream(EARLIER).await;
    let (rows, table) = site.replay().await;
    assert_eq!((rows, table.watermark().unwrap_or(NO_WATERMARK)), (1, NO_WATERMARK));
}

#[test]
fn only_the_letter_of_a_shards_record_is_of_a_stream() {
    for (source, stream) in [
        ("orders/shardId-000000000001/4959", Some("orders")),
        ("/data/2026/12:7", None),
        ("standard input:7", None),
        ("/docs/2026", None),
        ("s3://docs/2026", None),
    ] {
        let time = Timestamp::UNIX_EPOCH;
        let json = json!({ "cause": "", "source": source, "arrived_at": time, "data_base64": "" });
        let letter: DeadLetter = serde_json::from_str(&json.to_string()).unwrap();
        assert_eq!(letter.stream(), stream, "{source}");
    }
}

#[tokio::test]
async fn the_parts_of_a_file_share_one_data_file_for_each_partition() {
    let (site, megabyte) = (Site::new("partition_by = 'k'"), " ".repeat(1 << 20));
    let text =
        String::from_iter((0..36).map(|n| format!("{{\"n\":{n},\"k\":{}}}{megabyte}\n", n % 2)));
    assert_eq!(site.ingest(&text).await.rows, 36);
    let table = site.lake.require_table(&"a.b".parse().unwrap()).await.unwrap();
    let folder = format!("{}/data/", table.metadata().location());
    assert_eq!(site.lake.store().walk(&folder, None, 100).await.unwrap().len(), 2);
}

#[test]
fn records_are_whole_wherever_the_ranges_of_a_file_end() {
    let line = |length: usize| format!("{{\"a\":\"{}\"}}\n", "x".repeat(length - 9));
    // The first range is 256 KiB, and none is over 4 MiB unless a record needs that.
    for first in [20, (256 << 10) - 1, 256 << 10, (256 << 10) + 1, 300 << 10] {
        let lines = [first, 100, 700 << 10, 9, 9 << 20, 50].map(line);
        let text = lines.concat();
        for text in [&text, text.trim_end()] {
            let records = file_named("records.jsonl", text).each_record().unwrap();
            let records = records.map(|record| record.unwrap().data);
            assert!(records.eq(lines.iter().map(|line| line.trim_end())), "{first}");
        }
    }
}
