//! The flags that every command takes, and the config and lake that they name.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Once};

use clap::Args;
use tempfile::TempDir;
use tidemark_committer::Committer;
use tidemark_config::{CatalogConfig, Config, IndexConfig, nearest};
use tidemark_lake::Lake;
use tidemark_ports::{Context, Error, Result};
use tidemark_writer::{Secret, Writer};

use crate::aws;
use crate::config_file::ConfigFile;
use crate::output::Output;
use crate::rules::RuleFlags;

#[derive(Args)]
#[command(next_help_heading = "Options of every command")]
pub struct Setup {
    #[command(flatten)]
    pub config_file: ConfigFile,
    /// A folder, or s3://BUCKET[/PREFIX] for S3, with Glue or a [[catalog]]
    #[arg(long, global = true, value_name = "DIR", default_value = "lake", value_parser = parse_lake)]
    lake: String,
    /// The config's [[catalog]] to use [default: the first for an s3:// lake; SQLite for a folder]
    #[arg(long, global = true, value_name = "NAME")]
    catalog: Option<String>,
    /// The OpenSearch Serverless collection that holds an s3:// lake's indexes
    #[arg(long, global = true, value_name = "URL", env = "TIDEMARK_SEARCH_ENDPOINT")]
    search_endpoint: Option<String>,
    /// Print JSON Lines
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    pub rules: RuleFlags,
}

/// A shell gives an empty value for a variable that is not set.
fn parse_lake(text: &str) -> Result<String, &'static str> {
    if text.trim().is_empty() {
        return Err("it is empty; set the variable that you gave, or write . for this folder");
    }
    Ok(text.to_owned())
}

impl Setup {
    pub fn output(&self) -> Output {
        Output::new(self.json)
    }

    /// The file's alone. See [`Setup::config_in_force`] for the one that a run goes by.
    pub fn config(&self) -> Result<Config> {
        Ok(self.config_file.parse()?.config)
    }

    /// Empty is unset, as for the functions.
    pub fn search_endpoint(&self) -> Option<&str> {
        self.search_endpoint.as_deref().filter(|url| !url.is_empty())
    }

    pub fn is_on_aws(&self) -> bool {
        s3_url(&self.lake).is_some()
    }

    /// What the names of the lake's files begin with, if it exists.
    pub fn lake_prefix(&self) -> Option<String> {
        let local = || Some(self.folder().ok()?.canonicalize().ok()?.display().to_string());
        s3_url(&self.lake).or_else(local).map(|root| format!("{}/", root.trim_end_matches('/')))
    }

    /// Makes a local lake if there is none.
    pub async fn lake_to_write(&self) -> Result<Lake> {
        self.lake_with(self.catalog()?.as_ref()).await
    }

    /// The lake's own objects, with the tables of this catalog.
    pub async fn lake_with(&self, catalog: Option<&CatalogConfig>) -> Result<Lake> {
        match s3_url(&self.lake) {
            Some(root) => aws::lake(&root, catalog).await,
            None => local_lake(self.folder()?, catalog).await,
        }
    }

    /// As if `--lake` named this folder.
    async fn lake_at(&self, folder: &Path) -> Result<Lake> {
        local_lake(folder, self.catalog()?.as_ref()).await
    }

    /// If `--lake` is a folder that is missing or empty: the nearest one that exists.
    pub fn folder_for_new_lake(&self) -> Result<Option<PathBuf>> {
        if self.is_on_aws() || self.folder()?.read_dir().is_ok_and(|mut all| all.next().is_some()) {
            return Ok(None);
        }
        let nearest = self.folder()?.ancestors().find(|folder| folder.exists());
        Ok(Some(nearest.unwrap_or(Path::new(".")).to_owned()))
    }

