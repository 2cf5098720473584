//! Reads the values of events that have no schema block, by the types that the config declares.

use iceberg::spec::PrimitiveType as P;
use tidemark_config::{ColumnType, Envelope, FieldPath, TableConfig, TimeFormat};

use super::connect::Spelling;
use super::settling::{Column, Settling};
use super::{clock, is_unavailable, write_all};
use crate::{Cause, Kind, Names, Value};

/// The top-level fields to which the entry may give a type: those that it uses as times, and those
/// of its `columns` whose types are wanted.
#[inline]
pub(super) fn declared_names(entry: &TableConfig, is_wanted: fn(&ColumnType) -> bool) -> Names {
    let partitions = entry.partition_by.as_deref().unwrap_or_default();
    let mut names = Names::NONE;
    let mut add = |field: &FieldPath| names.add(&field.names()[0]);
    entry.columns.iter().filter(|(_, kind)| is_wanted(kind)).for_each(|(field, _)| add(field));
    entry.event_time.iter().for_each(&mut add);
    partitions.iter().for_each(|partition| add(&partition.field));
    names
}

impl Settling {
    /// Decimals, dates and times are decoded before the transform.
    pub(super) fn write_declared(
        &mut self,
        out: &mut String,
        column: Column<'_>,
        value: Value<'_>,
    ) -> Result<(), Cause> {
        let declared = column.entry.declared_type(&[column.field]);
        write_leaves(out, value, &mut |out, value| {
            let ticks = value.json().parse().ok();
            let spelling = match (declared.and_then(ColumnType::leaf), value.kind(), ticks) {
                (Some(P::Decimal { .. }), Kind::Object, _) => Spelling::VariableDecimal,
                (Some(P::Decimal { scale, .. }), Kind::String, _)
                    if self.is_base64(column, &value.text())? =>
                {
                    Spelling::Decimal { scale: (*scale).into() }
                }
                (Some(P::Date), ..) => Spelling::Date,
                (Some(P::Time), _, Some(ticks)) => {
                    Spelling::Time { nanos_per_tick: self.time_unit(column, ticks)? }
                }
                _ => Spelling::Plain,
            };
            spelling.write(out, value, declared);
            Ok(())
        })
    }

    /// The row with its declared timestamps as text. `None` if none of them is a number.
    ///
    /// This comes after the transform, which sees the numbers as they were sent.
    pub fn with_timestamps(
        &mut self,
        entry: &TableConfig,
        source: Option<&str>,
        row: Value<'_>,
        mut on_doubt: impl FnMut(&str, Cause),
    ) -> Option<String> {
        let needs_decoding = |field: &str, value: Value<'_>| {
            (matches!(value.kind(), Kind::Number | Kind::Array)
                || value.json().ends_with("infinity\""))
                && entry.declared_type(&[field]).is_some_and(ColumnType::is_timestamp)
                && (entry.envelope == Some(Envelope::Debezium)
                    || entry.encoding_of(field).is_some())
                && !is_unavailable(value)
        };
        let declared = declared_names(entry, ColumnType::is_timestamp);
        if declared == Names::NONE {
            return None;
        }
        row.fields_among(declared).find(|(key, it)| needs_decoding(&key.text(), *it))?;
        let mut json = String::new();
        write_all(&mut json, ['{', '}'], row.fields(), |out, (key, value)| {
            let (field, mut text) = (key.text(), String::new());
            let column = Column { entry, source, field: &field };
            if !needs_decoding(&field, value) {
                text.push_str(value.json());
            } else if let Err(cause) =
                write_leaves(&mut text, value, &mut |out, it| self.write_timestamp(out, column, it))
            {
                on_doubt(&field, cause);
                text = "null".into();
            }
            out.extend([key.json(), ":", &text]);
            Some(())
        })?;
        Some(json)
    }

    fn write_timestamp(
        &mut self,
        out: &mut String,
        column: Column<'_>,
        value: Value<'_>,
    ) -> Result<(), Cause> {
        let Column { entry, field, .. } = column;
        let has_zone =
            entry.declared_type(&[field]).and_then(ColumnType::leaf) != Some(&P::Timestamp);
        let is_left_to_format =
            entry.time_format != TimeFormat::Unambiguous && entry.encoding_of(field).is_none();
        let text = match (clock::infinite_timestamp(&value.text(), has_zone), value.json().parse())
        {
            (None, Ok(ticks)) if !is_left_to_format => {
                clock::timestamp(ticks, self.timestamp_unit(column, ticks)?).map(|it| it + "Z")
            }
            (infinite, _) => infinite,
        };
        out.push_str(&text.map_or(value.json().into(), |text| format!("\"{text}\"")));
        Ok(())
    }
}

/// Goes through lists. It goes on after a fault, since the other items may settle their column.
fn write_leaves(
    out: &mut String,
    value: Value<'_>,
    write: &mut impl FnMut(&mut String, Value<'_>) -> Result<(), Cause>,
) -> Result<(), Cause> {
    if value.kind() != Kind::Array {
        return write(out, value);
    }
    let mut outcome = Ok(());
    write_all(out, ['[', ']'], value.items(), |out, item| {
        let written = write_leaves(out, item, write);
        outcome = outcome.clone().and(written);
        Some(())
    });
    outcome
}
