//! What one file becomes: a row, or the reason why it cannot be one. No I/O.

use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
use tidemark_ports::{Content, Context, File, Result, file_name};
use tidemark_records::Cause;
use tidemark_records::limits::MAX_RECORD_BYTES;

use crate::extract::{Format, too_much_text};

const MAX_FILE_BYTES: u64 = 128 << 20;

#[derive(Serialize)]
struct Document<'a> {
    id: &'a str,
    path: &'a str,
    title: String,
    text: String,
    format: Format,
    #[serde(skip_serializing_if = "Map::is_empty")]
    metadata: Map<String, Value>,
    size: u64,
    #[serde(flatten)]
    digests: &'a Digests,
    modified_at: Option<Timestamp>,
    version: i64,
}

/// How much of a file is worth reading.
pub(crate) fn max_bytes(id: &str) -> u64 {
    Format::of(stem_and_extension(id).1).map_or(0, |_| MAX_FILE_BYTES)
}

/// What shows that a file's row is up to date.
#[derive(Serialize)]
pub(crate) struct Digests {
    /// The SHA-256 of the file or, if it was not read, its size.
    pub digest: String,
    /// Of what can change while the bytes do not. A transform may leave it out.
    pub metadata_digest: Option<String>,
}

impl Digests {
    pub(crate) fn of(path: &str, file: &File) -> Self {
        let digest = match &file.content {
            Content::Whole(bytes) => sha256(bytes),
            Content::TooLarge | Content::Archived => file.size.to_string(),
        };
        let metadata = serde_json::json!([path, file.metadata]).to_string();
        Self { digest, metadata_digest: Some(sha256(metadata.as_bytes())) }
    }

    pub(crate) fn are_in(&self, row: &Self) -> bool {
        self.digest == row.digest
            && (row.metadata_digest.is_none() || self.metadata_digest == row.metadata_digest)
    }
}

pub(crate) fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The record that puts the file into its table.
pub(crate) fn upsert(
    id: &str,
    path: &str,
    file: &File,
    digests: &Digests,
    version: i64,
) -> Result<Bytes, Cause> {
    let (stem, extension) = stem_and_extension(id);
    let named_format = Format::of(extension)?;
    let bytes = match &file.content {
        Content::Whole(bytes) => bytes,
        Content::TooLarge => {
            let cause = Cause::new(format!("the file is larger than {} MiB", MAX_FILE_BYTES >> 20));
            return Err(cause.with_detail(format_args!("{} bytes", file.size)));
        }
        Content::Archived => return Err(Cause::new("the object is archived; restore it")),
    };
    let format = if bytes.starts_with(b"%PDF-") { Format::Pdf } else { named_format };
    let extracted = format.extract(bytes)?;
    if let Some(warning) = &extracted.warning {
        tracing::warn!("{id:?}: {warning}");
    }
    // Whoever stores a file overrules whoever wrote it. S3 keeps no capitals in a name.
    let mut metadata = extracted.metadata;
    metadata.retain(|name, _| !file.metadata.contains_key(&name.to_lowercase()));
    metadata.extend(file.metadata.iter().map(|(name, value)| (name.clone(), value[..].into())));
    let document = Document {
        id,
        path,
        title: extracted.title.unwrap_or_else(|| stem.to_owned()),
        text: extracted.text,
        format,
        metadata,
        size: file.size,
        digests,
        // A column keeps no more than microseconds.
        modified_at: file
            .modified_at
            .and_then(|time| Timestamp::from_microsecond(time.as_microsecond()).ok()),
        version,
    };
    let record = serde_json::to_vec(&document).map_err(Cause::new)?;
    if record.len() > MAX_RECORD_BYTES {
        return Err(too_much_text());
    }
    Ok(record.into())
}

/// The record that takes the file out of its table.
pub(crate) fn delete(id: &str, version: i64) -> Result<Bytes> {
    let record = serde_json::json!({ "id": id, "version": version, "op": "delete" });
    serde_json::to_vec(&record).map(Bytes::from).context("writing JSON")
}

/// Whether one of a transform's outputs is about the file.
pub(crate) fn is_among(id: &str, rows: &[Vec<u8>]) -> bool {
    #[derive(Deserialize)]
    struct Row {
        #[serde(alias = "ID", alias = "Id")]
        id: String,
    }
    rows.iter().any(|row| serde_json::from_slice::<Row>(row).is_ok_and(|row| row.id == id))
}

/// What a dead letter keeps of the file. A large one stays only where it is.
pub(crate) fn original(file: &File) -> Bytes {
    match &file.content {
        Content::Whole(bytes) if bytes.len() <= MAX_RECORD_BYTES => bytes.clone(),
        _ => Bytes::new(),
    }
}

fn stem_and_extension(id: &str) -> (&str, Option<&str>) {
    let name = file_name(id);
    name.rsplit_once('.').map_or((name, None), |(stem, extension)| (stem, Some(extension)))
}
