//! From a file's bytes to its title and text, with headings as Markdown. No I/O.

mod front_matter;
mod html;
mod markdown;
mod office;
mod pdf;
mod table;

use std::panic::{AssertUnwindSafe, catch_unwind};

use encoding_rs::{Encoding, UTF_8};
use serde::Serialize;
use serde_json::{Map, Value};
use tidemark_records::Cause;
use tidemark_records::limits::MAX_RECORD_BYTES;

/// Raise it when a file would give another row than before. `load` then writes each one again.
pub(crate) const VERSION: u32 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Format {
    Text,
    Markdown,
    Html,
    Pdf,
    Docx,
    Pptx,
    Xlsx,
}

#[derive(Debug, Default)]
pub(crate) struct Extracted {
    pub title: Option<String>,
    pub text: String,
    pub metadata: Map<String, Value>,
    /// What could not be read, in words that quote nothing of the file.
    pub warning: Option<String>,
}

impl Format {
    /// A name with no extension, such as `README`, is text.
    pub(crate) fn of(extension: Option<&str>) -> Result<Self, Cause> {
        match extension.map(str::to_ascii_lowercase).as_deref() {
            None | Some("txt" | "text" | "rst" | "adoc" | "log") => Ok(Self::Text),
            Some("md" | "markdown" | "mdx") => Ok(Self::Markdown),
            Some("html" | "htm" | "xhtml") => Ok(Self::Html),
            Some("pdf") => Ok(Self::Pdf),
            Some("docx" | "docm") => Ok(Self::Docx),
            Some("pptx" | "pptm") => Ok(Self::Pptx),
            Some("xlsx" | "xlsm") => Ok(Self::Xlsx),
            Some(old @ ("doc" | "ppt" | "xls")) => {
                Err(Cause::new(format!("the file has Office's old format; save it as .{old}x")))
            }
            Some(_) => Err(Cause::new(
                "the file is not named as text, Markdown, HTML, PDF, Word, PowerPoint or Excel",
            )),
        }
    }

    pub(crate) fn extract(self, bytes: &[u8]) -> Result<Extracted, Cause> {
        without_panic(|| match self {
            Self::Text => Ok(Extracted { text: decode(bytes, UTF_8)?, ..Extracted::default() }),
            Self::Markdown => Ok(front_matter::extract(&decode(bytes, UTF_8)?)),
            Self::Html => html::extract(bytes),
            Self::Pdf => pdf::extract(bytes),
            Self::Docx => office::word::extract(bytes),
            Self::Pptx => office::slides::extract(bytes),
            Self::Xlsx => office::sheets::extract(bytes),
        })
    }
}

pub(crate) fn too_much_text() -> Cause {
    Cause::new(format!("the file's text is larger than {} MiB; split it", MAX_RECORD_BYTES >> 20))
}

/// A fault in a parser must cost one file, and not every file behind it.
fn without_panic<T>(parse: impl FnOnce() -> Result<T, Cause>) -> Result<T, Cause> {
    catch_unwind(AssertUnwindSafe(parse))
        .unwrap_or_else(|_| Err(Cause::new("the parser crashed on the file")))
}

/// A byte order mark overrules `encoding`. Every line ends in `\n`.
fn decode(bytes: &[u8], encoding: &'static Encoding) -> Result<String, Cause> {
    let (text, encoding, is_malformed) = encoding.decode(bytes);
    if text.contains('\0') {
        return Err(Cause::new("the file is not text: it holds zero bytes"));
    } else if is_malformed {
        let name = encoding.name();
        return Err(Cause::new(format!("the file is not {name} text; save it as UTF-8")));
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// `None` for blank text.
fn on_one_line(text: &str) -> Option<String> {
    Some(text.split_whitespace().collect::<Vec<_>>().join(" ")).filter(|line| !line.is_empty())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_parser_that_panics_gives_a_cause() {
        let cause = super::without_panic::<()>(|| panic!("in a parser")).unwrap_err();
        assert_eq!(cause.summary, "the parser crashed on the file");
    }
}
