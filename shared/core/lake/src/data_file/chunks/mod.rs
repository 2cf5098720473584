//! Encodes columns of the types that are inferred from JSON, at any depth. The library's writer,
//! which takes all others, needs several times as long for them, most of all where they are sparse.

mod bounds;
mod dictionary;
mod levels;
mod pages;
mod runs;

use std::io::Write;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_buffer::ArrowNativeType;
use arrow_schema::{DataType, Field, TimeUnit};
use parquet::basic::Encoding;
use parquet::errors::{ParquetError, Result};
use parquet::file::writer::SerializedRowGroupWriter;
use parquet::schema::types::ColumnDescPtr;
use zstd::bulk::Compressor;

use dictionary::{Dictionary, PlainValue};
use levels::{Levels, Slots};
use pages::Pages;

pub fn can_encode(data_type: &DataType) -> bool {
    match data_type {
        DataType::Boolean | DataType::Int32 | DataType::Int64 | DataType::Float64 => true,
        DataType::Utf8 | DataType::LargeBinary => true,
        DataType::Timestamp(unit, _) => *unit != TimeUnit::Second,
        DataType::Struct(fields) => fields.iter().all(|field| can_encode(field.data_type())),
        DataType::List(item) => can_encode(item.data_type()),
        _ => false,
    }
}

/// Appends column chunks to a row group.
pub struct Encoder<'a, 'g, 'z, W: Write> {
    pub group: &'a mut SerializedRowGroupWriter<'g, W>,
    /// Those that the group has yet to get.
    pub leaves: &'a [ColumnDescPtr],
    pub compressor: &'a mut Compressor<'z>,
}

impl<W: Write + Send> Encoder<'_, '_, '_, W> {
    /// Takes a top-level column of a type that it [`can_encode`], in consecutive pieces.
    pub fn add(&mut self, field: &Field, pieces: &[ArrayRef]) -> Result<()> {
        let slots = Vec::from_iter(pieces.iter().map(|piece| Slots::of_rows(piece.len())));
        self.add_within(field, pieces, &slots)
    }

    fn add_within(&mut self, field: &Field, pieces: &[ArrayRef], outer: &[Slots]) -> Result<()> {
        let present = pieces.iter().zip(outer).map(|(piece, slots)| slots.present_in(piece, field));
        match field.data_type() {
            DataType::Struct(fields) => {
                let slots = Vec::from_iter(present);
                fields.iter().enumerate().try_for_each(|(place, inner)| {
                    let columns = pieces.iter().map(|it| it.as_struct().column(place).clone());
                    self.add_within(inner, &Vec::from_iter(columns), &slots)
                })
            }
            DataType::List(item) => {
                let lists = || pieces.iter().map(|piece| piece.as_list::<i32>());
                let slots = present.zip(lists()).map(|(it, list)| it.items(list.value_offsets()));
                let items = Vec::from_iter(lists().map(|list| list.values().clone()));
                self.add_within(item, &items, &Vec::from_iter(slots))
            }
            data_type => self.add_leaf(data_type, pieces, &Vec::from_iter(present)),
        }
    }

    fn add_leaf(
        &mut self,
        data_type: &DataType,
        pieces: &[ArrayRef],
        slots: &[Slots],
    ) -> Result<()> {
        let leaf = self.leaves.split_off_first();
        let leaf = leaf.ok_or_else(|| ParquetError::General("the schema lacks a column".into()))?;
        let levels = Levels::joining(slots);
        let (nulls, count) = (levels.len() - levels.values, levels.values);
        let mut pages = Pages::new(&levels, leaf.clone(), self.compressor);
        let parts = || pieces.iter().zip(slots);
        let statistics = match data_type {
            DataType::Boolean => {
                let mut values = Vec::with_capacity(count);
                for (piece, slots) in parts() {
                    let truths = piece.as_boolean();
                    values.extend(slots.live().flatten().map(|index| truths.value(index)));
                }
                write_plain(&values, &mut pages)?;
                Some(bounds::of_booleans(&values, nulls))
            }
            DataType::Utf8 | DataType::LargeBinary => {
                let mut values: Vec<&[u8]> = Vec::with_capacity(count);
                for (piece, slots) in parts() {
                    let (texts, binaries) =
                        (piece.as_string_opt::<i32>(), piece.as_binary_opt::<i64>());
                    for run in slots.live() {
                        texts.iter().for_each(|it| {
                            values.extend(run.clone().map(|at| it.value(at).as_bytes()))
                        });
                        binaries
                            .iter()
                            .for_each(|it| values.extend(run.clone().map(|at| it.value(at))));
                    }
                }
                Some(bounds::of_bytes(
                    &write(values, &mut pages)?,
                    *data_type == DataType::Utf8,
                    nulls,
                ))
            }
            DataType::Int32 => {
                Some(bounds::of_ints(&write(words(parts(), count), &mut pages)?, nulls))
            }
            DataType::Float64 => {
                bounds::of_doubles(&write(words(parts(), count), &mut pages)?, nulls)
            }
            _ => Some(bounds::of_longs(&write(words(parts(), count), &mut pages)?, nulls)),
        };
        let (content, description) = pages.finish(statistics)?;
        self.group.append_column(&content, description)
    }
}

/// The bits of the `count` values that are live.
fn words<'a, W: ArrowNativeType>(
    pieces: impl Iterator<Item = (&'a ArrayRef, &'a Slots)>,
    count: usize,
) -> Vec<W> {
    let mut words = Vec::with_capacity(count);
    for (piece, slots) in pieces {
        let data = piece.to_data();
        slots.live().for_each(|run| words.extend(&data.buffer::<W>(0)[run]));
    }
    words
}

/// Returns the values, or fewer that have the same bounds.
fn write<V: PlainValue>(values: Vec<V>, pages: &mut Pages<'_, '_>) -> Result<Vec<V>> {
    let Some(Dictionary { entries, indices }) = Dictionary::of(&values) else {
        return write_plain(&values, pages).map(|()| values);
    };
    pages.add_dictionary(entries.len(), |page| V::write(page, &entries))?;
    let width = runs::width_of(entries.len() - 1);
    pages.add_data(
        Encoding::RLE_DICTIONARY,
        &indices,
        |_| 2,
        |page, indices| {
            page.push(width as u8);
            runs::write(page, indices, width);
        },
    )?;
    Ok(entries)
}

fn write_plain<V: PlainValue>(values: &[V], pages: &mut Pages<'_, '_>) -> Result<()> {
    pages.add_data(Encoding::PLAIN, values, |value| value.bytes(), V::write)
}
