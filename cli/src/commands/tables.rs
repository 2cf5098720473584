use serde_json::json;
use tidemark_ports::{Result, rfc3339};

use crate::setup::Setup;

pub async fn run(setup: &Setup) -> Result<()> {
    let lake = setup.lake_to_write().await?;
    let mut rows = Vec::new();
    for name in lake.catalog().list().await? {
        let Some(table) = lake.load_table(&name).await? else { continue };
        rows.push(json!({
            "name": name,
            "metadata_location": table.metadata_location(),
            "rows": table.row_count(&lake).await?,
            "watermark": table.watermark().map(rfc3339),
        }));
    }
    setup.output().list(&rows, &["name", "rows", "watermark"])
}
