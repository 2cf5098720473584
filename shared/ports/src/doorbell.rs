use async_trait::async_trait;

use crate::Result;

/// Wakes the committer. A ring carries no data, and the schedule covers a lost one.
#[async_trait]
pub trait Doorbell: Send + Sync {
    async fn ring(&self) -> Result<()>;
}
