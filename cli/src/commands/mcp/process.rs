//! Runs a call in a process of its own, and holds that to the limits.

use std::env;
use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use serde_json::Value;
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};
use tidemark_ports::{Context, Error, Result};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::Semaphore;

use super::limits::Limits;
use crate::setup::Setup;

/// Each may take all the memory that a call is allowed. Further ones wait.
const CALLS_AT_ONCE: usize = 2;
const MEMORY_POLL: Duration = Duration::from_millis(20);
/// An error may quote a value of any length.
const MAX_MESSAGE_BYTES: u64 = 16 << 10;
const DOING: &str = "running the call";

pub struct Processes {
    program: PathBuf,
    /// The server's own, so that a call has the same lake, config and limits.
    arguments: Vec<OsString>,
    limits: Limits,
    turns: Semaphore,
}

pub struct Printed {
    /// Whole lines of standard output.
    pub lines: Vec<String>,
    /// The lines of standard error.
    pub messages: Vec<String>,
    pub ending: Ending,
}

pub enum Ending {
    Exited(ExitStatus),
    /// It was stopped at this limit, with more to print.
    Truncated(String),
}

impl Processes {
    pub fn new(setup: &Setup, limits: Limits) -> Result<Self> {
        let added = ["--one-call"].into_iter().chain((!setup.output().is_json).then_some("--json"));
        Ok(Self {
            program: env::current_exe().context("finding this program")?,
            arguments: env::args_os().skip(1).chain(added.map(OsString::from)).collect(),
            limits,
            turns: Semaphore::new(CALLS_AT_ONCE),
        })
    }

    pub async fn run(&self, request: &Value, prints_rows: bool) -> Result<Printed> {
        let Limits { timeout, memory_mb, max_rows, .. } = self.limits;
        let _turn = self.turns.acquire().await.context(DOING)?;
        // A query that is stopped cannot remove what it has spilled.
        let scratch = tempfile::tempdir().context("making a temporary folder")?;
        let mut child = Command::new(&self.program)
            .args(&self.arguments)
            .env("TMPDIR", scratch.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .context(DOING)?;
        let id = Pid::from_u32(child.id().unwrap_or_default());
        let max_lines = if prints_rows { max_rows as usize } else { usize::MAX };
        let stopped = |limit| Err(Error::failed(format!("the call was stopped: {limit}")));
        let outcome = tokio::select! {
            printed = self.converse(&mut child, request, max_lines) => printed.context(DOING),
            () = tokio::time::sleep(timeout.unsigned_abs()) => stopped(format!(
                "it took over {timeout:#}; ask for less, or raise the server's --timeout"
            )),
            watched = outgrows(id, u64::from(memory_mb) << 20) => watched.and(stopped(format!(
                "it needed over {memory_mb} MB of memory; ask for less, or raise the server's --memory-mb"
            ))),
        };
        child.kill().await.context(DOING)?;
        outcome
    }

    async fn converse(
        &self,
        child: &mut Child,
        request: &Value,
        max_lines: usize,
    ) -> io::Result<Printed> {
        let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (Some(mut input), Some(output), Some(errors)) = pipes else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        // The input stays open: the process ends itself when that closes.
        input.write_all(format!("{request}\n").as_bytes()).await?;
        let results = async {
            let (lines, limit) = self.read_lines(output, max_lines).await?;
            let ending = match limit {
                Some(limit) => child.kill().await.map(|()| Ending::Truncated(limit))?,
                None => Ending::Exited(child.wait().await?),
            };
            io::Result::Ok((lines, ending))
        };
        let ((lines, ending), messages) = tokio::try_join!(results, read_messages(errors))?;
        Ok(Printed { lines, messages, ending })
    }

    /// With the limit that it stopped at, if any.
    async fn read_lines(
        &self,
        output: impl AsyncRead + Unpin,
        max_lines: usize,
    ) -> io::Result<(Vec<String>, Option<String>)> {
        let max_kb = self.limits.max_kb;
        let mut output = BufReader::new(output).take((u64::from(max_kb) << 10) + 1);
        let mut lines = Vec::new();
        loop {
            let mut line = Vec::new();
            output.read_until(b'\n', &mut line).await?;
            if output.limit() == 0 {
                return Ok((lines, Some(format!("{max_kb} KB, the server's --max-kb"))));
            } else if line.pop() != Some(b'\n') {
                return Ok((lines, None));
            } else if lines.len() == max_lines {
                return Ok((lines, Some(format!("{max_lines} rows, the server's --max-rows"))));
            }
            lines.push(String::from_utf8(line).map_err(io::Error::other)?);
        }
    }
}

async fn read_messages(mut errors: impl AsyncRead + Unpin) -> io::Result<Vec<String>> {
    let mut text = Vec::new();
    (&mut errors).take(MAX_MESSAGE_BYTES).read_to_end(&mut text).await?;
    tokio::io::copy(&mut errors, &mut tokio::io::sink()).await?;
    Ok(String::from_utf8_lossy(&text).lines().map(str::to_owned).collect())
}

/// Ends once the process holds more than so many bytes.
async fn outgrows(id: Pid, bytes: u64) -> Result<()> {
    let mut system = System::new().context("watching the call's memory")?;
    let memory = ProcessRefreshKind::nothing().with_memory().without_tasks();
    while system.process(id).is_none_or(|process| process.memory() <= bytes) {
        tokio::time::sleep(MEMORY_POLL).await;
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[id]), true, memory);
    }
    Ok(())
}
