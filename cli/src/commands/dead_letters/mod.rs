mod exported;
mod mending;

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::{Args, Subcommand};
use jiff::Timestamp;
use serde_json::json;
use tidemark_config::{Config, IndexConfig, NameTemplate};
use tidemark_indexer::{Effort, Refusal, Refusals};
use tidemark_ports::{Error, Result};
use tidemark_receipts::{DeadLetter, DeadLetterFile, Source, UnreplayedLetters};
use tidemark_writer::LetterId;

use super::as_of::parse_time;
use crate::indexes::describe;
use crate::output::printable;
use crate::pipeline::Pipeline;
use crate::search_ports::SearchPorts;
use crate::setup::Setup;
use crate::table_flags::TableFlags;

const PREVIEW_BYTES: usize = 200;

#[derive(Subcommand)]
pub enum Action {
    /// Show the dead letters that have not been replayed, oldest first
    List {
        #[command(flatten)]
        filter: Filter,
        /// Show only how many there are for each table and cause
        #[arg(long)]
        counts: bool,
        /// Show at most this many
        #[arg(long, value_name = "N", conflicts_with = "counts")]
        limit: Option<usize>,
    },
    /// Feed dead letters in again under today's config, each once
    Replay(Filter),
    /// Write dead letters to a file of JSON Lines, in which their data can be mended
    Export {
        /// "-" is standard output
        file: PathBuf,
        #[command(flatten)]
        filter: Filter,
    },
    /// Feed in the letters of an exported file with the data that it has now, each once
    Resubmit {
        /// "-" is standard input
        file: PathBuf,
        #[command(flatten)]
        filter: Filter,
    },
    /// Delete dead letters for good; with no filter, all of them
    Dismiss(Filter),
}

#[derive(Args)]
pub struct Filter {
    /// Only those meant for this table
    #[arg(long, value_name = "NS.NAME")]
    table: Option<NameTemplate>,
    /// Only those whose cause contains this, in any letter case
    #[arg(long, value_name = "TEXT")]
    cause: Option<String>,
    /// Only those that arrived at or after this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<Timestamp>,
    /// Only the one that has this id in an export, or in `list --json`. It may be given several times
    #[arg(long, value_name = "ID")]
    id: Vec<String>,
}

#[derive(serde::Serialize)]
struct Listed<'a> {
    id: Option<String>,
    #[serde(flatten)]
    letter: &'a DeadLetter,
}

impl Action {
    fn filter(&self) -> &Filter {
        let (Self::List { filter, .. }
        | Self::Replay(filter)
        | Self::Export { filter, .. }
        | Self::Resubmit { filter, .. }
        | Self::Dismiss(filter)) = self;
        filter
    }
}

impl Filter {
    /// A letter that was replayed or dismissed still has its id, so a command can be run again.
    async fn check_ids(&self, setup: &Setup) -> Result<()> {
        if self.id.is_empty() {
            return Ok(());
        }
        let lake = setup.lake().await?;
        let (names, mut places) = (DeadLetterFile::names(&lake).await?, BTreeMap::new());
        for id in &self.id {
            let parts = exported::parse_id(id).filter(|(name, _)| names.contains(*name));
            if let Some((name, _)) = parts.filter(|(name, _)| !places.contains_key(name)) {
                places.insert(name, UnreplayedLetters::read(&lake, name).await?.places);
            }
            if parts.is_none_or(|(name, place)| place >= places[name]) {
                return Err(Error::config(format!(
                    "no dead letter has the id {id:?}; `tidemark dead-letters list --json` gives them"
                )));
            }
        }
        Ok(())
    }

    /// An index's letters have no id.
    fn takes(&self, id: Option<LetterId<'_>>, letter: &DeadLetter) -> bool {
        let table = self.table.as_ref().map(ToString::to_string);
        (self.id.is_empty() || id.is_some_and(|id| self.id.contains(&exported::spell(id))))
            && (table.is_none() || table == letter.table || table == letter.entry)
            && self
                .cause
                .as_ref()
                .is_none_or(|text| letter.cause.to_lowercase().contains(&text.to_lowercase()))
            && self.since.is_none_or(|since| letter.arrived_at >= since)
    }
}

pub async fn run(setup: &Setup, action: Action) -> Result<()> {
    action.filter().check_ids(setup).await?;
    match action {
        Action::List { filter, counts, limit } => {
            list(setup, &filter, counts, limit.unwrap_or(usize::MAX)).await
        }
        Action::Replay(filter) => replay(setup, &filter).await,
        Action::Export { file, filter } => mending::export(setup, &file, &filter).await,
        Action::Resubmit { file, filter } => mending::resubmit(setup, &file, &filter).await,
        Action::Dismiss(filter) => mending::dismiss(setup, &filter).await,
    }
}

