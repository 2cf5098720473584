//! The buffers of a primitive column, and the rules for what fits each type.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Decimal128Array, FixedSizeBinaryArray, Float32Array,
    Float64Array, Int32Array, Int64Array, StringArray,
};
use arrow_buffer::{ArrowNativeType, NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow_cast::cast;
use arrow_schema::{ArrowError, DataType};
use iceberg::spec::PrimitiveType;
use uuid::Uuid;

use super::Scalar;
use crate::values::{SmallNumber, Why, number, time_of_day};
use crate::{Instant, Kind, TimeReader, Value};

/// Any decimal of this many digits survives a trip through a float.
const SAFE_FLOAT_DIGITS: usize = 6;
/// The years 1 to 9999.
const DAYS: Range<i64> = -719_162..2_932_897;
const CACHE_SETS: usize = 64;
const WORDS_PER_CACHE_LINE: usize = 8;
const MICROS_PER_DAY: i64 = 86_400_000_000;

/// What a column takes besides values of its own JSON kind.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Takes {
    OwnKind,
    /// `"10"` for a number, and `10` for a string.
    AnySpelling,
    /// Any value, as its JSON text.
    Json,
}

pub struct Leaf {
    primitive: PrimitiveType,
    takes: Takes,
    /// A value of the buffer's own JSON kind goes in as it is.
    is_plain: bool,
    values: Values,
    /// Blanks before the first long or double. See [`Leaf::reserve`].
    skew: usize,
}

// A tag of its own is quicker to read than one hidden in a vector.
#[repr(u8)]
enum Values {
    Booleans(Vec<bool>),
    Ints(Vec<i32>),
    Longs(Vec<i64>),
    Floats(Vec<f32>),
    Doubles(Vec<f64>),
    Decimals(Vec<i128>),
    Variable { offsets: Vec<i32>, bytes: Vec<u8> },
    Fixed { width: usize, bytes: Vec<u8> },
}

impl Leaf {
    pub fn new(primitive: &PrimitiveType, takes: Takes) -> Self {
        use PrimitiveType as P;
        let values = match primitive {
            P::Boolean => Values::Booleans(Vec::new()),
            P::Int | P::Date => Values::Ints(Vec::new()),
            P::Long
            | P::Time
            | P::Timestamp
            | P::Timestamptz
            | P::TimestampNs
            | P::TimestamptzNs => Values::Longs(Vec::new()),
            P::Float => Values::Floats(Vec::new()),
            P::Double => Values::Doubles(Vec::new()),
            P::Decimal { .. } => Values::Decimals(Vec::new()),
            P::String | P::Binary => Values::Variable { offsets: vec![0], bytes: Vec::new() },
            P::Uuid => Values::Fixed { width: 16, bytes: Vec::new() },
            P::Fixed(width) => Values::Fixed { width: *width as usize, bytes: Vec::new() },
        };
        // Inference never makes the other types, so somebody chose them.
        let is_inferable = matches!(primitive, P::Boolean | P::Long | P::Double | P::String);
        let takes = if is_inferable { takes } else { Takes::AnySpelling };
        let is_plain = is_inferable && takes != Takes::Json;
        Self { primitive: primitive.clone(), takes, is_plain, values, skew: 0 }
    }

    /// Appends a boolean, a small number, a plain time or a string without escapes, as [`Leaf::push`] would.
    #[inline(always)]
    pub fn push_plain(&mut self, value: Value<'_>, times: &TimeReader) -> Option<()> {
        match &mut self.values {
            _ if !self.is_plain => return self.push_boolean_or_time(value, times),
            Values::Longs(values) => values.push(value.small_number()?.integer()?),
            Values::Doubles(values) => values.push(value.small_number()?.double()),
            Values::Variable { offsets, bytes } => {
                value.push_plain_string(bytes)?;
                offsets.push(bytes.len() as i32);
            }
            _ => return self.push_boolean_or_time(value, times),
        }
        Some(())
    }

