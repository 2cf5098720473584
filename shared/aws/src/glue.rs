//! The catalog on Glue, in the layout that Iceberg's own Glue catalogs and Athena use.

use std::collections::BTreeMap;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_glue::Client;
use aws_sdk_glue::error::ProvideErrorMetadata;
use aws_sdk_glue::types::{DatabaseInput, StorageDescriptor, Table, TableInput};
use iceberg::spec::TableMetadata;
use serde::{Deserialize, Serialize};
use tidemark_ports::{Catalog, Context, Error, Pointer, Result, TableName};

use crate::error::failure;
use crate::glue_columns::columns;

const TABLE_TYPE: &str = "table_type";
const METADATA_LOCATION: &str = "metadata_location";
const PREVIOUS_METADATA_LOCATION: &str = "previous_metadata_location";

const NOT_FOUND: Option<&str> = Some("EntityNotFoundException");
const ALREADY_EXISTS: Option<&str> = Some("AlreadyExistsException");
const LOST_RACE: Option<&str> = Some("ConcurrentModificationException");
const ACCESS_DENIED: Option<&str> = Some("AccessDeniedException");

/// What a swap needs from the table as it was loaded, carried in [`Pointer::version`].
///
/// `UpdateTable` replaces the whole table, so whatever others have set must be sent again. If they
/// have changed it since, the version id has changed too, and the swap is refused.
#[derive(Default, Serialize, Deserialize)]
struct Loaded {
    version_id: String,
    description: Option<String>,
    owner: Option<String>,
    retention: i32,
    parameters: BTreeMap<String, String>,
    additional_locations: Option<Vec<String>>,
    column_comments: BTreeMap<String, String>,
}

impl Loaded {
    fn from_table(table: Table) -> Option<Self> {
        let storage = table.storage_descriptor.as_ref();
        let columns = storage.iter().flat_map(|storage| storage.columns());
        Some(Self {
            version_id: table.version_id?,
            description: table.description,
            owner: table.owner.filter(|owner| !owner.is_empty()),
            retention: table.retention,
            parameters: table.parameters.into_iter().flatten().collect(),
            additional_locations: storage.and_then(|storage| storage.additional_locations.clone()),
            column_comments: columns
                .filter_map(|column| Some((column.name.to_lowercase(), column.comment.clone()?)))
                .collect(),
        })
    }

    fn pointing_at(
        mut self,
        table: &TableName,
        metadata_location: &str,
        metadata: &TableMetadata,
    ) -> Result<TableInput> {
        self.parameters.insert(TABLE_TYPE.into(), "ICEBERG".into());
        let previous = self.parameters.insert(METADATA_LOCATION.into(), metadata_location.into());
        self.parameters.extend(previous.map(|url| (PREVIOUS_METADATA_LOCATION.into(), url)));
        let storage = StorageDescriptor::builder()
            .location(metadata.location())
            .set_additional_locations(self.additional_locations)
            .set_columns(Some(columns(metadata.current_schema(), &self.column_comments)));
        TableInput::builder()
            .name(table.name())
            .table_type("EXTERNAL_TABLE")
            .set_description(self.description)
            .set_owner(self.owner)
            .retention(self.retention)
            .set_parameters(Some(self.parameters.into_iter().collect()))
            .storage_descriptor(storage.build())
            .build()
            .context(format!("describing {table} to Glue"))
    }
}

/// `None` unless it is an Iceberg table.
fn metadata_location(table: &Table) -> Option<&String> {
    let parameters = table.parameters()?;
    let is_iceberg = parameters.get(TABLE_TYPE)?.eq_ignore_ascii_case("iceberg");
    parameters.get(METADATA_LOCATION).filter(|_| is_iceberg)
}

pub struct GlueCatalog {
    client: Client,
}

impl GlueCatalog {
    pub fn new(sdk: &SdkConfig) -> Self {
        Self { client: Client::new(sdk) }
    }

