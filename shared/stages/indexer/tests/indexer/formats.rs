//! What is stored must open in every later release. Add to these values; never change them.

use std::fs;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tidemark_indexer::{Effort, SyncOptions, split};
use tidemark_ports::{IndexQuery, Language, RankBy, SearchIndex, TagFilter};

use crate::chunking::prose;
use crate::world::World;

fn hex_digest(bytes: &[u8]) -> String {
    Sha256::digest(bytes)[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}

#[test]
fn version_1_cuts_text_where_it_always_has() {
    let separators =
        ["\n\n", "\n", "\n\n## Part\n\n", "\n- ", "\n```\n", "。", "\n\n", "\n```\n\n# "];
    let parts = prose(120).into_iter().zip(separators.iter().cycle());
    let text: String = parts.map(|(paragraph, separator)| paragraph + separator).collect();
    let cuts: String = (30..1500).step_by(37).map(|size| split(&text, size).join("|")).collect();
    assert_eq!(hex_digest(cuts.as_bytes()), "ea12037cd7a224fe");
}

#[tokio::test]
async fn version_1_names_chunks_and_keeps_embeddings_as_it_always_has() {
    let world = World::new().await;
    world.append(&["a|ebb|en"]).await;
    world.sync().await;

    let generation = world.files_in("service").remove(0);
    let mut ids = Vec::new();
    let name = generation.file_name().unwrap().to_str().unwrap();
    world.service.scan(name, &mut |chunk| ids.push(chunk.id)).await.unwrap();
    assert_eq!(ids, ["c10c06e61b1ccf91c2b0e8f08048a7b2-0"]);
    let segment = fs::read(&world.files_in("indexes/embeddings/fake/64")[0]).unwrap();
    assert_eq!(hex_digest(&segment), "62727050f3161608");
}

#[tokio::test]
async fn layout_2_writes_words_and_ordered_tags_as_it_always_has() {
    let words = tidemark_words::of_document("L'Été™ ﬁn 東京の 3.5");
    assert_eq!(words.join(" "), "l été ete fin 東 京 の 東京 京の 3 5");

    let world = World::new().await;
    world.append(&["a|ebb|-12.5", "b|ebb|1970-01-02", "c|ebb|00:01"]).await;
    world.sync().await;
    let generation = world.files_in("service").remove(0);
    let name = generation.file_name().unwrap().to_str().unwrap();
    let tags = ["n149997874:", "t350014864", "c3500116"]
        .map(|key| format!("<86e50d54e1c3e530651cb1193a6bc079{key}"));
    let filters = &[TagFilter { tags: tags.into(), ..TagFilter::default() }];
    let query =
        IndexQuery { rank_by: RankBy::Words("ebb"), filters, limit: 9, with_vectors: false };
    assert_eq!(world.service.search(name, query).await.unwrap().unwrap().len(), 3);
}

/// It has read the first of two rows, though its index does not hold that one.
async fn stopped_in_a_state_of_version_1(layout: Option<u32>) -> World {
    let world = World::new().await;
    let snapshot = world.append(&["a|ebb", "b|flood"]).await;
    world.service.create("tidemark-docs-1", 64, Language::English).await.unwrap();
    let table = world.table().await;
    let file = table.live_files(&world.lake, Some(snapshot)).await.unwrap().remove(0);
    let column = |id| json!({"id": id, "type": "string", "keys": [], "has_default": false});
    let writes =
        json!({"generation": "tidemark-docs-1", "put": {"0".repeat(32): 1}, "deleted": {}});
    let mut state = json!({
        "version": 1,
        "serving": {
            "name": "tidemark-docs-1",
            "created": true,
            "recipe": {
                "table_uuid": table.uuid(),
                "model": {"name": "fake", "dimensions": 64},
                "chunking": 1,
                "chunk_size": 60,
                "key": [column(1)],
                "text": [column(2)],
                "fields": [["lang", column(3)]],
                "last_column_id": 3,
            },
            "cursor": null,
            "step": {"to": snapshot, "done": {"last_deleted": null, "file": file.url(), "rows_of_file": 1}},
            "marks": [{"watermark": "2020-01-01T00:00:00Z", "visible_at": "2020-01-01T00:00:10Z"}],
        },
        "building": null,
        "retired": ["tidemark-docs-0"],
        "holder": {"run": "r", "until": "2020-01-01T00:01:00Z", "writes": writes},
        "stragglers": [{"writes": writes, "landed_by": "2020-01-01T00:20:00Z", "in_doubt": {}}],
    });
    if let Some(layout) = layout {
        state["serving"]["recipe"]["layout"] = layout.into();
    }
    store_state(&world, &state).await;
    world
}

#[tokio::test]
async fn a_state_of_version_1_is_taken_up_where_it_stopped_unless_its_layout_is_outdated() {
    for (layout, keys) in [(Some(2), &["b"][..]), (None, &["a", "b"])] {
        let world = stopped_in_a_state_of_version_1(layout).await;
        assert_eq!(world.watermark().await, "2020-01-01T00:00:00Z".parse().ok());
        world.try_sync(Default::default()).await.unwrap();
        assert_eq!(world.keys("ebb flood").await, keys);
    }
}

#[tokio::test]
async fn a_state_from_a_later_release_is_left_alone() {
    let world = World::new().await;
    store_state(&world, &json!({"version": 4})).await;
    let error = world.try_sync(Default::default()).await.unwrap_err();
    assert!(error.to_string().contains("upgrade"), "{error}");
}

#[tokio::test]
async fn a_damaged_file_of_embeddings_is_named() {
    let world = World::new().await;
    world.append(&["a|ebb"]).await;
    world.sync().await;
    let segment = world.files_in("indexes/embeddings/fake/64").remove(0);
    fs::write(&segment, [0; 1000]).unwrap();

    let rebuild = SyncOptions { effort: Effort::Rebuild, ..Default::default() };
    let error = world.try_sync(rebuild).await.unwrap_err().to_string();
    assert!(error.contains(segment.file_name().unwrap().to_str().unwrap()), "{error}");
}

#[tokio::test]
async fn the_cursors_file_names_the_snapshot_that_the_index_goes_on_from() {
    let world = World::new().await;
    for row in ["a|ebb", "b|flood"] {
        world.pass_seconds(1).await;
        let snapshot = world.append(&[row]).await;
        world.sync().await;
        let file = fs::read(world.folder.path().join("indexes/cursors/docs.json")).unwrap();
        let expected = json!({
            "version": 1,
            "table": "kb.docs",
            "table_uuid": world.table().await.uuid(),
            "snapshots": [snapshot],
            "watermark": world.now(),
        });
        assert_eq!(serde_json::from_slice::<Value>(&file).unwrap(), expected);
    }
}

async fn store_state(world: &World, state: &Value) {
    let url = world.lake.url("indexes/state/docs.json");
    world.lake.store().put(&url, state.to_string().into()).await.unwrap();
}
