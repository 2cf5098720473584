//! CloudFormation's side of a custom resource that only checks, and makes nothing.

use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tidemark_ports::{Context, Error, Result, with_causes};

/// A reply may have 4,096 bytes, and JSON may take six for a character.
const LONGEST_TEXT: usize = 550;
const REPLY_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct ResourceRequest {
    request_type: String,
    #[serde(rename = "ResponseURL")]
    response_url: String,
    stack_id: String,
    request_id: String,
    logical_resource_id: String,
    physical_resource_id: Option<String>,
    resource_properties: Value,
}

impl ResourceRequest {
    /// Sends the outcome of `check`, whose text becomes the resource's attribute `Result`.
    /// After an error Lambda calls the function again, twice.
    pub async fn answer<Properties: DeserializeOwned>(
        &self,
        check: impl AsyncFnOnce(Properties) -> Result<String>,
    ) -> Result<()> {
        let outcome = match Properties::deserialize(&self.resource_properties) {
            // Nothing may keep a stack from being deleted.
            _ if self.request_type == "Delete" => Ok(String::new()),
            Ok(properties) => check(properties).await,
            Err(error) => Err(Error::config(format!("the resource's properties: {error}"))),
        };
        // The address is signed for a body with no content type, and is a secret.
        let sent = async {
            let http = reqwest::Client::builder().timeout(REPLY_TIMEOUT).build()?;
            let request = http.put(&self.response_url).body(self.reply(outcome).to_string());
            request.send().await?.error_for_status().map(drop)
        };
        let sent = sent.await;
        sent.map_err(|error| with_causes(&error.without_url())).context("answering CloudFormation")
    }

    fn reply(&self, outcome: Result<String>) -> Value {
        let short = |text: String| String::from_iter(text.chars().take(LONGEST_TEXT));
        // After a failure the id is new. CloudFormation then rolls back by deleting that, which
        // always succeeds, and not by a second check.
        let kept_id = self.physical_resource_id.as_ref().filter(|_| outcome.is_ok());
        let mut reply = match outcome.inspect_err(|error| tracing::error!("{error}")) {
            Ok(result) => json!({ "Status": "SUCCESS", "Data": { "Result": short(result) } }),
            Err(error) => json!({ "Status": "FAILED", "Reason": short(error.to_string()) }),
        };
        reply["PhysicalResourceId"] = json!(kept_id.unwrap_or(&self.request_id));
        reply["LogicalResourceId"] = json!(self.logical_resource_id);
        reply["RequestId"] = json!(self.request_id);
        reply["StackId"] = json!(self.stack_id);
        reply
    }
}
