use std::sync::Arc;

use iceberg::io::FileIO;
use iceberg::spec::{SchemaRef, TableMetadata, TableMetadataBuilder};
use serde_json::Value;
use tidemark_ports::{Context, Pointer, Result, TableName};

use crate::Lake;

/// One state of a table. A change is swapped in only if the table is still in this state.
#[derive(Clone, Debug)]
pub struct Table {
    name: TableName,
    pointer: Pointer,
    metadata: Arc<TableMetadata>,
}

impl Table {
    /// Asks the catalog. The metadata file is read only if `known` does not hold it already.
    pub async fn load(
        lake: &Lake,
        name: &TableName,
        known: Option<&Table>,
    ) -> Result<Option<Self>> {
        let Some(pointer) = lake.catalog().load(name).await? else { return Ok(None) };
        let metadata =
            match known.filter(|known| known.metadata_location() == pointer.metadata_location) {
                Some(known) => known.metadata.clone(),
                None => Arc::new(read_metadata(lake, &pointer.metadata_location).await?),
            };
        Ok(Some(Self { name: name.clone(), pointer, metadata }))
    }

    /// Where a new table of this name keeps its files.
    pub fn default_location(lake: &Lake, name: &TableName) -> String {
        lake.url(&format!("tables/{}/{}", name.namespace(), name.name()))
    }

    /// `false` if the name was taken, perhaps by this very call after a lost reply.
    pub async fn create(
        lake: &Lake,
        name: &TableName,
        metadata: TableMetadataBuilder,
    ) -> Result<bool> {
        publish(lake, name, None, metadata.assign_uuid(lake.clock().new_id())).await
    }

    pub fn name(&self) -> &TableName {
        &self.name
    }

    pub fn metadata(&self) -> &TableMetadata {
        &self.metadata
    }

    pub fn metadata_location(&self) -> &str {
        &self.pointer.metadata_location
    }

    pub fn schema(&self) -> &SchemaRef {
        self.metadata.current_schema()
    }

    /// Tells this table from an earlier one of the same name.
    pub fn uuid(&self) -> String {
        self.metadata.uuid().to_string()
    }

    pub fn property(&self, key: &str) -> Option<&str> {
        self.metadata.properties().get(key).map(String::as_str)
    }

    /// The start of a change for [`Table::swap`].
    pub fn edit(&self) -> TableMetadataBuilder {
        (*self.metadata).clone().into_builder(Some(self.metadata_location().to_owned()))
    }

    /// The table as it would be after an edit, to write files for it.
    pub fn preview(&self, edited: TableMetadataBuilder) -> Result<Self> {
        let metadata = edited.build().context(format_args!("changing {}", self.name))?.metadata;
        Ok(Self { metadata: Arc::new(metadata), ..self.clone() })
    }

    /// Only `true` is certain. Otherwise load the table and look, and delete nothing.
    pub async fn swap(&self, lake: &Lake, edited: TableMetadataBuilder) -> Result<bool> {
        publish(lake, &self.name, Some(self), edited).await
    }
}

async fn read_metadata(lake: &Lake, url: &str) -> Result<TableMetadata> {
    let bytes = lake.read(url).await?;
    // The library's reader also takes the compressed files that other engines may write.
    let memory = FileIO::new_with_memory();
    let parsed = async {
        memory.new_output(url)?.write(bytes).await?;
        TableMetadata::read_from(&memory, url).await
    };
    parsed.await.context(format_args!("reading {url}"))
}

async fn publish(
    lake: &Lake,
    name: &TableName,
    base: Option<&Table>,
    edited: TableMetadataBuilder,
) -> Result<bool> {
    let metadata = edited.build().context(format_args!("changing {name}"))?.metadata;
    let url = format!(
        "{}/metadata/{:05}-{}.metadata.json",
        metadata.location(),
        base.map_or(0, |base| file_number(base.metadata_location()) + 1),
        lake.clock().new_id()
    );
    let earliest = [
        base.map(|base| base.metadata.last_updated_ms()),
        metadata.history().last().map(|entry| entry.timestamp_ms),
    ];
    let updated_ms =
        earliest.into_iter().flatten().fold(lake.clock().now().as_millisecond(), i64::max);
    let json = metadata_json(&metadata, updated_ms).context(format_args!("writing {url}"))?;
    lake.store().put(&url, json.into()).await?;
    lake.catalog().swap(name, base.map(|base| &base.pointer), &url, &metadata).await
}

fn file_number(metadata_location: &str) -> u64 {
    let file_name = metadata_location.rsplit('/').next().unwrap_or_default();
    file_name.split('-').next().and_then(|digits| digits.parse().ok()).unwrap_or(0)
}

/// The library writes its lists in hash order and reads the system's clock. Readers expect the
/// oldest first, and our time comes from the clock port.
fn metadata_json(metadata: &TableMetadata, updated_ms: i64) -> serde_json::Result<Vec<u8>> {
    let mut json = serde_json::to_value(metadata)?;
    json["last-updated-ms"] = updated_ms.into();
    let orders = [
        ("snapshots", "sequence-number"),
        ("schemas", "schema-id"),
        ("partition-specs", "spec-id"),
        ("sort-orders", "order-id"),
    ];
    for (list, key) in orders {
        if let Some(items) = json.get_mut(list).and_then(Value::as_array_mut) {
            items.sort_by_key(|item| item[key].as_i64());
        }
    }
    serde_json::to_vec(&json)
}
