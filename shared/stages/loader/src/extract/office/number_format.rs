//! What a cell's number means, going by its format. It is written whole, and never rounded to the
//! digits that the sheet shows.

use jiff::SignedDuration;
use jiff::civil::date;

const SECONDS_A_DAY: i64 = 86_400;
/// Excel's own limit.
const LONGEST_CODE: usize = 255;

#[derive(Clone, Default)]
pub(super) enum NumberFormat {
    #[default]
    General,
    Date,
    Time,
    Duration,
    Number {
        before: String,
        after: String,
        is_percent: bool,
        least_digits: usize,
    },
}

impl NumberFormat {
    /// One of those that a workbook need not spell out (ECMA-376 part 1, 18.8.30).
    pub(super) fn built_in(id: usize) -> Self {
        match id {
            9 | 10 => Self::of_code("0%"),
            18..=21 | 32 | 33 | 45 | 47 => Self::Time,
            14..=17 | 22 | 27..=36 | 50..=58 => Self::Date,
            46 => Self::Duration,
            _ => Self::General,
        }
    }

    /// Only the code's first section counts, which is for positive numbers.
    pub(super) fn of_code(code: &str) -> Self {
        let (mut symbols, mut before, mut after) = (String::new(), String::new(), String::new());
        let mut is_conditional = false;
        let mut characters = code.chars().take(LONGEST_CODE);
        while let Some(character) = characters.next() {
            let literal = if symbols.is_empty() { &mut before } else { &mut after };
            match character {
                ';' => break,
                '"' => literal.extend(characters.by_ref().take_while(|c| *c != '"')),
                '\\' => literal.extend(characters.next()),
                '_' | '*' => drop(characters.next()),
                '[' => {
                    let inside: String = characters.by_ref().take_while(|c| *c != ']').collect();
                    if let Some(currency) = inside.strip_prefix('$') {
                        literal.extend(currency.split('-').next());
                    } else if inside.chars().all(|c| "hmsHMS".contains(c)) {
                        return Self::Duration;
                    }
                    is_conditional |= inside.starts_with(['<', '>', '=']);
                }
                _ if character.is_ascii_alphanumeric() || "#?.,%/@".contains(character) => {
                    symbols.push(character.to_ascii_lowercase());
                    after.clear();
                }
                _ => literal.push(character),
            }
        }
        let has_time = symbols.contains(['h', 's']);
        if symbols.contains(['y', 'd']) || (symbols.contains('m') && !has_time) {
            return Self::Date;
        } else if has_time {
            return Self::Time;
        } else if is_conditional || symbols.ends_with(',') || before.contains('(') {
            // Its words fit other numbers, such as this one in thousands.
            return Self::General;
        }
        let least_digits = if symbols.bytes().all(|it| it == b'0') { symbols.len() } else { 0 };
        Self::Number { before, after, is_percent: symbols.contains('%'), least_digits }
    }

    /// `None` if `stored` is no number, or none that the format can show.
    pub(super) fn show(&self, stored: &str, counts_from_1904: bool) -> Option<String> {
        let number: f64 = stored.trim().parse().ok().filter(|number: &f64| number.is_finite())?;
        let seconds = (number * SECONDS_A_DAY as f64).round() as i64;
        match self {
            // A long key has more digits than a double.
            Self::General if stored.bytes().all(|it| it.is_ascii_digit()) => None,
            Self::General => Some(decimal(number)),
            Self::Duration => Some(clock(seconds)),
            Self::Date | Self::Time if number < 0.0 => None,
            Self::Time if number < 1.0 => Some(clock(seconds)),
            Self::Date if number < 1.0 && !counts_from_1904 => Some(clock(seconds)),
            Self::Date | Self::Time => calendar(seconds, counts_from_1904),
            Self::Number { before, after, is_percent, least_digits } => {
                let digits = match Self::General.show(stored, false) {
                    _ if *is_percent => decimal(number * 100.0) + "%",
                    Some(digits) => digits,
                    None => format!("{stored:0>least_digits$}"),
                };
                Some(format!("{before}{digits}{after}").trim().to_owned())
            }
        }
    }
}

/// To the 15 digits that Excel keeps, so that 0.1 + 0.2 is 0.3.
fn decimal(number: f64) -> String {
    format!("{number:.14e}").parse().unwrap_or(number).to_string()
}

fn clock(seconds: i64) -> String {
    let (sign, seconds) = (if seconds < 0 { "-" } else { "" }, seconds.unsigned_abs());
    let minutes = format!("{sign}{:02}:{:02}", seconds / 3600, seconds / 60 % 60);
    if seconds % 60 == 0 { minutes } else { format!("{minutes}:{:02}", seconds % 60) }
}

fn calendar(seconds: i64, counts_from_1904: bool) -> Option<String> {
    let (days, time) = (seconds / SECONDS_A_DAY, seconds % SECONDS_A_DAY);
    // Excel counts a 29 February 1900.
    let day_zero = match days {
        _ if counts_from_1904 => date(1904, 1, 1),
        ..60 => date(1899, 12, 31),
        _ => date(1899, 12, 30),
    };
    let day = day_zero.checked_add(SignedDuration::from_secs(seconds - time)).ok()?;
    Some(if time == 0 { day.to_string() } else { format!("{day} {}", clock(time)) })
}
