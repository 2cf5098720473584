//! Decides which changes count. Pure functions.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use smallvec::SmallVec;
use tidemark_receipts::Action;

use crate::changes::Changes;
use crate::file_search::Hit;
use crate::keys::{long_bytes, long_of};
use crate::look_up::StoredRow;
use crate::order::Order;
use crate::shifts::{Shifts, is_mark};
use crate::source_tables::{SourceTable, may_be_same};

/// A row that a key has, or had a moment ago.
#[derive(Clone, Copy, PartialEq)]
pub enum Row {
    Stored { key: u32 },
    Changed(usize),
}

/// Removes a source table's rows, but for those that are newer than it.
#[derive(Clone)]
pub struct Truncation {
    pub source: SourceTable,
    pub version: Option<Vec<u8>>,
}

impl Truncation {
    pub fn removes(&self, order: &Order, source: &SourceTable, version: Option<&[u8]>) -> bool {
        may_be_same(&self.source, source) && !order.is_older(self.version.as_deref(), version)
    }
}

#[derive(Default)]
pub struct Resolution {
    /// For each change, false if it was a duplicate or came too late.
    pub counts: Vec<bool>,
    /// For each change, whether its row goes into the table.
    pub stays: Vec<bool>,
    /// For each change, the row that it updated. Empty if duplicates are dropped.
    pub updates: Vec<Option<Row>>,
    /// For each key, whether its stored row goes.
    pub replaced: Vec<bool>,
    /// For each key, whether its new row came of the stored one by updates alone.
    pub is_same_row: Vec<bool>,
    /// Changes whose keys must be remembered, each with a version.
    pub to_remember: Vec<(usize, SmallVec<[u8; 8]>)>,
    pub truncations: Vec<Truncation>,
    /// With what the changes have shown.
    pub order: Order,
}

#[derive(Clone, Copy, Default)]
struct KeyState<'a> {
    row: Option<Row>,
    version: Option<&'a [u8]>,
    deleted_by: Option<usize>,
    is_same_row: bool,
}

struct Resolver<'a> {
    changes: &'a Changes<'a>,
    stored: &'a [Vec<StoredRow>],
    states: Vec<KeyState<'a>>,
    /// The last of each source table. What is older does not count.
    truncations: Vec<Truncation>,
    shifts: Shifts,
    resolution: Resolution,
}

/// The highest version wins, then stream order.
pub fn keep_latest<'a>(
    changes: &'a Changes<'_>,
    stored: &'a [Vec<StoredRow>],
    remembered: &'a [Hit],
    truncations: Vec<Truncation>,
    order: Order,
) -> Resolution {
    let mut states = vec![KeyState::default(); stored.len()];
    for hit in remembered.iter().filter(|hit| !is_mark(hit)) {
        let version = &mut states[hit.key as usize].version;
        if !order.is_older(hit.version.as_deref(), *version) {
            *version = hit.version.as_deref();
        }
    }
    for (key, row) in (0..).zip(stored).filter_map(|(key, rows)| Some((key, rows.first()?))) {
        let (row, version) = (Some(Row::Stored { key }), row.version.as_deref());
        states[key as usize] = KeyState { row, version, deleted_by: None, is_same_row: true };
    }
    let updates = vec![None; changes.numbers().len()];
    let (shifts, resolution) =
        (Shifts::new(remembered), Resolution { order, updates, ..Resolution::of_none(changes) });
    let mut resolver = Resolver { changes, stored, states, truncations, shifts, resolution };
    changes.numbers().for_each(|number| resolver.take(number));

    let Resolver { states, shifts, mut resolution, .. } = resolver;
    resolution
        .to_remember
        .extend(shifts.into_new_marks().map(|(number, mark)| (number, mark.into())));
    for (key, state) in (0..).zip(&states) {
        if let Some(Row::Changed(number)) = state.row {
            resolution.stays[number] = true;
        }
        resolution.replaced.push(state.row != Some(Row::Stored { key }));
        resolution.is_same_row.push(state.is_same_row);
        resolution
            .to_remember
            .extend(state.deleted_by.zip(state.version.map(SmallVec::from_slice)));
    }
    resolution
}

