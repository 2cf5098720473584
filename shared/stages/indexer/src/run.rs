//! What an indexer does while it holds the lease: follows the table, then tidies up.

use std::mem::take;

use futures::TryStreamExt;
use jiff::Timestamp;
use tidemark_config::IndexConfig;
use tidemark_lake::{FileChange, Table};
use tidemark_ports::Error;

use crate::batch::Batch;
use crate::cursors::Cursors;
use crate::embedding::Outage;
use crate::lease::{Lease, Stop};
use crate::plan::{Plan, next_stop, watermark_at};
use crate::recipe::{Recipe, warnings};
use crate::source::Source;
use crate::state::{Generation, Mark, Position, State, Step};
use crate::{Indexer, Progress, SyncReport};

pub(crate) struct Run<'a> {
    pub indexer: &'a Indexer,
    pub index: &'a IndexConfig,
    pub lease: Lease<'a>,
    pub report: &'a mut SyncReport,
    pub on_progress: &'a (dyn Fn(Progress) + Sync),
    /// As of the last change that went through [`Run::update`].
    pub state: State,
    /// When a build next stops to bring its predecessor up to date.
    pub next_pause: Timestamp,
    /// The predecessor has seen a later table than the build has.
    pub is_overtaken: bool,
    /// Once there is one, the run writes rows without asking for their vectors.
    pub outage: Option<Outage>,
    published: Option<Cursors>,
}

impl<'a> Run<'a> {
    pub(crate) fn new(
        indexer: &'a Indexer,
        index: &'a IndexConfig,
        lease: Lease<'a>,
        report: &'a mut SyncReport,
        on_progress: &'a (dyn Fn(Progress) + Sync),
    ) -> Self {
        Self {
            indexer,
            index,
            lease,
            report,
            on_progress,
            state: State::default(),
            next_pause: Timestamp::MAX,
            is_overtaken: false,
            outage: None,
            published: None,
        }
    }

    pub(crate) async fn catch_up(&mut self, rebuild: bool) -> Result<(), Stop> {
        // Loaded under the lease, so it is no older than the cursor.
        let Some(table) = self.indexer.lake.load_table(&self.index.table).await? else {
            return Ok(());
        };
        let recipe = Recipe::new(self.index, table.metadata(), self.indexer.embedder.model())?;
        let source = Source::new(&self.indexer.lake, &table, &recipe)?;

        let name = self.choose_generation(&table, recipe, rebuild).await?;
        self.probe_model().await?;
        self.update_predecessor(&table).await?;
        self.follow(&source, &name).await?;
        // Taking over now would bring deleted rows back. The next round closes the gap.
        if self.is_overtaken {
            return Ok(());
        }

        if self.state.building.is_some() && !self.is_worse_than_predecessor().await? {
            if let (Some(built), Some(_)) = (&self.state.building, &self.state.serving) {
                self.lease.wait_until(built.visible_at()).await?;
            }
            self.update(State::promote).await?;
        }
        self.remove_old_generations().await?;
        self.repair(&source, &name).await?;
        self.add_late_vectors(&source, &name).await
    }

    async fn choose_generation(
        &mut self,
        table: &Table,
        recipe: Recipe,
        rebuild: bool,
    ) -> Result<String, Stop> {
        let random = self.indexer.lake.clock().new_id().as_fields().0;
        let name = format!("tidemark-{}-{random:08x}", self.index.name.to_lowercase());
        let fresh = Generation::new(name, recipe);
        let is_usable = |kept: &Generation| !rebuild && kept.can_step_through(table.metadata());
        self.state = self.lease.update(|state| state.aim(&fresh, is_usable)).await?;

        let Generation { name, created, recipe, .. } =
            self.state.newest().ok_or_else(changed)?.clone();
        if !created {
            warnings(self.index, table.metadata()).iter().for_each(|text| tracing::warn!("{text}"));
            self.indexer
                .search_index
                .create(&name, recipe.model.dimensions, recipe.language)
                .await?;
            self.record(&name, |generation| generation.created = true).await?;
        }
        Ok(name)
    }

    /// Takes a generation to the source's current snapshot.
    pub(crate) async fn follow(&mut self, source: &Source<'_>, name: &str) -> Result<(), Stop> {
        let history = source.table.history();
        loop {
            let generation = self.generation(name)?;
            let next = next_stop(&history, generation.cursor)
                .map(|to| Step { to, done: Position::default() });
            let Some(step) = generation.step.clone().or(next) else { return Ok(()) };
            self.take_step(source, &generation, step).await?;
        }
    }

    async fn take_step(
        &mut self,
        source: &Source<'_>,
        generation: &Generation,
        mut step: Step,
    ) -> Result<(), Stop> {
        let mut plan = Plan::new(source, generation.cursor, step.to, &mut self.lease).await?;
        let mut batch = Batch::default();

        let resume_after = step.done.last_deleted;
        for (id, chunks) in
            take(&mut plan.deleted).into_iter().filter(|(id, _)| Some(*id) > resume_after)
        {
            batch.delete([(id, chunks)]);
            step.done.last_deleted = Some(id);
            self.deliver_if_full(source, generation, &step, &mut batch).await?;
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
                self.deliver_if_full(source, generation, &step, &mut batch).await?;
                (self.on_progress)(Progress::Row);
            }
        }
        self.deliver(generation, Some(step.to), batch).await?;

        let now = self.indexer.lake.clock().now();
        let visible_at = now + self.indexer.search_index.visibility_delay();
        let mark = Mark { watermark: watermark_at(source.table, step.to), visible_at };
        self.record(&generation.name, |generation| generation.arrive(step.to, mark.clone(), now))
            .await
    }

    async fn deliver_if_full(
        &mut self,
        source: &Source<'_>,
        generation: &Generation,
        step: &Step,
        batch: &mut Batch,
    ) -> Result<(), Stop> {
        if !batch.is_full() {
            return Ok(());
        }
        self.deliver(generation, Some(step.to), take(batch)).await?;
        self.record(&generation.name, |generation| generation.step = Some(step.clone())).await?;
        // Only the first step pauses. Later ones could otherwise be overtaken without end.
        if generation.cursor.is_none() {
            Box::pin(self.pause_for_predecessor(source.table)).await?;
        }
        Ok(())
    }

    pub(crate) fn generation(&self, name: &str) -> Result<Generation, Error> {
        self.state.generations().find(|kept| kept.name == name).cloned().ok_or_else(changed)
    }

    pub(crate) async fn record(
        &mut self,
        name: &str,
        change: impl Fn(&mut Generation),
    ) -> Result<(), Stop> {
        self.update(|state| state.generation_mut(name).into_iter().for_each(&change)).await
    }

    pub(crate) async fn update(&mut self, change: impl Fn(&mut State)) -> Result<(), Stop> {
        self.state = self.lease.update(change).await?;
        let cursors = Cursors::of(self.index, &self.state);
        if let Some(changed) = cursors.filter(|cursors| self.published.as_ref() != Some(cursors)) {
            changed.publish(&self.indexer.lake, self.index).await?;
            self.published = Some(changed);
        }
        Ok(())
    }
}

fn changed() -> Error {
    Error::failed("the index's state changed under its lease")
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