    async fn tables_in(&self, database: &str) -> Result<Vec<TableName>> {
        let request = self.client.get_tables().database_name(database);
        let tables = match request.into_paginator().send().try_collect().await {
            Ok(pages) => pages.into_iter().flat_map(|page| page.table_list.unwrap_or_default()),
            // An account's catalog is shared, and others' databases may be closed to us.
            Err(error) if matches!(error.code(), NOT_FOUND | ACCESS_DENIED) => return Ok(vec![]),
            Err(error) => return Err(failure(format!("listing Glue database {database}"), &error)),
        };
        Ok(tables
            .filter(|table| metadata_location(table).is_some())
            .filter_map(|table| format!("{database}.{}", table.name).parse().ok())
            .collect())
    }

    async fn create(&self, table: &TableName, input: TableInput) -> Result<bool> {
        let request = self.client.create_table().database_name(table.namespace());
        let request = request.table_input(input);
        let mut outcome = request.clone().send().await;
        if outcome.as_ref().is_err_and(|error| error.code() == NOT_FOUND) {
            self.create_database(table.namespace()).await?;
            outcome = request.send().await;
        }
        match outcome {
            Ok(_) => Ok(true),
            Err(error) if matches!(error.code(), ALREADY_EXISTS | LOST_RACE) => Ok(false),
            Err(error) => Err(failure(format!("creating {table} in Glue"), &error)),
        }
    }

    async fn create_database(&self, name: &str) -> Result<()> {
        let doing = format!("creating Glue database {name}");
        let input = DatabaseInput::builder().name(name).build().context(&doing)?;
        match self.client.create_database().database_input(input).send().await {
            Err(error) if !matches!(error.code(), ALREADY_EXISTS | LOST_RACE) => {
                Err(failure(doing, &error))
            }
            _ => Ok(()),
        }
    }

    async fn update(&self, table: &TableName, version_id: &str, input: TableInput) -> Result<bool> {
        let request = self.client.update_table().database_name(table.namespace());
        // Archived versions count against a quota that a streaming table would soon reach.
        match request.table_input(input).version_id(version_id).skip_archive(true).send().await {
            Ok(_) => Ok(true),
            Err(error) if matches!(error.code(), LOST_RACE | NOT_FOUND) => Ok(false),
            Err(error) => Err(failure(format!("updating {table} in Glue"), &error)),
        }
    }
}

#[async_trait]
impl Catalog for GlueCatalog {
    async fn list(&self) -> Result<Vec<TableName>> {
        let pages = self.client.get_databases().into_paginator().send().try_collect().await;
        let pages = pages.map_err(|error| failure("listing Glue databases", &error))?;
        let mut tables = Vec::new();
        for database in pages.iter().flat_map(|page| page.database_list()) {
            tables.extend(self.tables_in(database.name()).await?);
        }
        tables.sort_unstable();
        Ok(tables)
    }

    async fn load(&self, table: &TableName) -> Result<Option<Pointer>> {
        let doing = format!("loading {table} from Glue");
        let request = self.client.get_table().database_name(table.namespace()).name(table.name());
        let found = match request.send().await {
            Ok(reply) => reply.table.ok_or("the reply has no table").context(&doing)?,
            Err(error) if error.code() == NOT_FOUND => return Ok(None),
            Err(error) => return Err(failure(doing, &error)),
        };
        let Some(metadata_location) = metadata_location(&found).cloned() else {
            return Err(Error::config(format!(
                "{table} exists in Glue and is not an Iceberg table; choose another name"
            )));
        };
        let loaded = Loaded::from_table(found).ok_or("it has no VersionId").context(&doing)?;
        let version = serde_json::to_string(&loaded).context(&doing)?;
        Ok(Some(Pointer { metadata_location, version }))
    }

    async fn swap(
        &self,
        table: &TableName,
        base: Option<&Pointer>,
        metadata_location: &str,
        metadata: &TableMetadata,
    ) -> Result<bool> {
        let Some(base) = base else {
            let input = Loaded::default().pointing_at(table, metadata_location, metadata)?;
            return self.create(table, input).await;
        };
        let loaded: Loaded = serde_json::from_str(&base.version).context("not a Glue pointer")?;
        let version_id = loaded.version_id.clone();
        let input = loaded.pointing_at(table, metadata_location, metadata)?;
        self.update(table, &version_id, input).await
    }
}
