use std::hash::Hash;

use foldhash::HashMap;

use super::super::repeats::MIN_OCCURRENCES;

/// Four indices then fit a word.
const MAX_ENTRIES: usize = 1 << 15;
const MAX_BYTES: usize = 1 << 20;
const RECENT_SLOTS: usize = 1024;

pub trait PlainValue: Copy + Eq + Hash {
    /// In Parquet's plain encoding, at most.
    fn bytes(self) -> usize;

    fn write(page: &mut Vec<u8>, values: &[Self]);

    /// Quick to find, and mostly different for different values.
    fn fingerprint(self) -> u64;

    fn is_same(self, other: Self) -> bool {
        self == other
    }
}

impl PlainValue for bool {
    fn bytes(self) -> usize {
        1
    }

    fn write(page: &mut Vec<u8>, values: &[Self]) {
        let byte = |eight: &[bool]| eight.iter().rfold(0, |byte, bit| byte << 1 | u8::from(*bit));
        page.extend(values.chunks(8).map(byte));
    }

    fn fingerprint(self) -> u64 {
        self.into()
    }
}

impl PlainValue for i32 {
    fn bytes(self) -> usize {
        4
    }

    fn write(page: &mut Vec<u8>, values: &[Self]) {
        page.extend(values.iter().flat_map(|value| value.to_le_bytes()));
    }

    fn fingerprint(self) -> u64 {
        self.cast_unsigned().into()
    }
}

impl PlainValue for u64 {
    fn bytes(self) -> usize {
        8
    }

    fn write(page: &mut Vec<u8>, values: &[Self]) {
        page.extend(values.iter().flat_map(|value| value.to_le_bytes()));
    }

    fn fingerprint(self) -> u64 {
        self ^ self >> 32
    }
}

impl PlainValue for &[u8] {
    fn bytes(self) -> usize {
        4 + self.len()
    }

    fn write(page: &mut Vec<u8>, values: &[Self]) {
        for value in values {
            page.extend((value.len() as u32).to_le_bytes());
            page.extend_from_slice(value);
        }
    }

    /// Short texts, which are most of those that repeat, are spared a call.
    #[inline(always)]
    fn is_same(self, other: Self) -> bool {
        let ends =
            |text: Self| text.first_chunk::<4>().copied().zip(text.last_chunk::<4>().copied());
        match self.len() {
            length if length != other.len() => false,
            0..4 => self.iter().zip(other).all(|(ours, theirs)| ours == theirs),
            4..=8 => ends(self) == ends(other),
            _ => self == other,
        }
    }

    fn fingerprint(self) -> u64 {
        match self {
            [.., last] if self.len() < 8 => {
                u64::from_le_bytes([self[0], *last, self.len() as u8, 0, 0, 0, 0, 0])
            }
            _ => self.last_chunk().map_or(0, |end| u64::from_le_bytes(*end).fingerprint()),
        }
    }
}

pub struct Dictionary<V> {
    /// Never empty.
    pub entries: Vec<V>,
    pub indices: Vec<u16>,
}

impl<V: PlainValue> Dictionary<V> {
    /// `None` if the values repeat too seldom for it to pay.
    pub fn of(values: &[V]) -> Option<Self> {
        let most = MAX_ENTRIES.min(values.len() / MIN_OCCURRENCES);
        let first = *values.first().filter(|_| most > 0)?;
        let (mut entries, mut places) = (vec![first], HashMap::from_iter([(first, 0)]));
        // Most columns have few values, which are then found without the map.
        let mut recent = [(first, 0); RECENT_SLOTS];
        let (mut indices, mut bytes) = (vec![0; values.len()], first.bytes());
        for (value, index) in values.iter().zip(&mut indices) {
            let scattered = value.fingerprint().wrapping_mul(0x9E37_79B9_7F4A_7C15);
            let slot = &mut recent[(scattered >> (64 - RECENT_SLOTS.ilog2())) as usize];
            if !slot.0.is_same(*value) {
                let place = *places.entry(*value).or_insert(entries.len() as u16);
                if usize::from(place) == most || bytes > MAX_BYTES {
                    return None;
                } else if usize::from(place) == entries.len() {
                    entries.push(*value);
                    bytes += value.bytes();
                }
                *slot = (*value, place);
            }
            *index = slot.1;
        }
        Some(Self { entries, indices })
    }
}
