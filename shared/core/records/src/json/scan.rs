//! Finds where strings and numbers end, 16 bytes at a time: SSE2 on x86-64, and NEON on Arm.

use std::num::NonZero;

use wide::u8x16;

use crate::values::{ONES, SmallNumber};

/// Holds a [`Pattern`], and a short value after it.
pub const WINDOW: usize = 64;
/// Follows a record while it is parsed, so that its end too is read a block at a time. JSON has no NUL.
pub const PADDING: &str = match str::from_utf8(&[0; WINDOW]) {
    Ok(padding) => padding,
    Err(_) => unreachable!(),
};

/// The number of bytes before the first quote, backslash or control character.
#[inline(always)]
pub fn plain_length(text: &[u8]) -> usize {
    let (blocks, rest) = text.as_chunks::<16>();
    for (index, block) in blocks.iter().enumerate() {
        let places = special_places(block);
        if places != 0 {
            return index * 16 + places.trailing_zeros() as usize;
        }
    }
    blocks.len() * 16
        + rest.iter().take_while(|byte| !matches!(byte, ..b' ' | b'"' | b'\\')).count()
}

#[inline(always)]
fn special_places(block: &[u8; 16]) -> u32 {
    let block = u8x16::from_array(*block);
    (equal(block, b'"') | equal(block, b'\\') | at_most(block, b' ' - 1)).to_bitmask()
}

/// The length of a string that `text` starts with, if it ends there and has no escapes.
#[inline(always)]
pub fn short_string(text: &[u8; 32]) -> Option<usize> {
    let [first, second] = text.as_chunks::<16>().0 else { return None };
    let end =
        ((special_places(first) | special_places(second) << 16) & !1).trailing_zeros() as usize;
    (*text.get(end)? == b'"').then_some(end + 1)
}

/// The length and the value of a valid number that starts with a digit, has up to seven characters
/// and no exponent. It is quicker than [`short_number`] for staying out of the vector registers.
#[inline(always)]
pub fn tiny_number(text: &[u8]) -> Option<(usize, SmallNumber)> {
    let digits = u64::from_le_bytes(*text.first_chunk()?) ^ (ONES * u64::from(b'0'));
    let byte_at = |bit: u32| (digits >> (bit & 56)) as u8 ^ b'0';
    // The top bit of each byte that is no digit. A carry spoils only bytes after such a one.
    let others = (digits.wrapping_add(ONES * (0x80 - 10)) | digits) & (ONES * 0x80);
    let first_other = NonZero::new(others)?.trailing_zeros();
    let whole = first_other / 8;
    if (digits as u8 == 0) & (whole > 1) {
        return None;
    } else if byte_at(first_other) != b'.' {
        let number = SmallNumber::of_digits(digits, whole, 0);
        return (byte_at(first_other) | 0x20 != b'e').then_some((whole as usize, number));
    }
    let second_other = NonZero::new(others & (others - 1))?.trailing_zeros();
    let (length, before_point) = (second_other / 8, (1 << (first_other & 56)) - 1);
    let digits = digits & before_point | digits >> 8 & !before_point;
    let number = SmallNumber::of_digits(digits, length - 1, length - 1 - whole);
    (byte_at(second_other) | 0x20 != b'e' && length > whole + 1)
        .then_some((length as usize, number))
}

/// The length of a valid number that is short and has no exponent, and whether it has a fraction.
/// No branch depends on its length, which varies from record to record.
#[inline(always)]
pub fn short_number(text: &[u8]) -> Option<(usize, bool)> {
    let bytes = text.first_chunk::<16>()?;
    let block = u8x16::from_array(*bytes);
    let sign = u32::from(bytes[0] == b'-');
    let others = !(at_most(block - u8x16::splat(b'0'), 9).to_bitmask() | sign);
    let whole_end = others.trailing_zeros();
    let point = equal(block, b'.').to_bitmask() & others & others.wrapping_neg();
    let end = (others ^ point).trailing_zeros();
    let is_valid = (whole_end > sign)
        & ((bytes[sign as usize] != b'0') | (whole_end == sign + 1))
        & (end != whole_end + 1)
        & !matches!(bytes.get(end as usize)?, b'e' | b'E');
    is_valid.then_some((end as usize, point != 0))
}

/// Up to 32 bytes that text is compared with at once.
#[derive(Clone, Copy)]
pub struct Pattern {
    blocks: [[u8; 16]; 2],
    /// A bit for each byte that does not count.
    unused: u32,
}

impl Pattern {
    /// No UTF-8 has this byte.
    pub const NEVER: Self = Self { blocks: [[0xFF; 16]; 2], unused: 0 };

    pub fn new(bytes: &[u8]) -> Option<Self> {
        let mut blocks = [[0; 16]; 2];
        blocks.as_flattened_mut().get_mut(..bytes.len())?.copy_from_slice(bytes);
        Some(Self { blocks, unused: u32::MAX.unbounded_shl(bytes.len() as u32) })
    }

    #[inline(always)]
    pub fn starts(&self, text: &[u8]) -> bool {
        let [first, second, ..] = text.as_chunks::<16>().0 else { return false };
        let same = |ours, theirs| u8x16::from_array(ours).simd_eq(u8x16::from_array(theirs));
        let [first, second] = [same(self.blocks[0], *first), same(self.blocks[1], *second)];
        first.to_bitmask() | second.to_bitmask() << 16 | self.unused == u32::MAX
    }
}

#[inline(always)]
fn equal(block: u8x16, byte: u8) -> u8x16 {
    block.simd_eq(u8x16::splat(byte))
}

#[inline(always)]
fn at_most(block: u8x16, limit: u8) -> u8x16 {
    block.min(u8x16::splat(limit)).simd_eq(block)
}
