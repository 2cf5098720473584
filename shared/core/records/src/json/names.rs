//! Tells from a key's id what would otherwise take its text.

use super::keys::KeyId;
use super::{Key, Value};

/// Rules out most keys that are none of some names, in any letter case.
#[derive(Clone, Copy, PartialEq)]
pub struct Names(u64);

impl Names {
    pub const ALL: Self = Self(u64::MAX);
    pub const NONE: Self = Self(0);

    #[inline(always)]
    pub fn of<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        let bits = |name: &str| if name.is_ascii() { 1 << ascii_sketch(name) } else { u64::MAX };
        Self(names.into_iter().fold(1, |all, name| all | bits(name)))
    }

    /// Rules out keys in another letter case too, perhaps, and is quicker to make.
    #[inline(always)]
    pub(super) fn of_exactly(name: &str) -> Self {
        Self(1 | 1 << ascii_sketch(name))
    }

    pub fn and(self, others: Self) -> Self {
        Self(self.0 | others.0)
    }

    #[inline]
    pub fn add(&mut self, name: &str) {
        self.0 |= Self::of([name]).0;
    }

    /// An object's own.
    pub fn in_object(object: Value<'_>) -> Self {
        Self(object.fields().fold(0, |all, (key, _)| all | 1u64.wrapping_shl(key.sketch().into())))
    }

    /// For the names that are [`Names::in_object`].
    #[inline(always)]
    pub fn may_include(self, name: &str) -> bool {
        self.0 & Self::of([name]).0 != 0
    }

    /// True for any key that has a dot, which may stand for a path.
    #[inline(always)]
    pub fn may_have(self, key: Key<'_>) -> bool {
        self.may_have_sketch(key.sketch())
    }

    #[inline(always)]
    pub(super) fn may_have_sketch(self, sketch: u8) -> bool {
        self.0.wrapping_shr(sketch.into()) & 1 == 1
    }

    pub(super) fn are_ascii(self) -> bool {
        self.0 != u64::MAX
    }
}

/// Below 64, and the same in any letter case. 0 says nothing.
pub fn sketch(key: &str) -> u8 {
    if key.is_ascii() && !key.contains('.') { ascii_sketch(key) } else { 0 }
}

#[inline(always)]
fn ascii_sketch(name: &str) -> u8 {
    let [first, last] = [name.as_bytes().first(), name.as_bytes().last()]
        .map(|letter| letter.map_or(0, |letter| usize::from(letter | 0x20)));
    (((name.len() * 11 + first * 5 + last) % 64) as u8).max(1)
}

const NOWHERE: u16 = u16::MAX;

/// Remembers a place, such as a column's, for each key of the objects at one path.
#[derive(Default)]
pub struct KeyPlaces {
    serial: u64,
    /// The keys at one path mostly have neighbouring ids, so the list starts at the least.
    first: u16,
    places: Vec<u16>,
}

impl KeyPlaces {
    /// Call it before the object's keys are looked up.
    #[inline(always)]
    pub fn start(&mut self, object: Value<'_>) {
        if self.serial != object.keys_serial() {
            *self = Self { serial: object.keys_serial(), ..Self::default() };
        }
    }

    #[inline(always)]
    pub fn get(&self, key: Key<'_>) -> Option<usize> {
        Some(self.get_or_beyond(key)).filter(|place| *place < NOWHERE.into())
    }

    /// An unknown key gets a place that no column has.
    #[inline(always)]
    pub fn get_or_beyond(&self, key: Key<'_>) -> usize {
        let place = self.places.get(usize::from(key.id().0.wrapping_sub(self.first)));
        place.copied().unwrap_or(NOWHERE).into()
    }

    pub fn set(&mut self, key: Key<'_>, place: usize) {
        let KeyId(id) = key.id();
        if key.id() == KeyId::UNKNOWN {
            return;
        } else if self.places.is_empty() {
            self.first = id;
        } else if id < self.first {
            self.places.splice(..0, (id..self.first).map(|_| NOWHERE));
            self.first = id;
        }
        let index = usize::from(id - self.first);
        self.places.resize(self.places.len().max(index + 1), NOWHERE);
        self.places[index] = place.try_into().unwrap_or(NOWHERE);
    }
}
