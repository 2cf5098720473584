//! Loaders that overlap, run out of time or stop before their commit.

use std::collections::BTreeSet;
use std::sync::Mutex;

use async_trait::async_trait;
use futures::TryStreamExt;
use jiff::Timestamp;
use serde_json::{Value, json};
use tidemark_config::Config;
use tidemark_lake::{Lake, write_json_row};
use tidemark_loader::{Loaded, Loader};
use tidemark_ports::{Content, DocumentStore, File, Result, TableName};
use tidemark_writer::Secret;
use tokio::sync::Notify;

const URL: &str = "s3://bucket/a.txt";

struct OneObject {
    text: Mutex<Option<&'static str>>,
    /// Each read passes it before it returns.
    gate: tokio::sync::Mutex<()>,
    was_read: Notify,
}

impl OneObject {
    fn holding(text: Option<&'static str>) -> Self {
        Self { text: Mutex::new(text), gate: Default::default(), was_read: Notify::new() }
    }
}

#[async_trait]
impl DocumentStore for OneObject {
    async fn files_under(&self, _: &str) -> Result<Vec<String>> {
        Ok(vec![URL.to_owned()])
    }

    async fn read(&self, _: &str, _: u64) -> Result<Option<File>> {
        let text = *self.text.lock().unwrap();
        self.was_read.notify_one();
        drop(self.gate.lock().await);
        let file = |text: &'static str| File {
            size: text.len() as u64,
            modified_at: None,
            metadata: Default::default(),
            content: Content::Whole(text.into()),
        };
        Ok(text.map(file))
    }
}

fn table() -> TableName {
    "kb.documents".parse().unwrap()
}

fn loader(lake: &Lake) -> Loader {
    Loader::new(lake.clone(), &Config::default(), table(), Secret::from_env()).unwrap()
}

async fn notify(lake: &Lake, store: &dyn DocumentStore, deadline: Timestamp) -> Value {
    let body = json!({ "Records": [{ "s3": { "bucket": { "name": "bucket" }, "object": { "key": "a.txt" } } }] });
    let event = json!({ "Records": [{ "eventSource": "aws:sqs", "messageId": "m", "body": body.to_string() }] });
    json!(loader(lake).handle(store, &event, deadline).await.unwrap())
}

async fn change_to(lake: &Lake, text: Option<&'static str>) {
    notify(lake, &OneObject::holding(text), Timestamp::MAX).await;
}

async fn texts(lake: &Lake) -> Vec<Value> {
    let mut texts = Vec::new();
    let Some(table) = lake.load_table(&table()).await.unwrap() else { return texts };
    let Some(snapshot) = table.metadata().current_snapshot_id() else { return texts };
    for file in table.scan(lake, snapshot).await.unwrap() {
        let mut batches = file.read(lake, table.schema()).unwrap();
        while let Some(batch) = batches.try_next().await.unwrap() {
            for row in 0..batch.num_rows() {
                let mut json = Vec::new();
                write_json_row(&mut json, &batch, row, table.schema()).unwrap();
                texts.push(serde_json::from_slice::<Value>(&json).unwrap()["text"].take());
            }
        }
    }
    texts
}

#[tokio::test]
async fn a_slow_loader_never_puts_an_older_state_on_a_newer_one() {
    let states = [None, Some("one"), Some("two")];
    for (first, read, last) in (0..27).map(|n| (states[n / 9], states[n / 3 % 3], states[n % 3])) {
        let folder = tempfile::tempdir().unwrap();
        let lake = tidemark_local::lake(folder.path()).unwrap();
        change_to(&lake, first).await;

        let slow = OneObject::holding(read);
        let closed_gate = slow.gate.lock().await;
        let overtake = async {
            slow.was_read.notified().await;
            *slow.text.lock().unwrap() = last;
            change_to(&lake, last).await;
            drop(closed_gate);
        };
        futures::join!(notify(&lake, &slow, Timestamp::MAX), overtake);
        assert_eq!(texts(&lake).await, Vec::from_iter(last), "{first:?}, {read:?}, {last:?}");
    }
}

#[tokio::test]
async fn a_batch_that_was_written_but_not_committed_can_be_deleted() {
    let folder = tempfile::tempdir().unwrap();
    let lake = tidemark_local::lake(folder.path()).unwrap();
    let (store, names) = (OneObject::holding(Some("one")), BTreeSet::from([URL.to_owned()]));
    loader(&lake).load(&store, &names, &mut Loaded::default(), &|_| {}).await.unwrap();
    change_to(&lake, None).await;
    assert_eq!(texts(&lake).await, [""; 0]);
}

#[tokio::test]
async fn files_that_no_time_is_left_for_go_back_to_the_queue() {
    let folder = tempfile::tempdir().unwrap();
    let lake = tidemark_local::lake(folder.path()).unwrap();
    let response = notify(&lake, &OneObject::holding(Some("one")), lake.clock().now()).await;
    assert_eq!(response["batchItemFailures"], json!([{ "itemIdentifier": "m" }]));
}
