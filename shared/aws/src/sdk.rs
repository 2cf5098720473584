//! The SDK's settings, and the lake that they open.

use std::sync::Arc;
use std::time::Duration;

use aws_config::SdkConfig;
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use tidemark_lake::Lake;
use tidemark_ports::{Error, Result, SystemClock};

use crate::s3::Location;
use crate::{GlueCatalog, S3Store};

/// By default the SDK waits for a reply without end, which would use up a whole Lambda run.
pub const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(15);
pub const ATTEMPTS: u32 = 5;

/// Region, credentials and endpoints come from the SDK's usual variables and files.
pub async fn sdk_config() -> SdkConfig {
    let retries = RetryConfig::standard()
        .with_max_attempts(ATTEMPTS)
        .with_initial_backoff(Duration::from_millis(250));
    let timeouts = TimeoutConfig::builder().operation_attempt_timeout(ATTEMPT_TIMEOUT).build();
    aws_config::from_env().retry_config(retries).timeout_config(timeouts).load().await
}

/// The lake whose files are under `root`, `s3://BUCKET[/PREFIX]`, and whose catalog is Glue.
pub fn lake(sdk: &SdkConfig, root: &str) -> Result<Lake> {
    let Location { bucket, key } = Location::parse(root)?;
    if sdk.region().is_none() {
        return Err(Error::config(format!("{root} needs an AWS region; set AWS_REGION")));
    }
    Ok(Lake::new(
        format!("s3://{bucket}/{key}").trim_end_matches('/'),
        Arc::new(S3Store::new(sdk)),
        Arc::new(GlueCatalog::new(sdk)),
        Arc::new(SystemClock),
    ))
}
