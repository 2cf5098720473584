//! What an index holds and who is writing to it: one JSON object in the lake, and its transitions.
//!
//! A transition may be applied again to its own result, because a reply can be lost.

use std::collections::BTreeMap;

use iceberg::spec::TableMetadata;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use tidemark_lake::Versioned;

use crate::digest::Digest;
use crate::recipe::Recipe;

/// No Lambda run, and no request of one, outlives this.
const LONGEST_RUN: SignedDuration = SignedDuration::from_mins(17);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct State {
    pub serving: Option<Generation>,
    /// Replaces `serving` once it has caught up.
    pub building: Option<Generation>,
    /// The names of generations that are still to be removed.
    pub retired: Vec<String>,
    pub holder: Option<Holder>,
    pub stragglers: Vec<Straggler>,
}

/// One build of an index.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Generation {
    /// Its name in the search service.
    pub name: String,
    pub created: bool,
    pub recipe: Recipe,
    /// The snapshot whose rows it holds.
    pub cursor: Option<i64>,
    /// The way from `cursor` to another snapshot, if it is part done.
    pub step: Option<Step>,
    /// Oldest first, from the last one that is visible.
    pub marks: Vec<Mark>,
    #[serde(default)]
    pub condition: Condition,
    /// Since when it holds rows whose vectors are still to come. `vector_debt` lists them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub awaits_vectors_since: Option<Timestamp>,
}

/// A generation goes on answering while its successor is built, as well as it can.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Condition {
    #[default]
    Whole,
    /// It has followed the table without its model.
    LacksVectors,
    /// It cannot follow the table, and only loses what is not in this snapshot.
    Swept(Option<i64>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Step {
    pub to: i64,
    pub done: Position,
}

/// A step first deletes rows in the order of their ids, then reads files in that of their paths.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Position {
    pub last_deleted: Option<Digest>,
    pub file: String,
    pub rows_of_file: u64,
}

/// A watermark, and when searches can be trusted to show all that it covers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Mark {
    pub watermark: Option<Timestamp>,
    pub visible_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Holder {
    pub run: String,
    pub until: Timestamp,
    /// Recorded before they are sent.
    pub writes: Option<Writes>,
}

/// Rows by id, each with its number of chunks.
pub(crate) type Rows = BTreeMap<Digest, u32>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Writes {
    pub generation: String,
    pub put: Rows,
    pub deleted: Rows,
}

/// Writes that may land after later ones, because their run lost the lease or its answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Straggler {
    pub writes: Writes,
    pub landed_by: Timestamp,
    /// The rows that have since been written the other way. They are checked against the table.
    pub in_doubt: Rows,
}

impl Versioned for State {
    const VERSION: u32 = 3;
}

impl State {
    /// The generation that follows the table.
    pub(crate) fn newest(&self) -> Option<&Generation> {
        self.building.as_ref().or(self.serving.as_ref())
    }

    pub(crate) fn generations(&self) -> impl Iterator<Item = &Generation> {
        self.serving.iter().chain(&self.building)
    }

    pub(crate) fn generation_mut(&mut self, name: &str) -> Option<&mut Generation> {
        self.serving.iter_mut().chain(&mut self.building).find(|kept| kept.name == name)
    }

    fn newest_mut(&mut self) -> Option<&mut Generation> {
        self.building.as_mut().or(self.serving.as_mut())
    }

    /// The generation that answers searches.
    pub(crate) fn answering(&self) -> Option<&Generation> {
        self.serving.as_ref().or(self.building.as_ref().filter(|building| building.created))
    }

    pub(crate) fn has_nothing_to_do(
        &self,
        recipe: &Recipe,
        snapshot: Option<i64>,
        now: Timestamp,
    ) -> bool {
        let is_current = |serving: &Generation| {
            recipe.continues(&serving.recipe)
                && serving.cursor == snapshot
                && serving.step.is_none()
                && serving.condition == Condition::Whole
                && !serving.awaits_vectors()
        };
        self.serving.as_ref().is_some_and(is_current)
            && self.building.is_none()
            && self.retired.is_empty()
            && self.stragglers.iter().all(|straggler| straggler.landed_by > now)
    }

