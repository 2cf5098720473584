//! Bedrock's embedding models, and the request and answer of each.

use serde::Deserialize;
use serde_json::{Value, json};
use tidemark_ports::{Error, Result};

use crate::unit_vector::unit;

#[derive(Clone, Copy)]
pub(crate) struct BedrockModel {
    pub id: &'static str,
    pub dimensions: usize,
    /// A longer text is refused whatever its tokens.
    pub max_characters: usize,
    family: Family,
}

#[derive(Clone, Copy)]
enum Family {
    TitanV1,
    TitanV2,
    CohereV3,
    CohereV4,
}

#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Document,
    Query,
}

/// The first is the default.
pub(crate) const MODELS: [BedrockModel; 5] = [
    model("amazon.titan-embed-text-v2:0", 1024, 50_000, Family::TitanV2),
    model("amazon.titan-embed-text-v1", 1536, 50_000, Family::TitanV1),
    model("cohere.embed-english-v3", 1024, 2048, Family::CohereV3),
    model("cohere.embed-multilingual-v3", 1024, 2048, Family::CohereV3),
    model("cohere.embed-v4:0", 1024, 50_000, Family::CohereV4),
];
/// A token is at least a byte, and Cohere's models read at least 512 with their markers.
const BYTES_THAT_ALWAYS_FIT: usize = 256;

const fn model(
    id: &'static str,
    dimensions: usize,
    max_characters: usize,
    family: Family,
) -> BedrockModel {
    BedrockModel { id, dimensions, max_characters, family }
}

#[derive(Deserialize)]
struct TitanAnswer {
    embedding: Vec<f32>,
}

#[derive(Deserialize)]
struct CohereAnswer {
    embeddings: ByType,
}

#[derive(Deserialize)]
struct ByType {
    float: [Vec<f32>; 1],
}

impl BedrockModel {
    pub(crate) fn named(name: &str) -> Result<Self> {
        MODELS.into_iter().find(|model| model.id.eq_ignore_ascii_case(name)).ok_or_else(|| {
            let known = MODELS.map(|model| model.id).join(", ");
            Error::config(format!("an s3:// lake cannot embed with {name:?}; name one of {known}"))
        })
    }

    pub(crate) fn request(self, text: &str, purpose: Purpose) -> Value {
        let input_type = match purpose {
            Purpose::Document => "search_document",
            Purpose::Query => "search_query",
        };
        let cohere = || json!({"texts": [text], "input_type": input_type, "truncate": "NONE", "embedding_types": ["float"]});
        match self.family {
            Family::TitanV1 => json!({"inputText": text}),
            Family::TitanV2 => {
                json!({"inputText": text, "dimensions": self.dimensions, "normalize": true})
            }
            Family::CohereV3 => cohere(),
            Family::CohereV4 => {
                let mut request = cohere();
                request["output_dimension"] = self.dimensions.into();
                request
            }
        }
    }

    /// Of length one.
    pub(crate) fn vector(self, answer: &[u8]) -> serde_json::Result<Vec<f32>> {
        let vector = match self.family {
            Family::TitanV2 => return Ok(serde_json::from_slice::<TitanAnswer>(answer)?.embedding),
            Family::TitanV1 => serde_json::from_slice::<TitanAnswer>(answer)?.embedding,
            Family::CohereV3 | Family::CohereV4 => {
                let [only] = serde_json::from_slice::<CohereAnswer>(answer)?.embeddings.float;
                only
            }
        };
        Ok(unit(vector))
    }

    /// Whether a `ValidationException` with this message means that `text` has too many tokens.
    pub(crate) fn is_too_long(self, text: &str, message: &str) -> bool {
        match self.family {
            Family::TitanV1 | Family::TitanV2 => message.contains("Too many input tokens"),
            // The words of this refusal are not documented. If the length was not at fault,
            // a short part is refused too, and that is reported.
            Family::CohereV3 | Family::CohereV4 => text.len() > BYTES_THAT_ALWAYS_FIT,
        }
    }
}
