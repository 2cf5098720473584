//! The values of expressions, by jq's rules.

use std::borrow::Cow;
use std::cmp::Ordering;

use tidemark_jq::push_string;
use tidemark_jq::steps::{Expression, Literal, MAX_RECORD_BYTES, Math, Number};

use super::{Run, spelling};
use crate::{DocumentId, Kind, Value};

const NULL: Datum<'static> = Datum::Literal(&Literal::Null);

#[derive(Clone)]
pub enum Datum<'a> {
    Literal(&'a Literal),
    Stored(DocumentId),
    Boolean(bool),
    Number(Number),
    Text(String),
}

/// A datum, wherever it is from.
pub enum View<'a> {
    Null,
    Boolean(bool),
    Number(Number),
    Text(Cow<'a, str>),
    Nested,
}

impl<'a> Run<'a> {
    /// Most operands are a literal or a field, which are spared a call.
    #[inline(always)]
    pub(super) fn evaluate(&mut self, expression: &'a Expression) -> Option<Datum<'a>> {
        match expression {
            Expression::Literal(literal) => Some(Datum::Literal(literal)),
            Expression::Field(path) if let [name] = &path[..] => {
                Some(self.field(name).unwrap_or(NULL))
            }
            _ => self.evaluate_any(expression),
        }
    }

    fn evaluate_any(&mut self, expression: &'a Expression) -> Option<Datum<'a>> {
        Some(match expression {
            Expression::Literal(literal) => Datum::Literal(literal),
            Expression::Field(path) => self.field_at(path)?,
            Expression::Has(name) => Datum::Boolean(self.field(name).is_some()),
            Expression::Math(sides, operator) => {
                let (left, right) = (self.evaluate(&sides[0])?, self.evaluate(&sides[1])?);
                self.calculate(left, *operator, right)?
            }
            Expression::Compare(sides, comparison) => {
                let (left, right) = (self.evaluate(&sides[0])?, self.evaluate(&sides[1])?);
                Datum::Boolean(comparison.run(&self.compare(&left, &right)?, &Ordering::Equal))
            }
            Expression::And(sides) => {
                Datum::Boolean(self.is_true(&sides[0])? && self.is_true(&sides[1])?)
            }
            Expression::Or(sides) => {
                Datum::Boolean(self.is_true(&sides[0])? || self.is_true(&sides[1])?)
            }
            Expression::Not(inner) => Datum::Boolean(!self.is_true(inner)?),
            Expression::Otherwise(sides) => match self.evaluate(&sides[0])? {
                first if self.counts_as_true(&first) => first,
                _ => self.evaluate(&sides[1])?,
            },
            Expression::If(parts) => {
                let branch = if self.is_true(&parts[0])? { 1 } else { 2 };
                self.evaluate(&parts[branch])?
            }
            Expression::Interpolate(pieces) => self.interpolate(pieces)?,
            Expression::Interpret(input, part) => {
                let (input, mut json) = (self.evaluate(input)?, String::new());
                self.write(&mut json, &input);
                self.store(&part.run(&json, self.arrival)?)?
            }
        })
    }

    pub(super) fn is_true(&mut self, condition: &'a Expression) -> Option<bool> {
        self.evaluate(condition).map(|answer| self.counts_as_true(&answer))
    }

    fn counts_as_true(&self, datum: &Datum<'_>) -> bool {
        match self.kind(datum) {
            Kind::Null => false,
            Kind::Boolean => matches!(self.view(datum), Some(View::Boolean(true))),
            _ => true,
        }
    }

    pub(super) fn field_at(&self, path: &[String]) -> Option<Datum<'a>> {
        let (name, below) = path.split_first()?;
        below.iter().try_fold(self.field(name).unwrap_or(NULL), |outer, name| {
            match (self.kind(&outer), outer) {
                (Kind::Null, _) => Some(NULL),
                (Kind::Object, Datum::Stored(object)) => {
                    let member = self.documents.get(object).member(name);
                    Some(member.map_or(NULL, |member| Datum::Stored(member.id())))
                }
                _ => None,
            }
        })
    }

    fn calculate(&self, left: Datum<'a>, operator: Math, right: Datum<'a>) -> Option<Datum<'a>> {
        match (self.view(&left)?, operator, self.view(&right)?) {
            (View::Number(left), _, View::Number(right)) => {
                left.calculate(operator, right).map(Datum::Number)
            }
            (View::Null, Math::Add, _) => Some(right),
            (_, Math::Add, View::Null) => Some(left),
            (View::Text(left), Math::Add, View::Text(right)) => {
                made_text(left.into_owned() + &right)
            }
            _ => None,
        }
    }

