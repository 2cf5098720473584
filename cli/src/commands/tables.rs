use serde_json::{Value, json};
use tidemark_lake::Lake;
use tidemark_ports::{Error, Result, TableName, rfc3339};

use crate::scope::{Scope, is_configured};
use crate::setup::Setup;

pub async fn run(setup: &Setup, scope: Scope) -> Result<()> {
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
    for name in scope.tables(setup, &config, &lake).await? {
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
