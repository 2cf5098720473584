//! Takes the row, and what happened to it, out of a change data capture record.

pub mod clock;
mod connect;
mod debezium;
mod dms;
mod dynamodb;
mod mongo;
mod position;
mod provenance;
mod schemaless;
mod settling;
mod source_table;

use std::collections::BTreeMap;
use std::sync::Arc;

use smallvec::SmallVec;
use tidemark_config::{ColumnType, Envelope, TableConfig};
use tidemark_lake::{POSITION, SOURCE, push_padded};

use crate::{Cause, Key, Kind, Names, NewObject, Value};
use connect::ConnectSchemas;
pub use debezium::is_unavailable;
use debezium::may_be_unavailable;
pub use provenance::Provenance;
use provenance::SourceTime;
use settling::Settling;
pub use settling::{Evidence, Settled};
pub use source_table::SourceTable;

/// The types that a source gives its columns.
pub type SourceTypes = Arc<[(String, ColumnType)]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// A row of the first full copy.
    Read,
    Insert,
    Update,
    Delete,
    Truncate,
}

impl Operation {
    fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Insert => "insert",
            Self::Update => "update",
            Self::Delete => "delete",
            Self::Truncate => "truncate",
        }
    }
}

pub struct Opened {
    pub provenance: Provenance,
    /// The row's columns. Add it to the documents that hold the record.
    pub row: NewObject,
    /// The same for the row before an update, if the source says.
    pub before: Option<NewObject>,
    pub position: Option<String>,
    /// Only from a source in which a statement can shift keys.
    pub transaction: Option<String>,
    /// With the position, it tells the change from every other.
    pub serial: Option<u64>,
    pub types: Option<SourceTypes>,
    /// The columns that are null because their values could not be read, and why.
    pub doubts: Vec<(String, Cause)>,
}

struct Origin {
    source: SourceTable,
    time: Option<SourceTime>,
    /// Whether a field of an image is the connector's, and no column.
    is_added: Option<fn(&str) -> bool>,
}

/// Opens one batch's records.
#[derive(Default)]
pub struct Opener {
    schemas: ConnectSchemas,
    last_source: SourceTable,
    pub settling: Settling,
    /// For text that is made of each event, only to be hashed.
    pub scratch: Vec<u8>,
    /// What its user should know of the records, each with an entry that it applies to.
    pub caveats: BTreeMap<&'static str, String>,
}

/// The envelope that a record plainly has.
pub fn envelope_of(record: Value<'_>) -> Option<Envelope> {
    let debezium = debezium::is_change_event(record).then_some(Envelope::Debezium);
    let dms = || dms::is_record(record).then_some(Envelope::Dms);
    debezium.or_else(dms).or_else(|| dynamodb::is_record(record).then_some(Envelope::DynamoDb))
}

impl Opener {
    pub fn new(settled: Arc<Settled>) -> Self {
        Self { settling: Settling::new(settled), ..Self::default() }
    }

    /// Gives nothing for a record that changes no row, such as a heartbeat.
    pub fn open(
        &mut self,
        envelope: Envelope,
        record: Value<'_>,
        entry: &TableConfig,
    ) -> Result<SmallVec<[Opened; 1]>, Cause> {
        let only = match envelope {
            Envelope::Debezium => self.open_debezium(record, entry)?,
            Envelope::Dms => dms::open(record, &mut self.last_source)?,
            Envelope::DynamoDb => return Ok(dynamodb::open(record, &mut self.last_source)?.into()),
        };
        Ok(only.map_or_else(SmallVec::new, |opened| [opened].into()))
    }
}

/// Adds one of an image's members to its row, as its column reads it.
trait AddColumn: FnMut(&mut NewObject, Key<'_>, Value<'_>) -> Result<(), Cause> {}

impl<F: FnMut(&mut NewObject, Key<'_>, Value<'_>) -> Result<(), Cause>> AddColumn for F {}

impl Origin {
    fn new(source: SourceTable, time: Option<SourceTime>) -> Self {
        Self { source, time, is_added: None }
    }

    /// Takes the row and, for an update, the row before.
    fn open(
        self,
        operation: Operation,
        images: [Option<Value<'_>>; 2],
        write: impl AddColumn,
    ) -> Result<Opened, Cause> {
        self.open_keeping((Names::ALL, |_, _| false), operation, images, write)
    }

    /// The same, where plain members need no writing. Any member is plain that has none of the
    /// names, unless it is an array or may be a placeholder.
    fn open_keeping(
        self,
        plain: (Names, impl Fn(Key<'_>, Value<'_>) -> bool),
        operation: Operation,
        [image, before]: [Option<Value<'_>>; 2],
        mut write: impl AddColumn,
    ) -> Result<Opened, Cause> {
        let row = self.row(operation, image, &plain, &mut write)?;
        let before = before.filter(|_| operation == Operation::Update);
        let before = before.map(|row| self.row(Operation::Delete, Some(row), &plain, &mut write));
        Ok(Opened {
            provenance: Provenance { source: self.source, operation, time: self.time },
            row,
            before: before.transpose()?,
            position: None,
            transaction: None,
            serial: None,
            types: None,
            doubts: Vec::new(),
        })
    }

    /// The image's columns. A truncation has no image.
    fn row(
        &self,
        operation: Operation,
        image: Option<Value<'_>>,
        (others, is_plain): &(Names, impl Fn(Key<'_>, Value<'_>) -> bool),
        write: &mut impl AddColumn,
    ) -> Result<NewObject, Cause> {
        if operation != Operation::Truncate && image.is_none_or(|row| row.kind() != Kind::Object) {
            return Err(Cause::new("the change event holds no row"));
        }
        let (mut row, ours) = (NewObject::from_members_of(image), [SOURCE, POSITION]);
        let names = Names::of(ours);
        let watched = if self.is_added.is_some() { Names::ALL } else { names.and(*others) };
        let mut members = image.map(|image| image.fields_among_or(watched, may_be_unavailable));
        while let Some((key, value)) = members.as_mut().and_then(Iterator::next) {
            if names.may_have(key) && ours.iter().any(|it| it.eq_ignore_ascii_case(&key.text())) {
                return Err(Cause::new(format!(
                    "the source has a column {}, a name that Tidemark keeps for itself",
                    key.text()
                )));
            } else if self.is_added.is_some_and(|is_added| is_added(&key.text())) {
                row.leave_out(value);
            } else if !is_plain(key, value) {
                row.leave_out(value);
                write(&mut row, key, value)?;
            }
        }
        row.keep_rest();
        Ok(row)
    }
}

#[inline]
fn whole(value: Option<Value<'_>>) -> Option<u64> {
    value?.text().parse().ok()
}

/// Numbers of a fixed width, so that text compares as they do.
fn position_text(parts: &[u64]) -> String {
    let mut text = String::with_capacity(96);
    for part in parts {
        if !text.is_empty() {
            text.push('.');
        }
        push_padded(&mut text, *part, 20);
    }
    text
}

fn unknown_operation(name: &str) -> Cause {
    Cause::new("the change event has an unknown operation").with_detail(name)
}

fn write_all<T>(
    out: &mut String,
    [open, close]: [char; 2],
    items: impl Iterator<Item = T>,
    mut write: impl FnMut(&mut String, T) -> Option<()>,
) -> Option<()> {
    out.push(open);
    for (index, item) in items.enumerate() {
        out.extend((index > 0).then_some(','));
        write(out, item)?;
    }
    out.push(close);
    Some(())
}
