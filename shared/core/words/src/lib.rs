//! Splits text into lower-case words, so that every search engine finds the same ones. The engine
//! then drops stop words and takes stems.
//!
//! Indexes store what [`of_document`] gives, so a change to it needs a new layout of the index.
//!
//! Depends on no other crate of ours.

mod script;

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use crate::script::Script;

const MAX_WORD_BYTES: usize = 254;
const SOFT_HYPHEN: char = '\u{ad}';
/// Korean joins these to a noun.
const PARTICLES: [char; 12] =
    ['은', '는', '이', '가', '을', '를', '의', '에', '도', '와', '과', '로'];

/// Where a script does not show its words, each character and each pair of them is one.
pub fn of_document(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    for run in normalized(&unwrapped(text)).chunk_by(are_of_one_run) {
        match Script::of(run[0]) {
            Script::Separator => {}
            Script::Spaced => {
                // A stemmer cuts a word elsewhere when it is typed without its accents.
                words.extend(word(run).into_iter().chain(without_accents(run)));
            }
            _ => words.extend(run.windows(1).chain(run.windows(2)).map(String::from_iter)),
        }
    }
    words
}

/// Single characters match much, so they are asked for only where one may be a word.
pub fn of_query(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    for run in normalized(text).chunk_by(are_of_one_run) {
        match Script::of(run[0]) {
            Script::Separator => {}
            Script::Spaced => words.extend(word(run)),
            _ => {
                words.extend(run.windows(2).map(String::from_iter));
                words.extend(lone_characters(run).into_iter().map(String::from));
            }
        }
    }
    words
}

fn lone_characters(run: &[char]) -> Vec<char> {
    match run {
        [only] => vec![*only],
        [noun, particle] if PARTICLES.contains(particle) => vec![*noun],
        // Two ideographs by themselves are nearly always one word.
        _ => (run.chunk_by(|a, b| Script::of(*a) == Script::of(*b)))
            .filter(|part| Script::of(part[0]) == Script::Ideographic && part.len() != 2)
            .flatten()
            .copied()
            .collect(),
    }
}

/// Where a script does not show its words, a line may end in the middle of one.
fn unwrapped(text: &str) -> String {
    let runs_on =
        |character| matches!(Script::of(character), Script::Ideographic | Script::Syllabic);
    let mut joined = String::with_capacity(text.len());
    for line in text.lines() {
        if !(joined.ends_with(runs_on) && line.starts_with(runs_on)) {
            joined.push('\n');
        }
        joined.push_str(line);
    }
    joined
}

/// Symbols go first, since NFKC would make "™" a part of the word before it.
fn normalized(text: &str) -> Vec<char> {
    if text.is_ascii() {
        return text.to_ascii_lowercase().chars().collect();
    }
    let letters = text
        .chars()
        .filter(|character| *character != SOFT_HYPHEN)
        .map(|character| if Script::of(character) == Script::Separator { ' ' } else { character });
    // The lower case of "İ" is otherwise an "i" with a second dot.
    letters.nfkc().collect::<String>().replace('İ', "i").to_lowercase().chars().collect()
}

fn are_of_one_run(a: &char, b: &char) -> bool {
    match (Script::of(*a), Script::of(*b)) {
        (Script::Ideographic | Script::Syllabic, Script::Ideographic | Script::Syllabic) => true,
        (a, b) => a == b,
    }
}

fn word(run: &[char]) -> Option<String> {
    Some(String::from_iter(run)).filter(|word| word.len() <= MAX_WORD_BYTES)
}

/// `None` unless it is a word in Latin letters with accents.
fn without_accents(run: &[char]) -> Option<String> {
    if run.iter().all(char::is_ascii) {
        return None;
    }
    let bare: Vec<char> = run.iter().copied().nfd().filter(|c| !is_combining_mark(*c)).collect();
    word(&bare).filter(|_| bare != run && bare.iter().any(char::is_ascii_alphabetic))
}
