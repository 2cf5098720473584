//! Ranges over text that reads as numbers and times. The end-to-end tests have typed columns.

use tidemark_indexer::{Filter, Mode, Query};

use crate::world::{World, query};

/// Each group is equal within itself, and less than the next.
async fn assert_ascending(groups: &[Vec<String>]) {
    let world = World::new().await;
    let ranked: Vec<(usize, &String)> = (0..)
        .zip(groups)
        .flat_map(|(rank, group)| group.iter().map(move |it| (rank, it)))
        .collect();
    let rows = ranked.iter().map(|(rank, value)| format!("{rank}|tide|{value}"));
    world
        .append(&rows.chain(["none|tide".into(), "word|tide|en".into()]).collect::<Vec<_>>())
        .await;
    world.sync().await;
    for (turn, (rank, value)) in ranked.iter().enumerate() {
        let mode = [Mode::Keyword, Mode::Vector][turn % 2];
        let signs =
            [("<", 0..*rank), ("<=", 0..rank + 1), (">=", *rank..999), (">", rank + 1..999)];
        for (sign, wanted) in signs {
            let filters: [Filter; 1] = [format!("lang{sign}{value}").parse().unwrap()];
            let hits = world.hits(Query { filters: &filters, ..query("tide", mode) }).await;
            let mut found: Vec<usize> = hits.iter().map(|hit| hit.key.parse().unwrap()).collect();
            found.sort_unstable();
            let expected = ranked.iter().map(|(rank, _)| *rank).filter(|it| wanted.contains(it));
            assert_eq!(found, expected.collect::<Vec<_>>(), "{sign}{value}");
        }
    }
}

#[tokio::test]
async fn numbers_compare_by_value_at_every_size_and_in_every_spelling() {
    let sizes = [1, 9, 10, 11, 99, 100, 101, 1009, 1010, 1100, i128::MAX - 1, i128::MAX];
    let mut thousandths: Vec<i128> = sizes.iter().flat_map(|n| [*n, -n]).chain([0]).collect();
    thousandths.sort_unstable();
    let spellings = |n: i128| {
        let sign = if n < 0 { "-" } else { "+" };
        vec![format!("{n}E-3"), format!("{sign}0{}.{:03}0", n.abs() / 1000, n.abs() % 1000)]
    };
    assert_ascending(&thousandths.into_iter().map(spellings).collect::<Vec<_>>()).await;
}

#[tokio::test]
async fn times_compare_to_the_nanosecond_across_zones() {
    let groups: [&[&str]; 6] = [
        &["0001-01-01"],
        &["1969-12-31T23:59:59.999999998Z"],
        &["1969-12-31T23:59:59.999999999Z", "1970-01-01T05:29:59.999999999+05:30"],
        &["1970-01-01", "1 Jan 1970", "1969-12-31 19:00 America/New_York"],
        &["1970-01-01 00:00:00.000000001"],
        &["9999-12-31T23:59:59Z"],
    ];
    assert_ascending(&groups.map(|group| group.iter().map(|it| (*it).into()).collect())).await;
}
