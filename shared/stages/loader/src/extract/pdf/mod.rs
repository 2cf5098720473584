//! A PDF only places glyphs. `content` finds them, `overprint` and `accents` make one character of
//! those that share a place, `lines` joins them, and `markdown` finds the paragraphs and headings.

mod accents;
mod content;
mod glyph;
mod hyphens;
mod lines;
mod markdown;
mod overprint;

use encoding_rs::WINDOWS_1252;
use hayro_syntax::{DecryptionError, LoadPdfError, Pdf};
use tidemark_records::Cause;

use super::{Extracted, on_one_line};
use content::Reader;

/// Readers accept some bytes before the header, and after the end.
const PADDING_BYTES: usize = 1024;
/// What programs put where the author gave no title.
const NOT_TITLES: [&str; 3] = ["untitled", "(anonymous)", "microsoft word - "];

pub(crate) fn extract(bytes: &[u8]) -> Result<Extracted, Cause> {
    let pdf = open(bytes)?;
    let mut reader = Reader::new();
    let (mut pages, mut scanned_pages) = (Vec::new(), 0);
    for page in pdf.pages().iter() {
        let read = reader.read(page)?;
        let lines = lines::join(&accents::attach(overprint::once(read.glyphs)));
        scanned_pages += usize::from(read.has_picture && lines.is_empty());
        pages.push(lines);
    }
    let text = markdown::write(&pages);
    if reader.unknown_glyphs > text.trim().chars().count() / 2 {
        return Err(Cause::new(
            "the PDF's fonts do not say which characters they show; it needs OCR",
        ));
    } else if text.trim().is_empty() {
        return Err(Cause::new("the PDF has no text; if it is scanned, it needs OCR"));
    }
    let stated = pdf.metadata().title.as_deref().and_then(|title| on_one_line(&text_string(title)));
    let title = stated
        .filter(|title| !NOT_TITLES.iter().any(|start| title.to_lowercase().starts_with(start)))
        .or_else(|| super::markdown::title(&text));
    let warning = (scanned_pages > 0).then(|| {
        format!("pages that are only a picture, and need OCR to be searched: {scanned_pages}")
    });
    Ok(Extracted { title, text, warning, ..Extracted::default() })
}

fn open(bytes: &[u8]) -> Result<Pdf, Cause> {
    let holds = |part: &[u8], mark: &[u8]| part.windows(mark.len()).any(|found| found == mark);
    let end = bytes.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
    if !holds(&bytes[..bytes.len().min(PADDING_BYTES)], b"%PDF-") {
        return Err(Cause::new("the file is named as a PDF, but is not one"));
    } else if !holds(&bytes[end.saturating_sub(PADDING_BYTES)..], b"%%EOF") {
        // The parser would recover the first pages, and say nothing of the rest.
        return Err(Cause::new("the PDF is damaged: its end is missing"));
    }
    Pdf::new(bytes.to_vec()).map_err(|error| {
        Cause::new(match error {
            LoadPdfError::Decryption(DecryptionError::PasswordProtected) => {
                "the PDF is encrypted; save it without a password"
            }
            LoadPdfError::Decryption(_) => "the PDF is encrypted in a way that cannot be read",
            LoadPdfError::Invalid => "the PDF is damaged: its pages cannot be found",
        })
    })
}

/// Unicode after a byte order mark, or else PDFDocEncoding, whose letters are those of Latin-1.
fn text_string(bytes: &[u8]) -> String {
    WINDOWS_1252.decode(bytes).0.replace('\0', "")
}
