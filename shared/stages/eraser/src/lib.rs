//! Removes the rows that have a `subject`'s values from a lake, with every copy of them.
//!
//! It commits what is `pending`, and a `search` of each table finds the `rows` to take out. Once
//! views and indexes have followed, the files that still hold them are written again, and the
//! `history` and the `orphans` that have them go. Dead `letters` are edited in place. The `streams`
//! cannot be, so the lake remembers what to skip in them.
//!
//! Depends on the committer and the maintainer.

mod history;
mod letters;
mod mention;
mod orphans;
mod pending;
mod rows;
mod search;
mod streams;
mod subject;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Serialize;
use tidemark_committer::Committer;
use tidemark_config::{Config, FieldPath};
use tidemark_lake::{Lake, Table};
use tidemark_maintainer::Maintainer;
use tidemark_ports::{CatalogMode, Error, ErrorKind, Result, TableName};
use tidemark_receipts::check_owner;
use tidemark_sources::has_committed_to;

use search::Search;
pub use subject::Subject;

/// The maintainer may delete a file between our learning of it and our reading it.
const ATTEMPTS: usize = 3;

/// Its steps are called in their order here. It may be killed at any point, and run again.
pub struct Eraser<'a> {
    lake: &'a Lake,
    committer: &'a Committer,
    maintainer: &'a Maintainer,
    subject: &'a Subject,
    only: Option<&'a TableName>,
    is_dry_run: bool,
    is_slip: bool,
    began_at: Timestamp,
    searches: BTreeMap<TableName, Search<'a>>,
    /// Of the last dead letter or pending row that was found.
    last_arrival: Option<Timestamp>,
    pub findings: Vec<Finding>,
}

#[derive(Debug, Default, Serialize)]
pub struct Finding {
    pub place: String,
    /// Those that were erased, or would be. In a history, snapshots.
    pub rows: u64,
    /// How many things still have the values.
    pub left: u64,
    /// Why they do, and what to do about it.
    pub why: Option<String>,
}

impl Finding {
    pub fn erased(place: impl ToString, rows: u64) -> Self {
        Self { place: place.to_string(), rows, ..Self::default() }
    }

    pub fn left(place: impl ToString, left: u64, why: impl ToString) -> Self {
        Self { place: place.to_string(), rows: 0, left, why: Some(why.to_string()) }
    }
}

impl<'a> Eraser<'a> {
    pub fn new(
        committer: &'a Committer,
        maintainer: &'a Maintainer,
        subject: &'a Subject,
        only: Option<&'a TableName>,
        is_dry_run: bool,
    ) -> Self {
        let (lake, (searches, last_arrival, findings)) = (committer.lake(), Default::default());
        let began_at = lake.clock().now();
        Self {
            lake,
            committer,
            maintainer,
            subject,
            only,
            is_dry_run,
            is_slip: false,
            began_at,
            searches,
            last_arrival,
            findings,
        }
    }

    /// Afterwards no table's current snapshot has the rows. Views and indexes must then follow.
    pub async fn erase_rows(&mut self) -> Result<()> {
        if let Some(name) = self.only {
            self.lake.require_table(name).await?;
        }
        if !self.is_dry_run {
            self.remember(None).await?;
            self.committer.commit_what_can_be().await?;
        }
        for table in self.our_tables().await? {
            self.searches.insert(table.name().clone(), Search::new(self.lake, self.subject, table));
        }
        // This reads each table's columns. Pending rows come next, since they move into the tables.
        self.for_each_table(async |_, _| Ok(Vec::new())).await;
        self.erase_pending().await?;
        self.is_slip = !self.meets_a_field().await?;
        if self.is_slip {
            self.searches.clear();
            return Ok(());
        }
        self.for_each_table(async |eraser, search| eraser.remove_rows(search).await).await;
        self.erase_letters().await
    }

    /// A view or a dead letter that has a value under some other name does not count.
    async fn meets_a_field(&mut self) -> Result<bool> {
        if self.searches.values().any(Search::has_a_field) {
            return Ok(true);
        }
        // A field that was only ever rescued may by now be in the history alone.
        self.for_each_table(async |eraser, search| {
            eraser.snapshots_holding(search).await.map(|_| Vec::new())
        })
        .await;
        Ok(!self.findings.is_empty()
            || self.searches.values().any(|it| it.has_found() && !it.table.is_view())
            || self.has_doomed_files().await?
            || self.has_letter_with_a_field().await?)
    }