    /// The newest generation has every row of this snapshot, but not every vector.
    pub(crate) fn lacks_only_vectors(&self, snapshot: Option<i64>) -> bool {
        self.newest().is_some_and(|newest| {
            newest.awaits_vectors() && newest.cursor == snapshot && newest.step.is_none()
        })
    }

    /// Makes the newest generation one that can follow the table: a kept one if `is_usable` finds
    /// any, or else `fresh`.
    pub(crate) fn aim(&mut self, fresh: &Generation, is_usable: impl Fn(&Generation) -> bool) {
        let can_follow = |kept: &Generation| {
            let is_whole = kept.condition == Condition::Whole;
            kept.name == fresh.name
                || (is_whole && fresh.recipe.continues(&kept.recipe) && is_usable(kept))
        };
        // A first build that has reached a snapshot is what answers, so it must not be dropped.
        if self.serving.is_none()
            && self.building.as_ref().is_some_and(|first| first.cursor.is_some())
        {
            self.promote();
        }
        let abandoned = self.building.take_if(|building| !can_follow(building));
        self.retired.extend(abandoned.map(|generation| generation.name));
        match self.newest_mut() {
            Some(kept) if can_follow(kept) => kept.recipe = fresh.recipe.clone(),
            _ => self.building = Some(fresh.clone()),
        }
    }

    pub(crate) fn promote(&mut self) {
        if let Some(built) = self.building.take() {
            self.retired.extend(self.serving.replace(built).map(|generation| generation.name));
        }
    }

    pub(crate) fn is_held_by(&self, run: &str) -> bool {
        self.holder.as_ref().is_some_and(|holder| holder.run == run)
    }

    /// Ends the holder's lease, whether or not it knows.
    pub(crate) fn evict(&mut self, now: Timestamp) {
        if let Some(writes) = self.holder.take().and_then(|holder| holder.writes) {
            self.add_straggler(writes, now + LONGEST_RUN, Rows::new());
        }
    }

    /// A run found, after sending `writes`, that it had been evicted. It may have been stopped for
    /// longer than any straggler is remembered, so all of its rows are in doubt.
    pub(crate) fn confess(&mut self, writes: &Writes, were_answered: bool, now: Timestamp) {
        let in_doubt = writes.put.iter().chain(&writes.deleted).map(|(id, n)| (*id, *n)).collect();
        if were_answered {
            self.stragglers.push(Straggler { writes: writes.clone(), landed_by: now, in_doubt });
        } else {
            self.add_straggler(writes.clone(), now + LONGEST_RUN, in_doubt);
        }
    }

    /// The run goes on, though it does not know what became of these.
    pub(crate) fn abandon(&mut self, writes: &Writes, now: Timestamp) {
        self.add_straggler(writes.clone(), now + LONGEST_RUN, Rows::new());
    }

    /// These rows were to be deleted, and do not show yet. They are looked for again later.
    pub(crate) fn await_copies(&mut self, generation: &str, rows: &Rows, now: Timestamp) {
        self.check_again(generation, rows, now + LONGEST_RUN);
    }

    /// From `time` on, the next sync writes or deletes these rows as the table has them.
    pub(crate) fn check_again(&mut self, generation: &str, rows: &Rows, time: Timestamp) {
        let writes =
            Writes { generation: generation.to_owned(), put: rows.clone(), deleted: Rows::new() };
        self.add_straggler(writes, time, rows.clone());
    }

    /// These rows were put again with other vectors, which a straggler's put would undo.
    pub(crate) fn doubt_earlier_puts(&mut self, generation: &str, rows: &Rows) {
        for Straggler { writes, in_doubt, .. } in &mut self.stragglers {
            if writes.generation == generation {
                in_doubt.extend(writes.put.iter().filter(|(id, _)| rows.contains_key(id)));
            }
        }
    }