    #[inline(never)]
    fn push_boolean_or_time(&mut self, value: Value<'_>, times: &TimeReader) -> Option<()> {
        match (&mut self.values, &self.primitive) {
            _ if self.takes == Takes::Json => None,
            (Values::Booleans(values), _) => {
                (value.kind() == Kind::Boolean).then(|| values.push(value.json() == "true"))
            }
            (Values::Longs(values), PrimitiveType::Timestamptz) => {
                let (micros, is_exact) = times.plain_instant(value.plain_string()?)?.micros();
                is_exact.then(|| values.push(micros))
            }
            _ => None,
        }
    }

    /// Appends what [`Leaf::push`] would keep exactly, given the value's JSON.
    #[inline(always)]
    pub fn push_scalar(&mut self, value: Scalar<'_>, times: &TimeReader) -> Option<()> {
        match (&mut self.values, value) {
            _ if !self.is_plain => return self.push_chosen_type(value, times),
            (Values::Longs(values), Scalar::Long(value)) => values.push(value),
            (Values::Doubles(values), Scalar::Double(value)) if value.is_finite() => {
                values.push(value)
            }
            (Values::Booleans(values), Scalar::Boolean(value)) => values.push(value),
            (Values::Variable { offsets, bytes }, Scalar::Text(text)) => {
                bytes.extend_from_slice(text.as_bytes());
                offsets.push(bytes.len() as i32);
            }
            (Values::Longs(values), Scalar::Number { text, length })
                if let Some(number) = SmallNumber::read(text.as_bytes(), length)
                    && let Some(number) = number.integer() =>
            {
                values.push(number)
            }
            (Values::Doubles(values), Scalar::Number { text, length })
                if let Some(number) = SmallNumber::read(text.as_bytes(), length) =>
            {
                values.push(number.double())
            }
            _ => return self.push_chosen_type(value, times),
        }
        Some(())
    }

    fn push_chosen_type(&mut self, value: Scalar<'_>, times: &TimeReader) -> Option<()> {
        use PrimitiveType as P;
        let micros = |ticks: i64, nanos_per_tick: i32| match nanos_per_tick {
            1 => (ticks % 1000 == 0).then_some(ticks / 1000),
            _ => ticks.checked_mul(i64::from(nanos_per_tick / 1000)),
        };
        let takes_any = self.takes == Takes::AnySpelling;
        match (&mut self.values, &self.primitive, value) {
            _ if self.takes == Takes::Json => return None,
            (Values::Ints(values), P::Int, Scalar::Long(value)) => {
                values.push(value.try_into().ok()?)
            }
            (Values::Doubles(values), _, Scalar::Long(value)) => {
                values.push(i32::try_from(value).ok()?.into())
            }
            (Values::Floats(values), _, Scalar::Float(value)) if value.is_finite() => {
                values.push(value)
            }
            (Values::Ints(values), P::Date, Scalar::Date(days)) if DAYS.contains(&days) => {
                values.push(days as i32)
            }
            (Values::Longs(values), P::Time, Scalar::Time { ticks, nanos_per_tick }) => values
                .push(micros(ticks, nanos_per_tick).filter(|it| (0..MICROS_PER_DAY).contains(it))?),
            (
                Values::Longs(values),
                to @ (P::Timestamp | P::Timestamptz),
                Scalar::Timestamp { ticks, nanos_per_tick, is_utc },
            ) if is_utc == (*to == P::Timestamptz) || times.is_in_utc() => {
                let is_in_range = |micros: &i64| DAYS.contains(&micros.div_euclid(MICROS_PER_DAY));
                values.push(micros(ticks, nanos_per_tick).filter(is_in_range)?)
            }
            (
                Values::Decimals(values),
                P::Decimal { precision, scale },
                Scalar::Decimal { unscaled, scale: own },
            ) if own == *scale && unscaled.unsigned_abs() < 10u128.pow(*precision) => {
                values.push(unscaled)
            }
            (Values::Variable { offsets, bytes }, P::Binary, Scalar::Binary(value)) => {
                bytes.extend_from_slice(value);
                offsets.push(bytes.len() as i32);
            }
            (Values::Fixed { bytes, .. }, P::Uuid, Scalar::Uuid(value)) => bytes.extend(value),
            (_, primitive, Scalar::Number { text, length })
                if takes_any || matches!(primitive, P::Long | P::Double) =>
            {
                self.push_text(&text[..length], times).ok()?.then_some(())?
            }
            (.., Scalar::Text(text)) if takes_any => {
                self.push_text(text, times).ok()?.then_some(())?
            }
            _ => return None,
        }
        Some(())
    }

