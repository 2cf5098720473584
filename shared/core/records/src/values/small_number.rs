//! Reads most numbers of a record in one machine word, with no branch on their length.

/// A one in each byte.
pub const ONES: u64 = u64::MAX / 255;
const POWERS_OF_TEN: [f64; 8] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7];

/// `digits ÷ 10^scale`. From the lowest bit: three of scale, one of sign, and the digits.
#[derive(Clone, Copy)]
pub struct SmallNumber(pub u32);

const SCALE: u32 = 7;
const NEGATIVE: u32 = 8;

impl SmallNumber {
    /// `text` starts with a valid JSON number of this length. `None` if it has an exponent or over
    /// eight characters after its sign, or if the text ends sooner than eight would.
    #[inline(always)]
    pub fn read(text: &[u8], length: usize) -> Option<Self> {
        let is_negative = text.first() == Some(&b'-');
        let unused = 8usize.checked_sub(length - usize::from(is_negative))?;
        let word = u64::from_le_bytes(*text[is_negative.into()..].first_chunk()?) << (8 * unused);
        // Bit 6 is set only in "e" and "E", and bit 5 without bit 4 only in the point.
        if word & (ONES << 6) != 0 {
            return None;
        }
        let point = word & !(word << 1) & (ONES << 5);
        let before = (point >> 5).saturating_sub(1);
        let after = !(before | ((point >> 5) * 0xFF));
        let ones = ((word & before) << 8 | word & after) & (ONES * 0x0F);
        let sign = if is_negative { NEGATIVE } else { 0 };
        Some(Self(sum_of(ones) << 4 | sign | (point.leading_zeros() / 8 % 8)))
    }

    /// From the first `count` bytes of a word, which are one to seven, and each hold a digit's value.
    #[inline(always)]
    pub fn of_digits(word: u64, count: u32, scale: u32) -> Self {
        Self(sum_of(word.wrapping_shl(64 - 8 * count)) << 4 | scale)
    }

    /// `None` if it is written with a fraction.
    #[inline(always)]
    pub fn integer(self) -> Option<i64> {
        let size = i64::from(self.0 >> 4);
        (self.0 & SCALE == 0).then_some(if self.0 & NEGATIVE == 0 { size } else { -size })
    }

    /// Both operands are exact, so the one rounding is that of the division.
    #[inline(always)]
    pub fn double(self) -> f64 {
        let size = f64::from(self.0 >> 4) / POWERS_OF_TEN[(self.0 & SCALE) as usize];
        if self.0 & NEGATIVE == 0 { size } else { -size }
    }
}

/// The number whose eight digits are a word's bytes.
#[inline(always)]
fn sum_of(ones: u64) -> u32 {
    let hundreds = (ones.wrapping_mul(10 << 8 | 1) >> 8) & 0x00FF_00FF_00FF_00FF;
    let myriads = (hundreds.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_FFFF_0000_FFFF;
    (myriads.wrapping_mul(10_000 << 32 | 1) >> 32) as u32
}
