use std::collections::HashMap;
use std::sync::Mutex;

use jiff::{SignedDuration, Timestamp};
use tidemark_lake::{Lake, Table};
use tidemark_ports::{Result, TableName};

use crate::lock;

/// Files written under an older schema or spec stay valid, so a writer need not ask the catalog
/// for every batch. This is how long it may miss a change by somebody else.
const TRUSTED_FOR: SignedDuration = SignedDuration::from_secs(10);

#[derive(Default)]
pub struct TableCache(Mutex<HashMap<TableName, (Table, Timestamp)>>);

impl TableCache {
    pub async fn recent(&self, lake: &Lake, name: &TableName) -> Result<Option<Table>> {
        let cached = lock(&self.0).get(name).cloned();
        match cached {
            Some((table, loaded_at)) if lake.clock().now() < loaded_at + TRUSTED_FOR => {
                Ok(Some(table))
            }
            _ => self.current(lake, name).await,
        }
    }

    pub async fn current(&self, lake: &Lake, name: &TableName) -> Result<Option<Table>> {
        let known = lock(&self.0).remove(name).map(|(table, _)| table);
        let asked_at = lake.clock().now();
        let table = Table::load(lake, name, known.as_ref()).await?;
        lock(&self.0).extend(table.clone().map(|table| (name.clone(), (table, asked_at))));
        Ok(table)
    }
}
