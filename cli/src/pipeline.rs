//! The writer and the committer in one process.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::SignedDuration;
use tidemark_committer::{Committer, Report};
use tidemark_config::Config;
use tidemark_lake::Lake;
use tidemark_ports::{Result, Stream};
use tidemark_receipts::Source;
use tidemark_writer::{Outcome, Secret, Writer};

use crate::setup::Setup;

pub struct Pipeline<'a> {
    setup: &'a Setup,
    pub config: Arc<Config>,
    pub lake: Lake,
    pub writer: Writer,
    committer: Committer,
}

impl<'a> Pipeline<'a> {
    pub async fn new(
        setup: &'a Setup,
        config: Config,
        stream: Option<Arc<dyn Stream>>,
    ) -> Result<Self> {
        let (config, lake) = (Arc::new(config), setup.lake_to_write().await?);
        let writer = Writer::new(lake.clone(), config.clone(), Secret::from_env())?;
        let mut committer = Committer::new(lake.clone(), config.clone());
        if let Some(stream) = stream {
            committer = committer.with_stream(stream);
        }
        Ok(Self { setup, config, lake, writer, committer })
    }

    pub async fn commit_due(&self, source: &Source, next_call: SignedDuration) -> Result<Report> {
        self.committer.commit_due(source, next_call).await
    }

    /// Commits all that the source has pending, and prints what was written.
    pub async fn finish(&self, source: &Source, outcome: &Outcome) -> Result<()> {
        let report = self.committer.commit_all(source).await?;
        outcome.warn();
        self.setup.output().result(outcome, &summary(outcome, &report))
    }
}

fn summary(outcome: &Outcome, report: &Report) -> String {
    let Outcome { records, rows, dead_letters, dropped, .. } = outcome;
    let mut text = format!("records: {records}, rows: {rows}, dead letters: {dead_letters}");
    if *dropped > 0 {
        text += &format!(", dropped: {dropped}");
    }
    let latest: BTreeMap<_, _> =
        report.commits.iter().map(|commit| (&commit.table, commit)).collect();
    for (table, commit) in latest {
        text +=
            &format!("\n{table}: snapshot {}, watermark {}", commit.snapshot_id, commit.watermark);
    }
    text
}
