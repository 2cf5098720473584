//! A change's `_source` is written only where something looks at it, and that changes no result.

use jiff::Timestamp;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::json;
use tidemark_config::Config;
use tidemark_records::erasure::Erasures;
use tidemark_writer::{PastRecord, Secret, Writer};

use crate::quick_ways::ingested;

fn config(settings: &str) -> Config {
    let entry = format!("[[table]]\nenvelope = 'debezium'\n{settings}");
    Config::parse(&entry, "test").unwrap()
}

fn change(op: &str, table: Option<&str>, lsn: u64, [old_id, id]: [u64; 2]) -> String {
    let source = json!({"db": "d", "schema": "s", "table": table, "lsn": lsn, "ts_ms": 1000 + lsn});
    let (before, after) = (json!({"id": old_id}), json!({"id": id, "at": lsn}));
    json!({"op": op, "before": before, "after": after, "source": source}).to_string() + "\n"
}

#[tokio::test]
async fn rows_are_the_same_as_behind_a_transform_that_sees_their_source() {
    let entries = [
        "name = 'a.b'\nkey = 'id'",
        "name = 'a.b'\nkey = []",
        "name = 'a.${_source.table}'\nkey = 'id'",
        "name = 'a.${_SOURCE.Table}'\nkey = 'id'\nredact = { at = 'mask' }",
    ];
    for (seed, entry) in (0..).zip(entries) {
        let random = &mut ChaCha8Rng::seed_from_u64(seed);
        let changes = (1..300).map(|lsn| {
            let op = ["r", "c", "c", "u", "u", "d"].choose(random).unwrap();
            let table = [Some("b"), Some("b"), Some("c"), None].choose(random).unwrap();
            change(op, *table, lsn, [(); 2].map(|()| random.random_range(0..40)))
        });
        let files = [changes.collect()];
        let (rows, letters, _) = ingested(config(entry), None, &files).await;
        let seen = ingested(config(&format!("{entry}\ntransform = '.'")), None, &files).await;
        assert!(rows.len() > 10, "{entry}");
        assert_eq!((rows, letters), (seen.0, seen.1), "{entry}");
    }
}

#[tokio::test]
async fn rows_that_were_erased_by_their_source_stay_out_when_the_stream_is_read_again() {
    let folder = tempfile::tempdir().unwrap();
    let (lake, table) = (tidemark_local::lake(folder.path()).unwrap(), "a.b".parse().unwrap());
    let writer = Writer::new(lake, config("name = 'a.b'\nkey = 'id'").into(), Secret::default());
    let mut erasures = Erasures::new("salt".into());
    erasures.add((&"_source.table".parse().unwrap(), "c"), None, Timestamp::UNIX_EPOCH, None);
    let records = [(1, "b"), (2, "c"), (3, "b")].map(|(id, source)| PastRecord {
        source: id.to_string(),
        arrived_at: Timestamp::UNIX_EPOCH,
        partition_key: None,
        data: change("c", Some(source), id, [id; 2]).into(),
        layout: None,
    });
    let rewritten = writer.unwrap().rewrite(("s", &table), &records, &erasures.of(&table)).await;
    let outcome = rewritten.unwrap().outcome;
    assert_eq!((outcome.rows, outcome.dropped), (2, 1));
}
