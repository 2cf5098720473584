//! What the writer makes of records and configs.

mod any_record;
mod config;
mod files;
mod fit;
mod json;
mod numbers;
mod parquet;
mod provenance;
mod quick_ways;
mod steps;
mod thresholds;
mod times;
mod wrappings;
