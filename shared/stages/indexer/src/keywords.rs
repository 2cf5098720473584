//! The words of a query that say what it is about.
//!
//! The search engines' stop words are those common in documents. The words that make a sentence a
//! question are rare there, so BM25 would weigh them like a subject.

use tidemark_ports::Language;

/// Interrogatives, auxiliaries, and the pronouns of the one who asks.
const QUESTION_WORDS: [&str; 33] = [
    "what", "which", "who", "whom", "whose", "when", "where", "why", "how", "am", "were", "been",
    "being", "do", "does", "did", "have", "has", "had", "can", "could", "may", "might", "must",
    "shall", "should", "would", "me", "my", "we", "our", "you", "your",
];
/// Fewer words are keywords already, as in "where clause".
const SHORTEST_SENTENCE: usize = 4;

pub(crate) fn keywords(query: &str, language: Language) -> String {
    // In another language they are other words, such as the German "am".
    if language.for_stems() != Language::English {
        return query.to_owned();
    }
    let words: Vec<&str> = query.split_whitespace().collect();
    let subject: Vec<&str> = (words.iter().enumerate())
        .filter(|(place, word)| !is_question_word(word, *place == 0))
        .map(|(_, word)| *word)
        .collect();
    if words.len() < SHORTEST_SENTENCE || subject.is_empty() {
        query.to_owned()
    } else {
        subject.join(" ")
    }
}

/// A capital within the sentence makes a name, as in "May" or "WHO".
fn is_question_word(word: &str, is_first: bool) -> bool {
    let word = word.trim_end_matches(['?', '!', ',', '.']);
    let is_same = |known: &&str| {
        word == *known
            || (is_first && word.eq_ignore_ascii_case(known) && word.ends_with(&known[1..]))
    };
    word.eq_ignore_ascii_case("i") || QUESTION_WORDS.iter().any(is_same)
}
