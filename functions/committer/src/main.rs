//! Turns pending receipts into one watermarked snapshot per table. It is also the table worker.

use std::process::ExitCode;
use std::sync::Arc;

use serde_json::Value;
use tidemark_aws::{KinesisStream, Metric, Settings};
use tidemark_committer::{Committer, Report};
use tidemark_ports::Result;
use tidemark_rules::Deployment;

#[tokio::main]
async fn main() -> ExitCode {
    tidemark_aws::run(start()).await
}

async fn start() -> Result<()> {
    let Settings { sdk, lake, config, document, metrics, doorbell } = Settings::from_env().await?;
    let deployment = Deployment::new(lake.clone(), document);
    // A record that the writer will never be given must not hold the watermark back.
    let stream = KinesisStream::new(&sdk).starting_at(tidemark_aws::starting_timestamp()?);
    let mut committer = Committer::new(lake, config).with_stream(Arc::new(stream));
    if let Some(doorbell) = doorbell {
        committer = committer.with_doorbell(Arc::new(doorbell));
    }
    if let Some(workers) = tidemark_aws::workers(&sdk)? {
        committer = committer.with_workers(Arc::new(workers));
    }
    tidemark_aws::serve(async |event: Value, deadline| {
        deployment.publish().await;
        let report = committer.handle(&event, deadline).await?;
        metrics.publish(&measure(&committer, &report));
        Ok(report)
    })
    .await
}

fn measure(committer: &Committer, report: &Report) -> [Metric; 6] {
    [
        Metric::Rows(report.commits.iter().map(|commit| commit.rows).sum()),
        Metric::StaleChanges(report.commits.iter().map(|commit| commit.stale_changes).sum()),
        Metric::FreshnessUsed(committer.freshness_used(report)),
        Metric::WatermarkStall(committer.watermark_stall(report)),
        Metric::Failures(report.failures.len()),
        Metric::Losses(report.losses.len()),
    ]
}
