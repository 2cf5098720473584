//! The document table: which one it is, how it is keyed, and what it holds.

use std::collections::{BTreeMap, BTreeSet};

use futures::TryStreamExt;
use iceberg::spec::{PrimitiveType, Schema};
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use tidemark_config::{Config, IndexConfig};
use tidemark_lake::{ARRIVED_AT, Keying, Lake, write_json_row};
use tidemark_ports::{Context, Error, Result, TableName};

use crate::document::Digests;

const DEFAULT_TABLE: &str = "kb.documents";
const ENTRY: &str = r#"
key = ["id"]
version = "version"
delete_when = '.op == "delete"'
columns = { modified_at = "timestamptz" }
"#;

/// The table that documents go to when none is named. `None` if the config leaves that open.
pub fn implied_table(config: &Config) -> Option<TableName> {
    let written = config.tables.iter().filter_map(|entry| entry.name.fixed());
    let all: BTreeSet<_> = written.chain(config.indexes.iter().map(|index| &index.table)).collect();
    let searches_text = |index: &&IndexConfig| index.text.iter().any(|field| field.is(&["text"]));
    let has_own_records = |name: &TableName| {
        config
            .entry_for(name)
            .is_some_and(|entry| entry.event_time.is_some() || entry.envelope.is_some())
    };
    let choices: [BTreeSet<&TableName>; 3] = [
        all.iter().copied().filter(|name| name.name() == "documents").collect(),
        config.indexes.iter().filter(searches_text).map(|index| &index.table).collect(),
        all.iter().copied().filter(|name| !has_own_records(name)).collect(),
    ];
    match choices.iter().find(|names| !names.is_empty()) {
        Some(names) if names.len() == 1 => names.first().copied().cloned(),
        None if config.tables.is_empty() => DEFAULT_TABLE.parse().ok(),
        _ => None,
    }
}

/// `config` with the document table as its only entry, and only that table's indexes.
pub(crate) fn config_for(config: &Config, table: &TableName) -> Result<Config> {
    let text = format!("[[table]]\nname = \"{table}\"{ENTRY}");
    let ours = Config::parse(&text, "the document table")?.tables.remove(0);
    let theirs = config.tables.iter().find(|entry| entry.name.fixed() == Some(table));
    let mut entry = theirs.unwrap_or(&ours).clone();
    let has_other_key =
        entry.key.as_ref().is_some_and(|key| !matches!(&key[..], [id] if id.is(&["id"])));
    if has_other_key || entry.dedupe.is_some() || entry.envelope.is_some() {
        return Err(Error::config(format!(
            "{table} cannot hold documents: they need key = [\"id\"], and no dedupe or envelope"
        )));
    }
    if entry.key.is_none() {
        (entry.key, entry.version) = (ours.key, ours.version);
    }
    entry.delete_when = ours.delete_when;
    let undeclared =
        ours.columns.iter().filter(|(field, _)| entry.declared_type(field.names()).is_none());
    entry.columns.extend(undeclared.cloned().collect::<Vec<_>>());

    let mut config = config.clone();
    if entry.event_time.is_none() {
        // Each batch arrives after the one before, so none can be late.
        config.allowed_lateness = SignedDuration::ZERO;
    }
    config.tables = vec![entry];
    config.indexes.retain(|index| index.table == *table);
    Ok(config)
}

/// The digests of each document in the table, by id. One that arrived before `since` has none.
pub(crate) async fn digests(
    lake: &Lake,
    name: &TableName,
    since: Timestamp,
) -> Result<BTreeMap<String, Option<Digests>>> {
    #[derive(Deserialize)]
    struct Row {
        id: Option<String>,
        digest: Option<String>,
        metadata_digest: Option<String>,
        _arrived_at: Option<Timestamp>,
    }
    let mut digests = BTreeMap::new();
    let Some(table) = lake.load_table(name).await? else { return Ok(digests) };
    let column = |name| table.schema().field_by_name(name).cloned();
    let Some(snapshot) = table.metadata().current_snapshot_id() else { return Ok(digests) };
    let is_for_documents = Keying::of(&table)?.is_some()
        && column("id").is_some_and(|id| *id.field_type == PrimitiveType::String.into())
        && column("text").or(column("digest")).is_some();
    if !is_for_documents {
        return Err(Error::config(format!(
            "{name} holds rows that are not keyed documents; name another table"
        )));
    }
    let names = ["id", "digest", "metadata_digest", ARRIVED_AT];
    let columns = Schema::builder().with_fields(names.into_iter().filter_map(column));
    let schema = columns.build().context(format_args!("reading {name}"))?;
    for file in table.scan(lake, snapshot).await? {
        let mut batches = table.read(lake, &file, &schema)?;
        while let Some(batch) = batches.try_next().await? {
            for row in 0..batch.num_rows() {
                let mut json = Vec::new();
                write_json_row(&mut json, &batch, row, &schema)?;
                let row: Row =
                    serde_json::from_slice(&json).context(format_args!("reading {name}"))?;
                let is_current = row._arrived_at.is_none_or(|time| time >= since);
                let both = |digest| Digests { digest, metadata_digest: row.metadata_digest };
                digests.extend(row.id.map(|id| (id, row.digest.filter(|_| is_current).map(both))));
            }
        }
    }
    Ok(digests)
}
