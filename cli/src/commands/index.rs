use std::collections::BTreeSet;
use std::process::ExitCode;

use clap::Subcommand;
use serde_json::json;
use tidemark_config::{Config, IndexConfig};
use tidemark_indexer::{Effort, Indexer, SyncStatus, Verdict};
use tidemark_ports::{Error, Result};

use super::index_eval;
use crate::indexes::describe;
use crate::output::printable;
use crate::search_ports::SearchPorts;
use crate::setup::Setup;

#[derive(Subcommand)]
pub enum Action {
    /// Catch up with the table
    Sync { index: String },
    /// Build anew from kept embeddings, while the old index answers
    Rebuild { index: String },
    /// Compare every chunk with the table; exit 1 if they differ
    Verify { index: String },
    /// Measure each search mode against your own judgments: nDCG, recall and MRR
    Eval(index_eval::Arguments),
    /// Remove the kept embeddings of text that no live row of any index has
    Purge,
    /// Remove an index, with what the lake keeps for it
    Drop {
        /// Its name, whether or not the config still has it
        index: String,
        /// Drop it. Without this, only say what would go
        #[arg(long)]
        yes: bool,
    },
}

pub async fn run(setup: &Setup, action: Action) -> Result<ExitCode> {
    let config = match action {
        Action::Verify { .. } | Action::Eval(_) | Action::Drop { yes: false, .. } => {
            setup.config_in_force().await?
        }
        _ => setup.config_to_change().await?,
    };
    let (index, effort) = match &action {
        Action::Sync { index } => (index, Some(Effort::Check)),
        Action::Rebuild { index } => (index, Some(Effort::Rebuild)),
        Action::Verify { index } => (index, None),
        Action::Eval(arguments) => return index_eval::run(setup, &config, arguments).await,
        Action::Purge => return purge(setup, &config.indexes).await,
        Action::Drop { index, yes } => return drop_index(setup, &config, index, *yes).await,
    };
    let index = &setup.index_named(&config, index)?;
    let lake = setup.lake().await?;
    if lake.catalog().load(&index.table).await?.is_none() {
        let IndexConfig { name, table, .. } = index;
        return Err(Error::config(format!(
            "index {name:?} follows {table}, which does not exist; `tidemark tables` lists those that do"
        )));
    }
    let ports = SearchPorts::open(setup, lake).await?;
    match effort {
        Some(effort) => sync(setup, &ports, index, effort).await,
        None => verify(setup, &ports, index).await,
    }
}

async fn purge(setup: &Setup, indexes: &[IndexConfig]) -> Result<ExitCode> {
    let ports = SearchPorts::open(setup, setup.lake().await?).await?;
    let counts = ports.indexer.purge(indexes).await?;
    setup.output().result(&counts, &format!("purged: {}, kept: {}", counts.purged, counts.kept))?;
    Ok(ExitCode::SUCCESS)
}

async fn drop_index(setup: &Setup, config: &Config, name: &str, yes: bool) -> Result<ExitCode> {
    let lake = setup.lake().await?;
    let mut known = BTreeSet::from_iter(Indexer::names(&lake).await?);
    known.extend(config.indexes.iter().map(|index| index.name.clone()));
    if !known.contains(name) {
        let known = Vec::from_iter(known.iter().map(|name| format!("{name:?}"))).join(", ");
        let known = if known.is_empty() { "none" } else { &known };
        return Err(Error::config(format!("the lake has no index {name:?}; its indexes: {known}")));
    }
    let indexer = SearchPorts::open(setup, lake).await?.indexer;
    let chunks = indexer.stored_chunks(name).await?;
    if yes {
        indexer.drop_index(name).await?;
        let others = Vec::from_iter(config.indexes.iter().filter(|it| it.name != name).cloned());
        if let Err(error) = indexer.purge(&others).await {
            tracing::warn!("its kept embeddings stay until `tidemark index purge`: {error}");
        }
    }
    let text = format!("{} {name}: chunks: {chunks}", if yes { "dropped" } else { "would drop" });
    setup.output().result(&json!({ "index": name, "dropped": yes, "chunks": chunks }), &text)?;
    if config.indexes.iter().any(|index| index.name == name) {
        tracing::warn!("the config still has an [[index]] entry for {name}, which builds it again");
    }
    if !yes {
        tracing::info!("nothing was changed; add --yes to drop it");
    }
    Ok(ExitCode::SUCCESS)
}

async fn sync(
    setup: &Setup,
    ports: &SearchPorts,
    index: &IndexConfig,
    effort: Effort,
) -> Result<ExitCode> {
    let report = ports.sync(index, effort).await?;
    let chunks = ports.indexer.count_chunks(index).await?;
    let mut object = json!(report);
    object["chunks"] = chunks.into();
    setup.output().result(&object, &format!("chunks: {chunks}, {}", describe(&report)))?;
    let is_complete = report.status != SyncStatus::AwaitingVectors;
    Ok(if is_complete { ExitCode::SUCCESS } else { ExitCode::from(3) })
}

async fn verify(setup: &Setup, ports: &SearchPorts, index: &IndexConfig) -> Result<ExitCode> {
    let verdict = ports.indexer.verify(index).await?;
    let Verdict { chunks, missing, stale, refused } = &verdict;
    let mut text = format!("chunks: {chunks}, missing: {missing}, stale: {stale}");
    for letter in refused {
        text += &format!(
            "\ndead letter: {} (chunk {}): {}",
            printable(&letter.key),
            letter.chunk,
            letter.cause
        );
    }
    let mut object = json!(verdict);
    (object["embedded"], object["reused"]) = (0.into(), 0.into());
    setup.output().result(&object, &text)?;

    if verdict.is_equal() {
        return Ok(ExitCode::SUCCESS);
    }
    let IndexConfig { name, table, .. } = index;
    tracing::error!(
        "index {name:?} differs from {table}; run `tidemark index sync {name}`, or `rebuild` if it still does"
    );
    Ok(ExitCode::FAILURE)
}
