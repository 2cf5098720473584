//! A call's own process: keeps it within the lake, and hands it to its command.

use std::io;
use std::process::ExitCode;

use clap::{Args, Command};
use serde_json::json;
use tidemark_config::FieldPath;
use tidemark_ports::{Context, Error, Result, TableName, rfc3339};
use tidemark_sql::Query;

use super::limits::Limits;
use super::tools::{Call, Describe, IsComplete, Search, Sql};
use crate::commands::{as_of, describe, search, sql, status, tables};
use crate::output::print_json;
use crate::scope::Scope;
use crate::setup::Setup;

pub async fn answer(setup: &Setup, limits: Limits) -> Result<ExitCode> {
    let mut line = String::new();
    io::stdin().read_line(&mut line).context("reading the call")?;
    let call = serde_json::from_str(&line).context("reading the call")?;
    std::thread::spawn(end_with_server);
    setup.require_existing_lake()?;

    match call {
        Call::ListTables(_) => tables::run(setup, Scope::Routed).await?,
        Call::ListIndexes(_) => list_indexes(setup).await?,
        Call::Status(_) => return status::run(setup, Scope::Routed, parse([], [])?).await,
        Call::DescribeTable(Describe { table }) => {
            admit(setup, &table).await?;
            describe::run(setup, parse([], [table.into()])?).await?;
        }
        Call::IsComplete(IsComplete { table, time }) => {
            admit(setup, &table).await?;
            let time = as_of::parse_time(&time)
                .map_err(|why| Error::config(format!("{time:?} is not a time: {why}")))?;
            return as_of::run(setup, parse([], [table.into(), rfc3339(time)])?).await;
        }
        Call::Sql(Sql { query, as_of }) => {
            for table in Query::parse(&query)?.tables() {
                if table.catalog.is_some() {
                    return Err(not_in_lake(table));
                }
                admit(setup, &table.name).await?;
            }
            let memory = format!("--memory-mb={}", limits.memory_mb / 2);
            let flags = as_of.map(|time| format!("--as-of={time}")).into_iter().chain([memory]);
            return sql::run(setup, parse(flags, [query])?).await;
        }
        Call::Search(Search { index, query, mode, limit, filters }) => {
            let flags = (filters.into_iter().flatten().map(|filter| format!("--filter={filter}")))
                .chain(mode.map(|mode| format!("--mode={mode}")))
                .chain(limit.map(|limit| format!("--limit={limit}")));
            // To the command, "-" alone is standard input.
            let query = if query == "-" { "- ".to_owned() } else { query };
            search::run(setup, parse(flags, [index, query])?).await?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// A server that is killed can no longer hold this process to its limits.
fn end_with_server() {
    let _ = io::copy(&mut io::stdin(), &mut io::sink());
    std::process::exit(1);
}

/// The catalog may hold other tables than the lake's, as Glue does.
async fn admit(setup: &Setup, name: &TableName) -> Result<()> {
    let is_ours = Scope::Routed.has(setup, &setup.config()?, &setup.lake().await?, name).await?;
    if is_ours { Ok(()) } else { Err(not_in_lake(name)) }
}

fn not_in_lake(table: impl std::fmt::Display) -> Error {
    Error::config(format!("{table} is not a table of this lake; list_tables gives those that are"))
}

async fn list_indexes(setup: &Setup) -> Result<()> {
    let names = |paths: &[FieldPath]| Vec::from_iter(paths.iter().map(FieldPath::to_string));
    setup.config_in_force().await?.indexes.iter().try_for_each(|index| {
        let (text, fields) = (names(&index.text), names(&index.fields));
        print_json(
            &json!({ "name": index.name, "table": index.table, "text": text, "fields": fields }),
        )
    })
}

/// A command's arguments, checked as on its command line. No value can pass for a flag.
fn parse<Arguments: Args>(
    flags: impl IntoIterator<Item = String>,
    values: impl IntoIterator<Item = String>,
) -> Result<Arguments> {
    let words = flags.into_iter().chain(["--".to_owned()]).chain(values);
    let command = Arguments::augment_args(Command::new("tool").no_binary_name(true));
    let parsed = command.try_get_matches_from(words);
    parsed.and_then(|matches| Arguments::from_arg_matches(&matches)).map_err(|error| {
        // Advice on the command line follows the first paragraph.
        let text = error.to_string();
        Error::config(text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: "))
    })
}
