//! The heading and the page of a hit.

use tidemark_indexer::Mode;

use crate::world::{World, query};

async fn indexed(text: &str, chunk_size: usize) -> World {
    let mut world = World::new().await;
    world.index.chunk_size = chunk_size;
    world.append(&[format!("a|{text}")]).await;
    world.sync().await;
    world
}

async fn place(world: &World, word: &str) -> (Option<String>, Option<u32>) {
    let hit = world.hits(query(word, Mode::Keyword)).await.remove(0);
    (hit.heading, hit.page)
}

#[tokio::test]
async fn a_hit_names_the_heading_that_it_stands_under() {
    let text = "---\nauthor: somebody who wrote this guide\n---\n\n\
        The preface comes before any heading does.\n\n\
        # The *big* `guide` #\n\nAlpha is the first of all the subjects.\n\n\
        ```sh\n# a comment that is in a block of code\n```\n\n\
        Beta follows that code, in the same part.\n\n\
        Gebühren\n--------\n\nGamma has an underlined heading.\n\n\
        #hashtag is no heading, and nor is delta.";
    for text in [text.to_owned(), text.replace('\n', "\r\n")] {
        let world = indexed(&text, 68).await;
        assert_eq!(place(&world, "preface").await, (None, None));
        let guide = ["alpha", "comment", "beta"].map(|word| (word, "The big guide"));
        for (word, heading) in
            guide.into_iter().chain([("gamma", "Gebühren"), ("delta", "Gebühren")])
        {
            assert_eq!(place(&world, word).await, (Some(heading.into()), None), "{word}");
        }
    }
}

#[tokio::test]
async fn a_title_before_the_first_heading_does_not_hide_it_and_a_long_one_is_cut() {
    let world = indexed(&format!("Title\n\n# {}\n\ntide", "é".repeat(300)), 0).await;
    assert_eq!(place(&world, "tide").await.0, Some("é".repeat(200)));
}

#[tokio::test]
async fn a_hit_names_the_page_of_its_words_however_the_text_is_cut() {
    let pages = ["", "Alpha is on the second page.", "", "", "The fifth page has beta.", "Gamma."];
    let text = pages.map(|page| format!("{page}\n\u{c}\n")).concat();
    for chunk_size in [0, 12, 40] {
        let world = indexed(&text, chunk_size).await;
        for (word, page) in [("alpha", 2), ("betas", 5), ("the gamma", 6)] {
            assert_eq!(place(&world, word).await.1, Some(page), "{word} at {chunk_size}");
        }
    }
    assert_eq!(place(&indexed("One page.\n\u{c}", 60).await, "page").await.1, Some(1));
}

#[tokio::test]
async fn a_hit_names_the_heading_of_its_words_however_the_text_is_cut() {
    let text = "# Welcome\n\nAlpha comes first.\n\u{c}\n\
        # Safety {#safety}\n\nBeta is next.\n\n## GET /users/{id}\n\nGamma follows.\n\u{c}\n\
        Delta goes on.\n\u{c}\n";
    let places = [
        ("alpha", "Welcome", 1),
        ("beta", "Safety", 2),
        ("gamma", "GET /users/{id}", 2),
        ("delta", "GET /users/{id}", 3),
    ];
    for chunk_size in [0, 30, 80] {
        let world = indexed(text, chunk_size).await;
        for (word, heading, page) in places {
            let expected = (Some(heading.into()), Some(page));
            assert_eq!(place(&world, word).await, expected, "{word} at {chunk_size}");
        }
    }
}

#[tokio::test]
async fn a_comment_is_no_heading_in_a_chunk_that_begins_within_code() {
    let steps: String = (0..12).map(|step| format!("# comment\nrun step{step}\n")).collect();
    let world = indexed(&format!("# Install\n\n```sh\n{steps}```"), 70).await;
    for step in 0..12 {
        assert_eq!(place(&world, &format!("step{step}")).await.0.unwrap(), "Install");
    }
}
