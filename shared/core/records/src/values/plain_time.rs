//! The commonest spelling of a time, read several times faster than by the general parser.

use jiff::SignedDuration;
use jiff::civil::Date;

use super::ONES;

/// For `2026-03-04T12:00:00`, with `T` or a space, perhaps a fraction, and perhaps `Z`: what its
/// clock counts since 1970, and whether it has the `Z`.
#[inline(always)]
pub fn read(text: &[u8]) -> Option<(SignedDuration, bool)> {
    let (head, tail) = text.split_first_chunk::<19>()?;
    let [century, _, year, _, _, month, ..] = pairs(head.first_chunk()?, b"0000-00-")?;
    let [.., day, _] = pairs(head[2..].first_chunk()?, b"00-00-00")?;
    let [hour, _, _, minute, _, _, second, _] = pairs(head.last_chunk()?, b"00:00:00")?;
    if !matches!(head[10], b'T' | b' ') | (hour > 23) | (minute > 59) | (second > 59) {
        return None;
    }
    let (nanos, says_utc) = match tail {
        [] | [b'Z'] => (0, !tail.is_empty()),
        [b'.', digits @ .., b'Z'] => (nanos(digits)?, true),
        [b'.', digits @ ..] => (nanos(digits)?, false),
        _ => return None,
    };
    let days = days_since_1970(u32::from(century) * 100 + u32::from(year), month, day)?;
    let seconds = i64::from(hour) * 3600 + i64::from(minute) * 60 + i64::from(second);
    Some((SignedDuration::new(days * 86_400 + seconds, nanos), says_utc))
}

/// If `text` has digits where `pattern` has zeros, and is the same elsewhere: at each place, the
/// number that its digit and the next make.
#[inline(always)]
fn pairs(text: &[u8; 8], pattern: &[u8; 8]) -> Option<[u8; 8]> {
    let digits = u64::from_le_bytes(*text) ^ u64::from_le_bytes(*pattern);
    let headroom = u64::from_le_bytes(pattern.map(|it| if it == b'0' { 0x7F - 9 } else { 0x7F }));
    let fits = (digits.wrapping_add(headroom) | digits) & (ONES * 0x80) == 0;
    fits.then(|| (digits * 10 + (digits >> 8)).to_le_bytes())
}

/// `None` for a date that does not exist.
#[inline(always)]
fn days_since_1970(year: u32, month: u8, day: u8) -> Option<i64> {
    /// From March of the year -400.
    const DAYS_BEFORE_1970: i64 = 865_565;
    if !((1..=12).contains(&month) && (1..=28).contains(&day)) {
        Date::new(year as i16, month as i8, day as i8).ok()?;
    }
    // A year that starts in March has its leap day last.
    let (year, month) = if month > 2 { (year + 400, month - 3) } else { (year + 399, month + 9) };
    let day_of_year = (153 * u32::from(month) + 2) / 5 + u32::from(day) - 1;
    Some(
        i64::from(year * 365 + year / 4 - year / 100 + year / 400 + day_of_year) - DAYS_BEFORE_1970,
    )
}

#[inline(always)]
fn nanos(digits: &[u8]) -> Option<i32> {
    let scale = 10i32.pow(9usize.checked_sub(digits.len()).filter(|it| *it < 9)? as u32);
    let add = |sum, digit: &u8| digit.is_ascii_digit().then(|| sum * 10 + i32::from(digit - b'0'));
    digits.iter().try_fold(0, add).map(|fraction| fraction * scale)
}
