//! Proposes a table's config from sample records.

use std::collections::BTreeMap;

use tidemark_config::FieldPath;
use tidemark_ports::TableName;
use tidemark_records::{Kind, TimeReader, Value};

const MAX_DEPTH: usize = 3;
const MAX_FIELDS: usize = 5000;
/// Better guesses come first.
const TIME_WORDS: [&str; 10] = [
    "event",
    "timestamp",
    "ts",
    "occurred",
    "created",
    "time",
    "datetime",
    "at",
    "date",
    "updated",
];
const MONEY_WORDS: [&str; 14] = [
    "price",
    "amount",
    "total",
    "subtotal",
    "cost",
    "fee",
    "tax",
    "fare",
    "tip",
    "balance",
    "discount",
    "revenue",
    "surcharge",
    "salary",
];
/// Money by another word is a count or a measure: `total_count`, `amount_cents`.
const COUNT_WORDS: [&str; 9] =
    ["id", "count", "cents", "items", "rate", "bytes", "ms", "pages", "type"];
/// 1990 to 2100, in microseconds: a number outside it is unlikely to be an epoch time.
const LIKELY_TIMES: std::ops::Range<i64> = 631_152_000_000_000..4_102_444_800_000_000;

pub struct Proposal {
    records: usize,
    /// In order of appearance.
    fields: Vec<(FieldPath, Seen)>,
}

#[derive(Default)]
struct Seen {
    values: usize,
    kinds: Vec<Kind>,
    times: usize,
    ambiguous_times: usize,
    has_time_of_day: bool,
    decimals: usize,
}

impl Proposal {
    /// `None` if no record is an object.
    pub fn from_records<'a>(records: impl Iterator<Item = Value<'a>>) -> Option<Self> {
        let (mut proposal, mut places) = (Self { records: 0, fields: Vec::new() }, BTreeMap::new());
        for record in records.filter(|record| record.kind() == Kind::Object) {
            proposal.records += 1;
            proposal.observe(record, &mut Vec::new(), &mut places);
        }
        (proposal.records > 0).then_some(proposal)
    }

    fn observe(
        &mut self,
        object: Value<'_>,
        path: &mut Vec<String>,
        places: &mut BTreeMap<String, usize>,
    ) {
        for (key, value) in object.fields().filter(|(_, value)| !value.is_empty()) {
            let name = key.text();
            if name.trim() != name
                || name.is_empty()
                || name.starts_with(['_', '$'])
                || name.contains(|c: char| c == '"' || c.is_control())
            {
                continue;
            }
            path.push(name.into_owned());
            let field = FieldPath::from_names(path);
            let place =
                *places.entry(field.to_string().to_lowercase()).or_insert(self.fields.len());
            if place == self.fields.len() {
                self.fields.push((field, Seen::default()));
            }
            self.fields[place].1.add(value);
            if path.len() < MAX_DEPTH && self.fields.len() < MAX_FIELDS {
                self.observe(value, path, places);
            }
            path.pop();
        }
    }

    /// A time that nearly every record has, by the likeliest name.
    fn event_time_field(&self) -> Option<&(FieldPath, Seen)> {
        let rank = |field: &FieldPath| TIME_WORDS.iter().position(|word| has_word(field, word));
        let candidates = self.fields.iter().filter(|(field, seen)| {
            (seen.times + seen.ambiguous_times) * 100 >= self.records * 95
                && (seen.kinds == [Kind::String] || rank(field).is_some())
        });
        candidates.min_by_key(|(field, seen)| {
            (!seen.has_time_of_day, field.names().len(), rank(field).unwrap_or(usize::MAX))
        })
    }

    pub fn event_time(&self) -> Option<String> {
        self.event_time_field().map(|(field, _)| field.to_string())
    }

    pub fn to_toml(&self, table: &TableName) -> String {
        let mut text = format!(
            "# Proposed from {} sample records.\n\n\
             freshness = \"60s\"         # how soon a record is queryable\n\
             allowed_lateness = \"2m\"   # how long the watermark waits for a record\n\n\
             [[table]]\nname = \"{table}\"\n",
            self.records
        );
        let event_time = self.event_time_field();
        text += &match event_time {
            Some((field, seen)) => format!(
                "event_time = {}\n{}# timezone = \"UTC\"   # for times that have no zone\npartition_by = [{}]\n",
                quoted(field),
                if seen.ambiguous_times > 0 { "# These times can be read in two ways. Say which, or they become dead letters:\n# time_format = \"%d/%m/%Y %H:%M:%S\"\n" } else { "" },
                quoted(&format!("day({field})")),
            ),
            None => "# No field holds a time in every record, so arrival time is the event time.\npartition_by = [\"day(_arrived_at)\"]\n".to_owned(),
        };
        text += "\n# Other columns are inferred. A value that does not fit a type given here is a dead letter.\n[table.columns]\n";
        let mut declared: Vec<&FieldPath> = Vec::new();
        for (field, seen) in &self.fields {
            let is_settled = declared.iter().any(|outer| field.is_within(outer.names()))
                || event_time.is_some_and(|(time, _)| time.is_within(field.names()));
            if let Some((column_type, why)) = seen.column_type(field).filter(|_| !is_settled) {
                text += &format!("{} = \"{column_type}\"   # {why}\n", quoted(field));
                declared.push(field);
            }
        }
        text
    }
}

