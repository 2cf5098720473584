//! `index eval` measures an index against the user's judgments.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, ValueEnum};
use serde_json::{Value, json};
use tidemark_config::{Config, Format};
use tidemark_formats::Formats;
use tidemark_indexer::{Indexer, Quality, Query};
use tidemark_ports::{Error, Result};

use super::search::Mode;
use crate::inputs::{FormatFlag, Input};
use crate::progress::Progress;
use crate::search_ports::SearchPorts;
use crate::setup::Setup;

const EXAMPLE: &str = r#"{"query": "why was I charged twice", "relevant": ["billing.md"]}"#;

#[derive(Args)]
pub struct Arguments {
    index: String,
    /// JSON Lines of a `query` and the keys of its `relevant` rows; "-" is standard input
    queries: PathBuf,
    /// Measure only this mode; repeat it for several [default: all]
    #[arg(long = "mode", value_name = "MODE", value_enum, ignore_case = true)]
    modes: Vec<Mode>,
    /// How many rows of each answer count
    #[arg(long, value_name = "N", default_value_t = 10)]
    limit: usize,
}

struct Judgment {
    line: u64,
    query: String,
    relevant: BTreeSet<String>,
}

pub async fn run(setup: &Setup, config: &Config, arguments: &Arguments) -> Result<ExitCode> {
    let Arguments { index, queries, modes, limit } = arguments;
    setup.index_named(config, index)?;
    let judgments = read(setup, queries).await?;
    let indexer = SearchPorts::open(setup, setup.lake().await?).await?.indexer;
    let modes = match modes.as_slice() {
        [] => &[Mode::Keyword, Mode::Vector, Mode::Hybrid],
        chosen => chosen,
    };
    let mut finds_any = false;
    for mode in modes {
        let name = mode.to_possible_value().map(|it| it.get_name().to_owned()).unwrap_or_default();
        let progress = Progress::new(format!("measuring {name}"), "queries");
        progress.add_total(judgments.len() as u64);
        let mut qualities = Vec::new();
        for judgment in &judgments {
            let measured = measure(&indexer, index, judgment, *mode, *limit).await;
            qualities.push(measured.map_err(|error| {
                error.about(format_args!("{name} search for line {}", judgment.line))
            })?);
            progress.advance(1);
        }
        progress.finish();
        let Quality { ndcg, recall, mrr } = Quality::mean(&qualities);
        let count = judgments.len();
        setup.output().result(
            &json!({"mode": name, "ndcg": ndcg, "recall": recall, "mrr": mrr, "limit": limit, "queries": count}),
            &format!("{name:7}  nDCG@{limit} {ndcg:.4}  recall@{limit} {recall:.4}  MRR@{limit} {mrr:.4}  queries: {count}"),
        )?;
        finds_any |= recall > 0.0;
    }
    if !finds_any {
        tracing::warn!("no relevant row was found; write each key as `tidemark search` prints it");
    }
    Ok(ExitCode::SUCCESS)
}

async fn measure(
    indexer: &Indexer,
    index: &str,
    judgment: &Judgment,
    mode: Mode,
    limit: usize,
) -> Result<Quality> {
    let query = Query { text: &judgment.query, mode: mode.into(), limit, filters: &[] };
    let hits = indexer.best_rows(index, query).await.map_err(|why| why.into_error(index))?;
    let keys = Vec::from_iter(hits.iter().map(|hit| hit.key.as_str()));
    Ok(Quality::of(&keys, &judgment.relevant, limit))
}

async fn read(setup: &Setup, path: &Path) -> Result<Vec<Judgment>> {
    let as_json = FormatFlag { format: Some(Format::Json) };
    let file = Input::only(setup, path).await?.open(as_json, &Formats::of(Vec::new())?)?;
    let mut judgments = Vec::new();
    for record in file.each_record()? {
        let record = record?;
        judgments.push(parse(record.number, &record.data).map_err(|problem| {
            let (name, line) = (file.name(), record.number);
            Error::config(format!("{name}:{line}: {problem}; write a line as {EXAMPLE}"))
        })?);
    }
    let count = judgments.len();
    judgments.retain(|judgment| !judgment.relevant.is_empty());
    if judgments.is_empty() {
        let name = file.name();
        return Err(Error::config(format!(
            "{name} has no query with a relevant key; write a line as {EXAMPLE}"
        )));
    }
    if judgments.len() < count {
        let left_out = count - judgments.len();
        tracing::warn!("leaving out the queries that have no relevant key: {left_out} of {count}");
    }
    Ok(judgments)
}

fn parse(line: u64, json: &[u8]) -> Result<Judgment, String> {
    let object: Value = serde_json::from_slice(json).map_err(|_| "it is not JSON")?;
    let query = object["query"].as_str().filter(|query| !query.trim().is_empty());
    let query = query.ok_or("it has no \"query\" text")?.to_owned();
    let keys = match &object["relevant"] {
        Value::Null => return Err("it has no \"relevant\" keys".to_owned()),
        Value::Array(keys) => keys.as_slice(),
        only => std::slice::from_ref(only),
    };
    // As a hit has it: a key of several columns is the text of a JSON array.
    let key = |key: &Value| match key {
        Value::String(text) => Ok(text.clone()),
        Value::Null | Value::Object(_) => Err(format!("{key} in \"relevant\" is not a key")),
        other => Ok(other.to_string()),
    };
    Ok(Judgment { line, query, relevant: keys.iter().map(key).collect::<Result<_, _>>()? })
}
