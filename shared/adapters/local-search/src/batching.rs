//! Embeds many texts in few runs of a model, so that a text which fails takes no other along.

use std::panic::{AssertUnwindSafe, catch_unwind};

use tidemark_ports::{Embedding, Error, Result};

/// More would no longer fit the processor's cache.
const TOKENS_PER_RUN: usize = 512;

pub(crate) trait Encoder {
    /// The marker tokens included.
    fn max_tokens(&self) -> usize;

    fn token_ids(&self, text: &str) -> Result<Vec<u32>>;

    /// One vector for each row of token ids.
    fn vectors(&self, rows: &[Vec<u32>]) -> Result<Vec<Vec<f32>>>;
}

/// Hands each text's embedding to `answer`, with the text's `Caller`, as soon as it is known.
pub(crate) fn embed_all<Caller>(
    encoder: &impl Encoder,
    calls: Vec<(String, Caller)>,
    mut answer: impl FnMut(Caller, Embedding),
) {
    let mut texts = Vec::new();
    for (text, caller) in calls {
        match without_panic("the tokenizer", || encoder.token_ids(&text)) {
            Ok(tokens) if tokens.is_empty() => answer(caller, Embedding::Refused),
            Ok(tokens) if tokens.len() > encoder.max_tokens() => answer(caller, Embedding::TooLong),
            Ok(tokens) => texts.push((tokens, caller)),
            Err(error) => answer(caller, Embedding::Failed(error.to_string())),
        }
    }
    // Texts of about one length share a run, so that little of it is padding.
    texts.sort_by_key(|(tokens, _)| tokens.len());
    while let Some(width) = texts.last().map(|(tokens, _)| tokens.len()) {
        let alike = texts.partition_point(|(tokens, _)| tokens.len() < width - width / 8);
        let first = alike.max(texts.len().saturating_sub((TOKENS_PER_RUN / width).max(1)));
        let (rows, callers): (Vec<_>, Vec<_>) = texts.drain(first..).unzip();
        for (caller, embedding) in callers.into_iter().zip(run(encoder, &rows)) {
            answer(caller, embedding);
        }
    }
}

/// If the run fails, each of its rows gets a run of its own.
fn run(encoder: &impl Encoder, rows: &[Vec<u32>]) -> Vec<Embedding> {
    let checked = |vector: Vec<f32>| match vector.iter().all(|value| value.is_finite()) {
        true => Embedding::Vector(vector),
        false => Embedding::Failed("the model gave a vector that is not finite".to_owned()),
    };
    match without_panic("the model", || encoder.vectors(rows)) {
        Ok(vectors) => vectors.into_iter().map(checked).collect(),
        Err(error) if rows.len() == 1 => vec![Embedding::Failed(error.to_string())],
        Err(_) => rows.chunks(1).flat_map(|alone| run(encoder, alone)).collect(),
    }
}

/// The panic's own message is left out, since it may quote the text.
fn without_panic<T>(part: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(Error::failed(format!("{part} crashed"))))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A token is a byte, and a vector is a text's first token. Some letters make it fail.
    struct Brittle;

    impl Encoder for Brittle {
        fn max_tokens(&self) -> usize {
            2 * TOKENS_PER_RUN
        }

        fn token_ids(&self, text: &str) -> Result<Vec<u32>> {
            match text {
                "T" => panic!("on {text}"),
                "t" => Err(Error::failed("no tokens")),
                _ => Ok(text.bytes().map(u32::from).collect()),
            }
        }

        fn vectors(&self, rows: &[Vec<u32>]) -> Result<Vec<Vec<f32>>> {
            let vector = |row: &Vec<u32>| match row[0] as u8 {
                b'M' => panic!("on {row:?}"),
                b'm' => Err(Error::failed("no vectors")),
                b'n' => Ok(vec![f32::NAN]),
                first => Ok(vec![f32::from(first)]),
            };
            rows.iter().map(vector).collect()
        }
    }

    #[test]
    fn a_text_that_fails_or_panics_takes_no_other_along() {
        let failed = |cause: &str| Embedding::Failed(cause.to_owned());
        let long = "x".repeat(Brittle.max_tokens() + 1);
        let expected = [
            ("a", Embedding::Vector(vec![97.0])),
            ("T", failed("the tokenizer crashed")),
            ("t", failed("no tokens")),
            ("M", failed("the model crashed")),
            ("m", failed("no vectors")),
            ("n", failed("the model gave a vector that is not finite")),
            (&long, Embedding::TooLong),
            (&long[1..], Embedding::Vector(vec![120.0])),
            ("", Embedding::Refused),
            ("b", Embedding::Vector(vec![98.0])),
        ];
        let calls = expected.iter().map(|(text, _)| text.to_string()).zip(0..).collect();
        let mut answers = vec![None; expected.len()];
        embed_all(&Brittle, calls, |place: usize, embedding| answers[place] = Some(embedding));
        assert_eq!(answers, expected.map(|(_, embedding)| Some(embedding)));
    }
}
