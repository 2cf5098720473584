//! The calls that `check` makes to each service.

use std::collections::BTreeSet;

use tidemark_config::{CatalogConfig, CatalogKind, Config};
use tidemark_lake::Lake;
use tidemark_ports::{Embedding, Error, Result, Start, TableName};
use tidemark_receipts::check_owner;

use super::checklist::Checklist;
use crate::aws::{self, kinesis};

pub async fn store(list: &mut Checklist, lake: &Lake) -> Result<()> {
    let (store, on_s3) =
        (lake.store(), |action| lake.url("").starts_with("s3://").then_some(action));
    list.access(
        "list the lake",
        on_s3("s3:ListBucket"),
        store.list(&lake.url("_tidemark/"), None).await,
    )?;

    let url = lake.url(&format!("_tidemark/check-{}", lake.clock().new_id()));
    let create = || store.put_if(&url, "check".into(), None);
    if list.access("write to the lake", on_s3("s3:PutObject"), create().await)?.is_none() {
        return Ok(());
    }
    // Whatever happens to standard output, the object is deleted first.
    let (again, read) = (create().await, lake.read(&url).await);
    let deleted = store.delete(std::slice::from_ref(&url)).await;
    let refused = again.and_then(|has_overwritten| match has_overwritten {
        true => Err(Error::failed("the store ignores If-None-Match, so records could count twice")),
        false => Ok(()),
    });
    list.access("have a second conditional create refused", on_s3("s3:PutObject"), refused)?;
    list.access("read from the lake", on_s3("s3:GetObject"), read)?;
    list.access("delete from the lake", on_s3("s3:DeleteObject"), deleted).map(drop)
}

/// `config` names the tables to load. Returns all the catalog's tables.
pub async fn catalog(
    list: &mut Checklist,
    lake: &Lake,
    is_on_aws: bool,
    entry: Option<&CatalogConfig>,
    config: &Config,
) -> Result<Vec<TableName>> {
    let kind = entry.map(|entry| &entry.kind);
    let is_glue = is_on_aws && matches!(kind, None | Some(CatalogKind::Glue { .. }));
    let [to_list, to_load] = match kind {
        _ if is_glue => ["glue:GetDatabases", "glue:GetTable"].map(Some),
        Some(CatalogKind::S3Tables { .. }) => {
            ["s3tables:ListTables", "s3tables:GetTableMetadataLocation"].map(Some)
        }
        _ => [None; 2],
    };
    let name = entry.map_or("the catalog".to_owned(), |entry| format!("catalog {}", entry.name));
    let listed =
        list.access(&format!("list the tables of {name}"), to_list, lake.catalog().list().await)?;

    let routed = listed
        .iter()
        .flatten()
        .find(|table| config.entry_for(table).is_some_and(|entry| entry.name.fixed().is_none()));
    let named = config.tables.iter().filter_map(|entry| entry.name.fixed());
    for table in named.chain(routed) {
        let pointer =
            list.access(&format!("look up {table}"), to_load, lake.catalog().load(table).await)?;
        let Some(pointer) = pointer.flatten() else { continue };
        let to_read = is_on_aws.then_some("s3:GetObject");
        let loaded =
            list.access(&format!("read {table}"), to_read, lake.require_table(table).await)?;
        if let Some(loaded) = &loaded
            && let Err(refusal) = check_owner(lake, loaded).await
        {
            list.config::<()>(&format!("write to {table}"), Err(refusal))?;
        }
        if let Some(loaded) = loaded.filter(|_| is_glue) {
            // Glue authorizes an update before it finds that there is no such table.
            let id = lake.clock().new_id().simple();
            let absent: TableName = format!("{}.tidemark_check_{id}", table.namespace()).parse()?;
            let swap = lake.catalog().swap(
                &absent,
                Some(&pointer),
                loaded.metadata_location(),
                loaded.metadata(),
            );
            list.access(&format!("commit beside {table}"), Some("glue:UpdateTable"), swap.await)?;
        }
    }
    Ok(listed.unwrap_or_default())
}

pub async fn stream(list: &mut Checklist, name: &str) -> Result<()> {
    let kinesis = match kinesis().await {
        Ok(kinesis) => kinesis,
        Err(error) => return list.config::<()>("reach Kinesis", Err(error)).map(drop),
    };
    let missing = || Error::failed(format!("there is no stream {name} in this account and region"));
    let described = kinesis.describe(name).await;
    let exists = !matches!(described, Ok(None));
    let described = described.and_then(|info| info.ok_or_else(missing));
    list.access(
        &format!("describe stream {name}"),
        Some("kinesis:DescribeStreamSummary"),
        described,
    )?;
    if !exists {
        return Ok(());
    }
    let shards = kinesis.shards(name).await;
    let shards =
        list.access(&format!("list the shards of {name}"), Some("kinesis:ListShards"), shards)?;
    let Some(shard) = shards.and_then(|mut shards| shards.pop()) else { return Ok(()) };
    let iterator = kinesis.seek(name, &shard.id, &Start::Oldest).await;
    if let Some(iterator) =
        list.access(&format!("seek in {name}"), Some("kinesis:GetShardIterator"), iterator)?
    {
        list.access(
            &format!("read from {name}"),
            Some("kinesis:GetRecords"),
            kinesis.read(&iterator, 1).await,
        )?;
    }
    Ok(())
}

pub async fn search(list: &mut Checklist, endpoint: &str, config: &Config) -> Result<()> {
    let opened = aws::search(endpoint).await;
    let Some((embedder, index)) = list.config("use the search endpoint", opened)? else {
        return Ok(());
    };
    for name in BTreeSet::from_iter(config.indexes.iter().map(|index| index.model.as_deref())) {
        let model = match name {
            Some(name) => list.config("choose the model", embedder.sibling(name.trim()).await)?,
            None => Some(embedder.clone()),
        };
        let Some(model) = model else { continue };
        let embedded = model.embed("check").await.and_then(|answer| match answer {
            Embedding::Vector(_) => Ok(()),
            Embedding::Failed(cause) => Err(Error::failed(cause)),
            _ => Err(Error::failed("Bedrock is throttling, or cannot be reached")),
        });
        let check = format!("embed a word with {}", name.unwrap_or("Titan"));
        list.access(&check, Some("bedrock:InvokeModel"), embedded)?;
    }

    let found = index.exists("tidemark-check").await;
    // The client's refusal says which of them goes with this kind of OpenSearch.
    let is_named =
        |action: &&str| found.as_ref().is_err_and(|error| error.to_string().contains(action));
    let permission = ["aoss:APIAccessAll", "es:ESHttp*"].into_iter().find(is_named);
    list.access("look for an index in OpenSearch", permission, found).map(drop)
}
