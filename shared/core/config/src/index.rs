use serde::Deserialize;
use tidemark_ports::{Language, TableName};

use crate::FieldPath;
use crate::shapes::one_or_many;

const MAX_NAME_LENGTH: usize = 100;

/// One `[[index]]` entry.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct IndexConfig {
    pub name: String,
    pub table: TableName,
    #[serde(deserialize_with = "one_or_many")]
    pub text: Vec<FieldPath>,
    /// What a hit calls its row. By default the table's key, or else a column named `id`.
    #[serde(default, deserialize_with = "one_or_many")]
    pub key: Vec<FieldPath>,
    /// Kept for filters.
    #[serde(default, deserialize_with = "one_or_many")]
    pub fields: Vec<FieldPath>,
    /// In characters. Zero means that rows are chunks already.
    #[serde(default = "default_chunk_size")]
    pub chunk_size: usize,
    #[serde(default)]
    pub language: Language,
    /// A Bedrock model's id or, for a local lake, a Hugging Face name or a folder.
    #[serde(default)]
    pub model: Option<String>,
}

fn default_chunk_size() -> usize {
    2000
}

impl IndexConfig {
    pub(crate) fn check(&self) -> Result<(), String> {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
        if !(1..=MAX_NAME_LENGTH).contains(&self.name.len()) || !self.name.bytes().all(is_plain) {
            return Err(format!(
                "{:?} is not an index name; use at most {MAX_NAME_LENGTH} letters, digits, \"_\" and \"-\"",
                self.name
            ));
        }
        if self.model.as_ref().is_some_and(|model| model.trim().is_empty()) {
            return Err("model is empty; name one, or leave the key out for the default".into());
        }
        if self.text.is_empty() {
            return Err("text names no field; list the fields to search".into());
        }
        Ok(())
    }
}