async fn config_to_replay(setup: &Setup, filter: &Filter) -> Result<Config> {
    let mut config = setup.config_to_change().await?;
    // As for `ingest`, the flag stands in for a config.
    if let Some(name) = &filter.table
        && setup.config()?.tables.is_empty()
        && config.tables.iter().all(|entry| entry.name != *name)
    {
        let flags = TableFlags { table: Some(name.clone()), ..TableFlags::default() };
        config.tables.extend(setup.config_with(flags).await?.tables);
    }
    Ok(config)
}

async fn replay(setup: &Setup, filter: &Filter) -> Result<()> {
    let (config, lake) = (config_to_replay(setup, filter).await?, setup.lake_to_write().await?);
    for index in &config.indexes {
        let mut refusals = Refusals::read(&lake, index).await?;
        refusals.chunks.retain(|refusal| filter.takes(None, &as_letter(index, refusal)));
        refusals.replay(&lake, index).await?;
    }
    // Where only other engines write the tables, there are no records to replay.
    if config.tables.is_empty() && !config.indexes.is_empty() {
        let ports = SearchPorts::open(setup, lake).await?;
        for index in &config.indexes {
            let report = ports.sync(index, Effort::Follow).await?;
            setup
                .output()
                .result(&report, &format!("index {}: {}", index.name, describe(&report)))?;
        }
        return Ok(());
    }
    let pipeline = Pipeline::new(setup, config, None).await?;
    let outcome = pipeline.writer.replay(&|id, letter| filter.takes(Some(id), letter)).await?;
    pipeline.finish(&Source::Replays, &outcome).await
}

async fn list(setup: &Setup, filter: &Filter, only_counts: bool, limit: usize) -> Result<()> {
    let (lake, output) = (setup.lake_to_write().await?, setup.output());
    let mut counts: BTreeMap<(Option<String>, String), u64> = BTreeMap::new();
    let (mut shown, mut has_any) = (0, false);
    let mut show = |id: Option<LetterId<'_>>, letter: DeadLetter| -> Result<()> {
        has_any = true;
        if filter.takes(id, &letter) {
            if !only_counts && shown < limit {
                let listed = Listed { id: id.map(exported::spell), letter: &letter };
                output.result(&listed, &preview(&letter))?;
                shown += 1;
            }
            *counts.entry((letter.table, letter.cause)).or_default() += 1;
        }
        Ok(())
    };
    for name in DeadLetterFile::names(&lake).await? {
        let letters = UnreplayedLetters::read(&lake, &name).await?.letters;
        letters.into_iter().try_for_each(|(place, letter)| show(Some((&name, place)), letter))?;
    }
    // The letters may be what shows how to mend the config.
    let config = setup
        .config_in_force()
        .await
        .inspect_err(|error| tracing::warn!("leaving out the indexes: {error}"));
    for index in config.iter().flat_map(|config| &config.indexes) {
        let refusals = Refusals::read(&lake, index).await?.chunks;
        refusals.iter().try_for_each(|refusal| show(None, as_letter(index, refusal)))?;
    }
    if output.is_json && !only_counts {
        return Ok(());
    } else if counts.is_empty() {
        let others = " fit the filter, but there are others; `list --counts` shows their tables";
        tracing::info!("no dead letters{}", if has_any { others } else { "" });
        return Ok(());
    }
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let rows = counts
        .into_iter()
        .map(|((table, cause), count)| json!({ "count": count, "table": table, "cause": cause }));
    output.list(&rows.collect::<Vec<_>>(), &["count", "table", "cause"])
}

/// A chunk that the model or the search service would not take.
fn as_letter(index: &IndexConfig, Refusal { letter, text }: &Refusal) -> DeadLetter {
    DeadLetter {
        cause: letter.cause.clone(),
        detail: letter.is_indexed.then(|| "keywords still find it".to_owned()),
        entry: None,
        table: Some(index.table.to_string()),
        source: format!("index {}, key {}, chunk {}", index.name, letter.key, letter.chunk),
        arrived_at: letter.refused_at.unwrap_or_default(),
        event_time: None,
        partition_key: None,
        data: text.clone().into_bytes().into(),
        layout: None,
        decoded: None,
        unmended: None,
    }
}

fn preview(letter: &DeadLetter) -> String {
    let data = &letter.data.0;
    let start = String::from_utf8_lossy(&data[..data.len().min(PREVIEW_BYTES)]);
    let more = if data.len() > PREVIEW_BYTES { "…" } else { "" };
    let detail = letter.detail.as_ref().map(|detail| format!(" ({detail})")).unwrap_or_default();
    format!(
        "{}\n  {}{more}\n",
        printable(&format!("{}: {}{detail}", letter.source, letter.cause)),
        printable(&start)
    )
}
