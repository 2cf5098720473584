//! What a field's name says about its values.

use tidemark_config::FieldPath;

/// Better guesses at an event time come first.
const TIME_WORDS: &str = "event timestamp ts occurred created time datetime at date updated";
const MONEY_WORDS: &str = "price amount total subtotal cost fee tax fare tip balance discount \
                           revenue surcharge salary";
/// Money by another word is a count or a measure: `total_count`, `amount_cents`.
const COUNT_WORDS: &str = "id count cents items rate bytes ms pages type";

/// `None` if the name is not that of a time. Lower is likelier to be the event time.
pub fn time_rank(field: &FieldPath) -> Option<usize> {
    first_match(field, TIME_WORDS).filter(|_| first_match(field, "id").is_none())
}

pub fn is_money(field: &FieldPath) -> bool {
    first_match(field, MONEY_WORDS).is_some() && first_match(field, COUNT_WORDS).is_none()
}

/// Splits the last name at `_`, `-` and a rise in letter case.
fn first_match(field: &FieldPath, words: &str) -> Option<usize> {
    let name = field.names().last().map(String::as_str).unwrap_or_default();
    let mut spaced = String::new();
    for (previous, character) in std::iter::once(' ').chain(name.chars()).zip(name.chars()) {
        spaced.extend((previous.is_lowercase() && character.is_uppercase()).then_some(' '));
        spaced.extend(character.to_lowercase());
    }
    let parts: Vec<&str> = spaced.split(|character: char| !character.is_alphanumeric()).collect();
    words.split(' ').position(|word| parts.contains(&word))
}
