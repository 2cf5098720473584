//! What one record and one table may hold.

/// Bytes of a record, and of all that it unpacks to. Kinesis takes 10 MiB at most.
pub const MAX_RECORD_BYTES: usize = 16 << 20;
/// JSON values, or aggregated records, in one record.
pub const MAX_INNER_RECORDS: usize = 200_000;
/// Wrappings around one another, such as gzip in a KPL aggregate.
pub const MAX_WRAPPINGS: usize = 4;
/// Nested arrays and objects in a record.
pub const MAX_JSON_DEPTH: usize = 128;
/// Nested columns. Deeper values are rescued. Engines read table metadata only so deep.
pub(crate) const MAX_COLUMN_DEPTH: usize = 24;
/// Inferred fields in a table, at all depths. Further ones are rescued.
pub const MAX_FIELDS: usize = 2000;
/// Inferred fields in one nested object, so that ids used as keys leave room for other columns.
pub(crate) const MAX_NESTED_FIELDS: usize = 500;
/// Bytes of a column's name, as Glue allows.
pub(crate) const MAX_NAME_BYTES: usize = 255;
/// Values, nulls included, that the columns of one data file hold in memory.
pub const MAX_CELLS: usize = 8_000_000;
