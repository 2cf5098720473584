//! The `tidemark` command. It runs the handlers that Lambda runs, on a folder or on AWS.

// What only the parts that are left out would use.
#![cfg_attr(
    not(all(
        feature = "aws",
        feature = "load",
        feature = "mcp",
        feature = "search",
        feature = "sql"
    )),
    allow(dead_code)
)]

#[cfg(feature = "aws")]
mod aws;
mod caveats;
mod commands;
mod config_file;
mod drift;
mod followers;
mod indexes;
mod inputs;
mod logging;
mod output;
mod pipeline;
mod progress;
mod proposal;
mod rows;
mod rules;
mod scope;
mod search_ports;
mod setup;
mod table_flags;
mod text;
mod thread;
#[cfg(feature = "sql")]
mod views;
#[cfg(not(all(
    feature = "aws",
    feature = "load",
    feature = "mcp",
    feature = "search",
    feature = "sql"
)))]
mod without;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use tidemark_ports::{ErrorKind, Result};

use commands::{
    accept_loss, alter, as_of, changes, check, completions, dead_letters, describe, drain,
    drop_table, erase, index, ingest, init, invoke, maintain, rebuild, rollback, scan, search,
    snapshots, status, tables, try_records,
};
use scope::Scope;
use setup::Setup;
#[cfg(not(feature = "aws"))]
use without::aws;
#[cfg(not(feature = "sql"))]
use without::views;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Turns a Kinesis stream, or files of JSON Lines, into Iceberg tables and a search index
#[derive(Parser)]
#[command(name = "tidemark", version, after_help = EXIT_CODES)]
struct Cli {
    #[command(flatten)]
    setup: Setup,
    #[command(subcommand)]
    command: Command,
}

const EXIT_CODES: &str =
    "Exit codes: 0 success, 1 failure, 2 a bad command or config, 3 not complete yet";

#[derive(Subcommand)]
enum Command {
    /// Write a commented config from sample records
    Init(init::Arguments),
    /// Show what the config makes of each record of a file, and write nothing
    Try(try_records::Arguments),
    /// Write files of JSON Lines to their tables and indexes, each line once
    Ingest(ingest::Arguments),
    /// Write a Kinesis stream to its tables and indexes, until caught up
    Drain(drain::Arguments),
    /// Write text, Markdown, HTML, PDF and Office files to a document table
    #[cfg(feature = "load")]
    Load(commands::load::Arguments),
    #[cfg(not(feature = "load"))]
    #[command(hide = true)]
    Load(without::Arguments),
    /// Put each line of some files into a Kinesis stream
    #[cfg(feature = "aws")]
    Send(commands::send::Arguments),
    #[cfg(not(feature = "aws"))]
    #[command(hide = true)]
    Send(without::Arguments),
    /// Run one function on one Lambda event
    Invoke(invoke::Arguments),
    /// List the tables
    Tables,
    /// Show a table's columns, partitioning and drift
    Describe(describe::Arguments),
    /// List a table's snapshots, oldest first
    Snapshots(snapshots::Arguments),
    /// Print the id of the earliest snapshot that is complete up to a time
    AsOf(as_of::Arguments),
    /// Print a table's rows as JSON Lines
    Scan(scan::Arguments),
    /// Run a SQL query over the tables
    #[cfg(feature = "sql")]
    Sql(commands::sql::Arguments),
    #[cfg(not(feature = "sql"))]
    #[command(hide = true)]
    Sql(without::Arguments),
    /// Print the rows that were added to a table, and removed from it, since a snapshot
    Changes(changes::Arguments),
    /// Print an index's best chunks for a query
    Search(search::Arguments),
    /// Give an agent read-only tools: a Model Context Protocol server on standard input and output
    #[cfg(feature = "mcp")]
    Mcp(commands::mcp::Arguments),
    #[cfg(not(feature = "mcp"))]
    #[command(hide = true)]
    Mcp(without::Arguments),
    /// Sync, rebuild, verify or drop a search index
    #[command(subcommand)]
    Index(index::Action),
    /// Show lag, backlog, drift, dead letters and the health of files
    Status(status::Arguments),
    /// Try the config and each service, and name any missing permission
    Check(check::Arguments),
    /// Show, mend, replay or dismiss the records that could not be used
    #[command(subcommand)]
    DeadLetters(dead_letters::Action),
    /// Change a table's columns, drop its tag, or retire its stream
    Alter(alter::Arguments),
    /// Compact files, expire snapshots, and remove the files that nothing needs
    Maintain(maintain::Arguments),
    /// Make an earlier snapshot a table's current one
    Rollback(rollback::Arguments),
    /// Read a stream again, and replace the rows that a table made of it
    Rebuild(rebuild::Arguments),
    /// Remove the rows that have a value from the whole lake, with their history
    Erase(erase::Arguments),
    /// Remove a table with its files
    Drop(drop_table::Arguments),
    /// Let a table that a loss has stopped go on without what it lost
    AcceptLoss(accept_loss::Arguments),
    /// Print a shell's completion script
    Completions(completions::Arguments),
}

