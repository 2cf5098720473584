//! Removes a table, with its files and what the lake keeps for it.
//!
//! The drop is noted first. So a second run finds the files of a table that has left the catalog,
//! and the committer knows that it may give up that table's pending rows.

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use tidemark_lake::{CONCURRENT_REQUESTS, DroppedTables, IfDamaged, Table};
use tidemark_ports::{Error, Result, TableName};
use tidemark_receipts::{Source, check_owner, keyed_folder};
use tidemark_sources::{Backlog, has_committed_to};
use tidemark_writer::{TABLE_TRUSTED_FOR, forget_reader};

use crate::TableCommands;

#[derive(Default)]
pub struct Dropped {
    /// False if an earlier run has taken it out of the catalog.
    pub was_there: bool,
    pub rows: u64,
    pub files: usize,
    pub bytes: u64,
    /// The location of files that are not ours alone to delete.
    pub files_left_in: Option<String>,
}

impl TableCommands<'_> {
    pub async fn drop_table(&self, name: &TableName, is_dry_run: bool) -> Result<Dropped> {
        let (lake, mut dropped) = (self.lake, Dropped::default());
        let mut noted = DroppedTables::read(lake, name).await?;
        let table = match noted.uuids.is_empty() {
            true => Some(lake.require_table(name).await?),
            false => lake.load_table(name).await?,
        };
        if let Some(table) = &table {
            self.check_is_ours(table).await?;
            dropped.was_there = true;
            let location = table.metadata().location().to_owned();
            let is_shared =
                table.property("gc.enabled").is_some_and(|it| it.eq_ignore_ascii_case("false"));
            let own = (table.lies_in(lake) && !is_shared).then(|| location.clone());
            // A table whose files are lost must be droppable too.
            dropped.rows = table.row_count(lake).await.unwrap_or_default();
            dropped.files_left_in = own.is_none().then_some(location);
            noted.locations.extend(own.clone());
            if !is_dry_run {
                self.note_drop(name, |all| {
                    all.uuids.push(table.uuid());
                    all.locations.extend(own.clone());
                })
                .await?;
                lake.catalog().remove(name, own.is_none() && !is_shared).await?;
            }
        }
        let removed_at = lake.clock().now();
        noted.locations.dedup();
        let (mut objects, mut folders) = (Vec::new(), Vec::new());
        for location in &noted.locations {
            // Metadata goes last: while any is there, a new table of the name gets another folder.
            let folder = format!("{location}/");
            let mut listed = lake.objects_in(&folder).await?;
            listed.sort_by_key(|object| object.path.ends_with(".metadata.json"));
            if self.has_table_in(&folder, is_dry_run.then_some(name)).await? {
                dropped.files_left_in = Some(location.clone());
            } else {
                objects.extend(listed);
                folders.push(folder);
            }
        }
        let mut by_name = Vec::new();
        for folder in [keyed_folder(lake, name), lake.staging_folder(name)] {
            by_name.extend(lake.objects_in(&folder).await?);
            folders.push(folder);
        }
        // A new table of the name shares these folders, and its sweep sees to them.
        if is_dry_run || lake.catalog().load(name).await?.is_none() {
            objects.splice(..0, by_name);
        }
        (dropped.files, dropped.bytes) = (objects.len(), objects.iter().map(|it| it.bytes).sum());
        if !is_dry_run {
            lake.store().delete(&Vec::from_iter(objects.into_iter().map(|it| it.path))).await?;
            // Only those that are empty go.
            lake.store().delete(&folders).await?;
            self.note_drop(name, |all| all.locations.retain(|it| !noted.locations.contains(it)))
                .await?;
            self.forget_state(name).await?;
            self.outwait_writers(name, removed_at).await?;
        }
        Ok(dropped)
    }

    /// A warm writer still writes for the dropped table, and those rows go with it. No record that
    /// comes after the drop has ended may be among them.
    async fn outwait_writers(&self, name: &TableName, removed_at: Timestamp) -> Result<()> {
        let is_stream = |source: &Source| source.stream_name().is_some();
        if self.config.entry_for(name).is_some()
            && Source::all(self.lake).await?.iter().any(is_stream)
        {
            let clock = self.lake.clock();
            clock.sleep((removed_at + TABLE_TRUSTED_FOR).duration_since(clock.now())).await;
        }
        Ok(())
    }

    async fn check_is_ours(&self, table: &Table) -> Result<()> {
        check_owner(self.lake, table).await?;
        if table.is_claimed()
            || table.is_view()
            || has_committed_to(table)
            || self.config.names(table.name())
        {
            return Ok(());
        }
        Err(Error::config(format!(
            "Tidemark has never written {}; drop it with the engine that made it",
            table.name()
        )))
    }

    async fn note_drop(&self, name: &TableName, change: impl Fn(&mut DroppedTables)) -> Result<()> {
        let apply = async |stored: Option<DroppedTables>| {
            let mut all = stored.unwrap_or_default();
            change(&mut all);
            all.uuids.dedup();
            Ok((Some(all), ()))
        };
        self.lake.update_json(&DroppedTables::url(self.lake, name), IfDamaged::Fail, apply).await
    }

    /// A table that was renamed keeps its folder.
    async fn has_table_in(&self, folder: &str, except: Option<&TableName>) -> Result<bool> {
        let catalog = self.lake.catalog();
        for name in catalog.list().await?.iter().filter(|name| Some(*name) != except) {
            match catalog.load(name).await {
                Ok(Some(pointer)) if pointer.metadata_location.starts_with(folder) => {
                    return Ok(true);
                }
                Err(error) if !error.is_denial() => return Err(error),
                _ => {}
            }
        }
        Ok(false)
    }

    async fn forget_state(&self, name: &TableName) -> Result<()> {
        self.committer.commit_what_can_be().await?;
        self.committer.forget_spent_epoch(name).await?;
        let entry = name.to_string();
        for source in Source::all(self.lake).await? {
            if source.stream_name().is_some() && !self.config.names(name) {
                forget_reader(self.lake, &source, &entry).await?;
                Backlog::amend(self.lake, &source, |backlog| backlog.forget_left_out(&entry))
                    .await?;
            }
            self.scrub_receipts(&source).await?;
        }
        Source::scrub_retired_replays(self.lake).await?;
        let folders = [
            "_tidemark/sweeps",
            "_tidemark/erasing",
            "_tidemark/documents/refused",
            "_tidemark/documents/roots",
            "_tidemark/documents/rules",
            "notices",
            "view-notices",
        ];
        self.lake
            .store()
            .delete(&folders.map(|it| self.lake.url(&format!("{it}/{name}.json"))))
            .await
    }

    /// A chain's last receipt is kept, and may carry the table's rows.
    async fn scrub_receipts(&self, source: &Source) -> Result<()> {
        let backlog = Backlog::open(self.lake, source.clone()).await?;
        let chains = source.chain_ids(self.lake).await?.into_iter().map(|id| source.chain(id));
        let scrubs = chains.map(async |chain| match backlog.settled(self.lake, &chain).await? {
            0 => Ok(()),
            settled => chain.scrub_through(self.lake, settled).await,
        });
        stream::iter(scrubs).buffered(CONCURRENT_REQUESTS).try_collect().await
    }
}
