use clap::{Args, value_parser};
use jiff::SignedDuration;
use tidemark_config::parse_duration;

/// What one call may take, and give back.
#[derive(Args, Clone, Copy)]
pub struct Limits {
    /// The most rows in the answer to a query
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u32).range(1..))]
    pub max_rows: u32,
    /// The most that an answer holds
    #[arg(long, value_name = "KB", default_value_t = 256, value_parser = value_parser!(u32).range(1..))]
    pub max_kb: u32,
    /// A call that takes longer is stopped
    #[arg(long, value_name = "DURATION", default_value = "50s", value_parser = parse_duration)]
    pub timeout: SignedDuration,
    /// A call that needs more is stopped. Sorts and groups go on in the temporary folder past half of it
    #[arg(long, value_name = "MB", default_value_t = 2048, value_parser = value_parser!(u32).range(256..))]
    pub memory_mb: u32,
}
