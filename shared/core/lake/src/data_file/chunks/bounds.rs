//! A column chunk's statistics.

use parquet::data_type::ByteArray;
use parquet::file::statistics::{Statistics, ValueStatistics};

const MAX_BOUND_BYTES: usize = 64;

pub fn of_booleans(values: &[bool], nulls: usize) -> Statistics {
    statistics(values.iter().copied().min(), values.iter().copied().max(), nulls).into()
}

pub fn of_ints(ints: &[i32], nulls: usize) -> Statistics {
    let ints = statistics(ints.iter().copied().min(), ints.iter().copied().max(), nulls);
    ints.with_backwards_compatible_min_max(true).into()
}

pub fn of_longs(words: &[u64], nulls: usize) -> Statistics {
    let longs = words.iter().map(|word| word.cast_signed());
    let longs = statistics(longs.clone().min(), longs.max(), nulls);
    longs.with_backwards_compatible_min_max(true).into()
}

/// Parquet's bounds leave NaN out, and readers that trust them then skip its rows.
pub fn of_doubles(words: &[u64], nulls: usize) -> Option<Statistics> {
    let doubles = words.iter().map(|word| f64::from_bits(*word));
    // Either zero may stand for both.
    let bound = |pick: fn(f64, f64) -> f64, zero: f64| {
        doubles.clone().reduce(pick).map(|bound| if bound == 0.0 { zero } else { bound })
    };
    let bounded = statistics(bound(f64::min, -0.0), bound(f64::max, 0.0), nulls);
    (!doubles.clone().any(f64::is_nan))
        .then(|| bounded.with_backwards_compatible_min_max(true).into())
}

/// Long bounds are cut short, but stay true, and text stays text.
pub fn of_bytes(values: &[&[u8]], is_text: bool, nulls: usize) -> Statistics {
    let Some(&first) = values.first() else {
        return statistics::<ByteArray>(None, None, nulls).into();
    };
    // The first byte mostly decides, and saves a call.
    let (mut least, mut greatest) = (first, first);
    for &value in values {
        if value.first() <= least.first() && value < least {
            least = value;
        } else if value.first() >= greatest.first() && value > greatest {
            greatest = value;
        }
    }
    let lower = start_of(least, is_text);
    let upper = match start_of(greatest, is_text) {
        start if start.len() == greatest.len() => None,
        start if is_text => text_after(start),
        start => bytes_after(start),
    };
    let (is_lower_exact, is_upper_exact) = (lower.len() == least.len(), upper.is_none());
    let [lower, upper] = [lower.to_vec(), upper.unwrap_or_else(|| greatest.to_vec())];
    let bounded = statistics(Some(ByteArray::from(lower)), Some(upper.into()), nulls);
    bounded.with_min_is_exact(is_lower_exact).with_max_is_exact(is_upper_exact).into()
}

fn start_of(value: &[u8], is_text: bool) -> &[u8] {
    let start = &value[..value.len().min(MAX_BOUND_BYTES)];
    let text = start.utf8_chunks().next().filter(|_| is_text);
    text.map_or(start, |text| text.valid().as_bytes())
}

/// No longer than `start`, and greater than all that begins with it.
fn text_after(start: &[u8]) -> Option<Vec<u8>> {
    let start = str::from_utf8(start).ok()?;
    start.char_indices().rev().find_map(|(at, last)| {
        let next =
            char::from_u32(u32::from(last) + 1).filter(|it| it.len_utf8() == last.len_utf8())?;
        Some(format!("{}{next}", &start[..at]).into_bytes())
    })
}

fn bytes_after(start: &[u8]) -> Option<Vec<u8>> {
    let at = start.iter().rposition(|byte| *byte < u8::MAX)?;
    Some([&start[..at], &[start[at] + 1]].concat())
}

fn statistics<T>(least: Option<T>, greatest: Option<T>, nulls: usize) -> ValueStatistics<T> {
    ValueStatistics::new(least, greatest, None, Some(nulls as u64), false)
}
