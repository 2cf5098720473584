use serde_json::{Value, json};
use tidemark_config::Config;
use tidemark_lake::Lake;
use tidemark_ports::{CatalogMode, Error, Pointer, Result, TableName, rfc3339};

use crate::setup::Setup;

pub async fn run(setup: &Setup) -> Result<()> {
    let config = setup.config()?;
    // No error, since a script may ask before its first ingest.
    let lake = match setup.lake().await {
        Err(no_lake) if setup.names_a_missing_folder()? => {
            tracing::warn!("{no_lake}");
            return Ok(());
        }
        lake => lake?,
    };
    let (mut rows, mut unread) = (Vec::new(), Vec::new());
    for name in our_tables(setup, &config, &lake).await? {
        let mut row =
            json!({ "name": name, "metadata_location": null, "rows": null, "watermark": null });
        match fill_in(&mut row, &lake, &name).await {
            Ok(true) => {}
            Ok(false) => continue,
            Err(error) => {
                tracing::warn!("{name} cannot be read: {error}");
                row["error"] = error.to_string().into();
                unread.push(name);
            }
        }
        rows.push(row);
    }
    setup.output().list(&rows, &["name", "rows", "watermark"])?;
    // Another team's table must not fail the command, but an outage or a table of ours must.
    match unread.iter().find(|name| unread.len() == rows.len() || is_configured(&config, name)) {
        Some(name) => Err(Error::failed(format!("{name} could not be read"))),
        None => Ok(()),
    }
}

/// Leaves in `row` what it learned before an error. False if the table was dropped meanwhile.
async fn fill_in(row: &mut Value, lake: &Lake, name: &TableName) -> Result<bool> {
    let Some(table) = lake.load_table(name).await? else { return Ok(false) };
    row["metadata_location"] = table.metadata_location().into();
    row["watermark"] = table.watermark().map(rfc3339).into();
    row["rows"] = table.row_count(lake).await?.into();
    Ok(true)
}

pub async fn our_tables(setup: &Setup, config: &Config, lake: &Lake) -> Result<Vec<TableName>> {
    let (mut ours, mut denied) = (Vec::new(), Vec::new());
    for name in lake.catalog().list().await? {
        match is_ours(setup, config, lake, &name).await {
            Ok(is_ours) => ours.extend(is_ours.then_some(name)),
            Err(error) if error.is_denial() => denied.push(error),
            // It may be ours, and the caller reports it if it fails again.
            Err(_) => ours.push(name),
        }
    }
    if let Some(first) = denied.first() {
        tracing::warn!(
            "{} of the catalog's tables are closed to you, and left out: {first}",
            denied.len()
        );
    }
    Ok(ours)
}

/// Glue holds a whole account's tables, most of which are none of our business.
pub async fn is_ours(
    setup: &Setup,
    config: &Config,
    lake: &Lake,
    name: &TableName,
) -> Result<bool> {
    let is_shared = setup.is_on_aws() && lake.catalog().mode() == CatalogMode::Pointer;
    let is_in_lake = |pointer: Pointer| pointer.metadata_location.starts_with(&lake.url(""));
    Ok(!is_shared
        || is_configured(config, name)
        || lake.catalog().load(name).await?.is_some_and(is_in_lake))
}

fn is_configured(config: &Config, name: &TableName) -> bool {
    config.entry_for(name).is_some() || config.view(name).is_some()
}
