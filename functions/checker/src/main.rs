//! Fails a deployment whose config the other functions could not run, before they are given it.

mod check;
mod stack;

use std::process::ExitCode;

use tidemark_aws::{ResourceRequest, Settings};
use tidemark_ports::Result;

#[tokio::main]
async fn main() -> ExitCode {
    tidemark_aws::run(start()).await
}

async fn start() -> Result<()> {
    // A bad config is this function's answer, and no reason for it to stop.
    let config = Settings::from_env().await.map(|settings| settings.config);
    tidemark_aws::serve(async |request: ResourceRequest, _deadline| {
        request.answer(async |stack| check::check(config.clone()?, &stack).await).await
    })
    .await
}
