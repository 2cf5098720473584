//! Each shortcut for speed gives just what the general way gives.

use std::num::NonZero;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use jiff::Timestamp;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tidemark_committer::Committer;
use tidemark_config::Config;
use tidemark_receipts::Source;
use tidemark_records::{Documents, RowBuilder, TimeReader, evolve_schema};
use tidemark_writer::{Secret, Writer};

use crate::any_record::{dead_letters, file_named, record, rows, without_arrival};

const NOW: Timestamp = Timestamp::UNIX_EPOCH;

fn config(settings: &str) -> Config {
    Config::parse(&format!("[[table]]\nname = 'a.b'\n{settings}"), "test").unwrap()
}

fn text_of(random: &mut ChaCha8Rng, letters: &[u8], most: usize) -> String {
    (0..random.random_range(1..=most))
        .map(|_| char::from(*letters.choose(random).unwrap()))
        .collect()
}

#[test]
fn a_number_is_valid_and_has_its_value_just_as_for_the_libraries() {
    let (random, config) = (&mut ChaCha8Rng::seed_from_u64(1), config(""));
    let mut documents = Documents::for_batch(0);
    let first = documents.parse_one(br#"{"long":1,"double":1.5}"#).unwrap();
    let schema =
        evolve_schema(None, &config.tables[0], [documents.get(first)].into_iter()).unwrap();
    let (mut builder, mut valid) =
        (RowBuilder::new(&schema, &config.tables[0]).unwrap(), Vec::new());
    for _ in 0..30_000 {
        let most = *[4, 10, 18].choose(random).unwrap();
        let number = text_of(random, b"00123456789012345678901234567890123456789..--e+/:", most);
        let record = format!(r#"{{"long":{number},"double":{number},"after_the_numbers":null}}"#);
        let is_valid = serde_json::from_str::<serde::de::IgnoredAny>(&record).is_ok();
        let parsed = documents.parse_one(record.as_bytes());
        assert_eq!(parsed.is_ok(), is_valid, "{number}");
        parsed.into_iter().for_each(|id| builder.push(documents.get(id), NOW).unwrap());
        valid.extend(is_valid.then_some(number));
    }
    let rows = builder.finish().unwrap().0;
    let longs = rows["long"].as_primitive::<Int64Type>().iter();
    let doubles = rows["double"].as_primitive::<Float64Type>().iter();
    for ((number, long), double) in valid.iter().zip(longs).zip(doubles) {
        if number.len() <= 15 && !number.contains('e') {
            assert_eq!(double.map(f64::to_bits), number.parse().ok().map(f64::to_bits), "{number}");
            let is_whole = double.unwrap().fract() == 0.0;
            assert_eq!(long, is_whole.then_some(double.unwrap() as i64), "{number}");
        }
    }
}

#[test]
fn a_plain_time_is_read_as_the_general_parser_reads_it() {
    let random = &mut ChaCha8Rng::seed_from_u64(1);
    for settings in ["", "timezone = 'Europe/Berlin'"] {
        let times = TimeReader::new(&config(settings).tables[0]);
        for _ in 0..5_000 {
            let year = [0, 1, 1900, 1969, 1970, 2024, 2026, 9999].choose(random).unwrap();
            let [month, day, hour, minute, second] =
                [14, 33, 25, 61, 62].map(|end| random.random_range(0..end));
            let middle = ["T", " "].choose(random).unwrap();
            let end = ["", "Z", ".", ".5", ".123456Z", ".123456789", ".1234567891Z", "+02:00"]
                .choose(random)
                .unwrap();
            let time = format!(
                "{year:04}-{month:02}-{day:02}{middle}{hour:02}:{minute:02}:{second:02}{end}"
            );
            // The shortcut takes no white space.
            assert_eq!(times.instant(&time), times.instant(&format!(" {time}")), "{time}");
        }
    }
}

#[test]
fn any_text_gives_the_same_row_or_fault_whether_or_not_its_keys_are_expected() {
    let config =
        config("columns = { strict = 'list<long>', b = 'json', userId = 'decimal(38,4)' }");
    let entry = &config.tables[0];
    for seed in 0..200 {
        let random = &mut ChaCha8Rng::seed_from_u64(seed);
        let records: Vec<String> = (0..30).map(|id| record(random, id, "[1]")).collect();
        let mut documents = Documents::default();
        let ids =
            records[..10].iter().map(|record| documents.parse_one(record.as_bytes()).unwrap());
        let ids: Vec<_> = ids.collect();
        let schema = evolve_schema(None, entry, ids.iter().map(|id| documents.get(*id))).unwrap();
        let mut ways = [Documents::for_batch(0), documents]
            .map(|it| (it, RowBuilder::new(&schema, entry).unwrap()));
        for record in records.iter().flat_map(|record| [record; 3]) {
            let mut text = record.replace(r#","strict":[1]"#, "").into_bytes();
            let place = *[random.random_range(1..text.len()), text.len() - 1, text.len()]
                .choose(random)
                .unwrap();
            match random.random_range(0..6) {
                0 => text.insert(place, *b" \t,:}{\"\\0x\xFF".choose(random).unwrap()),
                1 => _ = text.remove(place.min(text.len() - 1)),
                _ => {}
            }
            let [expecting, plain] = ways.each_mut().map(|(documents, builder)| {
                let parsed = documents.parse_one(&text);
                format!("{:?}", parsed.and_then(|id| builder.push(documents.get(id), NOW)))
            });
            assert_eq!(expecting, plain, "{}", text.escape_ascii());
        }
        let [expecting, plain] = ways.map(|(_, builder)| builder.finish().unwrap());
        assert_eq!(expecting, plain, "seed {seed}");
    }
}

/// The rows of `a.b` without their arrival times, the dead letters, and the watermark.
pub async fn ingested(
    config: Config,
    cores: Option<usize>,
    files: &[String],
) -> (Vec<String>, Vec<Vec<u8>>, Option<Timestamp>) {
    let (folder, config) = (tempfile::tempdir().unwrap(), Arc::new(config));
    let lake = tidemark_local::lake(folder.path()).unwrap();
    let mut writer = Writer::new(lake.clone(), config.clone(), Secret::default()).unwrap();
    if let Some(cores) = cores.and_then(NonZero::new) {
        writer = writer.with_cores(cores);
    }
    for file in files {
        writer.ingest(&file_named("records.jsonl", file.clone())).await.unwrap();
    }
    Committer::new(lake.clone(), config).commit_all(&Source::Files).await.unwrap();
    let mut rows: Vec<String> =
        rows(&lake).await.unwrap().into_iter().map(without_arrival).collect();
    rows.sort();
    let table = lake.require_table(&"a.b".parse().unwrap()).await.unwrap();
    (rows, dead_letters(&lake).await.unwrap(), table.watermark())
}

#[tokio::test]
async fn a_batch_of_one_table_gives_what_it_gives_beside_a_second_table() {
    let files = [
        r#"{"n":1,"at":{"time":"2020-01-01T00:00:00Z"},"messageType":"m"}"#,
        r#"{"n":2,"AT":{"Time":1600000000}}"#,
        r#"{"n":"drift","at":{"time":"2021-01-01 00:00:00.1234567"}}"#,
        r#"{"n":4,"at":{"time":null}}"#,
        r#"{"n":5,"at":{"time":"2020-01-02"}}{"n":6,"at":{"time":"2020-01-03"}}"#,
        r#"{"n":7,"at":{"time":"2020-01-04"},"logEvents":[{"message":"text"}]}"#,
        r#"{"messageType":"CONTROL_MESSAGE","at":{"time":"2020-01-05"},"logEvents":[{"message":""}]}"#,
    ]
    .map(str::to_owned);
    let alone = "event_time = 'at.time'";
    let beside = format!("{alone}\n[[table]]\nname = 'a.none'\ntransform = 'empty'");
    let first = ingested(config(alone), None, &files).await;
    assert_eq!((first.0.len(), first.1.len()), (6, 1));
    assert_eq!(first, ingested(config(&beside), None, &files).await);
}

#[tokio::test]
async fn keys_past_those_that_a_batch_numbers_reach_their_columns_too() {
    let ids = Vec::from_iter((0..9000).map(|id| format!(r#""id{id}":null"#))).join(",");
    let file = format!(r#"{{"n":1,{ids}}}"#) + "\n" + r#"{"n":2,"late":{"q\"":3},"secret":4}"#;
    let (rows, ..) = ingested(config("redact.secret = 'drop'"), None, &[file]).await;
    assert!(
        rows[1].starts_with(r#"{"n":2,"late":{"q\"":3},"#) && !rows[1].contains("secret"),
        "{rows:?}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn many_cores_give_the_table_that_one_gives() {
    // Blank lines end a part as well as records do, and are quicker to read.
    let parts = [
        r#"{"n":1}"#,
        r#"{"n":2,"list":[1]}"#,
        r#"{"n":3,"list":[]}"#,
        r#"{"n":4,"list":[1],"x":1}"#,
        r#"{"n":5,"x":1.5}"#,
        "oops",
    ];
    // The second and the fourth part are slow, so that those after them run ahead.
    let slow = |part: &&str| if part.contains("[1]") { 40_000 } else { 1 };
    let file: String = parts
        .iter()
        .map(|part| format!("{part}\n").repeat(slow(part)) + &"\n".repeat(200_000 - slow(part)))
        .collect();
    let (files, settings) = ([file], "event_time = 'n'");
    let one = ingested(config(settings), None, &files).await;
    assert_eq!((one.0.len(), one.1.len()), (80_003, 1));
    assert!(one == ingested(config(settings), Some(4), &files).await);
}
