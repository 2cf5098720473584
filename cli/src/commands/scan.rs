use std::process::ExitCode;

use clap::Args;
use futures::TryStreamExt;
use jiff::Timestamp;
use tidemark_lake::{as_of, write_json_row};
use tidemark_ports::{Result, TableName};

use super::as_of::{not_complete_yet, parse_time};
use crate::output::print;
use crate::setup::Setup;

const PRINT_EVERY_BYTES: usize = 1 << 16;

#[derive(Args)]
pub struct Arguments {
    table: TableName,
    /// Read the earliest snapshot that is complete up to this time
    #[arg(long, value_name = "TIME", value_parser = parse_time, conflicts_with = "snapshot")]
    as_of: Option<Timestamp>,
    /// Read this snapshot
    #[arg(long, value_name = "ID", allow_negative_numbers = true)]
    snapshot: Option<i64>,
}

pub async fn run(setup: &Setup, arguments: Arguments) -> Result<ExitCode> {
    let lake = setup.lake().await?;
    let table = lake.require_table(&arguments.table).await?;
    let chosen = match arguments.as_of {
        None => arguments.snapshot,
        Some(time) => match as_of(&table.history(), time) {
            Some(snapshot) => Some(snapshot.id),
            None => return Ok(not_complete_yet(table.name(), Some(&table), time)),
        },
    };
    let Some(snapshot_id) = chosen.or(table.metadata().current_snapshot_id()) else {
        return Ok(ExitCode::SUCCESS);
    };
    // As in other engines, an earlier snapshot comes with the columns that it had.
    let then =
        chosen.and_then(|id| table.metadata().snapshot_by_id(id)?.schema(table.metadata()).ok());
    let schema = then.as_ref().unwrap_or(table.schema());

    let mut lines = Vec::new();
    for file in table.scan(&lake, snapshot_id).await? {
        let mut batches = file.read(&lake, schema)?;
        while let Some(batch) = batches.try_next().await? {
            for row in 0..batch.num_rows() {
                write_json_row(&mut lines, &batch, row, schema)?;
                lines.push(b'\n');
                if lines.len() > PRINT_EVERY_BYTES {
                    print(&std::mem::take(&mut lines))?;
                }
            }
        }
    }
    print(&lines)?;
    Ok(ExitCode::SUCCESS)
}
