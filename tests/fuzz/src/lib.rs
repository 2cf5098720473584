//! One check for each parser. A check takes any bytes, and panics if the parser is wrong.

pub mod config;
pub mod json;
pub mod unwrap;
pub mod values;
