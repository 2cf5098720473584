//! What the writer makes of records and configs.

mod any_record;
mod config;
mod fit;
mod json;
mod numbers;
mod times;
mod wrappings;