    pub fn catalog_named(&self, name: &str) -> Result<CatalogConfig> {
        let mut catalogs = self.config()?.catalogs.into_iter();
        catalogs.find(|entry| entry.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
            Error::config(format!(
                "{} has no [[catalog]] named {name:?}",
                self.config_file.path().display()
            ))
        })
    }

    pub fn index_named(&self, config: &Config, name: &str) -> Result<IndexConfig> {
        let indexes = &config.indexes;
        indexes.iter().find(|index| index.name == name).cloned().ok_or_else(|| {
            let advice = match nearest(name, indexes.iter().map(|index| index.name.as_str())) {
                Some(known) => format!("did you mean {known:?}?"),
                None => "add an [[index]] entry with that name, its table and its text".to_owned(),
            };
            let file = self.config_file.path().display();
            Error::config(format!("{file} has no index {name:?}; {advice}"))
        })
    }

    /// A folder keeps its own tables unless told otherwise, so that trying out a deployed stack's
    /// config cannot touch that stack's tables.
    pub fn catalog(&self) -> Result<Option<CatalogConfig>> {
        if let Some(name) = &self.catalog {
            return self.catalog_named(name).map(Some).map_err(|error| error.about("--catalog"));
        }
        let first = self.config().map(|config| config.catalogs.into_iter().next());
        if self.is_on_aws() {
            // A command that needs nothing from the config runs even if that is broken.
            let has_none = self.config_file.text().is_ok_and(|text| !text.contains("catalog"));
            return if has_none { Ok(None) } else { first };
        }
        static NOTICE: Once = Once::new();
        if let Ok(Some(CatalogConfig { name, .. })) = first {
            NOTICE.call_once(|| {
                tracing::info!(
                    "using this folder's own tables; `--catalog {name}` uses the config's"
                );
            });
        }
        Ok(None)
    }

    pub fn names_a_missing_folder(&self) -> Result<bool> {
        Ok(!self.is_on_aws() && self.catalog.is_none() && !self.folder()?.exists())
    }

    pub async fn lake(&self) -> Result<Lake> {
        if self.names_a_missing_folder()? {
            return Err(self.no_lake());
        }
        self.lake_to_write().await
    }

    /// For a run that must write nothing: opening a folder makes a lake of it.
    pub fn require_existing_lake(&self) -> Result<()> {
        let exists = self.is_on_aws()
            || match self.catalog {
                Some(_) => self.folder()?.is_dir(),
                None => tidemark_local::holds_lake(self.folder()?),
            };
        if exists { Ok(()) } else { Err(self.no_lake()) }
    }

    fn no_lake(&self) -> Error {
        Error::config(format!(
            "there is no lake in {:?}; `tidemark ingest` makes one, and --lake names another",
            self.lake
        ))
    }

    pub fn writer(lake: &Lake, config: &Arc<Config>) -> Result<Writer> {
        Ok(Writer::new(lake.clone(), config.clone(), Secret::from_env())?
            .with_registry(aws::registries()))
    }

    /// For a lake on S3 it asks Kinesis, as the deployed one does.
    pub async fn committer(&self, lake: Lake, config: Arc<Config>) -> Result<Committer> {
        let committer = Committer::new(lake, config);
        Ok(if self.is_on_aws() { committer.with_stream(aws::kinesis().await?) } else { committer })
    }

    /// For a command that must not make a lake: a temporary one stands in, while its folder is kept.
    pub async fn lake_or_stand_in(&self) -> Result<(Lake, Option<TempDir>)> {
        let Some(parent) = self.folder_for_new_lake()? else {
            return Ok((self.lake().await?, None));
        };
        let folder = tempfile::tempdir_in(parent).context("making a folder for the lake")?;
        Ok((self.lake_at(folder.path()).await?, Some(folder)))
    }

    fn folder(&self) -> Result<&Path> {
        match self.lake.strip_prefix("file://").unwrap_or(&self.lake) {
            url if url.contains("://") => Err(Error::config(format!(
                "--lake takes a folder or s3://BUCKET[/PREFIX], not {url:?}"
            ))),
            folder => Ok(Path::new(folder)),
        }
    }
}

async fn local_lake(folder: &Path, catalog: Option<&CatalogConfig>) -> Result<Lake> {
    match catalog {
        Some(catalog) => aws::folder_with_catalog(folder, catalog).await,
        None => tidemark_local::lake(folder),
    }
}

/// With its scheme in lower case, if `text` is an `s3://` URL.
pub fn s3_url(text: &str) -> Option<String> {
    let (scheme, rest) = text.split_once("://")?;
    scheme.eq_ignore_ascii_case("s3").then(|| format!("s3://{rest}"))
}
