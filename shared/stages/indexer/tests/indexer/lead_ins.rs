//! What a chunk repeats of the text before it.

use tidemark_indexer::{Mode, split};

use crate::world::{World, query};

const SIZE: usize = 120;

fn table(header: &str) -> String {
    let rows: String = (0..40).map(|row| format!("| port{row} | {} |\n", row * 7)).collect();
    format!("# Fees\n\n{header}\n|:-------|---------:|\n{rows}\u{c}\nAfter it comes prose.")
}

fn row(id: usize, text: &str) -> String {
    format!("{id}|{}", text.replace('|', "¦"))
}

async fn indexed(text: &str) -> World {
    let mut world = World::new().await;
    world.index.chunk_size = SIZE;
    world.append(&[row(0, text)]).await;
    world.sync().await;
    world
}

#[tokio::test]
async fn every_row_of_a_long_table_is_under_its_header() {
    let text = table("| Port   |   Winter |");
    for text in [text.replace('\n', "\r\n"), text] {
        let world = indexed(&text).await;
        for row in 0..40 {
            let hit = world.hits(query(&format!("port{row}"), Mode::Keyword)).await.remove(0);
            assert_eq!(hit.text.matches("Winter").count(), 1, "{}", hit.text);
        }
        let last = world.hits(query("port39", Mode::Keyword)).await.remove(0).text;
        assert!(last.starts_with("| Port | Winter |\n| --- | --- |\n| … |\n| port"), "{last}");
    }
}

#[tokio::test]
async fn a_header_that_is_blank_or_longer_than_a_chunk_is_not_repeated() {
    for header in ["| | |".to_owned(), format!("| Port | {}|", "Winter ".repeat(20))] {
        let world = indexed(&table(&header)).await;
        let hit = world.hits(query("port39", Mode::Keyword)).await.remove(0);
        assert!(hit.text.starts_with("| port"), "{}", hit.text);
    }
}

#[tokio::test]
async fn a_repeated_header_is_not_embedded() {
    let text = table("| Port | Winter |");
    let world = indexed(&text).await;
    let purged = world.indexer().purge(std::slice::from_ref(&world.index)).await.unwrap();
    assert_eq!(purged.purged, 0);

    let chunks = (1..).zip(split(&text, SIZE)).map(|(id, chunk)| row(id, chunk));
    world.append(&Vec::from_iter(chunks)).await;
    assert_eq!(world.sync().await.embedded, 0);
}
