//! Keys and versions as bytes that compare as their values do.
//!
//! Remembered keys are stored in this form, so it must not change. Widening a column keeps it.

use std::hash::BuildHasher;
use std::sync::{Arc, OnceLock};

use arrow_array::builder::BinaryBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::{Decimal128Type, Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef, BinaryArray, RecordBatch, UInt32Array};
use arrow_cast::cast;
use arrow_schema::{ArrowError, DataType};
use arrow_select::take::{take, take_record_batch};
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use iceberg::spec::PrimitiveLiteral;
use tidemark_lake::{Bounds, column_by_id};
use tidemark_ports::{Context, Error, Result};

/// The field id under which a whole key is stored, as one value.
pub const WHOLE_KEY: i32 = 2_000_000_100;

pub fn long_bytes(value: i64) -> [u8; 8] {
    (value ^ i64::MIN).to_be_bytes()
}

pub fn long_of(bytes: &[u8]) -> Option<i64> {
    Some(i64::from_be_bytes(bytes.try_into().ok()?) ^ i64::MIN)
}

fn decimal_bytes(value: i128) -> [u8; 16] {
    (value ^ i128::MIN).to_be_bytes()
}

pub fn decimal_of(bytes: &[u8]) -> Option<i128> {
    Some(i128::from_be_bytes(bytes.try_into().ok()?) ^ i128::MIN)
}

fn double_bytes(value: f64) -> [u8; 8] {
    let bits = value.to_bits().cast_signed();
    long_bytes(if bits < 0 { bits ^ i64::MAX } else { bits })
}

pub fn ordered(column: &ArrayRef) -> Result<BinaryArray> {
    let convert = || -> Result<BinaryArray, ArrowError> {
        Ok(match column.data_type() {
            DataType::Utf8
            | DataType::Binary
            | DataType::LargeBinary
            | DataType::FixedSizeBinary(_) => cast(column, &DataType::Binary)?.as_binary().clone(),
            DataType::Decimal128(..) => {
                let values = column.as_primitive::<Decimal128Type>().iter();
                values.map(|value| value.map(decimal_bytes)).collect()
            }
            DataType::Float32 | DataType::Float64 => {
                let doubles = cast(column, &DataType::Float64)?;
                let values = doubles.as_primitive::<Float64Type>().iter();
                values.map(|value| value.map(double_bytes)).collect()
            }
            _ => {
                let longs = cast(column, &DataType::Int64)?;
                let mut bytes = BinaryBuilder::with_capacity(longs.len(), 8 * longs.len());
                let values = longs.as_primitive::<Int64Type>().iter();
                bytes.extend(values.map(|value| value.map(long_bytes)));
                bytes.finish()
            }
        })
    };
    convert().context("comparing keys")
}

fn ordered_bound(bound: &PrimitiveLiteral) -> Option<Vec<u8>> {
    Some(match bound {
        PrimitiveLiteral::Int(value) => long_bytes((*value).into()).into(),
        PrimitiveLiteral::Long(value) => long_bytes(*value).into(),
        PrimitiveLiteral::Int128(value) => decimal_bytes(*value).into(),
        PrimitiveLiteral::UInt128(value) => value.to_be_bytes().into(),
        PrimitiveLiteral::String(value) => value.as_bytes().into(),
        PrimitiveLiteral::Binary(value) => value.clone(),
        _ => return None,
    })
}

pub fn column(batch: &RecordBatch, id: i32) -> Result<&ArrayRef> {
    column_by_id(batch, id)
        .ok_or_else(|| Error::failed(format!("field {id}, its key or version, has been dropped")))
}

/// Each row's key, or null if a part of it is. All parts but the last follow their length.
pub fn whole_keys(batch: &RecordBatch, ids: &[i32]) -> Result<BinaryArray> {
    let parts = ids.iter().map(|id| ordered(column(batch, *id)?));
    let parts: Vec<BinaryArray> = parts.collect::<Result<_>>()?;
    if let [only] = &parts[..] {
        return Ok(only.clone());
    }
    let (mut keys, mut key) = (BinaryBuilder::new(), Vec::new());
    for row in 0..batch.num_rows() {
        key.clear();
        for (place, part) in parts.iter().enumerate() {
            if place + 1 < parts.len() {
                key.extend((part.value(row).len() as u32).to_be_bytes());
            }
            key.extend(part.value(row));
        }
        keys.append_option(parts.iter().all(|part| part.is_valid(row)).then_some(&key));
    }
    Ok(keys.finish())
}

pub fn hash(key: &[u8]) -> u32 {
    xxhash_rust::xxh3::xxh3_64(key) as u32
}

