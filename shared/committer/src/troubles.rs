//! What has gone wrong in a run, and whether to try again.

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;
use tidemark_ports::{Error, Result, TableName};

use crate::Report;
use crate::round::RoundEnd;

const MAX_FAILURES: u32 = 3;
const MAX_LOST_RACES: u32 = 50;
const RETRY_PAUSE: SignedDuration = SignedDuration::from_millis(100);

#[derive(Default)]
pub struct Troubles {
    failed_rounds: u32,
    lost_races: u32,
    tables: BTreeMap<TableName, (u32, Error)>,
    streams: BTreeMap<String, (u32, Error)>,
    /// The last round failed, or lost a race.
    unresolved: Option<Error>,
}

impl Troubles {
    /// Says whether another round should try again, or gives up with the error.
    pub fn note(&mut self, end: &Result<RoundEnd>) -> Result<bool> {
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

    /// A slow commit would lose the next race too.
    pub fn must_hurry(&self) -> bool {
        self.lost_races > 1
    }

    pub fn pause(&self) -> SignedDuration {
        RETRY_PAUSE * (self.failed_rounds + self.lost_races).min(5).cast_signed()
    }

    pub fn given_up(&self) -> BTreeSet<TableName> {
        self.tables
            .iter()
            .filter(|(_, (count, _))| *count >= MAX_FAILURES)
            .map(|(table, _)| table.clone())
            .collect()
    }

    /// Logs what is still failing. If `is_fatal`, the run fails with it.
    pub fn conclude(self, mut report: Report, is_fatal: bool) -> Result<Report> {
        let tables = self.tables.into_iter().map(|(table, failure)| (table.to_string(), failure));
        let errors = tables.chain(self.streams).map(|(subject, (_, error))| (subject, error));
        let mut errors: Vec<_> =
            errors.chain(self.unresolved.map(|error| ("committer".to_owned(), error))).collect();
        let last = errors.pop_if(|_| is_fatal);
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
