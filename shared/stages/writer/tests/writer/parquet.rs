//! The columns that have an encoder of our own read back as the library's do, with the same bounds.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, BooleanArray, Float32Array, Float64Array, Int32Array, Int64Array, ListArray,
    RecordBatch, StringArray, StructArray, TimestampMicrosecondArray,
};
use arrow_buffer::OffsetBuffer;
use arrow_schema::Field;
use bytes::Bytes;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::file::properties::WriterProperties;
use parquet::file::statistics::Statistics;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tidemark_lake::encode_rows;

const ROWS_PER_GROUP: usize = 128 << 10;

/// Values in runs, with few or many distinct ones, and nulls in runs too.
fn numbers(random: &mut ChaCha8Rng, rows: usize) -> Vec<Option<i64>> {
    let distinct = *[1, 2, 3, 9, 256, 257, 5000, 32_768, 33_000, i64::MAX].choose(random).unwrap();
    let (null_share, longest_run) = (
        *[0.0, 0.0, 0.01, 0.5, 1.0].choose(random).unwrap(),
        *[1, 1, 9, 1500].choose(random).unwrap(),
    );
    let runs = std::iter::repeat_with(|| {
        let value = (!random.random_bool(null_share)).then(|| random.random_range(0..distinct) - 1);
        std::iter::repeat_n(value, random.random_range(1..=longest_run))
    });
    runs.flatten().take(rows).collect()
}

/// Structs and lists in each other, with nulls and empty lists at every level.
fn nested(random: &mut ChaCha8Rng, rows: usize, depth: usize) -> ArrayRef {
    let numbers = numbers(random, rows);
    let nulls = Some(numbers.iter().map(Option::is_some).collect());
    let field = |name: &str, array: &ArrayRef| Field::new(name, array.data_type().clone(), true);
    match random.random_range(if depth == 0 {
        3..5
    } else if depth < 4 {
        0..5
    } else {
        0..3
    }) {
        0 => Arc::new(BooleanArray::from_iter(numbers.iter().map(|it| it.map(|n| n % 2 == 0)))),
        1 => Arc::new(Int64Array::from(numbers)),
        2 => {
            let long =
                |n: i64| format!("{n:x}{}", ["a", "é", "\u{7f}", "😀"][n as usize % 4].repeat(70));
            Arc::new(StringArray::from_iter(numbers.iter().map(|it| it.map(long))))
        }
        3 => {
            let columns = [(); 2].map(|()| nested(random, rows, depth + 1));
            let fields = vec![field("a", &columns[0]), field("b", &columns[1])];
            Arc::new(StructArray::new(fields.into(), columns.into(), nulls))
        }
        _ => {
            let offsets = OffsetBuffer::from_lengths(
                numbers.iter().map(|it| it.map_or(0, |n| n as usize % 3)),
            );
            let items = nested(random, offsets[rows] as usize, depth + 1);
            Arc::new(ListArray::new(field("item", &items).into(), offsets, items, nulls))
        }
    }
}

fn batch(random: &mut ChaCha8Rng, rows: usize) -> RecordBatch {
    let double = |number: i64| {
        [-0.0, 0.0, f64::INFINITY].get(number as usize).map_or(number as f64 / 3.0, |it| *it)
    };
    let text =
        |number: i64| if number == 0 { String::new() } else { format!("é{number:x}").repeat(2) };
    let inner = nested(random, rows, 0);
    let mut next = || numbers(random, rows).into_iter();
    let columns: [(&str, ArrayRef, bool); 8] = [
        ("nested", inner, true),
        (
            "left to the library",
            Arc::new(Float32Array::from_iter(next().map(|it| it.map(|n| n as f32)))),
            true,
        ),
        ("int", Arc::new(Int32Array::from_iter(next().map(|it| it.map(|n| n as i32)))), true),
        ("long", Arc::new(Int64Array::from_iter(next())), true),
        (
            "required",
            Arc::new(Int64Array::from_iter_values(next().map(|it| it.unwrap_or(i64::MIN)))),
            false,
        ),
        ("time", Arc::new(TimestampMicrosecondArray::from_iter(next())), true),
        ("double", Arc::new(Float64Array::from_iter(next().map(|it| it.map(double)))), true),
        ("text", Arc::new(StringArray::from_iter(next().map(|it| it.map(text)))), true),
    ];
    RecordBatch::try_from_iter_with_nullable(columns).unwrap()
}

/// The rows, and each chunk's nulls and bounds.
fn read(file: Bytes) -> (Vec<RecordBatch>, Vec<Option<String>>) {
    let reader = ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
    let chunks = reader.metadata().row_groups().iter().flat_map(|group| group.columns());
    let describe = |it: &Statistics| {
        format!("{:?}", (it.null_count_opt(), it.min_bytes_opt(), it.max_bytes_opt()))
    };
    let statistics = Vec::from_iter(chunks.map(|chunk| chunk.statistics().map(describe)));
    (reader.build().unwrap().map(Result::unwrap).collect(), statistics)
}

#[test]
fn our_column_chunks_hold_what_the_librarys_hold() {
    for seed in 0..120 {
        let random = &mut ChaCha8Rng::seed_from_u64(seed);
        let count =
            if seed < 4 { ROWS_PER_GROUP + 777 } else { random.random_range(1..2 << (seed % 13)) };
        let (rows, cut) = (batch(random, count), random.random_range(0..count));
        let ours = encode_rows(&[rows.slice(0, cut), rows.slice(cut, count - cut)]).unwrap();
        let properties =
            WriterProperties::builder().set_max_row_group_row_count(Some(ROWS_PER_GROUP));
        let mut writer =
            ArrowWriter::try_new(Vec::new(), rows.schema(), Some(properties.build())).unwrap();
        writer.write(&rows).unwrap();
        let (ours, theirs) = (read(ours), read(writer.into_inner().unwrap().into()));
        assert_eq!(ours.1, theirs.1, "seed {seed}");
        assert!(ours.0 == theirs.0, "seed {seed}");
    }
}

#[test]
fn a_chunk_with_a_nan_has_no_bounds() {
    for rows in [2, 100] {
        let doubles =
            Float64Array::from_iter_values([1.0, f64::NAN].into_iter().cycle().take(rows));
        let rows = RecordBatch::try_from_iter([("double", Arc::new(doubles) as ArrayRef)]).unwrap();
        assert_eq!(read(encode_rows(&[rows]).unwrap()).1, [None]);
    }
}