    /// Appends a value that is not null, and says whether it is kept exactly.
    #[inline]
    pub fn push(&mut self, value: Value<'_>, times: &TimeReader) -> Result<bool, Why> {
        let own_kind = match self.primitive {
            PrimitiveType::Boolean => Kind::Boolean,
            PrimitiveType::String => Kind::String,
            _ => Kind::Number,
        };
        match (self.takes, value.kind()) {
            (Takes::Json, _) => self.push_text(value.json(), times),
            (_, Kind::Object) => Err("it is an object"),
            (_, Kind::Array) => Err("it is an array"),
            (Takes::OwnKind, kind) if kind != own_kind => Err("it is of another type"),
            _ => self.push_text(&value.text(), times),
        }
    }

    pub fn drops_padding_of(&self, value: Value<'_>) -> bool {
        use PrimitiveType as P;
        matches!(self.primitive, P::Int | P::Long | P::Float | P::Double | P::Decimal { .. })
            && number::is_padded(&value.text())
    }

    #[inline]
    pub fn push_text(&mut self, text: &str, times: &TimeReader) -> Result<bool, Why> {
        use PrimitiveType as P;
        match (&mut self.values, &self.primitive) {
            (Values::Variable { offsets, bytes }, primitive) => {
                if matches!(primitive, P::Binary) {
                    bytes.extend(from_base64(text)?);
                } else {
                    bytes.extend_from_slice(text.as_bytes());
                }
                offsets.push(bytes.len() as i32);
            }
            (Values::Doubles(values), _) => {
                values.push(number::double(text, self.takes != Takes::OwnKind)?)
            }
            (Values::Longs(values), P::Long) => values.push(number::integer(text)?),
            (Values::Longs(values), P::Time) => values.push(time_of_day(text)?),
            (Values::Longs(values), timestamp) => {
                let (ticks, is_exact) = match timestamp {
                    P::Timestamptz => times.instant(text)?.micros(),
                    P::Timestamp => times.wall_clock(text)?.micros(),
                    P::TimestamptzNs => times.instant(text).and_then(Instant::nanos)?,
                    _ => times.wall_clock(text).and_then(Instant::nanos)?,
                };
                values.push(ticks);
                return Ok(is_exact);
            }
            (Values::Booleans(values), _) => values.push(boolean(text)?),
            (Values::Ints(values), P::Date) => values.push(times.date(text)?),
            (Values::Ints(values), _) => values.push(number::integer(text)?),
            (Values::Floats(values), _) => {
                values.push(number::float(text, SAFE_FLOAT_DIGITS, true)?)
            }
            (Values::Decimals(values), P::Decimal { precision, scale }) => {
                values.push(number::decimal(text, *precision, *scale)?)
            }
            (Values::Fixed { bytes, .. }, P::Uuid) => {
                bytes.extend(
                    Uuid::try_parse(text.trim()).map_err(|_| "it is not a UUID")?.as_bytes(),
                );
            }
            (Values::Fixed { width, bytes }, _) => {
                bytes.extend(
                    Some(from_base64(text)?)
                        .filter(|decoded| decoded.len() == *width)
                        .ok_or("it has another length")?,
                );
            }
            (Values::Decimals(_), _) => unreachable!("only a decimal column has decimal buffers"),
        }
        Ok(true)
    }

