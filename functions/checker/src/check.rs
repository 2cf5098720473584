//! Prepares the config as each function does when it starts.
//!
//! It never reads the lake. A rollback may check the earlier config again, and a stack whose
//! rollback fails is stuck, so the same config must always get the same answer.

use std::sync::Arc;

use tidemark_config::{Config, SchemaMode};
use tidemark_formats::Formats;
use tidemark_loader::Loader;
use tidemark_ports::Result;
use tidemark_views::Views;
use tidemark_writer::{Secret, Writer, empty_lake};

use crate::stack::Stack;

/// Gives what the stack shows as its `ConfigCheck` output.
pub async fn check(config: Arc<Config>, stack: &Stack) -> Result<String> {
    stack.admit(&config)?;
    if !config.tables.is_empty() {
        Writer::new(empty_lake(), config.clone(), Secret::from_env())?;
    }
    for stream in stack.streams() {
        Formats::for_source(&config, Some(stream))?.bare()?;
    }
    if let Some(table) = stack.documents_table.clone() {
        Loader::new(empty_lake(), &config, table, Secret::from_env())?;
    }
    for index in config.indexes.iter().filter(|_| stack.has_search()) {
        let checked = index.model.as_deref().map_or(Ok(()), tidemark_aws_search::check_model);
        checked.map_err(|error| error.about(format!("[[index]] {}", index.name)))?;
    }
    check_views(&config).await?;
    let doubts = stack.doubts(&config).join("; and ");
    Ok(if doubts.is_empty() { "passed".to_owned() } else { format!("passed, but {doubts}") })
}

async fn check_views(config: &Config) -> Result<()> {
    // A table may have more columns than its entry declares, so no columns count as known.
    let mut config = config.clone();
    config.tables.iter_mut().for_each(|entry| entry.schema = SchemaMode::Evolve);
    Views::new(empty_lake(), Arc::new(config)).check_awaiting_tables().await
}
