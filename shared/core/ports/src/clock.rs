use async_trait::async_trait;
use jiff::fmt::temporal::DateTimePrinter;
use jiff::{SignedDuration, Timestamp};
use uuid::Uuid;

/// Time and randomness, handed in so that a simulation can repeat a run from its seed.
#[async_trait]
pub trait Clock: Send + Sync {
    fn now(&self) -> Timestamp;

    /// Returns at once for a negative duration.
    async fn sleep(&self, duration: SignedDuration);

    fn new_id(&self) -> Uuid;
}

pub struct SystemClock;

#[async_trait]
#[expect(clippy::disallowed_methods, reason = "this is the one real clock")]
impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    async fn sleep(&self, duration: SignedDuration) {
        tokio::time::sleep(duration.try_into().unwrap_or_default()).await;
    }

    fn new_id(&self) -> Uuid {
        Uuid::new_v4()
    }
}

/// UTC with six decimals: the fixed width makes these times sort as text.
pub fn rfc3339(time: Timestamp) -> String {
    DateTimePrinter::new().precision(Some(6)).timestamp_to_string(&time)
}
