//! Fits rows to a table as it stands.

use std::borrow::Cow;

use iceberg::spec::Schema;
use tidemark_config::TableConfig;
use tidemark_lake::{FIRST_SOURCE_PROPERTY, Lake, SOURCE, SOURCE_PARTS, Table};
use tidemark_ports::Result;
use tidemark_receipts::{Action, Source, all_optional};
use tidemark_records::{Cause, Documents, RowBuilder};

use super::encoded::{Encoded, MAX_PARTITIONS};
use super::filling::Filling;
use super::retyped::with_retyped;
use super::source_types::SourceColumns;
use super::write_table::Attempt;
use super::{Entry, Row};

pub struct Rows<'a> {
    pub entry: &'a Entry,
    pub documents: &'a Documents,
    pub rows: &'a [Row],
    pub source: &'a Source,
    /// The table's first source table, if some of the rows are of another.
    pub first_source: Option<&'a str>,
}

impl Rows<'_> {
    /// `None` if `may_grow` and a row has a field that the table lacks.
    pub fn fit(&self, lake: &Lake, table: &Table, may_grow: bool) -> Result<Option<Attempt>> {
        let mut encoded = Encoded::new(table, self.entry);
        let mut rejected = self.unsafe_truncations(table);
        let (mut rest, config) = (self.rows, self.config_for(table));
        let latest_event = self.rows.iter().filter_map(|row| row.event_micros).max();
        let has_key = !self.entry.config.identifying_fields().is_empty();
        // A change can borrow the time of another, so changes are fitted again if one is rejected.
        let mut is_usable = true;
        while !rest.is_empty() {
            encoded.encode_waiting(lake)?;
            let (mut filling, mut run) = (Filling::new(table, &config, rest.len())?, Vec::new());
            while !filling.builder.is_full()
                && let Some(row) = rest.split_off_first()
            {
                match filling.push(self.documents, row) {
                    Ok(()) => run.push(row),
                    Err(cause) => rejected.push((row.clone(), cause)),
                }
                if may_grow && filling.builder.has_new_field() {
                    return Ok(None);
                }
            }
            is_usable &= !has_key || rejected.is_empty();
            if !is_usable {
                continue;
            }
            let overflow = filling.finish(self.source, latest_event, &mut encoded)?;
            let too_many = || {
                Cause::new(format!(
                    "the batch has more than {MAX_PARTITIONS} partitions; make partition_by coarser, then replay"
                ))
            };
            rejected.extend(overflow.iter().map(|row| (run[*row as usize].clone(), too_many())));
            is_usable = overflow.is_empty();
        }
        if has_key && is_usable && self.requires_more_than_key(table.schema()) {
            rejected = self.rejected_by(table.schema())?;
            is_usable = rejected.is_empty();
        }
        Ok(Some(Attempt { encoded: is_usable.then_some(encoded), rejected }))
    }

    /// The entry, with the types that the rows' source and the table's retypes imply.
    pub fn config_for(&self, table: &Table) -> Cow<'_, TableConfig> {
        with_retyped(SourceColumns::of(self).lenient_in(&self.entry.config, table.schema()), table)
    }

    /// In a shared table that cannot say whose each row is, a truncation would remove them all.
    fn unsafe_truncations(&self, table: &Table) -> Vec<(Row, Cause)> {
        let is_unsafe = |row: &&Row| {
            let origin = row.change.as_ref().and_then(|change| change.origin.as_ref());
            let parts = origin
                .into_iter()
                .flat_map(|origin| origin.provenance.source.parts())
                .zip(SOURCE_PARTS);
            let mut columns = parts
                .filter(|(value, _)| value.is_some())
                .map(|(_, part)| format!("{SOURCE}.{part}"));
            row.action() == Action::Truncate
                && table.property(FIRST_SOURCE_PROPERTY).is_some()
                && columns.any(|column| table.schema().field_by_name(&column).is_none())
        };
        let cause = || {
            Cause::new(format!(
                "several source tables share the table, which lacks the columns {SOURCE}.database, .schema \
                 and .table to say whose rows to truncate"
            ))
        };
        self.rows.iter().filter(is_unsafe).map(|row| (row.clone(), cause())).collect()
    }

    pub fn all_rejected(&self, cause: &Cause) -> Attempt {
        Attempt::rejecting(self.rows.iter().map(|row| (row.clone(), cause.clone())).collect())
    }

    pub fn requires_more_than_key(&self, schema: &Schema) -> bool {
        let is_for_key = |id: i32| {
            let path: Vec<&str> =
                schema.name_by_field_id(id).unwrap_or_default().split('.').collect();
            self.entry.config.identifying_fields().iter().any(|field| field.is_within(&path))
        };
        schema.field_id_to_fields().values().any(|field| field.required && !is_for_key(field.id))
    }

    /// The rows that a table with this schema would refuse.
    pub fn rejected_by(&self, schema: &Schema) -> Result<Vec<(Row, Cause)>> {
        let (upserts, deletes): (Vec<&Row>, Vec<&Row>) =
            self.rows.iter().partition(|row| row.action() == Action::Upsert);
        let (config, mut rejected) =
            (SourceColumns::of(self).lenient_in(&self.entry.config, schema), Vec::new());
        for (mut rest, schema) in [(&upserts[..], schema), (&deletes[..], &all_optional(schema)?)] {
            while !rest.is_empty() {
                let mut builder = RowBuilder::new(schema, &config)?;
                builder.reserve(rest.len());
                while !builder.is_full()
                    && let Some(row) = rest.split_off_first()
                {
                    let pushed = builder.push(self.documents.get(row.document), row.arrived_at);
                    rejected.extend(pushed.err().map(|cause| ((*row).clone(), cause)));
                }
            }
        }
        Ok(rejected)
    }
}
