//! The keys that a batch's records share. Each gets a number, so that it is recognized without its
//! text being read, and the parser can expect it where it last was.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;

use super::names::sketch;
use super::scan::Pattern;

/// Further keys, which are mostly ids, are read from their text every time.
const MAX_KEYS: usize = 8192;
const MAX_KEY_BYTES: usize = 255;
const MAX_ADDITIONS: usize = 8;

/// A key at one path. Two members of an object have the same id only if they have the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyId(pub u16);

impl KeyId {
    pub const UNKNOWN: Self = Self(0);
    /// The parent of a record's own keys.
    pub const RECORD: Self = Self(1);
    /// The parent of the keys that are added to records.
    pub const ADDED: Self = Self(2);
    const RESERVED: usize = 3;
}

/// A point in an object at which a member may begin.
#[derive(Clone, Copy)]
pub struct Gap(usize);

impl Gap {
    pub fn first_in(parent: KeyId) -> Self {
        Self(2 * usize::from(parent.0))
    }

    pub fn after(key: KeyId) -> Self {
        Self(2 * usize::from(key.0) + 1)
    }

    pub fn is_first(self) -> bool {
        self.0.is_multiple_of(2)
    }
}

/// What leads up to a member's value: a brace or a comma, the key, the colon, and any white space.
#[derive(Clone, Copy)]
pub struct Lead {
    pub key: KeyId,
    pub marks: u8,
    pub length: u32,
}

struct Known {
    parent: KeyId,
    /// The name, between quotes and with no escapes.
    quoted: Range<usize>,
    has_been_escaped: bool,
}

/// What the parser's innermost loop needs of [`Keys`].
pub struct Expectations<'a> {
    leads: &'a [(Pattern, Lead)],
    owners: &'a mut [u32],
}

impl Expectations<'_> {
    /// As [`Keys::expected`], unless the object has had the key.
    #[inline(always)]
    pub fn lead(&self, gap: Gap, text: &[u8], object: u32) -> Option<Lead> {
        let (pattern, lead) = self.leads.get(gap.0)?;
        (pattern.starts(text) && *self.owners.get(usize::from(lead.key.0))? != object)
            .then_some(*lead)
    }

    #[inline(always)]
    pub fn note(&mut self, key: KeyId, object: u32) {
        self.owners[usize::from(key.0)] = object;
    }
}

/// The default one learns none, since that only pays over many records.
#[derive(Default)]
pub struct Keys {
    /// Tells these ids from those of another batch.
    pub serial: u64,
    known: Vec<Known>,
    text: String,
    by_hash: HashMap<u64, KeyId>,
    sketches: Vec<u8>,
    /// For each key, the object that last had it.
    owners: Vec<u32>,
    /// For each [`Gap`], what last came there.
    leads: Vec<(Pattern, Lead)>,
    additions: Vec<(Pattern, Lead)>,
}

impl Keys {
    pub fn learning() -> Self {
        static SERIALS: AtomicU64 = AtomicU64::new(1);
        let mut keys = Self { serial: SERIALS.fetch_add(1, Ordering::Relaxed), ..Self::default() };
        (0..KeyId::RESERVED).for_each(|_| _ = keys.add(KeyId::UNKNOWN, "", 0));
        keys
    }

    /// The lead that last came in this gap, if `text` starts with it.
    #[inline(always)]
    pub fn expected(&self, gap: Gap, text: &[u8]) -> Option<Lead> {
        let (pattern, lead) = self.leads.get(gap.0)?;
        pattern.starts(text).then_some(*lead)
    }

