//! How OpenSearch turns words into terms, and how it is asked for them.

use serde_json::{Value, json};
use tidemark_ports::Language;

pub(crate) const ANALYZER: &str = "tidemark_words";
/// Each word is a clause, and OpenSearch refuses a query of more than 1,024.
const MAX_QUERY_WORDS: usize = 900;

/// The steps of the embedded index's analyzer. They need no plugin.
pub(crate) fn settings(language: Language) -> Value {
    let name = language.for_stems().name();
    let (steps, filters) = if language == Language::None {
        (json!(["asciifolding"]), json!({}))
    } else {
        let snowball_name = name[..1].to_uppercase() + &name[1..];
        let filters = json!({
            "tidemark_stop": {"type": "stop", "stopwords": format!("_{name}_")},
            "tidemark_stem": {"type": "snowball", "language": snowball_name},
        });
        (json!(["tidemark_stop", "tidemark_stem", "asciifolding"]), filters)
    };
    json!({
        "filter": filters,
        "analyzer": {ANALYZER: {"type": "custom", "tokenizer": "whitespace", "filter": steps}},
    })
}

/// An index of the first format maps `text`, and a later one `words`, so only one can match.
pub(crate) fn any_word(text: &str) -> Value {
    let mut words = tidemark_words::of_query(text);
    words.truncate(MAX_QUERY_WORDS);
    let either = [json!({"words": words.join(" ")}), json!({"text": first_words(text)})];
    json!({"bool": {"should": either.map(|field| json!({"match": field}))}})
}

/// Counts generously: outside ASCII, any character may be a word.
fn first_words(text: &str) -> &str {
    let mut in_word = false;
    let mut starts = text.char_indices().filter(|(_, character)| {
        let was_in_word = std::mem::replace(&mut in_word, character.is_ascii_alphanumeric());
        !character.is_ascii() || (in_word && !was_in_word)
    });
    starts.nth(MAX_QUERY_WORDS).map_or(text, |(end, _)| &text[..end])
}
