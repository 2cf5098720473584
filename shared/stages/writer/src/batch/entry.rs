//! What one `[[table]]` entry makes of one record: transform, redact, route, and read the time.

use std::fmt::Write;

use jiff::Timestamp;
use tidemark_config::{FieldPath, NamePart, TableConfig};
use tidemark_jq::steps::Step;
use tidemark_jq::{Arrival, Failure, FailureKind};
use tidemark_lake::{ARRIVED_AT, POSITION, SOURCE};
use tidemark_ports::Result;
use tidemark_records::{
    Cause, DocumentId, Documents, Kind, Opener, Operation, Redactor, Secret, SourceTable,
    TimeReader, Value, run_steps,
};

use super::change::Shaped;
use super::event::{reads_source, uses_source, with_envelope_columns};

const MAX_ROUTING_VALUE_BYTES: usize = 255;

pub struct Entry {
    pub config: TableConfig,
    pub name: String,
    redactor: Option<Redactor>,
    times: TimeReader,
    /// `None` if rows go by their arrival.
    pub time_field: Option<FieldPath>,
    /// The entry as it is for each source table in its `keys`.
    by_source: Vec<Entry>,
    /// What is wrong with one source table's key must not stop the others.
    pub serves_many_sources: bool,
    /// Its version is an envelope's position.
    pub(super) has_position: bool,
    /// Its rows keep the field that an envelope adds.
    pub(super) stores_source: bool,
    /// Something looks at that field on their way.
    pub(super) reads_source: bool,
}

pub struct Refusal {
    pub cause: Cause,
    /// The transform ran until a limit stopped it.
    pub was_slow: bool,
}

impl From<Cause> for Refusal {
    fn from(cause: Cause) -> Self {
        Self { cause, was_slow: false }
    }
}

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        Self::of("the transform", failure)
    }
}

impl Refusal {
    pub fn of(program: &str, failure: Failure) -> Self {
        let was_slow = !matches!(failure.kind(), FailureKind::Program | FailureKind::NotJson);
        // Only a limit's text is sure to quote nothing of the record.
        let cause = match was_slow {
            true => Cause::new(format!("{program} was stopped: {failure}")),
            false => Cause::new(format!("{program} failed")).with_detail(failure),
        };
        Self { cause, was_slow }
    }
}

impl Entry {
    pub fn new(config: &TableConfig, secret: &Secret) -> Result<Self> {
        let for_key = |key| {
            Ok(Self { serves_many_sources: true, ..Self::new(&config.with_key(key), secret)? })
        };
        let implied = with_envelope_columns(config.clone());
        Ok(Self {
            has_position: implied.version.as_ref().is_some_and(|field| field.is(&[POSITION])),
            stores_source: uses_source(&implied),
            reads_source: reads_source(&implied),
            by_source: config.keys.iter().map(|(_, key)| for_key(key)).collect::<Result<_>>()?,
            serves_many_sources: config.envelope.is_some()
                && (config.name.fixed().is_none() || !config.keys.is_empty()),
            name: config.name.to_string(),
            redactor: Redactor::new(config, secret)?,
            times: TimeReader::new(config),
            time_field: config.event_time.clone().filter(|field| !field.is(&[ARRIVED_AT])),
            config: implied,
        })
    }

    pub fn for_source(&self, source: &SourceTable) -> &Self {
        if self.by_source.is_empty() {
            return self;
        }
        self.config.place_in_keys(source.parts()).map_or(self, |place| &self.by_source[place])
    }

    pub fn keeps_records_as_they_are(&self) -> bool {
        self.config.transform.is_none()
            && self.config.envelope.is_none()
            && self.config.identifying_fields().is_empty()
            && self.redactor.is_none()
    }

    /// At most how many objects of about a record's size it puts on the tape for that record.
    pub fn copies_per_record(&self) -> usize {
        let TableConfig { transform, envelope, .. } = &self.config;
        2 * usize::from(envelope.is_some())
            + usize::from(transform.is_some())
            + usize::from(self.redactor.is_some())
    }

    /// Its transform's steps, if they see records as they come.
    pub fn steps_for_records(&self) -> Option<&[Step]> {
        self.config.transform.as_ref().filter(|_| self.config.envelope.is_none())?.steps()
    }