    /// A batch that fails again and again stays one straggler.
    fn add_straggler(&mut self, writes: Writes, landed_by: Timestamp, in_doubt: Rows) {
        match self.stragglers.iter_mut().find(|known| known.writes == writes) {
            Some(known) => {
                known.landed_by = known.landed_by.max(landed_by);
                known.in_doubt.extend(in_doubt);
            }
            None => self.stragglers.push(Straggler { writes, landed_by, in_doubt }),
        }
    }

    /// The first write toward a snapshot binds the generation to it. A step to any other would
    /// not know that these rows may be in the index.
    pub(crate) fn announce(&mut self, writes: &Writes, toward: Option<i64>) {
        if let (Some(generation), Some(to)) = (self.generation_mut(&writes.generation), toward) {
            generation.step.get_or_insert(Step { to, done: Position::default() });
        }
        for Straggler { writes: earlier, in_doubt, .. } in &mut self.stragglers {
            if earlier.generation == writes.generation {
                let deleted_since =
                    earlier.put.iter().filter(|(id, _)| writes.deleted.contains_key(id));
                let put_since =
                    earlier.deleted.iter().filter(|(id, _)| writes.put.contains_key(id));
                in_doubt.extend(deleted_since.chain(put_since));
            }
        }
        if let Some(holder) = &mut self.holder {
            holder.writes = Some(writes.clone());
        }
    }
}

impl Generation {
    pub(crate) fn new(name: String, recipe: Recipe) -> Self {
        let (marks, condition) = (Vec::new(), Condition::Whole);
        Self {
            name,
            created: false,
            recipe,
            cursor: None,
            step: None,
            marks,
            condition,
            awaits_vectors_since: None,
        }
    }

    pub(crate) fn awaits_vectors(&self) -> bool {
        self.awaits_vectors_since.is_some()
    }

    /// Whether the table still has the snapshots that lead on from here.
    pub(crate) fn can_step_through(&self, table: &TableMetadata) -> bool {
        let was_emptied = self.cursor.is_some() && table.current_snapshot().is_none();
        let mut needed = self.cursor.into_iter().chain(self.step.as_ref().map(|step| step.to));
        !was_emptied && needed.all(|id| table.snapshot_by_id(id).is_some())
    }

    /// A step that wrote nothing shows as soon as those before it do.
    pub(crate) fn arrive(&mut self, snapshot: i64, mut mark: Mark, now: Timestamp) {
        if self.step.take().is_none() {
            mark.visible_at = self.visible_at().max(now);
        }
        self.cursor = Some(snapshot);
        self.add_mark(mark, now);
    }

    /// For writes that are part of no step.
    pub(crate) fn note_writes(&mut self, visible_at: Timestamp, now: Timestamp) {
        self.add_mark(Mark { watermark: self.watermark(Timestamp::MAX), visible_at }, now);
    }

    fn add_mark(&mut self, mark: Mark, now: Timestamp) {
        self.marks.push(mark);
        self.marks.dedup();
        let superseded = self.marks.iter().rposition(|mark| mark.visible_at <= now).unwrap_or(0);
        self.marks.drain(..superseded);
    }

    pub(crate) fn watermark(&self, now: Timestamp) -> Option<Timestamp> {
        self.marks.iter().rfind(|mark| mark.visible_at <= now)?.watermark
    }

    /// When searches show all that has been written.
    pub(crate) fn visible_at(&self) -> Timestamp {
        self.marks.last().map_or(Timestamp::UNIX_EPOCH, |mark| mark.visible_at)
    }

    pub(crate) fn time_to_visible(&self, now: Timestamp) -> SignedDuration {
        self.visible_at().duration_since(now).max(SignedDuration::ZERO)
    }
}
