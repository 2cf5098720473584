//! Makes a tool's one JSON object of what its command printed.

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use tidemark_ports::{Context, Error, Result};

use super::process::{Ending, Printed};
use super::tools::Call;

const NOT_COMPLETE_YET: i32 = 3;

/// The rows stay text, since a number may have more digits than a `Value` keeps.
#[derive(Serialize)]
struct List<'a> {
    rows: Vec<&'a RawValue>,
    is_truncated: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

pub fn reply(call: &Call, Printed { lines, messages, ending }: Printed) -> Result<String> {
    let plain = |line: &String| {
        let marked = line.strip_prefix("error: ").or_else(|| line.strip_prefix("warning: "));
        marked.unwrap_or(line).to_owned()
    };
    let mut warnings: Vec<String> = messages.iter().map(plain).collect();
    let is_list = !matches!(call, Call::DescribeTable(_) | Call::IsComplete(_) | Call::Search(_));
    match &ending {
        Ending::Truncated(limit) if is_list => {
            warnings.push(format!("the answer stops at {limit}"));
        }
        Ending::Truncated(limit) => {
            return Err(Error::failed(format!("the answer is over {limit}; ask for less")));
        }
        Ending::Exited(status) => match (call, status.code()) {
            (_, Some(0)) | (Call::IsComplete(_), Some(NOT_COMPLETE_YET)) => {}
            // These fail if a part of the lake is unwell, which is what they were asked.
            (Call::ListTables(_) | Call::Status(_), Some(1)) if !lines.is_empty() => {}
            _ if warnings.is_empty() => {
                return Err(Error::failed(format!("the call ended with {status}")));
            }
            _ => return Err(Error::failed(warnings.join("\n"))),
        },
    }

    let written = if is_list {
        let rows = lines.iter().map(|line| serde_json::from_str(line)).collect::<Result<_, _>>();
        let is_truncated = matches!(ending, Ending::Truncated(_));
        rows.and_then(|rows| serde_json::to_string(&List { rows, is_truncated, warnings }))
    } else {
        one_object(call, lines.first(), warnings)
    };
    written.context("reading the answer")
}

fn one_object(
    call: &Call,
    line: Option<&String>,
    warnings: Vec<String>,
) -> serde_json::Result<String> {
    let mut object = Map::new();
    if matches!(call, Call::IsComplete(_)) {
        object.insert("is_complete".into(), line.is_some().into());
    }
    if let Some(line) = line {
        object.extend(serde_json::from_str::<Map<String, Value>>(line)?);
    }
    if !warnings.is_empty() {
        object.insert("warnings".into(), warnings.into());
    }
    serde_json::to_string(&object)
}
