//! S3, Glue, S3 Tables, Kinesis and SQS behind the ports, and what every function needs to start.
//!
//! Depends on the ports, the config, the lake, the receipts and the REST catalog, and on no handler.

mod abandoned;
mod catalogs;
mod custom_resource;
mod doorbell;
mod error;
mod glue;
mod guarded_root;
mod kinesis;
mod logging;
mod metrics;
mod registries;
mod runtime;
mod s3;
mod s3_inputs;
mod s3_tables;
mod sdk;
mod service_time;
mod settings;
mod workers;

pub use abandoned::{AbandonedBatches, Collected};
pub use aws_config::SdkConfig;
pub use catalogs::{lake, lake_in};
pub use custom_resource::ResourceRequest;
pub use doorbell::SqsDoorbell;
pub use glue::GlueCatalog;
pub use kinesis::KinesisStream;
pub use metrics::{Metric, Metrics};
pub use registries::Registries;
pub use runtime::{run, serve};
pub use s3::S3Store;
pub use sdk::sdk_config;
pub use settings::{Settings, function_memory_mb, required_variable, starting_timestamp, workers};
pub use workers::SqsWorkers;
