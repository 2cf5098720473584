//! The lines of `status --json`, as tables for people.

use indicatif::HumanBytes;
use serde_json::{Value, json};
use tidemark_ports::Result;

use crate::output::{Output, cell, print};

pub fn show(output: Output, lines: &[Value]) -> Result<()> {
    let section = |kinds: &[&str], row: fn(&Value) -> Value| {
        let of_kind = lines.iter().filter(|line| kinds.iter().any(|kind| line["kind"] == *kind));
        let rows: Vec<Value> = of_kind.map(row).collect();
        let Some(first) = rows.first().and_then(Value::as_object) else { return Ok(()) };
        output.list(&rows, &first.keys().map(String::as_str).collect::<Vec<_>>())?;
        print(b"\n")
    };
    for line in lines.iter().filter(|line| line["kind"] == "loss") {
        print(format!("{}: {}\n\n", cell(&line["about"]), cell(&line["loss"])).as_bytes())?;
    }
    section(&["shard"], shard)?;
    section(&["table"], table)?;
    section(&["view"], view)?;
    section(&["table", "view"], files)?;
    section(&["index"], index)?;
    lines.iter().filter_map(awaited_vectors).try_for_each(|line| print(line.as_bytes()))?;
    let letters = lines.iter().filter(|line| line["kind"] == "dead_letters");
    letters.map(dead_letters).try_for_each(|line| print(line.as_bytes()))
}

fn shard(line: &Value) -> Value {
    json!({
        "stream": line["stream"],
        "shard": line["shard"],
        "state": cell(&line["state"]).replace('_', " "),
        "lag": duration(&line["lag_seconds"]),
        "pending_batches": line["pending_batches"],
    })
}

fn table(line: &Value) -> Value {
    let backlog = match line["pending_rows"].as_u64() {
        Some(rows @ 1..) => format!("{rows} rows, for {}", duration(&line["pending_seconds"])),
        _ => "-".to_owned(),
    };
    json!({
        "table": line["name"],
        "watermark": line["watermark"],
        "age": duration(&line["watermark_age_seconds"]),
        "backlog": backlog,
        "drifted_rows": line["rescued_rows"],
        "stale_changes": line["stale_changes"],
        "held_back_by": holder(&line["held_back_by"]),
    })
}

fn holder(holder: &Value) -> String {
    let shard = format!("{}/{}", cell(&holder["stream"]), cell(&holder["shard"]));
    match holder["cause"].as_str() {
        None => "-".to_owned(),
        Some("writer") => format!("the writer: {shard} has unread records"),
        Some("committer") => format!("the committer: batches of {shard} are waiting"),
        Some("event_time") => format!("old event times on {shard}"),
        Some("loss") => "a loss: see above".to_owned(),
        Some("heartbeat") => "nothing: all is committed, and heartbeats move it".to_owned(),
        Some(_) => format!("{shard}, which is quiet or unread"),
    }
}

fn view(line: &Value) -> Value {
    json!({ "view": line["name"], "watermark": line["watermark"], "lag": duration(&line["lag_seconds"]) })
}

fn files(line: &Value) -> Value {
    json!({
        "files_of": line["name"],
        "size": line["bytes"].as_u64().map(|bytes| HumanBytes(bytes).to_string()),
        "data": line["data_files"],
        "small": line["small_files"],
        "deletes": line["delete_files"],
        "manifests": line["manifests"],
        "snapshots": line["snapshots"],
    })
}

fn index(line: &Value) -> Value {
    json!({
        "index": line["name"],
        "table": line["table"],
        "watermark": if line["is_built"] == true { cell(&line["watermark"]) } else { "not built".into() },
        "snapshots_behind": line["snapshots_behind"],
        "lag": duration(&line["lag_seconds"]),
        "dead_letters": line["dead_letters"],
    })
}

fn awaited_vectors(line: &Value) -> Option<String> {
    let since = line["awaiting_vectors_since"].as_str()?;
    Some(format!(
        "index {}: up to {} chunks await their vectors, and only keywords find them; \
         the embedding model stopped answering at {since}\n\n",
        cell(&line["name"]),
        line["awaiting_vectors"]
    ))
}

fn dead_letters(line: &Value) -> String {
    let bound = if line["is_complete"] == true { "" } else { "at least " };
    let newest = line["newest"].as_str().map(|time| {
        format!(", the newest from {time}; `tidemark dead-letters list --counts` gives the causes")
    });
    format!("dead letters: {bound}{}{}\n", line["count"], newest.unwrap_or_default())
}

fn duration(seconds: &Value) -> String {
    match seconds.as_u64() {
        None => "-".to_owned(),
        Some(all @ ..60) => format!("{all}s"),
        Some(all @ ..3600) => format!("{}m {}s", all / 60, all % 60),
        Some(all @ ..86_400) => format!("{}h {}m", all / 3600, all / 60 % 60),
        Some(all) => format!("{}d {}h", all / 86_400, all / 3600 % 24),
    }
}