#[tokio::main]
async fn main() -> ExitCode {
    let Cli { setup, command } = Cli::parse();
    logging::init();
    run(&setup, command).await.unwrap_or_else(|error| {
        tracing::error!("{error}");
        ExitCode::from(if error.kind() == ErrorKind::Config { 2 } else { 1 })
    })
}

async fn run(setup: &Setup, command: Command) -> Result<ExitCode> {
    match command {
        Command::Init(arguments) => init::run(setup, &arguments).await?,
        Command::Try(arguments) => try_records::run(setup, arguments).await?,
        Command::Ingest(arguments) => ingest::run(setup, arguments).await?,
        Command::Drain(arguments) => drain::run(setup, arguments).await?,
        #[cfg(not(feature = "load"))]
        Command::Load(_) => return Err(without::lacks("load", "`load`")),
        #[cfg(feature = "load")]
        Command::Load(arguments) => commands::load::run(setup, arguments).await?,
        #[cfg(not(feature = "aws"))]
        Command::Send(_) => return Err(without::lacks("aws", "`send`")),
        #[cfg(feature = "aws")]
        Command::Send(arguments) => commands::send::run(setup, arguments).await?,
        Command::Invoke(arguments) => invoke::run(setup, arguments).await?,
        Command::Tables => tables::run(setup, Scope::Matching).await?,
        Command::Describe(arguments) => describe::run(setup, arguments).await?,
        Command::Snapshots(arguments) => snapshots::run(setup, arguments).await?,
        Command::AsOf(arguments) => return as_of::run(setup, arguments).await,
        Command::Scan(arguments) => return scan::run(setup, arguments).await,
        #[cfg(not(feature = "sql"))]
        Command::Sql(_) => return Err(without::lacks("sql", "`sql`")),
        #[cfg(feature = "sql")]
        Command::Sql(arguments) => return commands::sql::run(setup, arguments).await,
        Command::Changes(arguments) => changes::run(setup, arguments).await?,
        Command::Search(arguments) => search::run(setup, arguments).await?,
        #[cfg(not(feature = "mcp"))]
        Command::Mcp(_) => return Err(without::lacks("mcp", "`mcp`")),
        #[cfg(feature = "mcp")]
        Command::Mcp(arguments) => return commands::mcp::run(setup, arguments).await,
        Command::Index(action) => return index::run(setup, action).await,
        Command::Status(arguments) => return status::run(setup, Scope::Matching, arguments).await,
        Command::Check(arguments) => return check::run(setup, arguments).await,
        Command::DeadLetters(action) => dead_letters::run(setup, action).await?,
        Command::Alter(arguments) => alter::run(setup, arguments).await?,
        Command::Maintain(arguments) => maintain::run(setup, arguments).await?,
        Command::Rollback(arguments) => rollback::run(setup, arguments).await?,
        Command::Rebuild(arguments) => rebuild::run(setup, arguments).await?,
        Command::Erase(arguments) => return erase::run(setup, arguments).await,
        Command::Drop(arguments) => drop_table::run(setup, arguments).await?,
        Command::AcceptLoss(arguments) => accept_loss::run(setup, arguments).await?,
        Command::Completions(arguments) => completions::run(Cli::command(), &arguments)?,
    }
    Ok(ExitCode::SUCCESS)
}