impl Resolver<'_> {
    fn take(&mut self, number: usize) {
        let (changes, version) = (self.changes, self.changes.version(number));
        let (key, source) = (changes.key_of[number], changes.source(number));
        let order = &mut self.resolution.order;
        let replaced = key.and_then(|key| self.states[key as usize].version);
        let mut truncations = self.truncations.iter().filter(|it| may_be_same(&it.source, source));
        if order.is_older(version, replaced)
            || truncations.any(|it| order.is_older(version, it.version.as_deref()))
        {
            return;
        }
        order.note(version, replaced);
        self.resolution.counts[number] = true;
        match (changes.about.action(number), key) {
            (Action::Truncate, _) => self.truncate(number),
            (Action::Delete, Some(key)) => self.delete(number, key),
            (Action::Upsert, Some(key)) => self.upsert(number, key),
            (action, None) => self.resolution.stays[number] = action == Action::Upsert,
        }
    }

    fn truncate(&mut self, number: usize) {
        let (changes, version) = (self.changes, self.changes.version(number).map(Vec::from));
        let truncation = Truncation { source: changes.source(number).clone(), version };
        for state in &mut self.states {
            let source = match state.row {
                Some(Row::Stored { key }) => &self.stored[key as usize][0].source,
                Some(Row::Changed(change)) => changes.source(change),
                // In a shared table, nothing says whose row a remembered delete was of.
                None if changes.sources.first.is_some() => continue,
                None => &None,
            };
            if truncation.removes(&self.resolution.order, source, state.version) {
                *state = KeyState::default();
            }
        }
        self.truncations.retain(|earlier| earlier.source != truncation.source);
        self.truncations.push(truncation.clone());
        self.resolution.truncations.push(truncation);
    }

    fn delete(&mut self, number: usize, key: u32) {
        let step = self.changes.about.step(number);
        if step.is_some_and(|step| self.shifts.absorbs(number, key, step)) {
            return;
        }
        let state = &mut self.states[key as usize];
        let version = self.changes.version(number).or(state.version);
        *state = KeyState { version, deleted_by: Some(number), ..KeyState::default() };
    }

    fn upsert(&mut self, number: usize, key: u32) {
        let (about, version) = (&self.changes.about, self.changes.version(number));
        let (state, step) = (&mut self.states[key as usize], about.step(number));
        // An arrival that is sent again finds its own row.
        let has_another_row = state.row.is_some_and(|row| match row {
            Row::Stored { .. } => version != state.version,
            Row::Changed(earlier) => about.step(earlier) != step,
        });
        if let Some(step) = step.filter(|_| has_another_row) {
            self.shifts.displace(number, key, step);
        }
        self.resolution.updates[number] = state.row;
        *state = KeyState { row: Some(Row::Changed(number)), version, deleted_by: None, ..*state };
    }
}

/// A row is a duplicate if one with its key was kept, and their event times are `within` of each
/// other. A `seen` key's version is its event time.
pub fn keep_first(changes: &Changes<'_>, seen: &[Hit], within: SignedDuration) -> Resolution {
    let within = within.as_micros() as i64;
    let seen = seen.iter().filter_map(|hit| Some((hit.key, long_of(hit.version.as_ref()?)?)));
    let mut kept: BTreeSet<(u32, i64)> = seen.collect();
    // Most keys come once, and then need no search.
    let mut comings = vec![0u8; changes.keys.len()];
    for key in kept.iter().map(|(key, _)| *key).chain(changes.key_of.iter().flatten().copied()) {
        comings[key as usize] = comings[key as usize].saturating_add(1);
    }
    let mut resolution = Resolution::of_none(changes);
    resolution.to_remember.reserve(changes.keys.len());
    for number in changes.numbers() {
        if let Some((key, (time, _))) = changes.key_of[number].zip(changes.about.times(number)) {
            if comings[key as usize] > 1 {
                if kept.range((key, time - within)..=(key, time + within)).next().is_some() {
                    continue;
                }
                kept.insert((key, time));
            }
            resolution.to_remember.push((number, long_bytes(time).into()));
        }
        (resolution.counts[number], resolution.stays[number]) = (true, true);
    }
    resolution
}

impl Resolution {
    fn of_none(changes: &Changes<'_>) -> Self {
        let count = changes.numbers().len();
        let (counts, stays) = (vec![false; count], vec![false; count]);
        Self { counts, stays, ..Self::default() }
    }

    /// The row that last had a value for a field which `change` left out.
    pub fn source_of(&self, changes: &Changes<'_>, change: usize, field: i32) -> Option<Row> {
        let earlier = |row: &Row| match row {
            Row::Changed(change) => *self.updates.get(*change)?,
            Row::Stored { .. } => None,
        };
        std::iter::successors(*self.updates.get(change)?, earlier).find(|row| match row {
            Row::Changed(change) => !changes.about.unchanged(*change).contains(&field),
            Row::Stored { .. } => true,
        })
    }
}
