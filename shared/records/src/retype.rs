//! Moves a column's values to a new type, and brings back those that were rescued from it.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, ListArray, RecordBatch, StringArray, StructArray};
use arrow_schema::FieldRef;
use iceberg::arrow::type_to_arrow_type;
use iceberg::spec::{NestedFieldRef, PrimitiveType, Schema, Type};
use tidemark_config::{ColumnType, same_name};
use tidemark_lake::{JSON_DOC, RESCUED, arrow_field, write_json};
use tidemark_ports::{Context, Error, Result};

use crate::columns::{Column, Fitting, Place, Step, rescued_json};
use crate::schema::Declarations;
use crate::{Documents, Kind, TimeReader};

pub struct Retyping {
    /// The field's id in the rows at hand.
    pub from_id: i32,
    pub to: NestedFieldRef,
}

/// Rows in `schema`, with one field replaced. A value that does not fit the new type is rescued.
pub fn retype_column(
    rows: &RecordBatch,
    schema: &Schema,
    retyping: &Retyping,
    times: &TimeReader,
) -> Result<RecordBatch> {
    let rescued_column =
        rows.column_by_name(RESCUED).and_then(|column| column.as_string_opt::<i32>());
    let rescued = (0..rows.num_rows()).map(|row| {
        read_rescued(
            rescued_column.filter(|column| column.is_valid(row)).map(|column| column.value(row)),
        )
    });
    let mut retyper = Retyper { retyping, times, rescued: rescued.collect::<Result<_>>()? };

    let slots: Vec<Option<Slot>> =
        (0..rows.num_rows()).map(|row| Some(Slot { row, place: String::new() })).collect();
    let retyped =
        retyper.in_struct(&StructArray::from(rows.clone()), schema.as_struct().fields(), &slots)?;
    let (fields, mut columns, _) = retyped.into_parts();
    let texts = retyper.rescued.iter().map(|values| {
        (!values.is_empty()).then(|| {
            rescued_json(values.iter().map(|(place, json)| (place.as_str(), json.as_str())))
        })
    });
    let texts: StringArray = texts.collect();
    match fields.find(RESCUED) {
        Some((index, _)) => columns[index] = Arc::new(texts),
        None if texts.null_count() < texts.len() => {
            return Err(Error::config(format!(
                "some values do not fit the new type; add a string column {RESCUED} to keep them"
            )));
        }
        None => {}
    }
    RecordBatch::try_new(Arc::new(arrow_schema::Schema::new(fields)), columns)
        .context("retyping a column")
}

fn read_rescued(text: Option<&str>) -> Result<Vec<(String, String)>> {
    let Some(text) = text else { return Ok(Vec::new()) };
    let pairs: serde_json::Result<RescuedPairs<'_>> = serde_json::from_str(text);
    let pairs =
        pairs.map_err(|_| Error::failed(format!("a row's {RESCUED} is not a JSON object")))?;
    Ok(pairs.into_iter().map(|(place, json)| (place, json.get().to_owned())).collect())
}

type RescuedPairs<'a> = std::collections::BTreeMap<String, &'a serde_json::value::RawValue>;

/// The row that an array's element belongs to, and its place there. Null parents have none.
#[derive(Clone)]
struct Slot {
    row: usize,
    place: String,
}

struct Retyper<'a> {
    retyping: &'a Retyping,
    times: &'a TimeReader,
    /// Each row's rescued values, as place and JSON text.
    rescued: Vec<Vec<(String, String)>>,
}

