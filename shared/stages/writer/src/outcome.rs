use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use tidemark_ports::TableName;
use tidemark_records::Drift;

/// What a writer took in. Records that it had taken before count nowhere.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Outcome {
    pub records: u64,
    pub rows: u64,
    pub dead_letters: u64,
    /// Records of which no entry made a row or a dead letter.
    pub dropped: u64,
    pub rescued_rows: u64,
    #[serde(skip)]
    pub drift: BTreeMap<TableName, Drift>,
    /// Those that a file gave an event time more than a day ahead.
    #[serde(skip)]
    pub tables_with_future_rows: BTreeSet<TableName>,
}

impl Outcome {
    pub fn add(&mut self, other: &Self) {
        self.records += other.records;
        self.rows += other.rows;
        self.dead_letters += other.dead_letters;
        self.dropped += other.dropped;
        self.rescued_rows += other.rescued_rows;
        self.tables_with_future_rows.extend(other.tables_with_future_rows.iter().cloned());
        other
            .drift
            .iter()
            .for_each(|(table, drift)| self.drift.entry(table.clone()).or_default().add(drift));
    }

    /// Says what an operator should look into.
    pub fn warn(&self) {
        if self.dead_letters > 0 {
            tracing::warn!(
                "dead letters: {}; `tidemark dead-letters list` says why",
                self.dead_letters
            );
        }
        for table in &self.tables_with_future_rows {
            tracing::warn!(
                "{table} got an event time in the future, which can move its watermark up to now; look for a mistyped date or unit"
            );
        }
        for (table, drift) in self.drift.iter().filter(|(_, drift)| drift.rows > 0) {
            let columns: Vec<String> = drift
                .by_column
                .iter()
                .take(5)
                .map(|(column, count)| format!("{column:?} ({count})"))
                .collect();
            let cause = match columns.is_empty() {
                true => "their fields can have no column".to_owned(),
                false => format!(
                    "they do not fit {}; `tidemark alter {table} retype COLUMN TYPE` brings them back",
                    columns.join(", ")
                ),
            };
            tracing::warn!(
                "schema drift in {table}: rows with values in _rescued: {}; {cause}",
                drift.rows
            );
        }
    }
}
