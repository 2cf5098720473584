//! Brings the views and the indexes up to a table that a command has changed.

use std::sync::Arc;

use jiff::SignedDuration;
use tidemark_config::{Config, IndexConfig};
use tidemark_indexer::{Lag, SyncOptions, SyncStatus};
use tidemark_lake::Lake;
use tidemark_ports::{Result, TableName};

use crate::indexes::Indexes;
use crate::search_ports::SearchPorts;
use crate::setup::Setup;
use crate::views::{self, Views};

const FIRST_TURN: SignedDuration = SignedDuration::from_secs(10);
const BUSY_POLL: SignedDuration = SignedDuration::from_millis(500);

/// `None` is every table.
pub async fn follow(
    setup: &Setup,
    lake: &Lake,
    config: &Arc<Config>,
    table: Option<&TableName>,
) -> Result<()> {
    let refreshed = refresh_views(lake, config).await;
    let following = config.indexes.iter();
    let following = following.filter(|it| {
        table.is_none_or(|name| it.table == *name) || config.view(&it.table).is_some()
    });
    let following = Vec::from_iter(following.cloned());
    if !setup.is_on_aws() || setup.search_endpoint().is_none() || following.is_empty() {
        return Indexes::open(setup, lake, following).await?.sync().await.and(refreshed);
    }
    let (ports, mut outcome) = (SearchPorts::open(setup, lake.clone()).await?, Ok(()));
    for index in &following {
        outcome = outcome.and(catch_up(&ports, lake, index).await);
    }
    outcome.and(refreshed)
}

pub async fn refresh_views(lake: &Lake, config: &Arc<Config>) -> Result<()> {
    views::refresh(&Arc::new(Views::new(lake.clone(), config.clone()))).await.1
}

/// Ends once the index has what its table has now, whichever indexer gets it there. A plain sync
/// ends only when the table stands still, which a busy one never does.
pub async fn catch_up(ports: &SearchPorts, lake: &Lake, index: &IndexConfig) -> Result<()> {
    let table = lake.load_table(&index.table).await?;
    let goal = table.and_then(|it| it.history().pop()).map(|last| last.committed_at);
    let mut turn = FIRST_TURN;
    loop {
        let deadline = lake.clock().now().checked_add(turn).ok();
        match ports
            .indexer
            .sync(index, SyncOptions { deadline, ..Default::default() })
            .await?
            .status
        {
            SyncStatus::CaughtUp | SyncStatus::NoTable | SyncStatus::AwaitingVectors => {
                return Ok(());
            }
            SyncStatus::Busy => lake.clock().sleep(BUSY_POLL).await,
            SyncStatus::OutOfTime => turn *= 2,
        }
        let lag = Lag::read(lake, index).await?;
        if lag.is_built && lag.since.is_none_or(|since| Some(since) > goal) {
            return Ok(());
        }
    }
}
