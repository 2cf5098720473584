//! Parquet's hybrid of repeated and bit-packed runs, which holds indices and levels.

use prost::encoding::encode_varint;

/// What other writers put in one packed run, so every reader takes it.
const VALUES_PER_BLOCK: usize = 63 * 8;

pub fn width_of(greatest: usize) -> u32 {
    greatest.max(1).ilog2() + 1
}

/// Each value has `width` bits, which are 1 to 16.
pub fn write(page: &mut Vec<u8>, mut values: &[u16], width: u32) {
    while let Some(&first) = values.first() {
        let is_repeated = |block: &&[u16]| block.iter().fold(0, |all, it| all | it ^ first) == 0;
        let blocks = values.chunks(VALUES_PER_BLOCK);
        let count = match blocks.take_while(is_repeated).map(<[u16]>::len).sum() {
            0 => write_packed(page, &values[..values.len().min(VALUES_PER_BLOCK)], width),
            count => write_repeated(page, first, count, width),
        };
        values = &values[count..];
    }
}

/// Returns `count`.
fn write_repeated(page: &mut Vec<u8>, value: u16, count: usize, width: u32) -> usize {
    encode_varint((count as u64) << 1, page);
    page.extend(&value.to_le_bytes()[..width.div_ceil(8) as usize]);
    count
}

/// Returns their number. Only a page's last run can end in a group of fewer than eight.
fn write_packed(page: &mut Vec<u8>, values: &[u16], width: u32) -> usize {
    page.push((values.len().div_ceil(8) << 1 | 1) as u8);
    let (groups, rest) = values.as_chunks::<8>();
    let padded =
        (!rest.is_empty()).then(|| std::array::from_fn(|at| rest.get(at).map_or(0, |it| *it)));
    let word = |four: &[u16]| four.iter().rfold(0, |word, it| word << width | u64::from(*it));
    for group in groups.iter().chain(&padded) {
        let bits = u128::from(word(&group[..4])) | u128::from(word(&group[4..])) << (4 * width);
        let end = page.len() + width as usize;
        page.extend_from_slice(&bits.to_le_bytes());
        page.truncate(end);
    }
    values.len()
}
