//! Slicing a batch and splicing a change file give just what doing without gives.

use std::collections::BTreeMap;
use std::sync::Arc;

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tidemark_committer::Committer;
use tidemark_config::Config;
use tidemark_lake::Thresholds;
use tidemark_receipts::Source;
use tidemark_writer::{Secret, Writer};

use crate::any_record::{file_named, letters, rows_of, without_arrival};

const ENTRIES: [&str; 11] = [
    "name = 'a.b'",
    "name = 'a.b'\npartition_by = 'kind'",
    "name = 'a.b'\nschema = 'fixed'",
    "name = 'a.${kind}'\nredact.text = 'mask'",
    "name = 'a.b'\ntransform = 'select(.id % 3 > 0) | .half = .id / 2'",
    "name = 'a.${kind}'\ntransform = '., (.kind = \"copy\" | .strict = .second)'",
    "name = 'a.b'\ntransform = 'select(.kind == \"x\")'\n[[table]]\nname = 'a.${kind}'",
    "name = 'a.${kind}'\n[[table]]\nname = 'a.x'\ntransform = 'select(.id % 2 == 0)'",
    "name = 'a.b'\nkey = 'id'\ndelete_when = '.kind == \"z\"'",
    "name = 'a.b'\ndedupe = { key = ['id'], within = '1h' }",
    "name = 'a.b'\nenvelope = 'debezium'\nkey = 'id'",
];

/// `oddness` is how often a record has something that its table has not seen, or cannot take.
fn record(random: &mut ChaCha8Rng, id: u32, oddness: f64) -> String {
    let mut pick = |usual: &str, odd: &[&str]| {
        if random.random_bool(oddness) { *odd.choose(random).unwrap() } else { usual }.to_owned()
    };
    let [kind, strict, second, text, more] = [
        pick(["x", "y", "z"][id as usize % 3], &["X", "new"]),
        pick("1", &["\"no\"", "2.5", "null"]),
        pick("1", &["\"no\""]),
        pick("\"plain\"", &["7", "\"a\\nb\"", "null"]),
        pick(
            "",
            &[",\"late\":1", ",\"late\":1.5", ",\"list\":[]", ",\"list\":[1]", ",\"id\":0", ","],
        ),
    ];
    let time = 1_700_000_000 + id;
    format!(
        r#"{{"id":{id},"at":{time},"kind":"{kind}","strict":{strict},"second":{second},"text":{text}{more}}}"#
    )
}

fn files(random: &mut ChaCha8Rng, is_debezium: bool) -> Vec<String> {
    let mut file = |number: u32, oddness| {
        let repeats_keys = number > 0 && random.random_ratio(1, 3);
        let line = |place: u32| {
            let id = if repeats_keys { random.random_range(0..200) } else { 100 * number + place };
            let (row, lsn) = (record(random, id, oddness), 100 * number + place);
            let (op, image) = if id % 7 == 6 { ("d", "before") } else { ("c", "after") };
            let source =
                format!(r#"{{"schema":"s","table":"t","lsn":{lsn},"ts_ms":1700000000000}}"#);
            match is_debezium {
                // The key changes, and so the record has two rows. A large value is left out.
                true if id % 7 == 5 => {
                    let row = row.replace("plain", "__debezium_unavailable_value");
                    let before = format!(r#"{{"id":{}}}"#, id - place % 2 * 2);
                    format!(r#"{{"before":{before},"after":{row},"op":"u","source":{source}}}"#)
                        + "\n"
                }
                true => format!(r#"{{"{image}":{row},"op":"{op}","source":{source}}}"#) + "\n",
                false => row + "\n",
            }
        };
        (0..40).map(line).collect::<String>()
    };
    vec![file(0, 0.0), file(1, 0.01), file(2, 0.05), file(3, 0.0)]
}

/// Each table's rows, watermark and files' bounds, each line's dead letters, and each file's counts.
async fn ingested(
    entries: &str,
    files: &[String],
    thresholds: Thresholds,
) -> BTreeMap<String, String> {
    let shared = "[[table]]\nevent_time = 'at'\ncolumns = { id = 'long', strict = 'long' }";
    let config = format!("[[table]]\n{entries}").replace("[[table]]", shared);
    let config = Arc::new(Config::parse(&config, "test").unwrap());
    let folder = tempfile::tempdir().unwrap();
    let lake = tidemark_local::lake(folder.path()).unwrap().with_thresholds(thresholds);
    let writer = Writer::new(lake.clone(), config.clone(), Secret::default()).unwrap();
    let (committer, mut seen) = (Committer::new(lake.clone(), config), BTreeMap::new());
    for (number, file) in files.iter().enumerate() {
        let outcome =
            writer.ingest(&file_named(&format!("{number}.jsonl"), file.clone())).await.unwrap();
        let counts = (outcome.records, outcome.rows, outcome.dropped, outcome.rescued_rows);
        seen.insert(format!("file {number}"), format!("{counts:?}"));
        committer.commit_all(&Source::Files).await.unwrap();
    }
    for name in lake.catalog().list().await.unwrap() {
        let table = lake.require_table(&name).await.unwrap();
        let rows = rows_of(&lake, &name).await.unwrap().into_iter().map(without_arrival);
        let mut rows = Vec::from_iter(rows);
        rows.sort();
        let files = table.live_files(&lake, table.metadata().current_snapshot_id()).await.unwrap();
        let data =
            files.iter().map(|live| &live.file).filter(|it| it.lower_bounds().contains_key(&1));
        let bounds = data.map(|it| format!("{} {}", it.lower_bounds()[&1], it.upper_bounds()[&1]));
        let mut bounds = Vec::from_iter(bounds);
        bounds.sort();
        seen.insert(name.to_string(), format!("{:?}", (table.watermark(), bounds, rows)));
    }
    for letter in letters(&lake).await.unwrap() {
        let about = format!("{:?}", (letter.table, letter.cause, letter.data.0));
        seen.entry(letter.source).or_default().push_str(&about);
    }
    seen
}

#[tokio::test]
async fn the_tables_do_not_depend_on_slices_or_splices() {
    for (seed, entries) in (0..33).zip(ENTRIES.iter().cycle()) {
        let random = &mut ChaCha8Rng::seed_from_u64(seed);
        let files = files(random, entries.contains("debezium"));
        let usual = Thresholds::default();
        let small =
            Thresholds { slice_bytes: random.random_range(1..600), spliced_rows: 1, ..usual };
        let expected = ingested(entries, &files, usual).await;
        assert!(
            expected.values().any(|table| table.contains(r#"\"id\":1,"#)),
            "seed {seed}: {expected:?}"
        );
        assert_eq!(ingested(entries, &files, small).await, expected, "seed {seed}: {entries}");
    }
}