impl Seen {
    fn add(&mut self, value: Value<'_>) {
        self.values += 1;
        if !self.kinds.contains(&value.kind()) {
            self.kinds.push(value.kind());
        }
        let text = value.text();
        if value.kind() == Kind::Number {
            let decimals = text.split_once('.').map_or(0, |(_, fraction)| fraction.len());
            self.decimals =
                self.decimals.max(if text.contains(['e', 'E']) { usize::MAX } else { decimals });
        }
        match TimeReader::default().instant(&text).map(|instant| instant.micros().0) {
            Ok(micros) if LIKELY_TIMES.contains(&micros) || text.parse::<f64>().is_err() => {
                self.times += 1;
                self.has_time_of_day |= text.contains(':') || text.parse::<f64>().is_ok();
            }
            Err(why) if why.contains("ambiguous") && text.contains('/') => {
                self.ambiguous_times += 1
            }
            _ => {}
        }
    }

    /// A type that inference would not give, and the reason for it.
    fn column_type(&self, field: &FieldPath) -> Option<(String, &'static str)> {
        let has_any = |words: &[&str]| words.iter().any(|word| has_word(field, word));
        Some(match self.kinds[..] {
            [Kind::Number]
                if has_any(&MONEY_WORDS) && !has_any(&COUNT_WORDS) && self.decimals <= 4 =>
            {
                (format!("decimal(18,{})", self.decimals.max(2)), "looks like money")
            }
            [Kind::String] if self.times == self.values && has_any(&TIME_WORDS) => (
                (if self.has_time_of_day { "timestamptz" } else { "date" }).to_owned(),
                "every value is a time",
            ),
            [_] => return None,
            _ if self.kinds.iter().any(|kind| matches!(kind, Kind::Object | Kind::Array)) => {
                ("json".to_owned(), "its shape varies")
            }
            _ => ("string".to_owned(), "its type varies"),
        })
    }
}

/// Splits the last name at `_`, `-` and a rise in letter case.
fn has_word(field: &FieldPath, word: &str) -> bool {
    let name = field.names().last().map(String::as_str).unwrap_or_default();
    let mut spaced = String::new();
    for (previous, character) in std::iter::once(' ').chain(name.chars()).zip(name.chars()) {
        spaced.extend((previous.is_lowercase() && character.is_uppercase()).then_some(' '));
        spaced.extend(character.to_lowercase());
    }
    spaced.split(|character: char| !character.is_alphanumeric()).any(|part| part == word)
}

/// A JSON string is a TOML string too.
fn quoted(text: &impl ToString) -> String {
    serde_json::Value::from(text.to_string()).to_string()
}
