use std::sync::Arc;

use tidemark_indexer::{Effort, Mode};
use tidemark_ports::Error;

use crate::fakes::FakeModel;
use crate::world::{World, paragraphs, query};

#[tokio::test]
async fn the_old_index_answers_until_one_with_new_chunking_is_whole() {
    let mut world = World::new().await;
    world.append(&[format!("a|{}", paragraphs("tide", 3))]).await;
    world.sync().await;

    world.index.chunk_size = 0;
    world.model.behave(|_| Some(Err(Error::failed("down"))));
    assert!(world.try_sync(Default::default()).await.is_err());
    assert_eq!(world.keys("tide").await.len(), 3);

    world.model.behave(|_| None);
    world.sync().await;
    assert_eq!(world.keys("tide").await.len(), 1);
    assert_eq!(world.files_in("service").len(), 1);
}

#[tokio::test]
async fn undoing_a_change_of_config_drops_the_unfinished_build() {
    let mut world = World::new().await;
    world.append(&[format!("a|{}", paragraphs("tide", 3))]).await;
    world.sync().await;
    world.index.chunk_size = 0;
    world.model.behave(|_| Some(Err(Error::failed("down"))));
    assert!(world.try_sync(Default::default()).await.is_err());

    world.index.chunk_size = 60;
    assert_eq!(world.sync().await.written, 0);
    assert_eq!(world.files_in("service").len(), 1);
}

#[tokio::test]
async fn vectors_of_two_models_never_meet() {
    let mut world = World::new().await;
    world.append(&["a|ebb", "b|flood"]).await;
    world.sync().await;

    world.model = Arc::new(FakeModel::new("newer"));
    assert_eq!(world.hits(query("ebb", Mode::Hybrid)).await.len(), 1);
    assert!(world.indexer().search("docs", query("ebb", Mode::Vector)).await.is_err());
    assert_eq!(world.sync().await.embedded, 2);
    assert_eq!(world.hits(query("ebb", Mode::Vector)).await.len(), 2);
}

#[tokio::test]
async fn an_expired_cursor_is_a_rebuild_from_kept_embeddings() {
    let world = World::new().await;
    let first = world.append(&["a|ebb", "b|flood"]).await;
    world.sync().await;
    world.overwrite(&["b|flood"]).await;
    world.alter(|table| table.remove_snapshots(&[first])).await;
    let report = world.sync().await;
    assert_eq!((report.embedded, report.reused), (0, 1));
}

#[tokio::test]
async fn an_index_that_someone_removed_is_built_again() {
    let world = World::new().await;
    let remove = || std::fs::remove_dir_all(world.folder.path().join("service")).unwrap();
    world.append(&["a|ebb"]).await;
    world.sync().await;

    remove();
    assert_eq!(world.sync_with(Effort::Check).await.written, 1);
    remove();
    world.append(&["b|flood"]).await;
    assert_eq!(world.sync().await.written, 2);
}