    fn compare(&self, left: &Datum<'_>, right: &Datum<'_>) -> Option<Ordering> {
        match (self.view(left)?, self.view(right)?) {
            (View::Number(left), View::Number(right)) => Some(left.compare(right)),
            (View::Text(left), View::Text(right)) => Some(left.cmp(&right)),
            (View::Boolean(left), View::Boolean(right)) => Some(left.cmp(&right)),
            (View::Nested, View::Nested) => None,
            // The kinds are declared in jq's order.
            _ => Some((self.kind(left) as u8).cmp(&(self.kind(right) as u8))),
        }
    }

    fn interpolate(&mut self, pieces: &'a [Expression]) -> Option<Datum<'a>> {
        let mut text = String::new();
        for piece in pieces {
            let piece = self.evaluate(piece)?;
            match self.view(&piece) {
                Some(View::Text(own)) => text.push_str(&own),
                _ => self.write(&mut text, &piece),
            }
        }
        made_text(text)
    }

    pub(super) fn kind(&self, datum: &Datum<'_>) -> Kind {
        match datum {
            Datum::Stored(id) => self.documents.get(*id).kind(),
            Datum::Literal(Literal::Null) => Kind::Null,
            Datum::Boolean(_) | Datum::Literal(Literal::Boolean(_)) => Kind::Boolean,
            Datum::Number(_) | Datum::Literal(Literal::Number(..)) => Kind::Number,
            Datum::Text(_) | Datum::Literal(Literal::Text(_)) => Kind::String,
        }
    }

    /// `None` for a number too large for a machine word.
    #[inline(always)]
    pub(super) fn view<'v>(&'v self, datum: &'v Datum<'_>) -> Option<View<'v>> {
        Some(match datum {
            Datum::Stored(id) => return view_of(self.documents.get(*id)),
            Datum::Literal(Literal::Null) => View::Null,
            Datum::Boolean(truth) | Datum::Literal(Literal::Boolean(truth)) => {
                View::Boolean(*truth)
            }
            Datum::Number(number) | Datum::Literal(Literal::Number(number, _)) => {
                View::Number(*number)
            }
            Datum::Text(text) | Datum::Literal(Literal::Text(text)) => View::Text(text.into()),
        })
    }

    pub(super) fn write(&self, json: &mut String, datum: &Datum<'_>) {
        match datum {
            Datum::Stored(id) => spelling::write(json, self.documents.get(*id)),
            Datum::Literal(Literal::Null) => json.push_str("null"),
            Datum::Literal(Literal::Number(_, spelling)) => json.push_str(spelling),
            Datum::Number(Number::Whole(whole)) => {
                json.push_str(itoa::Buffer::new().format(*whole))
            }
            Datum::Number(Number::Fraction(fraction)) => {
                json.push_str(ryu::Buffer::new().format_finite(*fraction))
            }
            Datum::Boolean(truth) | Datum::Literal(Literal::Boolean(truth)) => {
                json.push_str(if *truth { "true" } else { "false" })
            }
            Datum::Text(text) | Datum::Literal(Literal::Text(text)) => push_string(json, text),
        }
    }
}

fn made_text(text: String) -> Option<Datum<'static>> {
    (text.len() <= MAX_RECORD_BYTES).then_some(Datum::Text(text))
}

#[inline(always)]
fn view_of(value: Value<'_>) -> Option<View<'_>> {
    Some(match value.kind() {
        Kind::Null => View::Null,
        Kind::Boolean => View::Boolean(value.json() == "true"),
        Kind::Number => View::Number(match value.small_number() {
            Some(small) if let Some(whole) = small.integer() => Number::Whole(whole as isize),
            Some(small) => Number::Fraction(small.double()),
            None => Number::parse(value.json())?,
        }),
        Kind::String => View::Text(value.text()),
        Kind::Array | Kind::Object => View::Nested,
    })
}
