use foldhash::HashMap;

use crate::json::KeyPlaces;
use crate::limits::{MAX_COLUMN_DEPTH, MAX_FIELDS};
use crate::{Kind, Value};

/// Keys that never get a value take up room too, so there is more of it than there are columns.
const MAX_KEYS_SEEN: usize = 50 * MAX_FIELDS;

/// What a batch's records hold at one place.
#[derive(Default)]
pub struct Shape {
    /// The kind of the first value that is not empty.
    pub kind: Option<Kind>,
    pub has_fraction: bool,
    /// It has scalars of several kinds.
    is_mixed: bool,
    /// Under their first spelling, in order of appearance.
    pub fields: Vec<(String, Shape)>,
    pub item: Option<Box<Shape>>,
    by_spelling: HashMap<String, usize>,
    by_key: KeyPlaces,
}

impl Shape {
    pub fn of<'a>(records: impl Iterator<Item = Value<'a>>) -> Self {
        let (mut shape, mut keys_left) = (Self::default(), MAX_KEYS_SEEN);
        for record in records {
            shape.observe(record, 0, &mut keys_left);
        }
        shape
    }

    pub fn with_mixed_as_text(mut self) -> Self {
        if self.is_mixed && matches!(self.kind, Some(Kind::Number | Kind::Boolean)) {
            self.kind = Some(Kind::String);
        }
        let fields = self.fields.into_iter().map(|(name, it)| (name, it.with_mixed_as_text()));
        Self { fields: fields.collect(), ..self }
    }

    pub fn field(&self, name: &str) -> Option<&Shape> {
        self.by_spelling.get(&name.to_lowercase()).map(|index| &self.fields[*index].1)
    }

    /// Says whether the value tells anything about a type.
    #[inline(always)]
    fn observe(&mut self, value: Value<'_>, depth: usize, keys_left: &mut usize) -> bool {
        match value.kind() {
            Kind::Null => false,
            Kind::Object | Kind::Array => self.observe_inside(value, depth, keys_left),
            kind => {
                self.has_fraction |= kind == Kind::Number && !value.is_integer();
                self.is_mixed |= *self.kind.get_or_insert(kind) != kind;
                true
            }
        }
    }

    fn observe_inside(&mut self, value: Value<'_>, depth: usize, keys_left: &mut usize) -> bool {
        let mut tells = false;
        match value.kind() {
            _ if depth == MAX_COLUMN_DEPTH => {}
            Kind::Object => {
                self.by_key.start(value);
                for (key, inner) in value.fields() {
                    let index = self.by_key.get(key).or_else(|| {
                        let index = self.index_of(&key.text(), keys_left);
                        index.inspect(|index| self.by_key.set(key, *index))
                    });
                    if let Some(index) = index {
                        tells |= self.fields[index].1.observe(inner, depth + 1, keys_left);
                    }
                }
            }
            _ => {
                for inner in value.items() {
                    tells |= self.item.get_or_insert_default().observe(inner, depth + 1, keys_left);
                }
            }
        }
        if tells {
            self.kind.get_or_insert(value.kind());
        }
        tells
    }

    fn index_of(&mut self, name: &str, keys_left: &mut usize) -> Option<usize> {
        if let Some(index) = self.by_spelling.get(name) {
            return Some(*index);
        }
        *keys_left = keys_left.checked_sub(1)?;
        let index = *self.by_spelling.entry(name.to_lowercase()).or_insert(self.fields.len());
        if index == self.fields.len() {
            self.fields.push((name.to_owned(), Self::default()));
        }
        self.by_spelling.insert(name.to_owned(), index);
        Some(index)
    }
}
