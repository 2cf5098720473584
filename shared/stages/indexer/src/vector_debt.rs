//! The rows that a generation holds without their vectors, because the model was not answering.
//!
//! They can be a whole table's, so they are notes in a folder, and not part of the state.

use serde::{Deserialize, Serialize};
use tidemark_lake::{Lake, Versioned};
use tidemark_ports::Result;

use crate::state::Rows;

#[derive(Serialize, Deserialize)]
struct Owed {
    /// Each with the number of its chunks that lack a vector.
    rows: Rows,
}

impl Versioned for Owed {
    const VERSION: u32 = 1;
}

/// It is written once, as `CHUNKS-ID.json`.
pub(crate) struct Note {
    url: String,
    pub chunks: u64,
}

pub(crate) struct VectorDebt<'a> {
    lake: &'a Lake,
    folder: String,
}

impl<'a> VectorDebt<'a> {
    pub(crate) fn new(lake: &'a Lake, generation: &str) -> Self {
        Self { lake, folder: lake.url(&format!("indexes/awaiting-vectors/{generation}/")) }
    }

    pub(crate) async fn add(&self, rows: Rows) -> Result<()> {
        let chunks: u64 = rows.values().copied().map(u64::from).sum();
        if chunks == 0 {
            return Ok(());
        }
        let url = format!("{}{chunks}-{}.json", self.folder, self.lake.clock().new_id().simple());
        self.lake.put_json(&url, &Owed { rows }).await
    }

    pub(crate) async fn notes(&self) -> Result<Vec<Note>> {
        let note = |name: &String| {
            let chunks = name.strip_suffix(".json")?.split_once('-')?.0.parse().ok()?;
            Some(Note { url: format!("{}{name}", self.folder), chunks })
        };
        Ok(self.lake.store().list(&self.folder, None).await?.iter().filter_map(note).collect())
    }

    /// At most: a row that has since been deleted still counts.
    pub(crate) async fn chunks(&self) -> Result<u64> {
        Ok(self.notes().await?.iter().map(|note| note.chunks).sum())
    }

    pub(crate) async fn rows_of(&self, notes: &[Note]) -> Result<Rows> {
        let mut rows = Rows::new();
        for note in notes {
            let owed = self.lake.get_json::<Owed>(&note.url).await?;
            rows.extend(owed.into_iter().flat_map(|(owed, _)| owed.rows));
        }
        Ok(rows)
    }

    pub(crate) async fn remove(&self, notes: &[Note]) -> Result<()> {
        self.lake.store().delete(&Vec::from_iter(notes.iter().map(|note| note.url.clone()))).await
    }

    pub(crate) async fn clear(&self) -> Result<()> {
        self.remove(&self.notes().await?).await
    }
}
