//! One pass over the sources: read, decide, ask Kinesis, commit, save.

use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use tidemark_lake::{FileEntry, Table};
use tidemark_ports::{Error, Result, TableName};
use tidemark_receipts::{Chain, Source};

use crate::policy::{Situation, next_commit_time};
use crate::source::{Backlog, Share};
use crate::table::{Committed, Plan, may_need_watermark, merge_time};
use crate::{Committer, Report};

const CONCURRENT_TABLES: usize = 4;
/// Just under the schedule's minute, so that every tick looks at the quiet tables.
const LONGEST_QUIET: SignedDuration = SignedDuration::from_secs(45);

pub struct Orders<'a> {
    pub sources: &'a [Source],
    /// Tables that the policy would commit by this time are committed now.
    pub commit_by: Timestamp,
    /// `None` leaves it to the policy.
    pub time_to_merge: Option<SignedDuration>,
    pub max_receipts: u64,
    /// Tables that have failed too often in this run.
    pub skip: &'a BTreeSet<TableName>,
}

#[derive(Default)]
pub struct RoundEnd {
    /// Tables whose rows are not due yet.
    pub waiting: Vec<Situation>,
    pub has_more: bool,
    /// Another committer or another engine got in first.
    pub lost_race: bool,
    pub failed_tables: BTreeMap<TableName, Error>,
    pub failed_streams: BTreeMap<String, Error>,
}

enum TableEnd {
    /// The table holds these chains up to these receipts.
    Settled(Vec<(Chain, u64)>),
    Unconfirmed,
}

/// A table that gets attention in this round, and the time that it has for merging.
type Due = (Table, SignedDuration);

impl Committer {
    pub(crate) async fn round(&self, orders: &Orders<'_>, report: &mut Report) -> Result<RoundEnd> {
        let started = self.now();
        let mut end = RoundEnd::default();
        // Backlogs go back into memory only after a round that leaves them true.
        let mut backlogs = Vec::new();
        for source in orders.sources {
            let remembered = self.memory().backlogs.remove(source);
            let mut backlog = match remembered {
                Some(backlog) => backlog,
                None => Backlog::open(&self.lake, source.clone()).await?,
            };
            backlog.read(&self.lake, orders.max_receipts, report).await?;
            backlogs.push(backlog);
        }

        let due = self.due_tables(&mut backlogs, orders, &mut end).await;
        for backlog in &mut backlogs {
            if let Some(kinesis) = &self.stream
                && due.iter().any(|(table, _)| backlog.tables().any(|name| name == table.name()))
                && let Err(error) =
                    backlog.survey(&self.lake, &**kinesis, &self.config, report).await
            {
                end.failed_streams.insert(backlog.source.to_string(), error);
            }
        }
        for backlog in &mut backlogs {
            if !backlog.is_current(&self.lake).await? {
                return Ok(RoundEnd { lost_race: true, ..RoundEnd::default() });
            }
        }

        self.commit_tables(&due, &mut backlogs, started, &mut end, report).await;
        report.pending_receipts = backlogs.iter().map(Backlog::pending_receipts).sum();
        for mut backlog in backlogs {
            end.has_more |= backlog.has_more();
            if backlog.save(&self.lake).await? {
                self.memory().backlogs.insert(backlog.source.clone(), backlog);
            } else {
                end.lost_race = true;
            }
        }
        Ok(end)
    }

    async fn due_tables(
        &self,
        backlogs: &mut [Backlog],
        orders: &Orders<'_>,
        end: &mut RoundEnd,
    ) -> Vec<Due> {
        let now = self.now();
        let names: BTreeSet<TableName> =
            backlogs.iter().flat_map(Backlog::tables).cloned().collect();
        let mut to_load = Vec::new();
        for name in &names - orders.skip {
            match self.situation(&name, backlogs) {
                Err(error) => _ = end.failed_tables.insert(name, error),
                Ok(Some(situation)) if situation.commit_at() > Some(orders.commit_by.max(now)) => {
                    end.waiting.push(situation)
                }
                Ok(Some(situation)) => to_load.push((
                    name,
                    Some(orders.time_to_merge.unwrap_or(situation.time_to_merge(now))),
                )),
                Ok(None)
                    if orders.commit_by == Timestamp::MAX
                        || self.memory().quiet_until.get(&name) <= Some(&now) =>
                {
                    to_load.push((name, None))
                }
                Ok(None) => {}
            }
        }
        let loads = to_load.iter().map(|(name, _)| self.load(name));
        let loaded: Vec<_> =
            stream::iter(loads.collect::<Vec<_>>()).buffered(CONCURRENT_TABLES * 4).collect().await;

        let mut due = Vec::new();
        for ((name, time_to_merge), table) in to_load.into_iter().zip(loaded) {
            self.memory()
                .quiet_until
                .insert(name.clone(), now + self.config.freshness.min(LONGEST_QUIET));
            match (table, time_to_merge) {
                (Err(error), _) => _ = end.failed_tables.insert(name, error),
                (Ok(Some(table)), Some(time)) => due.push((table, time)),
                (Ok(Some(table)), None) => {
                    let mut streams =
                        backlogs.iter().filter_map(|backlog| backlog.source.stream_name());
                    if streams.any(|stream| {
                        may_need_watermark(&table, stream, now, &self.config).unwrap_or(true)
                    }) {
                        due.push((table, SignedDuration::ZERO));
                    }
                }
                // A catalog may hide a table for want of a grant, so its rows are never given up.
                (Ok(None), Some(_)) => tracing::warn!(
                    "{name} is not in the catalog; its pending rows wait until it is"
                ),
                (Ok(None), None) => backlogs.iter_mut().for_each(|backlog| backlog.forget(&name)),
            }
        }
        due
    }

