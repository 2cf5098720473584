//! Undoes whatever harm the stragglers can have done by now, and removes old generations.

use futures::TryStreamExt;

use crate::batch::Batch;
use crate::dead_letters::DeadLetters;
use crate::lease::Stop;
use crate::run::Run;
use crate::source::Source;
use crate::state::{Generation, Rows, State, Straggler};
use crate::vector_debt::VectorDebt;

impl Run<'_> {
    pub(crate) async fn remove_old_generations(&mut self) -> Result<(), Stop> {
        // A late write to a removed index makes it again.
        let outdated = self.landed(|name| self.state.generations().all(|kept| kept.name != name));
        if outdated.is_empty() && self.state.retired.is_empty() {
            return Ok(());
        }
        let written_late = outdated.iter().map(|straggler| &straggler.writes.generation);
        for name in self.state.retired.iter().chain(written_late) {
            self.indexer.search_index.remove(name).await?;
            DeadLetters::new(&self.indexer.lake, name).clear().await?;
            VectorDebt::new(&self.indexer.lake, name).clear().await?;
        }
        let forget = |state: &mut State| {
            state.retired.clear();
            state.stragglers.retain(|straggler| !outdated.contains(straggler));
        };
        self.update(forget).await
    }

    /// The generation is between steps.
    pub(crate) async fn repair(&mut self, source: &Source<'_>, name: &str) -> Result<(), Stop> {
        let landed = self.landed(|written| written == name);
        let Some(last_landing) = landed.iter().map(|straggler| straggler.landed_by).max() else {
            return Ok(());
        };
        let (service, clock) = (&self.indexer.search_index, self.indexer.lake.clock());
        let mut in_doubt = Rows::new();
        for (row, chunks) in landed.iter().flat_map(|late| &late.in_doubt) {
            in_doubt.insert(*row, *chunks.max(in_doubt.get(row).unwrap_or(&0)));
        }
        let has_work = !in_doubt.is_empty();
        if has_work {
            if service.makes_own_ids() {
                self.lease.wait_until(last_landing + service.visibility_delay()).await?;
            }
            self.rewrite(source, &self.generation(name)?, in_doubt).await?;
        }

        let now = clock.now();
        let forget = |state: &mut State| {
            state.stragglers.retain(|straggler| !landed.contains(straggler));
            if has_work && let Some(generation) = state.generation_mut(name) {
                generation.note_writes(now + service.visibility_delay(), now);
            }
        };
        self.update(forget).await
    }

    async fn rewrite(
        &mut self,
        source: &Source<'_>,
        generation: &Generation,
        mut in_doubt: Rows,
    ) -> Result<(), Stop> {
        let mut batch = Batch::default();
        DeadLetters::new(&self.indexer.lake, &generation.name).remove(&in_doubt).await?;
        let mut rows = source.live_rows(generation.cursor).await?;
        while let Some(row) = rows.try_next().await? {
            self.lease.carry_on().await?;
            if in_doubt.remove(&row.id).is_some() {
                batch.put(&row, source.chunk_size);
            }
        }
        batch.delete(in_doubt);
        self.deliver(generation, None, batch).await
    }

    fn landed(&self, is_meant: impl Fn(&str) -> bool) -> Vec<Straggler> {
        let now = self.indexer.lake.clock().now();
        let has_landed =
            |late: &&Straggler| late.landed_by <= now && is_meant(&late.writes.generation);
        self.state.stragglers.iter().filter(has_landed).cloned().collect()
    }
}
