//! The committer's doorbell on an SQS FIFO queue.

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_sqs::Client;
use serde_json::Value;
use tidemark_ports::{Clock, Doorbell, Result, SystemClock};

use crate::error::failure;

/// Lambda runs one batch of a group at a time. The schedule in template.yaml uses this group too.
const MESSAGE_GROUP: &str = "committer";
const SECONDS_BEFORE_RETRY: i32 = 5;

pub struct SqsDoorbell {
    client: Client,
    queue_url: String,
}

impl SqsDoorbell {
    pub fn new(sdk: &SdkConfig, queue_url: String) -> Self {
        Self { client: Client::new(sdk), queue_url }
    }

    /// Gives back the rings of an SQS event whose run failed.
    ///
    /// Otherwise they would block the group, and so every table, for the whole visibility timeout.
    pub async fn give_back(&self, event: &Value) {
        let messages = event["Records"].as_array().into_iter().flatten();
        for handle in messages.filter_map(|message| message["receiptHandle"].as_str()) {
            let request = self.client.change_message_visibility().queue_url(&self.queue_url);
            let request = request.receipt_handle(handle).visibility_timeout(SECONDS_BEFORE_RETRY);
            if let Err(error) = request.send().await {
                tracing::warn!("{}", failure("giving back a ring", &error));
            }
        }
    }
}

#[async_trait]
impl Doorbell for SqsDoorbell {
    /// All writers together add one message a second. The queue delays it by a second, so the
    /// committer that it wakes also sees the receipts whose rings were dropped as duplicates.
    async fn ring(&self) -> Result<()> {
        let request = self.client.send_message().queue_url(&self.queue_url).message_body("ring");
        let second = SystemClock.now().as_second().to_string();
        let request = request.message_group_id(MESSAGE_GROUP).message_deduplication_id(second);
        request.send().await.map(drop).map_err(|error| failure("ringing the doorbell", &error))
    }
}