    async fn load(&self, name: &TableName) -> Result<Option<Table>> {
        let known = self.memory().tables.remove(name);
        let table = Table::load(&self.lake, name, known.as_ref()).await?;
        self.memory().tables.extend(table.clone().map(|table| (name.clone(), table)));
        Ok(table)
    }

    /// `None` if the table waits for no receipt.
    fn situation(&self, name: &TableName, backlogs: &[Backlog]) -> Result<Option<Situation>> {
        let freshness = self.config.freshness;
        let (mut awaited, mut is_backlogged, mut lag) = (Vec::new(), false, SignedDuration::ZERO);
        for backlog in backlogs {
            for taken in backlog.awaited(name)? {
                is_backlogged |= backlog.is_backlogged(&taken);
                awaited.push(taken);
            }
            lag = lag.max(backlog.lag(self.now() - freshness));
        }
        let receipts = awaited
            .iter()
            .flat_map(|taken| &taken.receipts)
            .filter(|receipt| receipt.concerns().any(|table| table == name));
        let files: Vec<&FileEntry> = receipts
            .clone()
            .filter_map(|receipt| receipt.tables.get(name))
            .flat_map(|write| &write.files)
            .collect();
        let mut partition_bytes: BTreeMap<_, u64> = BTreeMap::new();
        files
            .iter()
            .for_each(|file| *partition_bytes.entry(&file.partition).or_default() += file.bytes);
        Ok((!awaited.is_empty()).then(|| Situation {
            freshness,
            lag,
            commit_time: self.memory().commit_time,
            receipts: receipts.map(|receipt| (receipt.first_arrival, receipt.written_at)).collect(),
            largest_partition_bytes: partition_bytes.into_values().max().unwrap_or(0),
            is_backlogged,
            merge_time: merge_time(&files),
        }))
    }

    async fn commit_tables(
        &self,
        due: &[Due],
        backlogs: &mut [Backlog],
        started: Timestamp,
        end: &mut RoundEnd,
        report: &mut Report,
    ) {
        let report = std::sync::Mutex::new(report);
        let commits = due.iter().map(|(table, time_to_merge)| {
            self.commit_table(table, backlogs, *time_to_merge, started, &report)
        });
        let ends: Vec<_> =
            stream::iter(commits.collect::<Vec<_>>()).buffered(CONCURRENT_TABLES).collect().await;
        for ((table, _), table_end) in due.iter().zip(ends) {
            let name = table.name();
            match table_end {
                Err(error) => _ = end.failed_tables.insert(name.clone(), error),
                Ok(TableEnd::Unconfirmed) => {
                    end.lost_race = true;
                    self.memory().quiet_until.remove(name);
                }
                Ok(TableEnd::Settled(chains)) => {
                    for backlog in backlogs.iter_mut() {
                        let ours: Vec<_> = chains
                            .iter()
                            .filter(|(chain, _)| chain.source == backlog.source)
                            .collect();
                        end.has_more |= backlog.release(
                            name,
                            ours.into_iter().map(|(chain, number)| (chain.id.as_str(), *number)),
                        );
                    }
                }
            }
        }
    }

    async fn commit_table(
        &self,
        table: &Table,
        backlogs: &[Backlog],
        time_to_merge: SignedDuration,
        started: Timestamp,
        report: &std::sync::Mutex<&mut Report>,
    ) -> Result<TableEnd> {
        let report = || report.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        let name = table.name();
        let feeding = backlogs.iter().filter(|backlog| backlog.tables().any(|fed| fed == name));
        let shares: Vec<Share<'_>> = feeding
            .map(|backlog| backlog.share(name, self.stream.is_some()))
            .collect::<Result<_>>()?;
        let plan = Plan::new(table, &shares, &self.config)?;
        if plan.needs_snapshot {
            let Some(Committed { commit, done_without_merging }) =
                self.commit(table, &plan, time_to_merge).await?
            else {
                return Ok(TableEnd::Unconfirmed);
            };
            report().commits.push(commit);
            let mut memory = self.memory();
            memory.commit_time = Some(next_commit_time(
                memory.commit_time,
                done_without_merging.duration_since(started),
            ));
        }
        if plan.orphaned_rows > 0 {
            report().add_loss(format!("ROWS NOT COMMITTED: {} were written for a table {name} that has since been dropped", plan.orphaned_rows));
        }
        let taken: Vec<_> = shares
            .iter()
            .flat_map(|share| &share.taken)
            .map(|taken| (taken.chain.clone(), taken.last()))
            .collect();
        // Also for rows found committed already: that committer may have died before it said so.
        if plan.needs_snapshot || !taken.is_empty() {
            self.send_notice(name).await?;
        }
        Ok(TableEnd::Settled(taken))
    }
}