impl Retyper<'_> {
    fn in_struct(
        &mut self,
        array: &StructArray,
        fields: &[NestedFieldRef],
        slots: &[Option<Slot>],
    ) -> Result<StructArray> {
        let (arrow_fields, mut columns, nulls) = array.clone().into_parts();
        let mut arrow_fields: Vec<FieldRef> = arrow_fields.to_vec();
        if let Some(index) = fields.iter().position(|field| holds(field, self.retyping.from_id)) {
            let name = Place { parent: None, step: Step::Key(&fields[index].name) };
            let inner = slots.iter().enumerate().map(|(position, slot)| {
                let slot = slot.as_ref().filter(|_| array.is_valid(position))?;
                let dot = if slot.place.is_empty() { "" } else { "." };
                Some(Slot { row: slot.row, place: format!("{}{dot}{name}", slot.place) })
            });
            (arrow_fields[index], columns[index]) =
                self.in_field(&columns[index], &fields[index], &inner.collect::<Vec<_>>())?;
        }
        StructArray::try_new(arrow_fields.into(), columns, nulls).context("retyping a column")
    }

    fn in_field(
        &mut self,
        array: &ArrayRef,
        field: &NestedFieldRef,
        slots: &[Option<Slot>],
    ) -> Result<(FieldRef, ArrayRef)> {
        let (field, array): (_, ArrayRef) = match &*field.field_type {
            _ if field.id == self.retyping.from_id => {
                (&self.retyping.to, self.convert(array, field, slots)?)
            }
            Type::Struct(inner) => {
                (field, Arc::new(self.in_struct(array.as_struct(), inner.fields(), slots)?))
            }
            Type::List(list) => {
                let (_, offsets, items, nulls) = array.as_list::<i32>().clone().into_parts();
                let mut item_slots = vec![None; items.len()];
                for (slot, ends) in slots.iter().zip(offsets.windows(2)) {
                    for (index, item) in (ends[0] as usize..ends[1] as usize).enumerate() {
                        item_slots[item] = slot.as_ref().map(|slot| Slot {
                            row: slot.row,
                            place: format!("{}[{index}]", slot.place),
                        });
                    }
                }
                let (item_field, items) =
                    self.in_field(&items, &list.element_field, &item_slots)?;
                (
                    field,
                    Arc::new(
                        ListArray::try_new(item_field, offsets, items, nulls)
                            .context("retyping a column")?,
                    ),
                )
            }
            _ => {
                return Err(Error::config(
                    "a field inside a map cannot be retyped; retype the map",
                ));
            }
        };
        Ok((arrow_field(field, array.data_type().clone()).into(), array))
    }

    fn convert(
        &mut self,
        old: &ArrayRef,
        from: &NestedFieldRef,
        slots: &[Option<Slot>],
    ) -> Result<ArrayRef> {
        let to = &self.retyping.to;
        // Any declared type makes the column take any spelling of its values.
        let declared = ColumnType::List(ColumnType::Primitive(PrimitiveType::String).into());
        let mut column = Column::new(to, &Declarations::of_column(&to.name, &declared))?;
        for (position, slot) in slots.iter().enumerate() {
            let Some(Slot { row, place }) = slot else { continue };
            let rescued = &mut self.rescued[*row];
            let (place, json) = if old.is_valid(position) {
                (place.clone(), json_of(old, position, from)?)
            } else if let Some(index) =
                rescued.iter().position(|(other, _)| same_name(other, place))
            {
                rescued.remove(index)
            } else {
                continue;
            };
            let mut fitting = Fitting { times: self.times.clone(), ..Fitting::default() };
            let mut documents = Documents::default();
            let value = documents.parse_one(json.as_bytes()).ok().map(|id| documents.get(id));
            let root = Place { parent: None, step: Step::Key(&to.name) };
            let fits = value.is_some_and(|value| {
                value.kind() != Kind::Null
                    && column.put(position, value, &root, &mut fitting).is_ok()
            });
            if !fits {
                column.resize(position);
            }
            if !fits || !fitting.rescued.is_empty() {
                rescued.push((place, json));
            }
        }
        let data_type = type_to_arrow_type(&to.field_type).context("retyping a column")?;
        column.finish(slots.len(), &data_type).context("retyping a column")
    }
}

fn json_of(array: &ArrayRef, position: usize, field: &NestedFieldRef) -> Result<String> {
    if field.doc.as_deref() == Some(JSON_DOC) {
        return Ok(array.as_string::<i32>().value(position).to_owned());
    }
    let mut json = Vec::new();
    write_json(&mut json, array, position, &field.field_type)?;
    String::from_utf8(json).context("retyping a column")
}

fn holds(field: &NestedFieldRef, id: i32) -> bool {
    field.id == id
        || match &*field.field_type {
            Type::Struct(inner) => inner.fields().iter().any(|inner| holds(inner, id)),
            Type::List(list) => holds(&list.element_field, id),
            Type::Map(map) => holds(&map.value_field, id),
            _ => false,
        }
}
