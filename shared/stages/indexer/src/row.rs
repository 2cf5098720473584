//! A row as the index sees it, and the chunks that it makes.

use serde_json::{Map, Value};
use tidemark_ports::Chunk;

use crate::digest::Digest;
use crate::order::{Point, Scale};
use crate::outline::Outline;
use crate::place::Places;
use crate::{chunking, lead_in};

const MAX_TAG_BYTES: usize = 256;

pub(crate) struct Row {
    /// Made from the content alone. So it survives compaction, an edit is a delete and a put of
    /// different ids, and rows that agree in all that is indexed are one.
    pub id: Digest,
    pub key: String,
    text: String,
    fields: String,
    pub tags: Vec<String>,
}

impl Row {
    /// `None` if there is no text to index.
    pub(crate) fn new(
        key: &[Value],
        texts: &[Value],
        mut fields: Map<String, Value>,
    ) -> Option<Self> {
        let mut paragraphs: Vec<String> = texts.iter().flat_map(scalars).map(printed).collect();
        paragraphs.retain(|paragraph| !paragraph.trim().is_empty());
        if paragraphs.is_empty() {
            return None;
        }
        let text = paragraphs.join("\n\n");

        // A column that is added later must not change the ids of the rows before it.
        fields.retain(|_, value| !value.is_null());
        fields.sort_keys();
        let mut tags = Vec::new();
        for (name, value) in &fields {
            for value in scalars(value) {
                tags.push(tag(name, &printed(value)));
                tags.extend(ordered_tag(name, value));
            }
        }
        let fields = Value::Object(fields).to_string();

        let key = match key {
            _ if key.iter().all(Value::is_null) => Digest::of(&[&text, &fields]).to_string(),
            [Value::String(text)] => text.clone(),
            [only] => only.to_string(),
            several => Value::from(several).to_string(),
        };
        Some(Self { id: Digest::of(&[&key, &text, &fields]), key, text, fields, tags })
    }

    pub(crate) fn chunk_count(&self, chunk_size: usize) -> u32 {
        chunking::split(&self.text, chunk_size).len() as u32
    }

    pub(crate) fn chunks(&self, chunk_size: usize) -> Vec<Chunk> {
        let outline = Outline::of(&self.text);
        let places = Places::of(&self.text, &outline);
        let chunk = |(number, text): (u32, &str)| {
            let start = text.as_ptr().addr() - self.text.as_ptr().addr();
            let end = start + text.len();
            Chunk {
                id: chunk_id(self.id, number),
                key: self.key.clone(),
                number,
                text: lead_in::of(&self.text, &outline, start..end, chunk_size) + text,
                fields: self.fields.clone(),
                heading: places.heading(start, end),
                page: places.page(start),
            }
        };
        (0..).zip(chunking::split(&self.text, chunk_size)).map(chunk).collect()
    }
}

/// What its vector is kept under.
pub(crate) fn text_digest(chunk: &Chunk) -> Digest {
    Digest::of(&[lead_in::own_text(&chunk.text)])
}

fn chunk_id(row: Digest, number: u32) -> String {
    format!("{row}-{number}")
}

pub(crate) fn chunk_ids(row: Digest, count: u32) -> impl Iterator<Item = String> {
    (0..count).map(move |number| chunk_id(row, number))
}

pub(crate) fn row_of(chunk_id: &str) -> Option<Digest> {
    chunk_id.split_once('-')?.0.to_owned().try_into().ok()
}

/// What a filter on this field and value looks for.
pub(crate) fn tag(field: &str, value: &str) -> String {
    let tag = format!("{field}={value}");
    if tag.len() <= MAX_TAG_BYTES { tag } else { Digest::of(&[&tag]).to_string() }
}

/// Text gets one too if it reads as a number or a time, since metadata often comes as text.
fn ordered_tag(field: &str, value: &Value) -> Option<String> {
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    Point::new(field, Scale::by_look(&text), &text).ok().map(|point| point.tag())
}

fn scalars(value: &Value) -> Vec<&Value> {
    match value {
        Value::Null => Vec::new(),
        Value::Array(items) => items.iter().flat_map(scalars).collect(),
        Value::Object(members) => members.values().flat_map(scalars).collect(),
        scalar => vec![scalar],
    }
}

fn printed(scalar: &Value) -> String {
    match (scalar, scalar.as_f64()) {
        (Value::String(text), _) => text.clone(),
        // Rust prints 2.0 as 2, as a filter would have it.
        (_, Some(number)) if scalar.is_f64() => number.to_string(),
        _ => scalar.to_string(),
    }
}