    /// Call it before the first value. Large buffers are all aligned alike and fill in step, so they
    /// would push each other out of the same few lines of the cache. Each `lane` starts a line later.
    pub fn reserve(&mut self, count: usize, lane: usize) {
        fn skewed<T: Copy + Default>(skew: usize, count: usize) -> Vec<T> {
            let mut values = Vec::with_capacity(skew + count);
            values.resize(skew, T::default());
            values
        }
        self.skew = (lane % CACHE_SETS * WORDS_PER_CACHE_LINE).min(count / 8);
        match &mut self.values {
            Values::Longs(values) => *values = skewed(self.skew, count),
            Values::Doubles(values) => *values = skewed(self.skew, count),
            Values::Variable { offsets, .. } => offsets.reserve(count),
            _ => {}
        }
    }

    /// Drops values past `length`, or pads up to it with blanks that nulls will hide.
    pub fn resize(&mut self, length: usize) {
        match &mut self.values {
            Values::Booleans(values) => values.resize(length, false),
            Values::Ints(values) => values.resize(length, 0),
            Values::Longs(values) => values.resize(self.skew + length, 0),
            Values::Floats(values) => values.resize(length, 0.0),
            Values::Doubles(values) => values.resize(self.skew + length, 0.0),
            Values::Decimals(values) => values.resize(length, 0),
            Values::Variable { offsets, bytes } => {
                offsets.resize(length + 1, bytes.len() as i32);
                bytes.truncate(offsets[length] as usize);
            }
            Values::Fixed { width, bytes } => bytes.resize(length * *width, 0),
        }
    }

    pub fn finish(
        self,
        data_type: &DataType,
        nulls: Option<NullBuffer>,
    ) -> Result<ArrayRef, ArrowError> {
        let array: ArrayRef = match self.values {
            Values::Booleans(values) => Arc::new(BooleanArray::new(values.into(), nulls)),
            Values::Ints(values) => Arc::new(Int32Array::try_new(values.into(), nulls)?),
            Values::Longs(values) => {
                Arc::new(Int64Array::try_new(after(self.skew, values), nulls)?)
            }
            Values::Floats(values) => Arc::new(Float32Array::try_new(values.into(), nulls)?),
            Values::Doubles(values) => {
                Arc::new(Float64Array::try_new(after(self.skew, values), nulls)?)
            }
            Values::Decimals(values) => Arc::new(
                Decimal128Array::try_new(values.into(), nulls)?.with_data_type(data_type.clone()),
            ),
            Values::Variable { offsets, bytes } if *data_type == DataType::Utf8 => Arc::new(
                StringArray::try_new(OffsetBuffer::new(offsets.into()), bytes.into(), nulls)?,
            ),
            Values::Variable { offsets, bytes } => Arc::new(BinaryArray::try_new(
                OffsetBuffer::new(offsets.into()),
                bytes.into(),
                nulls,
            )?),
            Values::Fixed { width, bytes } => {
                Arc::new(FixedSizeBinaryArray::try_new(width as i32, bytes.into(), nulls)?)
            }
        };
        // Dates and times only get their type here; the numbers stay as they are.
        cast(&array, data_type)
    }
}

fn after<T: ArrowNativeType>(skew: usize, mut values: Vec<T>) -> ScalarBuffer<T> {
    // Room was reserved by a guess, and what is left of it would count as rows held in memory.
    values.shrink_to_fit();
    let length = values.len() - skew;
    ScalarBuffer::from(values).slice(skew, length)
}

fn boolean(text: &str) -> Result<bool, Why> {
    let is_any = |spellings: [&str; 2]| {
        spellings.iter().any(|spelling| spelling.eq_ignore_ascii_case(text.trim()))
    };
    match (is_any(["true", "1"]), is_any(["false", "0"])) {
        (false, false) => Err("it is neither true nor false"),
        (is_true, _) => Ok(is_true),
    }
}

fn from_base64(text: &str) -> Result<Vec<u8>, Why> {
    base64_simd::forgiving_decode_to_vec(text.as_bytes()).map_err(|_| "it is not base64")
}
