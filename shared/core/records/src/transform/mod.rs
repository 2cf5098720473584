//! Runs a jq program's steps on a parsed record, and leaves the fields that they do not touch in place.
//!
//! `None` always means that the steps give up, and the interpreter must run the program.

mod evaluate;
mod gates;
mod spelling;

use smallvec::SmallVec;
use tidemark_jq::steps::{Expression, MAX_RECORD_BYTES, Step};
use tidemark_jq::{Arrival, push_string};

pub use gates::Gates;
pub(crate) use spelling::separate;

use crate::{DocumentId, Documents, Key, Kind, NewObject, Value};
use evaluate::{Datum, View};

/// For the values in between, and again for the new members of the output.
const MAX_MADE_BYTES: usize = 4 * MAX_RECORD_BYTES;

/// The program's output, or `Some(None)` if it has none.
pub fn run_steps(
    steps: &[Step],
    documents: &mut Documents,
    record: DocumentId,
    arrival: Arrival<'_>,
) -> Option<Option<DocumentId>> {
    let mut run = Run::new(documents, record, arrival)?;
    if run.take_all(steps)? { run.finish().map(Some) } else { Some(None) }
}

/// For an expression that gives true, false or null.
pub fn holds_for(
    condition: &Expression,
    documents: &mut Documents,
    record: DocumentId,
    arrival: Arrival<'_>,
) -> Option<bool> {
    let mut run = Run::new(documents, record, arrival)?;
    let answer = run.evaluate(condition)?;
    match run.view(&answer)? {
        View::Boolean(holds) => Some(holds),
        View::Null => Some(false),
        _ => None,
    }
}

/// An object as the steps so far have left it: `base`, with `changes`.
struct Run<'a> {
    documents: &'a mut Documents,
    arrival: Arrival<'a>,
    base: Option<DocumentId>,
    changes: SmallVec<[Change<'a>; 4]>,
    bytes_at_start: usize,
    /// A deletion has met a null. Assigning that null makes no field, unlike any other.
    has_untouched_null: bool,
}

struct Change<'a> {
    name: &'a str,
    /// The member of the base whose place it has. Without one, it goes to the end.
    replaces: Option<DocumentId>,
    /// `None` if it is deleted.
    value: Option<Datum<'a>>,
}

impl<'a> Run<'a> {
    #[inline(always)]
    fn new(documents: &'a mut Documents, record: DocumentId, arrival: Arrival<'a>) -> Option<Self> {
        let (object, bytes_at_start) = (documents.get(record), documents.text_bytes());
        // jq keeps the last value of a repeated key, and steps would find the first.
        let is_suited = object.kind() == Kind::Object
            && !object.may_repeat_a_key()
            && object.bytes() <= MAX_RECORD_BYTES;
        is_suited.then(|| Self {
            documents,
            arrival,
            base: Some(record),
            changes: SmallVec::new(),
            bytes_at_start,
            has_untouched_null: false,
        })
    }

    /// False if the object is filtered out.
    fn take_all(&mut self, steps: &'a [Step]) -> Option<bool> {
        for step in steps {
            match step {
                Step::Select(condition) if self.is_true(condition)? => {}
                Step::Select(_) => return Some(false),
                Step::If(condition, then, otherwise) => {
                    let branch = if self.is_true(condition)? { then } else { otherwise };
                    if !self.take_all(branch)? {
                        return Some(false);
                    }
                }
                Step::Set(path, value) => {
                    let value = self.evaluate(value)?;
                    if self.has_untouched_null && self.kind(&value) == Kind::Null {
                        return None;
                    }
                    self.change_at(path, Some(value))?;
                }
                Step::Delete(path) => self.change_at(path, None)?,
                Step::Merge(fields) | Step::Build(fields) => {
                    let values = fields.iter().map(|(_, value)| self.evaluate(value));
                    let values = values.collect::<Option<Vec<_>>>()?;
                    if let Step::Build(_) = step {
                        self.start_from(None);
                    }
                    for ((name, _), value) in fields.iter().zip(values) {
                        self.change(name, Some(value));
                    }
                }
                Step::Enter(path) => match self.field_at(path)? {
                    Datum::Stored(inner) if self.documents.get(inner).kind() == Kind::Object => {
                        self.start_from(Some(inner))
                    }
                    _ => return None,
                },
            }
        }
        Some(true)
    }

