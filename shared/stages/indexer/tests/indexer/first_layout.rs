//! An embedded index as releases before the second layout stored it.

use std::fs;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::{Value, json};
use tantivy::schema::{
    FAST, IndexRecordOption, STORED, STRING, Schema, TextFieldIndexing, TextOptions,
};
use tantivy::tokenizer::WhitespaceTokenizer;
use tantivy::{Index, IndexWriter, doc};
use tidemark_indexer::{Mode, Query, SyncOptions};
use tidemark_ports::{Chunk, SearchIndex};

use crate::fakes::vector_of;
use crate::world::{World, query};

/// The rows' words must be stems already.
async fn indexed_in_the_first_layout(rows: &[&str]) -> World {
    let world = World::new().await;
    world.append(rows).await;
    world.sync().await;
    let folder = world.files_in("service").remove(0);
    let (name, mut chunks) = (folder.file_name().unwrap().to_str().unwrap(), Vec::new());
    world.service.scan(name, &mut |chunk| chunks.push(chunk)).await.unwrap();
    fs::remove_dir_all(&folder).unwrap();
    fs::create_dir(&folder).unwrap();

    let indexing = TextFieldIndexing::default()
        .set_tokenizer("english-v1")
        .set_index_option(IndexRecordOption::WithFreqs);
    let mut schema = Schema::builder();
    let id_field = schema.add_text_field("id", STRING);
    let chunk_field = schema.add_text_field("chunk_v1", STORED);
    let words =
        schema.add_text_field("words", TextOptions::default().set_indexing_options(indexing));
    let tags = schema.add_text_field("tags", STRING);
    let vector_field = schema.add_bytes_field("vector_v1", FAST);
    let index = Index::create_in_dir(&folder, schema.build()).unwrap();
    index.tokenizers().register("english-v1", WhitespaceTokenizer::default());
    let mut writer: IndexWriter = index.writer_with_num_threads(1, 15_000_000).unwrap();
    for Chunk { id, key, number, text, fields, .. } in chunks {
        let chunk = json!({"id": id, "key": key, "number": number, "text": text, "fields": fields});
        let lang = serde_json::from_str::<Value>(&fields).unwrap()["lang"].take();
        let bytes = vector_of(&text).into_iter().map(|it| ((it * 127.0) as i8).cast_unsigned());
        let document = doc!(
            id_field => id,
            chunk_field => chunk.to_string(),
            words => text,
            tags => format!("lang={}", lang.as_str().unwrap()),
            vector_field => bytes.collect::<Vec<u8>>(),
        );
        writer.add_document(document).unwrap();
    }
    writer.commit().unwrap();

    let path = world.folder.path().join("indexes/state/docs.json");
    let mut state: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
    state["version"] = 2.into();
    let recipe = state["serving"]["recipe"].as_object_mut().unwrap();
    recipe.retain(|key, _| !["layout", "language"].contains(&key.as_str()));
    fs::write(path, state.to_string()).unwrap();
    world
}

#[tokio::test]
async fn it_answers_and_is_replaced_with_nothing_embedded() {
    let world = indexed_in_the_first_layout(&["a|# ebb tide|2024", "b|flood tide|2026"]).await;
    let (differs, ranged) = (["lang!=2026".parse().unwrap()], ["lang<2025".parse().unwrap()]);
    for mode in [Mode::Keyword, Mode::Vector, Mode::Hybrid] {
        let hits = world.hits(Query { filters: &differs, ..query("Tides", mode) }).await;
        assert_eq!(hits.iter().map(|hit| &hit.key).collect::<Vec<_>>(), ["a"]);
    }
    let ranged = Query { filters: &ranged, ..query("tide", Mode::Keyword) };
    let error = world.indexer().search("docs", ranged).await.unwrap_err().to_string();
    assert!(error.contains("tidemark index sync docs"), "{error}");

    let report = world.sync().await;
    assert_eq!((report.embedded, report.reused), (0, 2));
    let [hit] = world.hits(ranged).await.try_into().unwrap();
    assert_eq!(hit.heading.unwrap(), "ebb tide");
    assert_eq!(world.files_in("service").len(), 1);
}

#[tokio::test]
async fn it_follows_edits_until_its_successor_takes_over() {
    let world = indexed_in_the_first_layout(&["a|ebb tide|en", "b|flood tide|en"]).await;
    let old = world.files_in("service").remove(0);
    world.overwrite(&["b|flood tide|en", "c|Neap tides|en"]).await;
    // The run ends while it waits for the successor to show.
    world.service.delay_seconds.store(600, Relaxed);
    let deadline = Some(world.now() + jiff::SignedDuration::from_secs(30));
    world.try_sync(SyncOptions { deadline, ..SyncOptions::default() }).await.unwrap();
    assert!(old.exists());
    assert_eq!(world.keys("tide").await, ["b", "c"]);
}
