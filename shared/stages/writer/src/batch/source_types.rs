//! Lets a source's own schema decide the types of columns.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::Arc;

use iceberg::spec::{PrimitiveType, Schema, Type};
use tidemark_config::{ColumnType, FieldPath, SchemaMode, TableConfig, same_name};
use tidemark_formats::Typing;
use tidemark_lake::{FollowedTypes, Table, field_at};
use tidemark_ports::Result;
use tidemark_receipts::{Action, Source};
use tidemark_records::{Kind, is_promotion, wider};

use super::fit::Rows;
use super::retyped::fields_in;
use super::untouched::{is_changed, leaves};

/// So many rows of each schema show what a transform does to its fields.
const SAMPLE_ROWS: usize = 32;

/// The source's columns that reach the table untouched, and of which the config says nothing.
#[derive(Default)]
pub struct SourceColumns {
    columns: Vec<SourceColumn>,
    /// The structs and lists that are untouched throughout. Their fields need not wait for a value.
    wholes: Vec<(String, ColumnType)>,
    /// Some of the rows were all text.
    pub has_text_rows: bool,
}

struct SourceColumn {
    path: FieldPath,
    /// It holds every type that the batch has for the column.
    widest: ColumnType,
    has_other_than_text: bool,
    /// A database or a registry may retype its column. One odd file may not.
    is_followed: bool,
}

const TEXT: ColumnType = ColumnType::Primitive(PrimitiveType::String);

impl SourceColumns {
    pub fn of(batch: &Rows<'_>) -> Self {
        let (entry, mut seen, mut columns) = (&batch.entry.config, HashSet::new(), Self::default());
        for row in batch.rows {
            let Some(change) = &row.change else { continue };
            let Some((types, origin)) = change.types.as_ref().zip(change.origin.as_ref()) else {
                continue;
            };
            if !seen.insert((
                Arc::as_ptr(types),
                origin.provenance.operation as u8,
                change.action as u8,
            )) {
                continue;
            }
            for (name, column_type) in types.iter() {
                let [before, after] =
                    [origin.row, row.document].map(|id| batch.documents.get(id).member(name));
                let is_untouched = before.zip(after).is_some_and(|(before, after)| {
                    before.kind() == after.kind()
                        && (before.kind() == Kind::Array || before.text() == after.text())
                });
                if is_untouched {
                    columns.add(entry, std::slice::from_ref(name), column_type, true);
                }
            }
        }
        columns.add_typed_rows(batch);
        columns
    }

    /// For rows that are their records.
    pub fn of_typing(entry: &TableConfig, typing: Option<&Arc<Typing>>, source: &Source) -> Self {
        let mut columns =
            Self { has_text_rows: typing.is_some_and(|it| it.is_text), ..Self::default() };
        for (path, column_type) in typing.iter().flat_map(|it| leaves(&it.columns)) {
            columns.add(entry, &path, column_type, source.stream_name().is_some());
        }
        columns
    }

    fn add_typed_rows(&mut self, batch: &Rows<'_>) {
        let (entry, mut samples) = (&batch.entry.config, Vec::<(&Arc<Typing>, Vec<_>)>::new());
        let may_change_rows = entry.transform.is_some() || entry.envelope.is_some();
        for row in batch.rows {
            let Some((typing, record)) = &row.typed else { continue };
            self.has_text_rows |= typing.is_text;
            if row.action() != Action::Upsert {
                continue;
            }
            let place = samples.iter().rposition(|(known, _)| Arc::ptr_eq(known, typing));
            let (_, sample) = match place {
                Some(place) => &mut samples[place],
                None => samples.push_mut((typing, Vec::new())),
            };
            if sample.len() < SAMPLE_ROWS && may_change_rows {
                sample.push([*record, row.document].map(|id| batch.documents.get(id)));
            }
        }
        for (typing, sample) in samples {
            for (path, column_type) in leaves(&typing.columns) {
                if !sample.iter().any(|[before, after]| is_changed(*before, *after, &path)) {
                    self.add(entry, &path, column_type, batch.source.stream_name().is_some());
                }
            }
            if !may_change_rows {
                typing.columns.iter().for_each(|column| self.add_whole(entry, column));
            }
        }
    }

    fn add_whole(&mut self, entry: &TableConfig, column: &(String, ColumnType)) {
        let (name, column_type) = column;
        let is_free = |(path, _): &(Vec<String>, _)| {
            path.len() > 1
                && !is_spoken_for(entry, &path[..1])
                && entry.declared_type(path).is_none()
                && !self.columns.iter().any(|known| known.path.is(&path[..1]))
        };
        if leaves(std::slice::from_ref(column)).iter().all(is_free) {
            match self.wholes.iter_mut().find(|(known, _)| same_name(known, name)) {
                Some((_, widest)) => widen(widest, column_type),
                None => self.wholes.push(column.clone()),
            }
        }
    }