    #[inline(always)]
    pub fn expectations(&mut self) -> Expectations<'_> {
        Expectations { leads: &self.leads, owners: &mut self.owners }
    }

    /// The same for a member that is added to an object, wherever it goes.
    #[inline]
    pub fn expected_addition(&self, text: &[u8]) -> Option<Lead> {
        self.additions.iter().find(|(pattern, _)| pattern.starts(text)).map(|(_, lead)| *lead)
    }

    pub fn expect_addition(&mut self, text: &[u8], lead: Lead) {
        if lead.key != KeyId::UNKNOWN && self.additions.len() < MAX_ADDITIONS {
            self.additions.extend(Pattern::new(text).map(|pattern| (pattern, lead)));
        }
    }

    pub fn expect(&mut self, gap: Gap, text: &[u8], lead: Lead) {
        if lead.key != KeyId::UNKNOWN
            && gap.0 != Gap::after(KeyId::UNKNOWN).0
            && let Some(pattern) = Pattern::new(text)
        {
            self.leads[gap.0] = (pattern, lead);
        }
    }

    pub fn id_of(&mut self, parent: KeyId, name: &str, is_escaped: bool) -> KeyId {
        if parent == KeyId::UNKNOWN || self.known.is_empty() || name.len() > MAX_KEY_BYTES {
            return KeyId::UNKNOWN;
        }
        let hash = self.by_hash.hasher().hash_one((parent.0, name));
        let id = match self.by_hash.get(&hash) {
            Some(&id) if self.known[usize::from(id.0)].parent != parent => return KeyId::UNKNOWN,
            Some(&id) if self.name(id) == Some(name) => id,
            None if self.known.len() < MAX_KEYS => {
                let id = self.add(parent, name, sketch(name));
                self.by_hash.insert(hash, id);
                id
            }
            _ => return KeyId::UNKNOWN,
        };
        self.known[usize::from(id.0)].has_been_escaped |= is_escaped;
        id
    }

    fn add(&mut self, parent: KeyId, name: &str, sketch: u8) -> KeyId {
        let (id, start) = (KeyId(self.known.len() as u16), self.text.len());
        self.text.extend(["\"", name, "\""]);
        self.known.push(Known { parent, quoted: start..self.text.len(), has_been_escaped: false });
        self.sketches.push(sketch);
        self.owners.push(u32::MAX);
        self.leads.extend([(Pattern::NEVER, Lead { key: id, marks: 0, length: 0 }); 2]);
        id
    }

    /// Notes that an object has the key, and says whether it may have had it before.
    #[inline(always)]
    pub fn may_repeat(&mut self, key: KeyId, object: usize) -> bool {
        match self.owners.get_mut(usize::from(key.0)) {
            Some(owner) if key != KeyId::UNKNOWN => {
                std::mem::replace(owner, object as u32) == object as u32
            }
            _ => true,
        }
    }

    pub fn forget_objects(&mut self) {
        self.owners.fill(u32::MAX);
    }

    #[inline(always)]
    pub fn sketch(&self, key: KeyId) -> u8 {
        self.sketches.get(usize::from(key.0)).copied().unwrap_or(0)
    }

    /// By id. An id past the end has the sketch 0.
    #[inline(always)]
    pub fn sketches(&self) -> &[u8] {
        &self.sketches
    }

    #[inline(always)]
    pub fn json_bytes(&self, key: KeyId) -> Option<usize> {
        let Range { start, end } = self.get(key).filter(|known| !known.has_been_escaped)?.quoted;
        Some(end - start)
    }

    #[inline(always)]
    pub fn name_bytes(&self, key: KeyId) -> Option<&[u8]> {
        let Range { start, end } = self.get(key)?.quoted;
        self.text.as_bytes().get(start + 1..end - 1)
    }

    #[inline]
    pub fn name(&self, key: KeyId) -> Option<&str> {
        let Range { start, end } = self.get(key)?.quoted;
        Some(&self.text[start + 1..end - 1])
    }

    /// The key's JSON, if it has only had one spelling.
    #[inline]
    pub fn json(&self, key: KeyId) -> Option<&str> {
        let known = self.get(key).filter(|known| !known.has_been_escaped)?;
        Some(&self.text[known.quoted.clone()])
    }

    #[inline]
    fn get(&self, key: KeyId) -> Option<&Known> {
        self.known.get(usize::from(key.0)).filter(|_| key != KeyId::UNKNOWN)
    }
}