    /// Sets `rows` to what a record becomes: none, one or more. Those that are `examined` for erased
    /// values get all that their envelope says.
    #[inline]
    pub fn shape(
        &self,
        documents: &mut Documents,
        opener: &mut Opener,
        (record, arrival): (DocumentId, Arrival<'_>),
        examined: bool,
        rows: &mut Vec<Shaped>,
    ) -> Result<(), Refusal> {
        rows.clear();
        if let Some(envelope) = self.config.envelope {
            let mut events = opener.open(envelope, documents.get(record), &self.config)?;
            return events.iter_mut().try_for_each(|opened| {
                let entry = self.for_source(&opened.provenance.source);
                entry.shape_event(documents, opener, (opened, record, arrival), examined, rows)
            });
        }
        self.transform(documents, record, arrival, |row| rows.push(Shaped::plain(row)))?;
        for row in rows {
            self.check_is_object(documents.get(row.whole))?;
            *row = match self.config.identifying_fields() {
                [] => Shaped::plain(self.redact(documents, row.whole)?),
                _ => self.shape_change(documents, row.whole, arrival)?,
            };
        }
        Ok(())
    }

    #[inline]
    pub(super) fn transform(
        &self,
        documents: &mut Documents,
        record: DocumentId,
        arrival: Arrival<'_>,
        mut add: impl FnMut(DocumentId),
    ) -> Result<(), Refusal> {
        match &self.config.transform {
            None => add(record),
            Some(program)
                if let Some(steps) = program.steps()
                    && let Some(output) = run_steps(steps, documents, record, arrival) =>
            {
                output.into_iter().for_each(add)
            }
            Some(program) => {
                for output in program.run_on(documents.get(record).json().as_bytes(), arrival)? {
                    add(documents.parse_one(&output)?);
                }
            }
        }
        Ok(())
    }

    pub(super) fn redact(
        &self,
        documents: &mut Documents,
        row: DocumentId,
    ) -> Result<DocumentId, Cause> {
        match &self.redactor {
            Some(redactor) => redactor.redact(documents, row),
            None => Ok(row),
        }
    }

    pub(super) fn check_is_object(&self, row: Value<'_>) -> Result<(), Cause> {
        Err(Cause::new(match row.kind() {
            Kind::Object => return Ok(()),
            _ if self.config.transform.is_some() => {
                "the transform gave a value that is not an object"
            }
            Kind::Array => {
                "the record is an array, not an object; transform = '.[]' makes a row of each item"
            }
            _ => "the record is not a JSON object",
        }))
    }

    /// Whether all its rows have the same route.
    pub fn has_one_route(&self) -> bool {
        self.config.name.fixed().is_some() && self.config.envelope.is_none()
    }

    /// Sets `route` to the table's name with the row's values in it, as they are.
    pub fn route(
        &self,
        documents: &Documents,
        row: &Shaped,
        route: &mut String,
    ) -> Result<(), Cause> {
        route.clear();
        for part in self.config.name.parts() {
            match part {
                NamePart::Text(text) => route.push_str(text),
                NamePart::Field(field) => {
                    let unusable =
                        |why| Cause::new(format!("\"{field}\" names the table, but {why}"));
                    let text = match row.unshown_part(field) {
                        Some(part) => part.into(),
                        None => match row.naming(documents, field) {
                            None => return Err(unusable("it is missing or null")),
                            Some(value) if matches!(value.kind(), Kind::Object | Kind::Array) => {
                                return Err(unusable("it is an object or an array"));
                            }
                            Some(value) => value.text(),
                        },
                    };
                    if !(1..=MAX_ROUTING_VALUE_BYTES).contains(&text.len()) {
                        return Err(unusable("it is empty, or longer than 255 bytes"));
                    }
                    // A value's dot must not pass for the one after the namespace.
                    text.chars().for_each(|character| match character {
                        '.' | '%' => _ = write!(route, "%{:02X}", u32::from(character)),
                        _ => route.push(character),
                    });
                }
            }
        }
        Ok(())
    }

    /// For a dead letter. A transform or an envelope may give a row another time than its record's.
    pub fn event_time_as_sent(
        &self,
        documents: &Documents,
        record: DocumentId,
        arrived_at: Timestamp,
    ) -> Option<i64> {
        let is_as_sent = self.config.transform.is_none() && self.config.envelope.is_none();
        let time = self.event_time(documents, &Shaped::plain(record), arrived_at).ok()?;
        time.filter(|_| is_as_sent)
    }

    /// In microseconds since the epoch. A delete need have none.
    #[inline]
    pub fn event_time(
        &self,
        documents: &Documents,
        row: &Shaped,
        arrived_at: Timestamp,
    ) -> Result<Option<i64>, Cause> {
        let Some(field) = &self.time_field else { return Ok(Some(arrived_at.as_microsecond())) };
        let value = match row.time(documents, field) {
            Some(value) => value,
            None if row.is_removal() => return Ok(None),
            // An export does not say when its rows were written.
            None if field.is_within(&[SOURCE])
                && row.origin().is_some_and(|it| it.provenance.operation == Operation::Read) =>
            {
                return Ok(None);
            }
            None => {
                return Err(Cause::new(format!("the event time \"{field}\" is missing or null")));
            }
        };
        match self.times.instant_of(value) {
            Ok(instant) => Ok(Some(instant.micros().0)),
            Err(why) => {
                Err(Cause::new(format!("the event time \"{field}\" cannot be read: {why}")))
            }
        }
    }
}
