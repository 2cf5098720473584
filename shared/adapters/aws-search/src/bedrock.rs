//! An embedding model, through Bedrock.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_bedrockruntime::config::retry::RetryConfig;
use aws_sdk_bedrockruntime::config::timeout::TimeoutConfig;
use aws_sdk_bedrockruntime::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_bedrockruntime::operation::invoke_model::InvokeModelError;
use aws_sdk_bedrockruntime::primitives::Blob;
use aws_sdk_bedrockruntime::{Client, config};
use tidemark_ports::{Context, Embedder, Embedding, EmbeddingModel, Error, Result, with_causes};

use crate::bedrock_models::{BedrockModel, MODELS, Purpose};

const TIMEOUT: Duration = Duration::from_secs(20);

pub(crate) struct Bedrock {
    client: Client,
    model: BedrockModel,
}

impl Bedrock {
    pub(crate) fn new(sdk: &SdkConfig) -> Self {
        // The caller retries, and waits longer than the SDK would for a throttle to lift.
        let config = config::Builder::from(sdk)
            .retry_config(RetryConfig::disabled())
            .timeout_config(TimeoutConfig::builder().operation_attempt_timeout(TIMEOUT).build());
        Self { client: Client::from_conf(config.build()), model: MODELS[0] }
    }

    async fn invoke(&self, text: &str, purpose: Purpose) -> Result<Embedding> {
        let model = self.model;
        if text.encode_utf16().count() > model.max_characters {
            return Ok(Embedding::TooLong);
        }
        let body = Blob::new(model.request(text, purpose).to_string());
        let call = self.client.invoke_model().model_id(model.id).body(body);
        match call.content_type("application/json").accept("application/json").send().await {
            Ok(output) => (model.vector(output.body.as_ref()).map(Embedding::Vector))
                .context(format_args!("reading the answer of {}", model.id)),
            Err(error) => interpret(model, text, &error),
        }
    }
}

#[async_trait]
impl Embedder for Bedrock {
    fn model(&self) -> EmbeddingModel {
        EmbeddingModel { name: self.model.id.into(), dimensions: self.model.dimensions }
    }

    fn concurrency(&self) -> usize {
        16
    }

    async fn embed(&self, text: &str) -> Result<Embedding> {
        self.invoke(text, Purpose::Document).await
    }

    async fn embed_query(&self, text: &str) -> Result<Embedding> {
        self.invoke(text, Purpose::Query).await
    }

    async fn sibling(&self, name: &str) -> Result<Arc<dyn Embedder>> {
        Ok(Arc::new(Self { client: self.client.clone(), model: BedrockModel::named(name)? }))
    }
}

fn interpret(
    model: BedrockModel,
    text: &str,
    error: &SdkError<InvokeModelError>,
) -> Result<Embedding> {
    let id = model.id;
    let message = error.message().unwrap_or_default();
    let status = error.raw_response().map(|reply| reply.status().as_u16());
    let is_transient = match error {
        SdkError::ServiceError(_) => matches!(status, Some(408 | 429 | 501..)),
        SdkError::DispatchFailure(failure) => failure.is_io() || failure.is_timeout(),
        SdkError::TimeoutError(_) | SdkError::ResponseError(_) => true,
        _ => false,
    };
    match error.as_service_error() {
        Some(
            InvokeModelError::ThrottlingException(_)
            | InvokeModelError::ServiceQuotaExceededException(_),
        ) => Ok(Embedding::Throttled),
        _ if is_transient => {
            tracing::warn!(cause = %with_causes(error), "a call to Bedrock failed");
            Ok(Embedding::Throttled)
        }
        Some(InvokeModelError::ValidationException(_)) if model.is_too_long(text, message) => {
            Ok(Embedding::TooLong)
        }
        // The same exception also reports a wrong model or account, which is no text's fault.
        Some(InvokeModelError::ValidationException(_))
            if message.starts_with("400 Bad Request") =>
        {
            Ok(Embedding::Refused)
        }
        Some(InvokeModelError::AccessDeniedException(_)) => Err(Error::config(format!(
            "calling {id}: {message} Allow bedrock:InvokeModel on it, in a region that has it."
        ))
        .into_denial()),
        // Bedrock answers so both to a text that the model fails on and when the model is down.
        Some(_) if matches!(status, Some(400 | 424 | 500)) => {
            Ok(Embedding::Failed(with_causes(error)))
        }
        _ => Err(Error::failed(format!("calling {id}: {}", with_causes(error)))),
    }
}
