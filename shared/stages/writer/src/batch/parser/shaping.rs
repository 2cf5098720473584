//! From one JSON value to each entry's rows.

use jiff::Timestamp;
use tidemark_jq::Arrival;
use tidemark_records::{Cause, DocumentId};

use super::{
    Budget, MAX_RECORD_GROWTH_BYTES, MAX_RECORD_GROWTH_VALUES, MAX_SLOW_FAILURES, Original, Parser,
    Record, Scratch, partition_key,
};
use crate::batch::Row;

impl Parser<'_> {
    pub(super) fn add_record(
        &mut self,
        document: DocumentId,
        original: Original,
        start: &Budget,
        scratch: &mut Scratch,
    ) {
        let record = self.parsed.len();
        self.parsed.push(Record {
            input: self.taken,
            original,
            partition_key: scratch.partition_key.clone(),
            decoded: scratch.is_decoded.then_some(document),
        });
        if self.may_be_erased && self.inputs.is_erased(self.taken, self.documents.get(document)) {
            self.dropped += 1;
            return;
        }
        let (arrived_at, own_key) =
            (self.inputs.arrived_at(self.taken), scratch.partition_key.clone());
        let arrival = Arrival {
            stream: self.inputs.stream(self.taken),
            partition_key: partition_key(self.inputs, self.taken, &own_key),
            time: Some(&arrived_at),
        };
        let (mut takers, mut is_dropped) = (std::mem::take(&mut scratch.takers), true);
        let skips_transform = self.inputs.skips_transform(self.taken);
        if skips_transform {
            takers = Vec::from_iter(0..self.entries.len());
        } else {
            self.gates.find_open(&mut self.documents, (document, arrival), &mut takers);
        }
        for &position in &takers {
            let entry = &self.entries[position];
            // An input that no entry wants does not get here.
            if self.entries.len() > 1 && !self.inputs.is_for_entry(self.taken, entry) {
                continue;
            }
            let has_run_away = self.slow_failures - start.slow_failures >= MAX_SLOW_FAILURES
                || self.documents.text_bytes() - start.text_bytes > MAX_RECORD_GROWTH_BYTES
                || self.documents.count() - start.values > MAX_RECORD_GROWTH_VALUES;
            let shaped = if skips_transform {
                let change = entry.shape_change(&mut self.documents, document, arrival);
                change.map(|row| scratch.shaped = vec![row])
            } else if has_run_away && entry.config.transform.is_some() {
                Err(Cause::new("the transform was not run: it passed its limits on other parts of the same record").into())
            } else {
                entry.shape(
                    &mut self.documents,
                    &mut self.opener,
                    (document, arrival),
                    self.may_be_erased,
                    &mut scratch.shaped,
                )
            };
            if self.may_be_erased && scratch.shaped.iter().any(|row| row.whole != document) {
                let is_erased = |row| self.inputs.is_erased(self.taken, self.documents.get(row));
                scratch.shaped.retain(|row| !is_erased(row.whole));
            }
            let added = shaped.and_then(|()| {
                Ok(self.add_rows(position, (record, document, arrived_at), scratch)?)
            });
            if added.is_err() || !scratch.shaped.is_empty() {
                self.taken_by[position].push(record);
                is_dropped = false;
            }
            if let Err(refusal) = added {
                self.slow_failures += usize::from(refusal.was_slow);
                let time = entry.event_time_as_sent(&self.documents, document, arrived_at);
                self.add_letter(
                    record,
                    Some(entry),
                    entry.config.name.fixed(),
                    time,
                    refusal.cause,
                );
            }
        }
        self.dropped += u64::from(is_dropped);
        scratch.takers = takers;
    }

    fn add_rows(
        &mut self,
        position: usize,
        (record, document, arrived_at): (usize, DocumentId, Timestamp),
        scratch: &mut Scratch,
    ) -> Result<(), Cause> {
        let (entry, by_route) = (&self.entries[position], &mut self.rows[position]);
        self.has_record_of_several_rows |= scratch.shaped.len() > 1;
        let added = scratch.shaped.iter().try_for_each(|shaped| {
            let row = Row {
                document: shaped.stored,
                change: shaped.change.clone(),
                typed: scratch.typing.clone().map(|typing| (typing, document)),
                record,
                arrived_at,
                event_micros: entry.event_time(&self.documents, shaped, arrived_at)?,
            };
            if entry.has_one_route()
                && let Some(mut rows) = by_route.first_entry()
            {
                rows.get_mut().push(row);
                return Ok(());
            }
            entry.route(&self.documents, shaped, &mut scratch.route.name)?;
            scratch.route.source =
                shaped.origin().map(|it| it.provenance.source.clone()).unwrap_or_default();
            match by_route.get_mut(&scratch.route) {
                Some(rows) => rows.push(row),
                None => _ = by_route.insert(scratch.route.clone(), vec![row]),
            }
            Ok(())
        });
        if added.is_err() && scratch.shaped.len() > 1 {
            by_route.retain(|_, rows| {
                rows.truncate(rows.partition_point(|row| row.record < record));
                !rows.is_empty()
            });
        }
        added
    }
}
