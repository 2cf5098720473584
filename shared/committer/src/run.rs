//! Repeats rounds until the work is done, is better left to a later run, or time is up.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use tidemark_ports::{Error, Result, TableName};
use tidemark_receipts::Source;

use crate::policy::{LONGEST_TICK, Situation};
use crate::round::{Orders, RoundEnd};
use crate::{Committer, Report};

/// A slice is sized for a store that is having a slow day.
const RECEIPTS_PER_SECOND: i64 = 25;
const MAX_RECEIPTS: i64 = 2000;
const LONGEST_MERGE: SignedDuration = SignedDuration::from_secs(10);
const MAX_FAILURES: u32 = 3;
const MAX_LOST_RACES: u32 = 50;
const RETRY_PAUSE: SignedDuration = SignedDuration::from_millis(100);

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// Commits what the policy says is due, and sleeps for what no other run would be in time for.
    OnTime,
    /// Commits what the policy says is due, and returns.
    DueWithin(SignedDuration),
    Everything,
}

impl Committer {
    /// The committer function's handler. The doorbell queue's events commit by the freshness policy,
    /// and any other event commits all that is pending.
    pub async fn handle(&self, event: &Value, deadline: Timestamp) -> Result<Report> {
        if event["Records"][0]["eventSource"] != "aws:sqs" {
            return self.run(None, Mode::Everything, deadline).await;
        }
        // An error would block the queue until the message is seen again, and every table with it.
        let report = self.run(None, Mode::OnTime, deadline).await;
        Ok(report.unwrap_or_else(|error| {
            tracing::error!("the committer failed, and leaves its work to the next run: {error}");
            Report {
                failures: [("committer".to_owned(), error.to_string())].into(),
                ..Report::default()
            }
        }))
    }

    /// Commits all that is pending from one source.
    pub async fn commit_all(&self, source: &Source) -> Result<Report> {
        self.run(Some(source), Mode::Everything, Timestamp::MAX).await
    }

    /// Commits what cannot wait for the next call, which comes `next_call` from now.
    pub async fn commit_due(&self, source: &Source, next_call: SignedDuration) -> Result<Report> {
        self.run(Some(source), Mode::DueWithin(next_call), Timestamp::MAX).await
    }

    async fn run(
        &self,
        source: Option<&Source>,
        mode: Mode,
        deadline: Timestamp,
    ) -> Result<Report> {
        let started = self.now();
        let mut report = Report::default();
        let mut troubles = Troubles::default();
        let mut commit_by = match mode {
            Mode::OnTime => started,
            Mode::DueWithin(time) => started + time,
            Mode::Everything => Timestamp::MAX,
        };
        loop {
            let round_started = self.now();
            let time_left = deadline.duration_since(round_started);
            let orders = Orders {
                sources: &[],
                commit_by,
                time_to_merge: match mode {
                    // A slow commit would lose the next race too.
                    _ if troubles.lost_races > 1 => Some(SignedDuration::ZERO),
                    Mode::Everything => Some((time_left / 4).min(LONGEST_MERGE)),
                    _ => None,
                },
                max_receipts: (time_left.as_secs().saturating_mul(RECEIPTS_PER_SECOND))
                    .clamp(1, MAX_RECEIPTS)
                    .unsigned_abs(),
                skip: &troubles.given_up(),
            };
            let round = async {
                let sources = self.sources(source, mode).await?;
                self.round(&Orders { sources: &sources, ..orders }, &mut report).await
            };
            let end = round.await;
            let (now, must_retry) = (self.now(), troubles.note(&end)?);
            let last_start =
                deadline - (now.duration_since(round_started) * 2 + SignedDuration::from_secs(1));
            let end = end.unwrap_or_default();

            let wake_at = if must_retry {
                now + RETRY_PAUSE
                    * (troubles.failed_rounds + troubles.lost_races).min(5).cast_signed()
            } else if end.has_more {
                now
            } else if let Some((commit_at, look_at)) =
                next_duty(&end.waiting, started, now).filter(|_| mode == Mode::OnTime)
            {
                // The function ends before they are due, and no later run is sure to be in time.
                if commit_at > last_start && look_at >= last_start {
                    commit_by = now + LONGEST_TICK;
                }
                commit_at.min(look_at).min(last_start)
            } else {
                return troubles.conclude(report, mode);
            };
            if now.max(wake_at) > last_start {
                return troubles.conclude(report, mode);
            }
            self.lake.clock().sleep(wake_at.duration_since(now)).await;
        }
    }

