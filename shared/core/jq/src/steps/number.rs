use std::cmp::Ordering;

use jaq_json::Num;

use super::Math;

/// A number that fits a machine word. It calculates as the interpreter's do.
#[derive(Clone, Copy, PartialEq)]
pub enum Number {
    Whole(isize),
    /// Finite.
    Fraction(f64),
}

impl Number {
    /// Takes a number as JSON writes it.
    pub fn parse(json: &str) -> Option<Self> {
        match json.contains(['.', 'e', 'E']) {
            true => Self::of(Num::Float(json.parse().ok()?)),
            false => json.parse().ok().map(Self::Whole),
        }
    }

    pub fn calculate(self, operator: Math, other: Self) -> Option<Self> {
        if operator == Math::Rem && other.compare(Self::Whole(0)).is_eq() {
            return None;
        }
        Self::of(operator.run(self.num(), other.num()))
    }

    #[inline]
    pub fn compare(self, other: Self) -> Ordering {
        match (self, other) {
            (Self::Whole(ours), Self::Whole(theirs)) => ours.cmp(&theirs),
            _ => self.num().cmp(&other.num()),
        }
    }

    fn of(number: Num) -> Option<Self> {
        match number {
            Num::Int(whole) => Some(Self::Whole(whole)),
            Num::Float(fraction) if fraction.is_finite() => Some(Self::Fraction(fraction)),
            _ => None,
        }
    }

    fn num(self) -> Num {
        match self {
            Self::Whole(whole) => Num::Int(whole),
            Self::Fraction(fraction) => Num::Float(fraction),
        }
    }
}
