//! Glue holds a whole account's tables, most of which are none of our business.

use tidemark_config::Config;
use tidemark_lake::Lake;
use tidemark_ports::{CatalogMode, Pointer, Result, TableName};
use tidemark_writer::entry_routing_to;

use crate::setup::Setup;

/// Which tables count, beside those in the lake and those that the config names in full.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    /// Any whose name fits an entry such as `${schema}.${table}`.
    Matching,
    /// Only those to which such an entry has routed records.
    Routed,
}

impl Scope {
    pub async fn tables(
        self,
        setup: &Setup,
        config: &Config,
        lake: &Lake,
    ) -> Result<Vec<TableName>> {
        let (mut ours, mut denied) = (Vec::new(), Vec::new());
        for name in lake.catalog().list().await? {
            match self.has(setup, config, lake, &name).await {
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

    pub async fn has(
        self,
        setup: &Setup,
        config: &Config,
        lake: &Lake,
        name: &TableName,
    ) -> Result<bool> {
        let is_shared = setup.is_on_aws() && lake.catalog().mode() == CatalogMode::Pointer;
        let needs_route = self == Self::Routed
            && config.entry_for(name).is_some_and(|entry| entry.name.fixed().is_none());
        let is_in_lake = |pointer: Pointer| pointer.metadata_location.starts_with(&lake.url(""));
        Ok(!is_shared
            || (is_configured(config, name) && !needs_route)
            || lake.catalog().load(name).await?.is_some_and(is_in_lake)
            || (needs_route && entry_routing_to(lake, name).await?.is_some()))
    }
}

pub fn is_configured(config: &Config, name: &TableName) -> bool {
    config.entry_for(name).is_some() || config.view(name).is_some()
}
