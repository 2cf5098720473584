//! Each fixture is a lake as a release left it, stopped in mid-work. Fixtures never change.

use std::collections::BTreeMap;

use tidemark_lake::base64::Base64;
use tidemark_ports::{Pointer, TableName};
use tidemark_receipts::DeadLetterFile;
use tidemark_simulation::world::Process;

use crate::story::{Story, tell};

const CONFIG: &str = "[[table]]\nname = 's.${kind}'\nevent_time = 'at'\npartition_by = ['day(at)']";

#[derive(serde::Deserialize)]
struct StoredLake {
    catalog: BTreeMap<TableName, String>,
    objects: BTreeMap<String, Base64>,
}

/// Every other record is a dead letter.
fn put(story: &Story, id: usize) {
    let at = if id.is_multiple_of(2) { "2025-06-15T15:58:00Z" } else { "soon" };
    let now = story.now();
    story.world.state().kinesis.put(0, now, format!(r#"{{"id":{id},"kind":"T","at":"{at}"}}"#));
}

#[test]
fn a_lake_in_version_1_of_each_format_goes_on_where_it_stopped() {
    tell(CONFIG, 1, async |story| {
        let stored: StoredLake = serde_json::from_str(
            &std::fs::read_to_string("tests/simulation/formats-1.json").unwrap(),
        )
        .unwrap();
        for (name, metadata_location) in stored.catalog {
            story
                .world
                .state()
                .catalog
                .insert(name, Pointer { metadata_location, version: String::new() });
        }
        story
            .world
            .state()
            .objects
            .extend(stored.objects.into_iter().map(|(url, bytes)| (url, (bytes.0, 0))));
        // New ids must not repeat those in the fixture, which came from the same seed.
        (0..1000).for_each(|_| _ = story.world.chance(0.5));
        story.world.sleep_secs(60).await;

        (0..8).for_each(|id| put(story, id));
        story.write(0).await;
        story.commit().await;
        assert_eq!(story.ids().await, [0, 2, 4, 6]);
        let lake = Process::reliable(&story.world).lake();
        let mut letters = 0;
        for name in DeadLetterFile::names(&lake).await.unwrap() {
            letters += tidemark_receipts::UnreplayedLetters::read(&lake, &name)
                .await
                .unwrap()
                .letters
                .len();
        }
        assert_eq!(letters, 4);
    });
}
