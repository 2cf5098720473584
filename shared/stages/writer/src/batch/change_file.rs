use arrow_array::RecordBatch;
use bytes::Bytes;
use tidemark_lake::{Lake, Table, encode_rows};
use tidemark_ports::Result;
use tidemark_receipts::{ChangeFile, keyed_folder};

pub fn encode_changes(
    lake: &Lake,
    table: &Table,
    batches: &[RecordBatch],
) -> Result<(ChangeFile, Bytes)> {
    let content = encode_rows(batches)?;
    let file = ChangeFile {
        url: format!("{}{}.parquet", keyed_folder(lake, table.name()), lake.clock().new_id()),
        rows: batches.iter().map(|batch| batch.num_rows() as u64).sum(),
        bytes: content.len() as u64,
        schema_id: table.metadata().current_schema_id(),
    };
    Ok((file, content))
}
