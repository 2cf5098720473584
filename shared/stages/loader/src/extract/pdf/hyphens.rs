//! A hyphen at a line's end either breaks a word or belongs to it. The PDF does not say which.

use std::collections::HashSet;

const HYPHENS: [char; 3] = ['-', '\u{2010}', '\u{2011}'];
const SOFT_HYPHEN: char = '\u{AD}';
/// As in "pre- and post-war".
const CONJUNCTIONS: [&str; 5] = ["and", "or", "und", "oder", "bzw"];
const HYPHENATED_PREFIXES: [&str; 6] = ["self", "well", "non", "half", "cross", "e"];
/// Shorter words are too often syllables as well.
const SHORTEST_WORD: usize = 4;
const LONGEST_TOKEN: usize = 200;

/// The words that a document has within its lines, and its pairs with a hyphen, in lower case.
pub(crate) struct Spellings(HashSet<String>);

impl Spellings {
    pub(crate) fn of<'a>(lines: impl Iterator<Item = &'a str>) -> Self {
        let (mut spellings, mut continues) = (HashSet::new(), false);
        for line in lines {
            let line = line.to_lowercase().replace(HYPHENS, "-");
            let is_broken = line.ends_with(['-', SOFT_HYPHEN]);
            let mut tokens = line.split(' ').skip(continues.into()).collect::<Vec<_>>();
            tokens.truncate(tokens.len().saturating_sub(is_broken.into()));
            for token in tokens.iter().flat_map(|it| it.split(|c| c != '-' && !is_in_word(c))) {
                let words: Vec<&str> = token.split('-').collect();
                spellings.extend(words.windows(2).map(|pair| pair.join("-")));
                spellings.extend(words.into_iter().map(str::to_owned));
            }
            continues = is_broken;
        }
        Self(spellings)
    }

    /// Adds a paragraph's next line. A word that was broken is whole again, so a search finds it.
    pub(crate) fn continue_with(&self, text: &mut String, line: &str) {
        let is_soft = text.ends_with(SOFT_HYPHEN);
        let start = text.strip_suffix(HYPHENS).or(text.strip_suffix(SOFT_HYPHEN)).unwrap_or("");
        let backwards = start.chars().rev().take(LONGEST_TOKEN).take_while(|c| !c.is_whitespace());
        let before = &start[start.len() - backwards.map(char::len_utf8).sum::<usize>()..];
        let after = line.split(' ').next().unwrap_or_default();
        match self.hyphen_between(before, after, is_soft) {
            Hyphen::Breaks => text.truncate(start.len()),
            Hyphen::Joins if is_soft => text.replace_range(start.len().., "-"),
            Hyphen::Joins => {}
            Hyphen::Ends => text.push('\n'),
        }
        text.push_str(line);
    }

    fn hyphen_between(&self, before: &str, after: &str, is_soft: bool) -> Hyphen {
        let left = before.rsplit(|c| !is_in_word(c)).next().unwrap_or_default();
        let right = after.split(|c| !is_in_word(c)).next().unwrap_or_default();
        if left.is_empty() || right.is_empty() {
            return Hyphen::Ends;
        }
        let is_in_lower_case = left.ends_with(char::is_lowercase)
            && right.starts_with(char::is_lowercase)
            && !left.contains(char::is_numeric);
        let (left, right) = (left.to_lowercase(), right.to_lowercase());
        let has = |word: &str| self.0.contains(word);
        let is_word = |word: &str| word.chars().count() >= SHORTEST_WORD && has(word);
        let token = format!("{before}{after}");
        let is_address = token.contains(['@', '_']) || token.contains("://") || {
            token.split('.').skip(1).any(|part| part.starts_with(char::is_lowercase))
        };
        if has(&format!("{left}-{right}")) || (is_address && !is_soft) {
            Hyphen::Joins
        } else if is_soft || (has(&format!("{left}{right}")) && !left.contains(char::is_numeric)) {
            Hyphen::Breaks
        } else if CONJUNCTIONS.contains(&right.as_str()) && !token.contains(HYPHENS) {
            Hyphen::Ends
        } else if !is_in_lower_case
            || token.contains(HYPHENS)
            || HYPHENATED_PREFIXES.contains(&left.as_str())
            || (is_word(&left) && is_word(&right))
        {
            Hyphen::Joins
        } else {
            Hyphen::Breaks
        }
    }
}

/// What it does to the word before it.
enum Hyphen {
    Breaks,
    Joins,
    Ends,
}

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric()
}