    fn add(
        &mut self,
        entry: &TableConfig,
        names: &[String],
        column_type: &ColumnType,
        is_followed: bool,
    ) {
        let (path, has_other_than_text) = (FieldPath::from_names(names), *column_type != TEXT);
        let overlaps = |other: &FieldPath| other.is_within(names) || path.is_within(other.names());
        if is_spoken_for(entry, names) {
            return;
        }
        let Some(known) = self.columns.iter_mut().find(|known| overlaps(&known.path)) else {
            let widest = column_type.clone();
            return self.columns.push(SourceColumn {
                path,
                widest,
                has_other_than_text,
                is_followed,
            });
        };
        if !known.path.is(names) {
            return;
        }
        known.has_other_than_text |= has_other_than_text;
        widen(&mut known.widest, column_type);
    }

    /// The entry, as if it declared those that are new or can be widened in place.
    pub fn declared_in<'a>(
        &self,
        entry: &'a TableConfig,
        table: Option<&Table>,
    ) -> Cow<'a, TableConfig> {
        let lacking = |path: &FieldPath, widest: &ColumnType| {
            let existing = table.and_then(|table| column_at(table.schema(), path));
            existing.map_or(Some(widest.clone()), |column| growth(widest, column))
        };
        let mut declared = self.declare(entry, |SourceColumn { path, widest, .. }| {
            let is_in_a_whole =
                self.wholes.iter().any(|(name, _)| same_name(name, &path.names()[0]));
            lacking(path, widest).filter(|_| !is_in_a_whole)
        });
        for (name, widest) in &self.wholes {
            let path = FieldPath::from_names(std::slice::from_ref(name));
            if let Some(column_type) = lacking(&path, widest) {
                declared.to_mut().columns.push((path, column_type));
            }
        }
        declared
    }

    /// The entry, as if it declared those whose values JSON spells as another kind than their
    /// column's: a double's `"NaN"`, and a number in a column that has become text.
    pub fn lenient_in<'a>(&self, entry: &'a TableConfig, schema: &Schema) -> Cow<'a, TableConfig> {
        let is_text = |column: &Type| *column == Type::from(PrimitiveType::String);
        let mut lenient = self.declare(entry, |source| {
            let column = column_at(schema, &source.path)?;
            match &source.widest {
                ColumnType::Primitive(_) if is_text(column) && source.has_other_than_text => {
                    Some(TEXT)
                }
                widest => {
                    Some(widest.clone()).filter(|it| holds_doubles(column) && has_fractions(it))
                }
            }
        });
        for field in schema.as_struct().fields().iter().filter(|_| self.has_text_rows) {
            if is_text(&field.field_type) && entry.declared_type(&[&field.name]).is_none() {
                lenient
                    .to_mut()
                    .columns
                    .push((FieldPath::from_names(std::slice::from_ref(&field.name)), TEXT));
            }
        }
        // A field that has become text awaits its retype, which must find "007" and not 7.
        for SourceColumn { path, .. } in self.columns.iter().filter(|it| it.widest == TEXT) {
            if let Some(Type::Primitive(number)) = column_at(schema, path)
                && (is_decimal(number)
                    || matches!(number, PrimitiveType::Int | PrimitiveType::Float))
            {
                let lenient = lenient.to_mut();
                lenient.retyped.push(path.clone());
                lenient.columns.push((path.clone(), ColumnType::Primitive(number.clone())));
            }
        }
        lenient
    }

    fn declare<'a>(
        &self,
        entry: &'a TableConfig,
        type_of: impl Fn(&SourceColumn) -> Option<ColumnType>,
    ) -> Cow<'a, TableConfig> {
        let mut entry = Cow::Borrowed(entry);
        for column in &self.columns {
            if let Some(column_type) = type_of(column) {
                entry.to_mut().columns.push((column.path.clone(), column_type));
            }
        }
        entry
    }

    /// The property that says which columns need which type. `None` if there is nothing to say.
    ///
    /// A column is followed only once it has had its source's type, so one that a person has chosen stays.
    pub fn followed_in(
        &self,
        entry: &TableConfig,
        table: &Table,
        schema: &Schema,
    ) -> Result<Option<(String, String)>> {
        let sources = Vec::from_iter(self.columns.iter().filter(|column| column.is_followed));
        if sources.is_empty() || entry.schema == SchemaMode::Fixed {
            return Ok(None);
        }
        let known = FollowedTypes::of(table)?;
        let mut followed = known.clone();
        followed.columns.retain(|(id, _)| {
            schema.name_by_field_id(*id).is_some_and(|name| entry.declared_type(&[name]).is_none())
        });
        for SourceColumn { path, widest, .. } in sources {
            let (Some(field), ColumnType::Primitive(source)) = (field_at(schema, path), widest)
            else {
                continue;
            };
            let Some(now) = field.field_type.as_primitive_type() else { continue };
            match followed.columns.iter_mut().find(|(id, _)| *id == field.id) {
                Some((_, wanted)) => {
                    *wanted =
                        [now, source].iter().fold(wanted.clone(), |a, b| wider(&a, b).unwrap_or(a));
                }
                None if now == source
                    && wider(now, &PrimitiveType::String).is_some_and(|it| it != *now) =>
                {
                    followed.columns.push((field.id, source.clone()));
                }
                // An earlier release made its columns without noting them.
                None if is_decimal(now)
                    && is_decimal(source)
                    && !table.retyped_fields().contains(&field.id) =>
                {
                    followed.columns.extend(wider(now, source).map(|wanted| (field.id, wanted)));
                }
                None => {}
            }
        }
        (followed != known).then(|| followed.to_property()).transpose()
    }
}

