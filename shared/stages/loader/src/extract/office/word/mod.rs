//! A Word document, as it reads with its tracked changes accepted.

mod body;
mod numbering;
mod styles;

use std::collections::{HashMap, HashSet};

use tidemark_records::Cause;

use super::package::{Package, Part, expect};
use super::prose::Prose;
use crate::extract::Extracted;
use body::Reader;
use numbering::Numbering;
use styles::Styles;

/// Each kind of note: its element, and what its label begins with.
const NOTES: [(&str, &str); 3] = [("footnote", ""), ("endnote", "end"), ("comment", "comment")];

pub(crate) fn extract(bytes: &[u8]) -> Result<Extracted, Cause> {
    let package = Package::open(bytes)?;
    let main = Part::main(&package)?;
    let (styles, numbering) = (main.related_xml("styles")?, main.related_xml("numbering")?);
    let styles = Styles::of(&styles);
    let mut reader = Reader::new(&styles, Numbering::of(&numbering));
    let mut notes = read_notes(&main, &mut reader)?;
    let margins = read_margins(&main, &mut reader)?;

    // A note follows the paragraph or table that cites it, so that they share a chunk.
    let mut reader = Reader::new(&styles, Numbering::of(&numbering));
    let mut prose = Prose::default();
    let document = main.stream("body", |block| {
        reader.block(&block, &main, &mut prose)?;
        for (note, label) in reader.citations.drain(..) {
            if let Some(text) = notes.remove(&note) {
                prose.add(&format!("{label}: {text}"));
            }
        }
        Ok(())
    })?;
    expect(&document, "document")?;
    margins.iter().for_each(|text| prose.add(text));

    let warning = reader.has_inserted_file.then(|| {
        "a file that was inserted whole is not read; save the document in Word to merge it".into()
    });
    let title = main.stated_title().or(reader.title).or(reader.first_heading);
    Ok(Extracted { title, text: prose.text, warning, ..Extracted::default() })
}

/// A kind of note, and an id.
type Note = (&'static str, String);

fn read_notes(main: &Part<'_>, reader: &mut Reader<'_>) -> Result<HashMap<Note, String>, Cause> {
    let mut notes = HashMap::new();
    for (kind, _) in NOTES {
        for part in main.related(&format!("{kind}s"))? {
            for note in part.xml()?.all(kind) {
                let id = note.attribute("id").unwrap_or_default().to_owned();
                notes.insert((kind, id), reader.text(note, &part)?);
            }
        }
    }
    Ok(notes)
}

/// The page headers and footers, each once.
fn read_margins(main: &Part<'_>, reader: &mut Reader<'_>) -> Result<Vec<String>, Cause> {
    let (mut texts, mut seen) = (Vec::new(), HashSet::new());
    for part in main.related("header")?.into_iter().chain(main.related("footer")?) {
        let text = reader.text(&part.xml()?, &part)?;
        if seen.insert(text.clone()) {
            texts.push(text);
        }
    }
    Ok(texts)
}
