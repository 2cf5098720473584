//! Deals an object's fields out to the columns of a struct.

use arrow_array::ArrayRef;
use arrow_schema::{ArrowError, DataType};
use foldhash::HashMap;
use iceberg::spec::NestedFieldRef;
use tidemark_ports::Result;

use super::{Column, Fitting, Place, Step, Unfit};
use crate::json::KeyPlaces;
use crate::schema::Declarations;
use crate::{Key, Kind, TimeReader, Value};

pub struct Object {
    columns: Vec<Column>,
    by_key: KeyPlaces,
    by_name: HashMap<String, usize>,
    by_lower_case: HashMap<String, usize>,
    required: Vec<usize>,
}

impl Object {
    pub fn new(fields: &[NestedFieldRef], declarations: &Declarations<'_>) -> Result<Self> {
        let columns =
            fields.iter().map(|field| Column::new(field, &declarations.field(&field.name)));
        let numbered = || fields.iter().enumerate();
        Ok(Self {
            columns: columns.collect::<Result<_>>()?,
            by_key: KeyPlaces::default(),
            by_name: numbered().map(|(index, field)| (field.name.clone(), index)).collect(),
            by_lower_case: numbered()
                .map(|(index, field)| (field.name.to_lowercase(), index))
                .collect(),
            required: numbered()
                .filter(|(_, field)| field.required)
                .map(|(index, _)| index)
                .collect(),
        })
    }

    pub fn reserve(&mut self, slots: usize) {
        self.columns.iter_mut().for_each(|column| column.reserve(slots));
    }

    #[inline(always)]
    pub fn column(&mut self, place: usize) -> &mut Column {
        &mut self.columns[place]
    }

    pub fn place_of(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).or_else(|| self.by_lower_case.get(&name.to_lowercase())).copied()
    }

    pub fn cells(&self) -> usize {
        self.columns.iter().map(|column| column.cells).sum()
    }

    /// Fails only if the whole record must.
    pub fn put(
        &mut self,
        slot: usize,
        object: Value<'_>,
        parent: Option<&Place<'_>>,
        fitting: &mut Fitting,
    ) -> Result<(), Unfit> {
        let mut unmatched = Vec::new();
        self.by_key.start(object);
        let mut fields = object.fields();
        while let Some((key, value)) =
            put_plain(&mut self.columns, &self.by_key, slot, &mut fields, &fitting.times)
        {
            let known = self.by_key.get(key);
            let name = key.text();
            let Some(index) = known.or_else(|| self.by_name.get(&*name).copied()) else {
                unmatched.push((name, value));
                continue;
            };
            if known.is_none() {
                self.by_key.set(key, index);
            }
            self.put_field(index, slot, value, &Place { parent, step: Step::Key(&name) }, fitting)?;
        }
        // These come last, so that a key spelled exactly as its column wins it.
        for (name, value) in unmatched {
            let place = Place { parent, step: Step::Key(&name) };
            if let Some(&index) = self.by_lower_case.get(&name.to_lowercase()) {
                self.put_field(index, slot, value, &place, fitting)?;
            } else if !value.is_empty() {
                fitting.has_new_field = true;
                fitting.rescue(&place, value, None);
                fitting.check_cells()?;
            }
        }
        self.check_required(slot)
    }

    pub fn check_required(&self, slot: usize) -> Result<(), Unfit> {
        match self
            .required
            .iter()
            .map(|index| &self.columns[*index])
            .find(|column| column.len() <= slot)
        {
            Some(column) => Err(column.refuse("it is required, and missing or null")),
            None => Ok(()),
        }
    }

    #[inline(never)]
    fn put_field(
        &mut self,
        index: usize,
        slot: usize,
        value: Value<'_>,
        place: &Place<'_>,
        fitting: &mut Fitting,
    ) -> Result<(), Unfit> {
        let column = &mut self.columns[index];
        let is_repeated = column.len() > slot;
        if !is_repeated {
            let rescued_before = fitting.rescued.len();
            let Err(unfit) = column.put(slot, value, place, fitting) else { return Ok(()) };
            if let Unfit::Record(_) = unfit {
                return Err(unfit);
            }
            column.resize(slot);
            fitting.rescued.truncate(rescued_before);
        }
        fitting.rescue(place, value, Some(&column.path));
        fitting.check_cells()
    }

    /// Columns that are shorter stay so, until they are finished.
    pub fn cut_back(&mut self, length: usize) {
        self.columns
            .iter_mut()
            .filter(|column| column.len() >= length)
            .for_each(|column| column.resize(length));
    }

    pub fn finish<'a>(
        self,
        length: usize,
        types: impl Iterator<Item = &'a DataType>,
    ) -> Result<Vec<ArrayRef>, ArrowError> {
        self.columns
            .into_iter()
            .zip(types)
            .map(|(column, data_type)| column.finish(length, data_type))
            .collect()
    }
}

/// Puts members while they are plain, and returns the first that is not. This loop is the hottest
/// of all, and has the registers to itself.
#[inline(never)]
fn put_plain<'a>(
    columns: &mut [Column],
    by_key: &KeyPlaces,
    slot: usize,
    fields: &mut (impl Iterator<Item = (Key<'a>, Value<'a>)> + Clone),
    times: &TimeReader,
) -> Option<(Key<'a>, Value<'a>)> {
    let (mut rest, reachable) = (fields.clone(), columns.len().min(u16::MAX.into()));
    let columns = &mut columns[..reachable];
    let other = rest.find(|&(key, value)| {
        value.kind() != Kind::Null
            && !columns
                .get_mut(by_key.get_or_beyond(key))
                .is_some_and(|it| it.put_plain(slot, value, times))
    });
    *fields = rest;
    other
}