/// Whether the config gives a type to this field, or redacts it, or a field inside or around it.
fn is_spoken_for(entry: &TableConfig, names: &[String]) -> bool {
    let path = FieldPath::from_names(names);
    let declared = entry.columns.iter().map(|(field, _)| field);
    let mut fields = declared.chain(entry.redact.iter().map(|(field, _)| field));
    entry.declared_type(names).is_some()
        || fields.any(|other| other.is_within(names) || path.is_within(other.names()))
}

/// Makes `widest` hold the values of `other` too, as far as one type can.
fn widen(widest: &mut ColumnType, other: &ColumnType) {
    match (widest, other) {
        (ColumnType::Primitive(widest), ColumnType::Primitive(other)) => {
            *widest = wider(widest, other).unwrap_or(widest.clone());
        }
        (ColumnType::List(widest), ColumnType::List(other))
        | (ColumnType::Map(_, widest), ColumnType::Map(_, other)) => widen(widest, other),
        (ColumnType::Struct(fields), ColumnType::Struct(others)) => {
            for (name, other) in others {
                match fields.iter_mut().find(|(known, _)| same_name(known, name)) {
                    Some((_, widest)) => widen(widest, other),
                    None => fields.push((name.clone(), other.clone())),
                }
            }
        }
        _ => {}
    }
}

fn is_decimal(primitive: &PrimitiveType) -> bool {
    matches!(primitive, PrimitiveType::Decimal { .. })
}

fn has_fractions(source: &ColumnType) -> bool {
    match source {
        ColumnType::List(item) | ColumnType::Map(_, item) => has_fractions(item),
        other => {
            matches!(other, ColumnType::Primitive(PrimitiveType::Double | PrimitiveType::Float))
        }
    }
}

fn holds_doubles(field_type: &Type) -> bool {
    match field_type {
        Type::List(list) => holds_doubles(&list.element_field.field_type),
        Type::Map(map) => holds_doubles(&map.value_field.field_type),
        other => *other == Type::from(PrimitiveType::Double),
    }
}

/// The column at a path, which passes through lists.
fn column_at<'a>(schema: &'a Schema, path: &FieldPath) -> Option<&'a Type> {
    let (mut fields, mut found) = (schema.as_struct().fields(), None);
    for name in path.names() {
        let column = &*fields.iter().find(|field| same_name(&field.name, name))?.field_type;
        (fields, found) = (fields_in(column), Some(column));
    }
    found
}

/// The part of a source's type that a column lacks, and can get with no file written again.
fn growth(source: &ColumnType, column: &Type) -> Option<ColumnType> {
    match (source, column) {
        (ColumnType::Primitive(to), Type::Primitive(from)) => {
            (from != to && is_promotion(from, to)).then(|| source.clone())
        }
        (ColumnType::List(item), Type::List(list)) => {
            Some(ColumnType::List(growth(item, &list.element_field.field_type)?.into()))
        }
        (ColumnType::Map(key, value), Type::Map(map))
            if *map.key_field.field_type == key.clone().into() =>
        {
            Some(ColumnType::Map(key.clone(), growth(value, &map.value_field.field_type)?.into()))
        }
        (ColumnType::Struct(fields), Type::Struct(known)) => {
            let grown = Vec::from_iter(fields.iter().filter_map(|(name, source)| {
                let known = known.fields().iter().find(|field| same_name(&field.name, name));
                Some((
                    name.clone(),
                    known.map_or(Some(source.clone()), |it| growth(source, &it.field_type))?,
                ))
            }));
            (!grown.is_empty()).then_some(ColumnType::Struct(grown))
        }
        _ => None,
    }
}
