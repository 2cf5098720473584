//! Says which documents were loaded under another extractor, transform or redaction than today's.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tidemark_config::TableConfig;
use tidemark_lake::{IfDamaged, Lake, Versioned};
use tidemark_ports::{Result, TableName};
use tidemark_receipts::Source;

use crate::{document, extract};

#[derive(Serialize, Deserialize)]
struct Rules {
    digest: String,
    /// The first version that a document can have under them.
    since: i64,
}

impl Versioned for Rules {
    const VERSION: u32 = 1;
}

/// Documents that arrived before the time returned are outdated. `version` is the next one's.
pub(crate) async fn in_force_since(
    lake: &Lake,
    table: &TableName,
    entry: &TableConfig,
    version: i64,
) -> Result<Timestamp> {
    let redactions = entry.redact.iter().map(|(field, how)| format!("{field} {how:?}"));
    let parts = entry.transform.iter().map(|it| it.code().to_owned()).chain(redactions);
    let parts = parts.chain([format!("extractor {}", extract::VERSION)]);
    let digest = document::sha256(parts.map(|part| part + "\n").collect::<String>().as_bytes());
    let note = async |stored: Option<Rules>| {
        let since = match stored {
            Some(rules) if rules.digest == digest => return Ok((None, rules.since)),
            // Or of two first loaders, one could take the other's rows for outdated.
            None if lake.load_table(table).await?.is_none() => i64::MIN,
            _ => version,
        };
        Ok((Some(Rules { digest: digest.clone(), since }), since))
    };
    let url = Source::Documents.url(lake, &format!("rules/{table}.json"));
    let since = lake.update_json(&url, IfDamaged::StartAgain, note).await?;
    Ok(Timestamp::from_microsecond(since).unwrap_or(Timestamp::MIN))
}
