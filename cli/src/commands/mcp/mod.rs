//! A Model Context Protocol server whose tools are the commands that only read.
//!
//! A call goes `server` → `process`, and in a process of its own on to `call` and the command. Only
//! a process can be stopped whatever it is computing, and have all of its memory counted.

mod call;
mod limits;
mod process;
mod reply;
mod server;
mod tools;

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::process::ExitCode;

use clap::Args;
use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use tidemark_ports::{Context, Error, Result};

use crate::setup::Setup;
use limits::Limits;
use process::Processes;
use server::Server;

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    limits: Limits,
    /// Answer the one call that the server writes to standard input
    #[arg(long, hide = true)]
    one_call: bool,
}

pub async fn run(setup: &Setup, Arguments { limits, one_call }: Arguments) -> Result<ExitCode> {
    if one_call {
        return call::answer(setup, limits).await;
    }
    let config = setup.config_file.path();
    if config == "-" || config.metadata().is_ok_and(|file| !file.is_file()) {
        return Err(Error::config("each call reads the config anew, so --config must name a file"));
    }
    setup.config()?;

    let server = Server::new(Processes::new(setup, limits)?);
    let streams = (as_async(io::stdin().as_fd())?, as_async(io::stdout().as_fd())?);
    match server.serve(streams).await {
        Ok(running) => drop(running.waiting().await.context("serving the client")?),
        Err(ServerInitializeError::ConnectionClosed(_)) => {}
        Err(error) => return Err(error).context("greeting the client"),
    }
    Ok(ExitCode::SUCCESS)
}

fn as_async(stream: BorrowedFd<'_>) -> Result<tokio::fs::File> {
    let own = stream.try_clone_to_owned().context("opening standard input and output")?;
    Ok(std::fs::File::from(own).into())
}
