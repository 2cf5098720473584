//! Turns pending receipts into one watermarked snapshot per table.

use std::process::ExitCode;
use std::sync::Arc;

use serde_json::Value;
use tidemark_aws::{KinesisStream, Settings};
use tidemark_committer::Committer;
use tidemark_ports::Result;

#[tokio::main]
async fn main() -> ExitCode {
    tidemark_aws::run(start()).await
}

async fn start() -> Result<()> {
    let Settings { sdk, lake, config, .. } = Settings::from_env().await?;
    let committer = Committer::new(lake, config).with_stream(Arc::new(KinesisStream::new(&sdk)));
    tidemark_aws::serve(async |event: Value, deadline| committer.handle(&event, deadline).await)
        .await
}