    /// Afterwards no current snapshot's file has them. Views and indexes must then follow again.
    pub async fn rewrite_files(&mut self) {
        self.for_each_table(async |eraser, search| eraser.purge_files(search).await).await;
    }

    pub async fn erase_history(&mut self) -> Result<()> {
        self.for_each_table(async |eraser, search| eraser.purge_history(search).await).await;
        self.erase_stray_packs().await?;
        self.report_streams().await
    }

    /// The tables and views in which anything was found, or that have one of the fields.
    pub fn concerns(&self, name: &TableName) -> bool {
        self.searches.get(name).is_some_and(|it| it.has_a_field() || it.has_found())
    }

    /// The fields for which no table has ever had a column.
    pub fn unknown_fields(&self) -> impl Iterator<Item = &FieldPath> {
        self.subject
            .fields()
            .filter(|field| !self.searches.values().any(|it| it.has_column_for(field)))
    }

    /// False if the fields look like a slip, and so nothing is erased.
    pub fn has_met_a_field(&self) -> bool {
        !self.is_slip
    }

    /// A table that fails holds back no other, and is reported as left.
    async fn for_each_table(
        &mut self,
        step: impl AsyncFn(&Self, &mut Search<'a>) -> Result<Vec<Finding>>,
    ) {
        let mut searches = std::mem::take(&mut self.searches);
        for (name, search) in searches.iter_mut().filter(|(_, search)| !search.has_failed) {
            let mut outcome = Err(Error::failed(""));
            for _ in 0..ATTEMPTS {
                if outcome.is_err() {
                    outcome = async {
                        search.reload().await?;
                        step(self, search).await
                    }
                    .await;
                }
            }
            search.has_failed = outcome.is_err();
            self.findings
                .extend(outcome.unwrap_or_else(|error| vec![Finding::left(name, 1, error)]));
        }
        self.searches = searches;
    }

    /// With `only`, that table and the views that follow it.
    async fn our_tables(&self) -> Result<Vec<Table>> {
        let (config, mut tables) = (self.committer.config(), Vec::new());
        let scope = self.only.map(|name| with_its_views(config, name));
        let is_wanted = |name: &&TableName| {
            Some(*name) != self.only && scope.as_ref().is_none_or(|it| it.contains(*name))
        };
        if let Some(name) = self.only {
            let table = self.lake.require_table(name).await?;
            check_owner(self.lake, &table).await?;
            tables.push(table);
        }
        for name in self.lake.catalog().list().await?.iter().filter(is_wanted) {
            let is_configured =
                config.names(name) || config.indexes.iter().any(|it| it.table == *name);
            let table = match self.lake.load_table(name).await {
                // A catalog may hold a whole account's tables.
                Err(error) if error.is_denial() && !is_configured => None,
                Err(error) if self.seems_to_be_anothers(name).await? => {
                    tracing::warn!(
                        "{name} is outside the lake and the config, and left out: {error}"
                    );
                    None
                }
                table => table?,
            };
            let is_ours = |it: &Table| {
                is_configured || it.is_claimed() || it.is_view() || has_committed_to(it)
            };
            let Some(table) = table.filter(is_ours) else { continue };
            match check_owner(self.lake, &table).await {
                Err(error) if error.kind() == ErrorKind::Config && !is_configured => {}
                checked => tables.push(checked.map(|()| table)?),
            }
        }
        Ok(tables)
    }

    /// For a table that cannot be read, such as one whose owner has deleted its bucket.
    async fn seems_to_be_anothers(&self, name: &TableName) -> Result<bool> {
        let (config, catalog) = (self.committer.config(), self.lake.catalog());
        let is_configured = config.entry_for(name).is_some()
            || config.view(name).is_some()
            || config.indexes.iter().any(|index| index.table == *name);
        if is_configured || catalog.mode() != CatalogMode::Pointer {
            return Ok(false);
        }
        let pointer = catalog.load(name).await?;
        Ok(pointer.is_none_or(|it| !it.metadata_location.starts_with(&self.lake.url(""))))
    }
}

/// Also the views of its views.
fn with_its_views<'a>(config: &'a Config, table: &'a TableName) -> BTreeSet<&'a TableName> {
    let (mut all, mut next) = (BTreeSet::from([table]), vec![table]);
    while let Some(input) = next.pop() {
        let readers = config.views.iter().filter(|view| view.may_read(input));
        next.extend(readers.map(|view| &view.name).filter(|name| all.insert(*name)));
    }
    all
}
