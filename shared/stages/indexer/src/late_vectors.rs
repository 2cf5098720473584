//! Gives their vectors to the rows that were written while the model was not answering.

use std::mem::take;

use futures::TryStreamExt;
use jiff::{SignedDuration, Timestamp};
use tidemark_lake::Table;
use tidemark_ports::Result;

use crate::batch::Batch;
use crate::embedding::Calls;
use crate::lease::Stop;
use crate::run::Run;
use crate::source::Source;
use crate::state::{Condition, Generation, Rows, State};
use crate::vector_debt::VectorDebt;

/// So many are looked for in one scan of the table.
const CHUNKS_PER_TURN: u64 = 50_000;
const NOTES_PER_TURN: usize = 200;
/// How long new rows may have to wait for old rows' vectors, unless the scan takes longer.
const SHORTEST_TURN: SignedDuration = SignedDuration::from_secs(15);

impl Run<'_> {
    /// A model that was not answering gets a short try, so that new rows do not wait for it again.
    pub(crate) async fn probe_model(&mut self) -> Result<()> {
        if self.outage.is_none() && self.state.generations().any(Generation::awaits_vectors) {
            self.outage = Calls::new(self.indexer).probe().await?;
        }
        Ok(())
    }

    /// Before these rows are written without their vectors.
    pub(crate) async fn owe_vectors(&mut self, name: &str, rows: Rows) -> Result<(), Stop> {
        if rows.is_empty() {
            return Ok(());
        }
        if !self.generation(name)?.awaits_vectors() {
            let now = self.indexer.lake.clock().now();
            self.record(name, |generation| generation.awaits_vectors_since = Some(now)).await?;
        }
        Ok(VectorDebt::new(&self.indexer.lake, name).add(rows).await?)
    }

    /// Takes one turn. The generation is between steps.
    pub(crate) async fn add_late_vectors(
        &mut self,
        source: &Source<'_>,
        name: &str,
    ) -> Result<(), Stop> {
        if self.outage.is_some() || !self.generation(name)?.awaits_vectors() {
            return Ok(());
        }
        let debt = VectorDebt::new(&self.indexer.lake, name);
        let (mut notes, mut chunks) = (debt.notes().await?, 0);
        notes.truncate(NOTES_PER_TURN);
        notes.retain(|note| {
            let has_room = chunks < CHUNKS_PER_TURN;
            chunks += note.chunks;
            has_room
        });
        let mut owed = debt.rows_of(&notes).await?;
        let owed_before = owed.len();

        let outcome = self.write_again(source, name, &mut owed).await;
        if owed.len() < owed_before || owed.is_empty() {
            debt.add(owed).await?;
            debt.remove(&notes).await?;
        }
        outcome?;
        if debt.notes().await?.is_empty() {
            self.record(name, |generation| generation.awaits_vectors_since = None).await?;
        }
        Ok(())
    }

    /// Takes out of `owed` the rows that it writes, and those that the table no longer has.
    async fn write_again(
        &mut self,
        source: &Source<'_>,
        name: &str,
        owed: &mut Rows,
    ) -> Result<(), Stop> {
        let (clock, generation) = (self.indexer.lake.clock(), self.generation(name)?);
        // The copies without vectors must show, or they would stay beside the new ones.
        if self.indexer.search_index.makes_own_ids() {
            self.lease.wait_until(generation.visible_at()).await?;
        }
        let (started, mut turn_ends) = (clock.now(), None::<Timestamp>);
        let mut batch = Batch::default();
        let mut rows = source.live_rows(generation.cursor).await?;
        while !owed.is_empty()
            && let Some(row) = rows.try_next().await?
        {
            self.lease.carry_on().await?;
            if owed.contains_key(&row.id) {
                batch.put(&row, source.chunk_size);
            }
            if batch.is_full() {
                let turn = clock.now().duration_since(started).max(SHORTEST_TURN);
                let turn_ends = *turn_ends.get_or_insert(clock.now() + turn);
                self.deliver_late(name, take(&mut batch), owed).await?;
                if self.outage.is_some()
                    || (clock.now() >= turn_ends && self.has_moved_on(source.table).await?)
                {
                    return Ok(());
                }
            }
        }
        self.deliver_late(name, batch, owed).await?;
        owed.clear();
        Ok(())
    }

    /// Rows that again get no vector are in a new note by then.
    async fn deliver_late(
        &mut self,
        name: &str,
        batch: Batch,
        owed: &mut Rows,
    ) -> Result<(), Stop> {
        if batch.is_empty() {
            return Ok(());
        }
        let (service, clock) = (&self.indexer.search_index, self.indexer.lake.clock());
        let (generation, written) = (self.generation(name)?, batch.writes(name).put);
        self.deliver(&generation, None, batch).await?;

        let now = clock.now();
        let settle = |state: &mut State| {
            // A write of these rows without their vectors may yet land.
            state.doubt_earlier_puts(name, &written);
            if let Some(generation) = state.generation_mut(name) {
                generation.note_writes(now + service.visibility_delay(), now);
            }
        };
        self.update(settle).await?;
        owed.retain(|row, _| !written.contains_key(row));
        Ok(())
    }

    async fn has_moved_on(&self, table: &Table) -> Result<bool> {
        let snapshot = |table: &Table| table.metadata().current_snapshot_id();
        let newest = Table::load(&self.indexer.lake, table.name(), Some(table)).await?;
        Ok(newest.is_none_or(|newest| snapshot(&newest) != snapshot(table)))
    }

    /// A build does not replace a generation that still follows the table, and lacks fewer vectors.
    pub(crate) async fn is_worse_than_predecessor(&self) -> Result<bool> {
        let (Some(old), Some(new)) = (&self.state.serving, &self.state.building) else {
            return Ok(false);
        };
        let owed_by = async |generation: &Generation| {
            VectorDebt::new(&self.indexer.lake, &generation.name).chunks().await
        };
        Ok(new.awaits_vectors()
            && !matches!(old.condition, Condition::Swept(_))
            && owed_by(old).await? < owed_by(new).await?
            && self.indexer.search_index.exists(&old.name).await?)
    }
}
