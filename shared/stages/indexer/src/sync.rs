//! Brings one index up to its table, alone or beside other indexers.

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use tidemark_config::IndexConfig;
use tidemark_ports::{Error, Result};

use crate::Indexer;
use crate::embedding::Outage;
use crate::lease::{Lease, Stop};
use crate::recipe::Recipe;
use crate::run::Run;
use crate::state_file::StateFile;

const BUSY_POLL: SignedDuration = SignedDuration::from_millis(500);

#[derive(Clone, Copy, Debug, Default)]
pub struct SyncOptions {
    pub effort: Effort,
    pub when_busy: WhenBusy,
    /// No new work starts after this. The next sync goes on from there.
    pub deadline: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Effort {
    /// Leaves the search service asleep unless rows have changed.
    #[default]
    Follow,
    /// Also asks the service whether the index is still there.
    Check,
    /// Builds a new generation, while the old one answers.
    Rebuild,
}

/// What to do while another indexer holds the lease. All three are safe.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WhenBusy {
    /// The holder looks at the table again before it ends.
    #[default]
    Leave,
    Wait,
    /// For a caller that knows the holder to be dead.
    Evict,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct SyncReport {
    pub index: String,
    pub status: SyncStatus,
    /// Chunks put into the index.
    pub written: u64,
    /// Chunks taken out of it.
    pub deleted: u64,
    /// Texts that the model was asked for.
    pub embedded: u64,
    /// Their length, which is what Bedrock's bill follows.
    pub embedded_characters: u64,
    /// Chunks whose vector was there already.
    pub reused: u64,
    pub dead_letters: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SyncStatus {
    #[default]
    CaughtUp,
    NoTable,
    Busy,
    OutOfTime,
    /// Keywords find every row, but the model is throttled. A later sync adds the vectors.
    AwaitingVectors,
}

#[derive(Clone, Copy, Debug)]
pub enum Progress {
    /// This many more rows are about to be read.
    RowsAhead(u64),
    Row,
    Embedded,
}

impl Indexer {
    pub async fn sync(&self, index: &IndexConfig, options: SyncOptions) -> Result<SyncReport> {
        self.sync_with_progress(index, options, &|_| {}).await
    }

    pub async fn sync_with_progress(
        &self,
        index: &IndexConfig,
        options: SyncOptions,
        on_progress: &(dyn Fn(Progress) + Sync),
    ) -> Result<SyncReport> {
        let mut report = SyncReport { index: index.name.clone(), ..SyncReport::default() };
        self.sync_into(index, options, &mut report, on_progress).await?;
        Ok(report)
    }

    pub(crate) async fn sync_into(
        &self,
        index: &IndexConfig,
        options: SyncOptions,
        report: &mut SyncReport,
        on_progress: &(dyn Fn(Progress) + Sync),
    ) -> Result<()> {
        let other = self.for_index(index).await?;
        other.as_deref().unwrap_or(self).sync_with_model(index, options, report, on_progress).await
    }

    async fn sync_with_model(
        &self,
        index: &IndexConfig,
        options: SyncOptions,
        report: &mut SyncReport,
        on_progress: &(dyn Fn(Progress) + Sync),
    ) -> Result<()> {
        let SyncOptions { effort, mut when_busy, deadline } = options;
        let (file, clock) = (StateFile::new(&self.lake, &index.name), self.lake.clock());
        let mut rebuild = match effort {
            Effort::Follow => false,
            Effort::Check => self.is_lost(&file).await?,
            Effort::Rebuild => true,
        };
        let (mut has_waited, mut was_lost) = (false, false);
        let mut outage = None;

        // The table is looked at again after each release. That covers the notices of all who
        // found the lease taken and left.
        report.status = loop {
            let state = file.read().await?;
            let Some(table) = self.lake.load_table(&index.table).await? else {
                break SyncStatus::NoTable;
            };
            let recipe = Recipe::new(index, table.metadata(), self.embedder.model())?;
            if !rebuild
                && state.has_nothing_to_do(
                    &recipe,
                    table.metadata().current_snapshot_id(),
                    clock.now(),
                )
            {
                break SyncStatus::CaughtUp;
            }
            if !rebuild
                && outage.is_some()
                && state.lacks_only_vectors(table.metadata().current_snapshot_id())
            {
                break SyncStatus::AwaitingVectors;
            }
            if deadline.is_some_and(|deadline| clock.now() >= deadline) {
                break SyncStatus::OutOfTime;
            }

            let Some(lease) =
                Lease::claim(&file, clock, deadline, when_busy == WhenBusy::Evict).await?
            else {
                if when_busy == WhenBusy::Leave {
                    break SyncStatus::Busy;
                }
                if !std::mem::replace(&mut has_waited, true) {
                    tracing::warn!(index = index.name, "waiting for another indexer");
                }
                clock.sleep(BUSY_POLL).await;
                continue;
            };
            // Two that evict each other without end would finish nothing.
            if when_busy == WhenBusy::Evict {
                when_busy = WhenBusy::Wait;
            }

            let mut run = Run::new(self, index, lease, report, on_progress);
            let outcome = run.catch_up(std::mem::take(&mut rebuild)).await;
            outage = run.outage.take();
            let released = run.lease.release().await;
            match outcome {
                Ok(()) | Err(Stop::Evicted | Stop::OutOfTime) => released?,
                Err(Stop::IndexLost) if was_lost => {
                    let name = &index.name;
                    return Err(Error::failed(format!(
                        "the search service keeps losing index {name:?}"
                    )));
                }
                Err(Stop::IndexLost) => (rebuild, was_lost) = released.map(|()| (true, true))?,
                Err(Stop::Failed(error)) => return Err(error),
            }
        };
        match outage.filter(|_| report.status != SyncStatus::CaughtUp) {
            Some(outage) => self.tell_of(&outage, index),
            None => Ok(()),
        }
    }

    /// A quota is waited for, but a model that fails needs someone to look.
    fn tell_of(&self, outage: &Outage, index: &IndexConfig) -> Result<()> {
        let message = format!(
            "{}; keywords find the new rows of index {:?}, and a later sync adds their vectors",
            outage.describe(&self.embedder.model().name),
            index.name
        );
        match outage {
            Outage::Throttled => tracing::warn!("{message}"),
            Outage::Failing { .. } => return Err(Error::failed(message)),
        }
        Ok(())
    }

    async fn is_lost(&self, file: &StateFile<'_>) -> Result<bool> {
        match file.read().await?.newest().filter(|generation| generation.created) {
            Some(generation) => Ok(!self.search_index.exists(&generation.name).await?),
            None => Ok(false),
        }
    }
}