    async fn sources(&self, only: Option<&Source>, mode: Mode) -> Result<Vec<Source>> {
        let Some(source) = only else {
            let mut sources = Source::all(&self.lake).await?;
            // The commands that write files and replays commit them too.
            sources.retain(|source| mode == Mode::Everything || source.stream_name().is_some());
            return Ok(sources);
        };
        Ok(vec![source.clone()])
    }
}

/// When to commit and when to look again, for the tables that this run has to stay for. It need not
/// stay if a tick comes in time, or if a receipt is newer than the run: its ring is in the queue.
fn next_duty(
    waiting: &[Situation],
    started: Timestamp,
    now: Timestamp,
) -> Option<(Timestamp, Timestamp)> {
    let duty = |table: &Situation| {
        let commit_at = table.commit_at().filter(|time| *time < now + LONGEST_TICK)?;
        let is_ours = table
            .receipts
            .iter()
            .any(|(_, written_at)| *written_at <= started + crate::watermark::ARRIVAL_MARGIN);
        is_ours.then(|| (commit_at, now + table.look_again_after()))
    };
    waiting.iter().filter_map(duty).reduce(|a, b| (a.0.min(b.0), a.1.min(b.1)))
}

#[derive(Default)]
struct Troubles {
    failed_rounds: u32,
    lost_races: u32,
    tables: BTreeMap<TableName, (u32, Error)>,
    streams: BTreeMap<String, (u32, Error)>,
    /// The last round failed, or lost a race.
    unresolved: Option<Error>,
}

impl Troubles {
    /// Says whether another round should try again, or gives up with the error.
    fn note(&mut self, end: &Result<RoundEnd>) -> Result<bool> {
        let end = match end {
            Ok(end) => end,
            Err(error) => {
                self.failed_rounds += 1;
                self.unresolved = Some(error.clone());
                return if self.failed_rounds < MAX_FAILURES {
                    Ok(true)
                } else {
                    Err(error.clone())
                };
            }
        };
        self.failed_rounds = 0;
        self.lost_races += u32::from(end.lost_race);
        self.unresolved = end
            .lost_race
            .then(|| Error::failed("others keep committing first; nothing is lost, so try again"));
        if let Some(error) = self.unresolved.as_ref().filter(|_| self.lost_races >= MAX_LOST_RACES)
        {
            return Err(error.clone());
        }
        Ok(count_failures(&mut self.tables, &end.failed_tables)
            | count_failures(&mut self.streams, &end.failed_streams)
            | end.lost_race)
    }

    fn given_up(&self) -> BTreeSet<TableName> {
        self.tables
            .iter()
            .filter(|(_, (count, _))| *count >= MAX_FAILURES)
            .map(|(table, _)| table.clone())
            .collect()
    }

    fn conclude(self, mut report: Report, mode: Mode) -> Result<Report> {
        let tables = self.tables.into_iter().map(|(table, failure)| (table.to_string(), failure));
        let errors = tables.chain(self.streams).map(|(subject, (_, error))| (subject, error));
        let mut errors: Vec<_> =
            errors.chain(self.unresolved.map(|error| ("committer".to_owned(), error))).collect();
        let last = errors.pop_if(|_| mode == Mode::Everything);
        for (subject, error) in errors {
            tracing::error!("{subject}: {error}");
            report.failures.insert(subject, error.to_string());
        }
        last.map_or(Ok(report), |(subject, error)| Err(error.about(subject)))
    }
}

/// Forgets those that have recovered, and says whether any is worth another try.
fn count_failures<K: Ord + Clone>(
    counts: &mut BTreeMap<K, (u32, Error)>,
    failed: &BTreeMap<K, Error>,
) -> bool {
    counts.retain(|subject, (count, _)| *count >= MAX_FAILURES || failed.contains_key(subject));
    for (subject, error) in failed {
        let count = counts.get(subject).map_or(0, |(count, _)| *count);
        counts.insert(subject.clone(), (count + 1, error.clone()));
    }
    counts.values().any(|(count, _)| *count < MAX_FAILURES)
}
