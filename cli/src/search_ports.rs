//! The indexer on the model and search service that go with a lake.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use tidemark_config::IndexConfig;
use tidemark_indexer::{
    Effort, Indexer, IndexerResponse, Progress as Step, SyncOptions, SyncReport, WhenBusy,
};
use tidemark_lake::Lake;
use tidemark_ports::{Context, Embedder, Error, Result, SearchIndex};

use crate::aws;
use crate::progress::Progress;
use crate::setup::Setup;

const LOCK_POLL: SignedDuration = SignedDuration::from_millis(100);
/// About this many rows are read before they are embedded, which is what takes the time.
const ROWS_READ_AHEAD: u64 = 256;

pub struct SearchPorts {
    pub indexer: Indexer,
    lake: Lake,
    /// Where a local lake keeps its tantivy indexes.
    folder: Option<PathBuf>,
}

impl SearchPorts {
    pub async fn open(setup: &Setup, lake: Lake) -> Result<Self> {
        let folder = lake.url("indexes/embedded").strip_prefix("file://").map(PathBuf::from);
        let (embedder, index) = match (&folder, setup.search_endpoint()) {
            (Some(folder), _) => in_folder(setup, folder)?,
            (None, Some(endpoint)) => aws::search(endpoint).await?,
            (None, None) => {
                return Err(Error::config(
                    "an s3:// lake keeps its indexes in OpenSearch; give the stack's \
                     SearchEndpoint output as --search-endpoint or TIDEMARK_SEARCH_ENDPOINT",
                ));
            }
        };
        Ok(Self { indexer: Indexer::new(lake.clone(), embedder, index), lake, folder })
    }

    pub async fn sync(&self, index: &IndexConfig, effort: Effort) -> Result<SyncReport> {
        let (_lock, when_busy) = self.take_turn().await?;
        let on_progress = show(Progress::new(format!("indexing {}", index.name), "rows"));
        let options = SyncOptions { effort, when_busy, deadline: None };
        self.indexer.sync_with_progress(index, options, &on_progress).await
    }

    pub async fn handle(&self, indexes: &[IndexConfig], event: &Value) -> Result<IndexerResponse> {
        let (_lock, when_busy) = self.take_turn().await?;
        self.indexer.handle(indexes, event, Timestamp::MAX, when_busy).await
    }

    /// A file lock ends with its process. So whoever has it need not wait for a lease to run out.
    async fn take_turn(&self) -> Result<(Option<File>, WhenBusy)> {
        let Some(folder) = &self.folder else { return Ok((None, WhenBusy::Wait)) };
        let doing = format!("locking {}", folder.display());
        let file = fs::create_dir_all(folder)
            .and_then(|()| File::create(folder.join(".lock")))
            .context(&doing)?;
        let mut has_waited = false;
        loop {
            match file.try_lock() {
                Err(TryLockError::WouldBlock) => {}
                locked => return locked.map(|()| (Some(file), WhenBusy::Evict)).context(doing),
            }
            if !std::mem::replace(&mut has_waited, true) {
                tracing::info!("waiting for another indexer");
            }
            self.lake.clock().sleep(LOCK_POLL).await;
        }
    }
}

#[cfg(feature = "search")]
fn in_folder(setup: &Setup, folder: &Path) -> Result<(Arc<dyn Embedder>, Arc<dyn SearchIndex>)> {
    use tidemark_local_search::{LocalModel, TantivyIndex};
    let model = LocalModel::new(setup.config_file.path().parent().unwrap_or(Path::new("")));
    Ok((Arc::new(model), Arc::new(TantivyIndex::new(folder))))
}

#[cfg(not(feature = "search"))]
fn in_folder(_: &Setup, _folder: &Path) -> Result<(Arc<dyn Embedder>, Arc<dyn SearchIndex>)> {
    Err(crate::without::lacks("search", "search indexes"))
}

/// A row counts once a text has been embedded for it, or once its batch must be over.
fn show(progress: Progress) -> impl Fn(Step) + Sync {
    let uncounted = AtomicU64::new(0);
    let count_beyond = |uncounted: &AtomicU64, kept: u64| {
        let fewer = |rows: u64| (rows > kept).then(|| rows - 1);
        u64::from(uncounted.fetch_update(Relaxed, Relaxed, fewer).is_ok())
    };
    move |step| match step {
        Step::RowsAhead(rows) => progress.add_total(rows),
        Step::Row => {
            uncounted.fetch_add(1, Relaxed);
            progress.advance(count_beyond(&uncounted, ROWS_READ_AHEAD));
        }
        Step::Embedded => progress.advance(count_beyond(&uncounted, 0)),
    }
}