    fn start_from(&mut self, base: Option<DocumentId>) {
        self.base = base;
        self.changes.clear();
    }

    /// `None` if the object has no such key.
    #[inline(always)]
    fn field(&self, name: &str) -> Option<Datum<'a>> {
        match self.changes.iter().rfind(|change| change.name == name) {
            Some(change) => change.value.clone(),
            None => self.in_base(name).map(Datum::Stored),
        }
    }

    fn in_base(&self, name: &str) -> Option<DocumentId> {
        self.documents.get(self.base?).member(name).map(Value::id)
    }

    fn change(&mut self, name: &'a str, value: Option<Datum<'a>>) {
        let replaces = match self.changes.iter_mut().rfind(|change| change.name == name) {
            Some(change) if change.value.is_some() => return change.value = value,
            Some(_) => None,
            None => self.in_base(name),
        };
        self.changes.push(Change { name, replaces, value });
    }

    fn change_at(&mut self, path: &'a [String], value: Option<Datum<'a>>) -> Option<()> {
        let (name, below) = path.split_first()?;
        if below.is_empty() {
            self.change(name, value);
            return Some(());
        }
        let old = match self.field(name) {
            None if value.is_none() => return Some(()),
            None => None,
            Some(Datum::Stored(old)) => Some(self.documents.get(old)),
            Some(_) => return None,
        };
        let new = value.map(|value| {
            let mut json = String::new();
            self.write(&mut json, &value);
            json
        });
        let (mut json, mut has_met_null) = (String::new(), false);
        spelling::write_changed(&mut json, old, below, new.as_deref(), &mut has_met_null)?;
        self.has_untouched_null |= has_met_null;
        let changed = self.store(json.as_bytes())?;
        self.change(name, Some(changed));
        Some(())
    }

    fn store(&mut self, json: &[u8]) -> Option<Datum<'a>> {
        if self.documents.text_bytes() + json.len() > self.bytes_at_start + MAX_MADE_BYTES {
            return None;
        }
        self.documents.parse_one(json).ok().map(Datum::Stored)
    }

    fn finish(&mut self) -> Option<DocumentId> {
        self.changes.sort_by_key(|change| change.replaces);
        let base = self.base.map(|base| self.documents.get(base));
        let is_normal = base.is_none_or(Value::has_normal_members);
        if self.changes.is_empty() && is_normal && self.base.is_some() {
            return self.base;
        }
        let mut object = NewObject::from_members_of(base);
        let write = |object: &mut NewObject, name: &str, value: &Datum<'_>| {
            let json = object.member();
            push_string(json, name);
            json.push(':');
            self.write(json, value);
        };
        let mut respelled = Vec::new();
        if !is_normal {
            let is_abnormal =
                |(key, it): &(Key<'_>, Value<'_>)| !it.is_normal() || key.json().contains('\\');
            respelled.extend(base.into_iter().flat_map(Value::fields).filter(is_abnormal));
        }
        let mut respelled = respelled.into_iter().peekable();
        let mut respell_before = |object: &mut NewObject, place: Option<DocumentId>| {
            while let Some((key, member)) =
                respelled.next_if(|(_, it)| place.is_none_or(|place| it.id() <= place))
            {
                if Some(member.id()) != place {
                    object.leave_out(member);
                    write(object, &key.text(), &Datum::Stored(member.id()));
                }
            }
        };
        for change in &self.changes {
            let Some(place) = change.replaces else { continue };
            respell_before(&mut object, Some(place));
            object.leave_out(self.documents.get(place));
            change.value.iter().for_each(|value| write(&mut object, change.name, value));
        }
        respell_before(&mut object, None);
        object.keep_rest();
        for change in self.changes.iter().filter(|change| change.replaces.is_none()) {
            change.value.iter().for_each(|value| write(&mut object, change.name, value));
        }
        (object.written_bytes() <= MAX_MADE_BYTES).then(|| self.documents.add(&object).ok())?
    }
}
