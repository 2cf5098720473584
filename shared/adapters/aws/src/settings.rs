//! What a function reads from its environment, once, as it starts.

use std::sync::Arc;
use std::{env, fs};

use aws_config::SdkConfig;
use jiff::Timestamp;
use tidemark_config::{Config, Document};
use tidemark_lake::Lake;
use tidemark_ports::{Context, Error, ObjectStore, Result};

use crate::s3::Location;
use crate::{Metrics, S3Store, SqsDoorbell, SqsWorkers, lake, sdk_config};

const LAKE: &str = "TIDEMARK_LAKE";
const CONFIG: &str = "TIDEMARK_CONFIG";
const DOORBELL_URL: &str = "TIDEMARK_DOORBELL_URL";
const WORKERS_URL: &str = "TIDEMARK_WORKERS_URL";
const STARTING_TIMESTAMP: &str = "TIDEMARK_STARTING_TIMESTAMP";

pub struct Settings {
    pub sdk: SdkConfig,
    pub lake: Lake,
    pub config: Arc<Config>,
    pub document: Document,
    pub doorbell: Option<SqsDoorbell>,
    pub metrics: Metrics,
}

impl Settings {
    pub async fn from_env() -> Result<Self> {
        let root = required_variable(LAKE)?;
        let sdk = sdk_config().await;
        Location::parse(&root).map_err(|error| error.about(LAKE))?;
        let location = variable(CONFIG).map_or_else(config_beside_binary, Ok)?;
        let text = read(&sdk, &location).await.map_err(|error| error.about(CONFIG))?;
        let folder = &location[..location.rfind('/').map_or(0, |slash| slash + 1)];
        let read_beside = async |path: &str| {
            read(&sdk, &format!("{folder}{}", path.trim_start_matches("./"))).await
        };
        let document = Document::parse(&text, &location)?.with_schema_files(read_beside).await?;
        let config = Arc::new(document.config.clone());
        let lake = lake(&sdk, &root, config.catalogs.first())?;
        let doorbell = fifo_queue(DOORBELL_URL)?.map(|url| SqsDoorbell::new(&sdk, url));
        Ok(Self { sdk, lake, config, document, doorbell, metrics: Metrics::from_env() })
    }
}

/// The table workers, if the function has been given their queue.
pub fn workers(sdk: &SdkConfig) -> Result<Option<SqsWorkers>> {
    Ok(fifo_queue(WORKERS_URL)?.map(|url| SqsWorkers::new(sdk, url)))
}

/// Where the writer's mappings start, if not at the oldest record.
pub fn starting_timestamp() -> Result<Option<Timestamp>> {
    let Some(text) = variable(STARTING_TIMESTAMP) else { return Ok(None) };
    let time = text.parse().ok().and_then(|seconds| Timestamp::from_second(seconds).ok());
    time.map(Some).ok_or_else(|| {
        Error::config(format!("{STARTING_TIMESTAMP}: {text:?} is not seconds since 1970"))
    })
}

fn fifo_queue(name: &str) -> Result<Option<String>> {
    match variable(name) {
        Some(url) if !url.ends_with(".fifo") => {
            Err(Error::config(format!("{name}: {url} is not a FIFO queue")))
        }
        url => Ok(url),
    }
}

pub fn required_variable(name: &str) -> Result<String> {
    variable(name).ok_or_else(|| Error::config(format!("{name} is not set")))
}

/// `None` outside Lambda.
pub fn function_memory_mb() -> Option<u32> {
    variable("AWS_LAMBDA_FUNCTION_MEMORY_SIZE")?.parse().ok()
}

pub(crate) fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn config_beside_binary() -> Result<String> {
    let binary = env::current_exe().context("finding the function's binary")?;
    Ok(binary.with_file_name("tidemark.toml").display().to_string())
}

async fn read(sdk: &SdkConfig, location: &str) -> Result<String> {
    let text = if location.contains("://") {
        match S3Store::new(sdk).get(location).await? {
            Some(object) => {
                String::from_utf8(object.bytes.into()).map_err(|error| error.to_string())
            }
            None => Err("no such object".to_owned()),
        }
    } else {
        fs::read_to_string(location).map_err(|error| error.to_string())
    };
    text.map_err(|cause| Error::config(format!("reading {location}: {cause}")))
}
