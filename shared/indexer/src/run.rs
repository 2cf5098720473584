//! What an indexer does while it holds the lease: follows the table, then tidies up.

use std::mem::take;

use futures::TryStreamExt;
use tidemark_config::IndexConfig;
use tidemark_lake::{FileChange, Table};
use tidemark_ports::Error;

use crate::batch::Batch;
use crate::dead_letters::DeadLetters;
use crate::lease::{Lease, Stop};
use crate::plan::{Plan, next_stop, watermark_at};
use crate::recipe::{Recipe, missing_columns};
use crate::source::Source;
use crate::state::{Generation, Mark, Position, Rows, State, Step};
use crate::{Indexer, Progress, SyncReport};

pub(crate) struct Run<'a> {
    pub indexer: &'a Indexer,
    pub lease: Lease<'a>,
    pub report: &'a mut SyncReport,
    pub on_progress: &'a (dyn Fn(Progress) + Sync),
}

impl Run<'_> {
    pub(crate) async fn catch_up(
        &mut self,
        index: &IndexConfig,
        rebuild: bool,
    ) -> Result<(), Stop> {
        // Loaded under the lease, so it is no older than the cursor.
        let Some(table) = self.indexer.lake.load_table(&index.table).await? else { return Ok(()) };
        let recipe = Recipe::new(index, table.metadata(), self.indexer.embedder.model())?;
        let source = Source::new(&self.indexer.lake, &table, &recipe)?;

        let mut state = self.choose_generation(index, &table, recipe, rebuild).await?;
        let history = table.history();
        loop {
            let generation = newest(&state)?;
            let next = next_stop(&history, generation.cursor)
                .map(|to| Step { to, done: Position::default() });
            let Some(step) = generation.step.clone().or(next) else { break };
            state = self.take_step(&source, generation, step).await?;
        }

        if let (Some(built), Some(_)) = (&state.building, &state.serving) {
            let clock = self.indexer.lake.clock();
            clock.sleep(built.time_to_visible(clock.now())).await;
        }
        if state.building.is_some() {
            state = self.lease.update(State::promote).await?;
        }
        self.tidy(&source, &state).await
    }

    async fn choose_generation(
        &mut self,
        index: &IndexConfig,
        table: &Table,
        recipe: Recipe,
        rebuild: bool,
    ) -> Result<State, Stop> {
        let random = self.indexer.lake.clock().new_id().as_fields().0;
        let fresh =
            Generation::new(format!("tidemark-{}-{random:08x}", index.name.to_lowercase()), recipe);
        let metadata = table.metadata();
        let is_usable = |kept: &Generation| {
            let was_emptied = kept.cursor.is_some() && metadata.current_snapshot().is_none();
            !rebuild
                && !was_emptied
                && kept.snapshots_needed().all(|id| metadata.snapshot_by_id(id).is_some())
        };
        let state = self.lease.update(|state| state.aim(&fresh, is_usable)).await?;

        let generation = newest(&state)?;
        if generation.created {
            return Ok(state);
        }
        missing_columns(index, metadata).iter().for_each(|warning| tracing::warn!("{warning}"));
        self.indexer
            .search_index
            .create(&generation.name, generation.recipe.model.dimensions)
            .await?;
        self.record(|generation| generation.created = true).await
    }

    async fn take_step(
        &mut self,
        source: &Source<'_>,
        generation: &Generation,
        mut step: Step,
    ) -> Result<State, Stop> {
        let mut plan = Plan::new(source, generation.cursor, step.to, &mut self.lease).await?;
        let mut batch = Batch::default();

        let resume_after = step.done.last_deleted;
        for (id, chunks) in
            take(&mut plan.deleted).into_iter().filter(|(id, _)| Some(*id) > resume_after)
        {
            batch.delete([(id, chunks)]);
            step.done.last_deleted = Some(id);
            self.deliver_if_full(generation, &step, &mut batch).await?;
        }

        let files = unread(take(&mut plan.added), &step.done);
        (self.on_progress)(Progress::RowsAhead(
            files.iter().map(|file| file.positions.len()).sum(),
        ));
        for file in files {
            if step.done.file != file.file.url() {
                (step.done.file, step.done.rows_of_file) = (file.file.url().to_owned(), 0);
            }
            let mut rows = source.rows(&file);
            while let Some(row) = rows.try_next().await? {
                self.lease.carry_on().await?;
                if let Some(row) = row
                    && let Some(replaced) = plan.admit(&row)
                {
                    batch.delete(replaced);
                    batch.put(&row, source.chunk_size);
                }
                step.done.rows_of_file += 1;
                self.deliver_if_full(generation, &step, &mut batch).await?;
                (self.on_progress)(Progress::Row);
            }
        }
        self.deliver(&generation.name, Some(step.to), batch).await?;

        let now = self.indexer.lake.clock().now();
        let visible_at = now + self.indexer.search_index.visibility_delay();
        let mark = Mark { watermark: watermark_at(source.table, step.to), visible_at };
        self.record(|generation| generation.arrive(step.to, mark.clone(), now)).await
    }

    async fn deliver_if_full(
        &mut self,
        generation: &Generation,
        step: &Step,
        batch: &mut Batch,
    ) -> Result<(), Stop> {
        if batch.is_full() {
            self.deliver(&generation.name, Some(step.to), take(batch)).await?;
            self.record(|generation| generation.step = Some(step.clone())).await?;
        }
        Ok(())
    }

    /// Removes old generations, and undoes whatever harm the stragglers can have done by now.
    async fn tidy(&mut self, source: &Source<'_>, state: &State) -> Result<(), Stop> {
        let generation = newest(state)?;
        let now = self.indexer.lake.clock().now();
        let landed: Vec<_> =
            state.stragglers.iter().filter(|straggler| straggler.landed_by <= now).collect();
        if landed.is_empty() && state.retired.is_empty() {
            return Ok(());
        }

        // A late write to a removed index makes it again.
        let (current, outdated): (Vec<_>, Vec<_>) = landed
            .iter()
            .copied()
            .partition(|straggler| straggler.writes.generation == generation.name);
        for name in state
            .retired
            .iter()
            .chain(outdated.iter().map(|straggler| &straggler.writes.generation))
        {
            self.indexer.search_index.remove(name).await?;
            DeadLetters::new(&self.indexer.lake, name).clear().await?;
        }
        let in_doubt = current.iter().flat_map(|straggler| straggler.in_doubt.clone()).collect();
        self.repair(source, generation, in_doubt).await?;

        let forget = |state: &mut State| {
            state.retired.clear();
            state.stragglers.retain(|straggler| !landed.contains(&straggler));
        };
        self.lease.update(forget).await.map(drop)
    }

    async fn repair(
        &mut self,
        source: &Source<'_>,
        generation: &Generation,
        mut in_doubt: Rows,
    ) -> Result<(), Stop> {
        if in_doubt.is_empty() {
            return Ok(());
        }
        let mut batch = Batch::default();
        let mut rows = source.live_rows(generation.cursor).await?;
        while let Some(row) = rows.try_next().await? {
            self.lease.carry_on().await?;
            if in_doubt.remove(&row.id).is_some() {
                batch.put(&row, source.chunk_size);
            }
        }
        batch.delete(in_doubt);
        self.deliver(&generation.name, None, batch).await
    }

    async fn record(&mut self, change: impl Fn(&mut Generation)) -> Result<State, Stop> {
        self.lease.update(|state| state.newest_mut().into_iter().for_each(&change)).await
    }
}

fn newest(state: &State) -> Result<&Generation, Error> {
    state.newest().ok_or_else(|| Error::failed("the index's state changed under its lease"))
}

fn unread(mut files: Vec<FileChange>, done: &Position) -> Vec<FileChange> {
    files.retain_mut(|file| {
        if file.file.url() != done.file {
            return file.file.url() > done.file.as_str();
        }
        let next = file.positions.select(done.rows_of_file);
        next.map(|next| file.positions.remove_range(..next)).is_some()
    });
    files
}
