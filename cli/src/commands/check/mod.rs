//! `check` tries what the pipeline does, with the caller's credentials, and leaves nothing changed.

mod changes;
mod checklist;
mod fields;
mod likeness;
mod services;

use std::process::ExitCode;
use std::sync::Arc;

use clap::Args;
use tidemark_config::{CatalogConfig, Config};
use tidemark_lake::Lake;
use tidemark_ports::{ErrorKind, Result};
use tidemark_receipts::Source;
use tidemark_rules::Fingerprints;
use tidemark_writer::Secret;

use crate::rules::hashing_names;
use crate::setup::Setup;
use crate::views::Views;
use checklist::Checklist;

#[derive(Args)]
pub struct Arguments {
    /// Also try to read this Kinesis stream [default: those that have fed an s3:// lake]
    #[arg(long, value_name = "NAME")]
    stream: Option<String>,
}

pub async fn run(setup: &Setup, arguments: Arguments) -> Result<ExitCode> {
    let mut list = Checklist::new(setup.output());
    let mut streams = Vec::from_iter(arguments.stream.as_deref().map(Source::stream).transpose()?);
    if setup.config_file.may_not_be_deployed() {
        tracing::warn!("TIDEMARK_CONFIG is for the functions; to check its file, pass --config");
    } else if setup.config_file.is_absent() {
        tracing::warn!("there is no config here to check; --config names one");
    }
    let reading = match setup.config_file.is_absent() {
        true => "go on without a config".to_owned(),
        false => format!("read the config, {}", setup.config_file.path().display()),
    };
    let Some(config) = list.config(&reading, setup.config())?.map(Arc::new) else {
        return Ok(list.exit_code());
    };
    if let Some((lake, _folder)) = list.config("open the lake", setup.lake_or_stand_in().await)? {
        check_lake(&mut list, setup, &config, &lake).await?;
        if setup.is_on_aws() && streams.is_empty() {
            streams = Source::all(&lake).await.unwrap_or_default();
        }
    }
    for stream in streams.iter().filter_map(Source::stream_name) {
        services::stream(&mut list, stream).await?;
    }
    if setup.is_on_aws() && !config.indexes.is_empty() {
        match setup.search_endpoint() {
            Some(endpoint) => services::search(&mut list, endpoint, &config).await?,
            None => {
                tracing::info!("without --search-endpoint, OpenSearch and Bedrock are not tried")
            }
        }
    }
    Ok(list.exit_code())
}

async fn check_lake(
    list: &mut Checklist,
    setup: &Setup,
    config: &Arc<Config>,
    lake: &Lake,
) -> Result<()> {
    if !config.tables.is_empty() {
        let writer = Setup::writer(lake, config);
        let prepare = async {
            writer?.check_formats()?;
            Fingerprints::check(lake, &hashing_names(lake, config).await?, &Secret::from_env())
                .await
        };
        list.config("prepare the transforms and redactions", prepare.await)?;
    }
    // No failure, since a config is checked before it is deployed.
    if let Ok(rules) = setup.lake_rules().await {
        for difference in rules.objections(&setup.config_file.parse()?, setup.is_on_aws())? {
            tracing::warn!("this config (here) differs from the lake's (there): {difference}");
        }
    }
    services::store(list, lake).await?;
    let in_use = setup.catalog()?;
    let tables = services::catalog(list, lake, setup.is_on_aws(), in_use.as_ref(), config).await?;
    fields::warn_of_slips(lake, config, &tables).await;
    changes::list(list, setup, lake, config).await?;
    if !config.views.is_empty() {
        match Views::new(lake.clone(), config.clone()).check().await {
            Err(error) if error.kind() != ErrorKind::Config => {
                list.access("plan the views", None, Err(error))?
            }
            planned => list.config("plan the views", planned)?,
        };
    }
    // A folder's commands leave the config's catalogs alone, and so does this one.
    let is_other = |entry: &&CatalogConfig| setup.is_on_aws() && Some(*entry) != in_use.as_ref();
    for entry in config.catalogs.iter().filter(is_other) {
        if let Some(lake) = list
            .config(&format!("open catalog {}", entry.name), setup.lake_with(Some(entry)).await)?
        {
            services::catalog(list, &lake, true, Some(entry), &Config::default()).await?;
        }
    }
    Ok(())
}