/// The places of `count` values, in the values' order.
pub fn sorted_places<'a>(count: usize, value_at: impl Fn(usize) -> &'a [u8]) -> Vec<u32> {
    // Most are told apart by their first bytes, without a look at the rest.
    let head = |value: &[u8]| match value.first_chunk() {
        Some(head) => u64::from_be_bytes(*head),
        None => {
            (0..8).fold(0, |head, at| head << 8 | u64::from(value.get(at).copied().unwrap_or(0)))
        }
    };
    let mut heads = Vec::from_iter((0..count).map(|place| (head(value_at(place)), place as u32)));
    heads.sort_unstable_by_key(|(head, _)| *head);
    for alike in heads.chunk_by_mut(|one, next| one.0 == next.0).filter(|it| it.len() > 1) {
        alike.sort_unstable_by_key(|(_, place)| (value_at(*place as usize), *place));
    }
    heads.into_iter().map(|(_, place)| place).collect()
}

/// The first row of each distinct key, and for each row its key's place among those.
fn distinct(keys: &BinaryArray) -> (Vec<u32>, Vec<Option<u32>>) {
    // Only places are stored, which keeps the table small enough for the processor's cache.
    let (mut places, hasher) =
        (HashTable::<u32>::with_capacity(keys.len()), RandomState::default());
    let mut firsts: Vec<u32> = Vec::with_capacity(keys.len());
    let place_of = |(row, key): (u32, Option<&[u8]>)| {
        let (key, key_at) = (key?, |place: &u32| keys.value(firsts[*place as usize] as usize));
        let entry = places.entry(
            hasher.hash_one(key),
            |it| key_at(it) == key,
            |it| hasher.hash_one(key_at(it)),
        );
        let place = *entry.or_insert(firsts.len() as u32).get();
        firsts.resize(places.len(), row);
        Some(place)
    };
    let of_rows = (0..).zip(keys).map(place_of).collect();
    (firsts, of_rows)
}

type Order = OnceLock<Vec<u32>>;

/// The distinct keys of a commit's changes. A key is named by its place here.
pub struct Keys {
    pub bytes: BinaryArray,
    /// The key columns, with one row for each key.
    pub rows: RecordBatch,
    /// For each field, its values and, once a search has needed that, the keys in their order.
    sorted: Vec<(i32, BinaryArray, Arc<Order>)>,
}

impl Keys {
    /// Also gives the key of each row of `batch`.
    pub fn of(batch: &RecordBatch, ids: &[i32]) -> Result<(Self, Vec<Option<u32>>)> {
        let all = whole_keys(batch, ids)?;
        let (firsts, of_rows) = distinct(&all);
        let (rows, bytes) = if firsts.len() == all.len() {
            (batch.clone(), all.clone())
        } else {
            let firsts = UInt32Array::from(firsts);
            let bytes = take(&all, &firsts, None).context("listing keys")?.as_binary().clone();
            (take_record_batch(batch, &firsts).context("listing keys")?, bytes)
        };
        let whole_order = Arc::<OnceLock<_>>::default();
        let mut sorted = vec![(WHOLE_KEY, bytes.clone(), whole_order.clone())];
        for &id in ids {
            let field = match ids {
                [_] => (id, bytes.clone(), whole_order.clone()),
                _ => (id, ordered(column(&rows, id)?)?, Arc::default()),
            };
            sorted.insert(sorted.len() - 1, field);
        }
        Ok((Self { bytes, rows, sorted }, of_rows))
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    pub fn any_within(&self, bounds: &Bounds, wanted: &[bool]) -> bool {
        self.within(bounds).iter().any(|key| wanted[*key as usize])
    }

    /// No other key can be in a file or a row group with these bounds.
    pub fn within(&self, bounds: &Bounds) -> &[u32] {
        let narrowed = self.sorted.iter().map(|(id, values, order)| {
            let order = order.get_or_init(|| sorted_places(values.len(), |key| values.value(key)));
            let range = bounds.get(id).map(|bounds| bounds.each_ref().map(ordered_bound));
            let Some([Some(lower), Some(upper)]) = range else { return &order[..] };
            let order =
                &order[order.partition_point(|key| values.value(*key as usize) < &lower[..])..];
            &order[..order.partition_point(|key| values.value(*key as usize) <= &upper[..])]
        });
        narrowed.min_by_key(|keys| keys.len()).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn places_are_sorted_by_all_of_their_values_bytes() {
        let values: [&[u8]; 8] =
            [b"same head b", b"a\0", b"same head", b"", b"same head a", b"a", b"\xFF", b"same hea"];
        assert_eq!(sorted_places(8, |place| values[place]), [3, 5, 1, 7, 2, 4, 0, 6]);
    }
}
