//! `status` gathers one JSON object for each thing, and a part that cannot be read hides no other.

mod gather;
mod text;

use std::process::ExitCode;
use std::sync::Arc;

use clap::Args;
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tidemark_lake::Lake;
use tidemark_ports::{Error, Result};
use tidemark_receipts::Source;
use tidemark_sources::status::SourceStatus;

use crate::aws::kinesis;
use crate::output::print_json;
use crate::scope::Scope;
use crate::setup::Setup;
use gather::{Gathering, loss};

const CONCURRENT_TABLES: usize = 8;

#[derive(Args)]
pub struct Arguments {
    /// Ask Kinesis about this stream too, even if the lake is a folder or has had nothing from it
    #[arg(long, value_name = "NAME")]
    stream: Option<String>,
}

pub async fn run(setup: &Setup, scope: Scope, arguments: Arguments) -> Result<ExitCode> {
    let named = arguments.stream.as_deref().map(Source::stream).transpose()?;
    let (config, lake) = (Arc::new(setup.config_in_force().await?), setup.lake().await?);
    let mut lines = Vec::new();
    let sources = read_sources(setup, &lake, named, &mut lines).await?;
    let gathering =
        Gathering { lake: &lake, config: &config, sources: &sources, now: lake.clock().now() };
    lines.extend(gathering.shards());
    for (chain, fault) in sources.iter().flat_map(SourceStatus::faults) {
        lines.push(if fault.is_damage() {
            loss(chain, fault, true)
        } else {
            failure(chain, &fault)
        });
    }

    let names = scope.tables(setup, &config, &lake).await.unwrap_or_else(|error| {
        lines.push(failure("the catalog", &error));
        Vec::new()
    });
    let unmade = config.views.iter().filter(|view| !names.contains(&view.name));
    lines.extend(unmade.map(|view| json!({ "kind": "view", "name": view.name })));
    let tables = stream::iter(&names).map(async |name| {
        gathering.table(name).await.unwrap_or_else(|error| vec![failure(name, &error)])
    });
    lines.extend(tables.buffered(CONCURRENT_TABLES).concat().await);
    for index in &config.indexes {
        let about = format!("index {}", index.name);
        lines.push(gathering.index(index).await.unwrap_or_else(|error| failure(about, &error)));
    }
    lines.push(
        gathering.dead_letters().await.unwrap_or_else(|error| failure("dead letters", &error)),
    );

    if setup.output().is_json {
        lines.iter().try_for_each(print_json)?;
    } else {
        text::show(setup.output(), &lines)?;
    }
    let failures = lines.iter().filter(|line| line["kind"] == "error");
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let logged =
        failures.inspect(|it| tracing::error!("{}: {}", text(&it["about"]), text(&it["error"])));
    let has_stopped = lines.iter().any(|line| line["needs_action"] == true);
    Ok(if logged.count() == 0 && !has_stopped { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn read_sources(
    setup: &Setup,
    lake: &Lake,
    named: Option<Source>,
    lines: &mut Vec<Value>,
) -> Result<Vec<SourceStatus>> {
    let mut sources = Source::all(lake).await?;
    sources.extend(named.clone().filter(|named| !sources.contains(named)));
    let mut statuses = Vec::new();
    for source in sources {
        let read = async {
            let status = statuses.push_mut(SourceStatus::read(lake, source.clone()).await?);
            let is_named = named.as_ref() == Some(&source);
            if let Some(name) = source.stream_name().filter(|_| setup.is_on_aws() || is_named)
                && !status.ask(lake, &*kinesis().await?).await?
            {
                let missing = format!("there is no stream {name} in this account and region");
                // A lake outlives the streams that have fed it.
                if is_named {
                    return Err(Error::failed(missing));
                }
                tracing::warn!("{missing}");
            }
            Ok(())
        };
        lines.extend(read.await.err().map(|error| failure(&source, &error)));
    }
    Ok(statuses)
}

fn failure(about: impl ToString, error: &Error) -> Value {
    json!({ "kind": "error", "about": about.to_string(), "error": error.to_string() })
}
