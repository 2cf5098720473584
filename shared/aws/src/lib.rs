//! S3, Glue, Kinesis and SQS behind the ports, and what every Lambda function needs to start.
//!
//! Depends on the ports, the config and the lake, and on no handler.

mod doorbell;
mod error;
mod glue;
mod glue_columns;
mod kinesis;
mod logging;
mod runtime;
mod s3;
mod sdk;
mod settings;

pub use doorbell::SqsDoorbell;
pub use glue::GlueCatalog;
pub use kinesis::KinesisStream;
pub use runtime::{run, serve};
pub use s3::S3Store;
pub use sdk::{lake, sdk_config};
pub use settings::{Settings, required_variable};
