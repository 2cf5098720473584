//! The files of this machine, as a document store.

use std::fs;
use std::io::{self, ErrorKind};

use async_trait::async_trait;
use tidemark_ports::{Content, Context, DocumentStore, File, Result};
use walkdir::{DirEntry, WalkDir};

/// Links are followed.
pub struct Folders;

#[async_trait]
impl DocumentStore for Folders {
    async fn files_under(&self, folder: &str) -> Result<Vec<String>> {
        let is_shown = |entry: &DirEntry| {
            entry.depth() == 0 || !is_hidden(&entry.file_name().to_string_lossy())
        };
        let mut names = Vec::new();
        for entry in WalkDir::new(folder).follow_links(true).into_iter().filter_entry(is_shown) {
            match entry {
                Ok(entry) if !entry.file_type().is_file() => {}
                Ok(entry) => match entry.path().to_str() {
                    Some(name) => names.push(name.to_owned()),
                    None => tracing::warn!("{:?} is left out: its name is not UTF-8", entry.path()),
                },
                // A link that leads nowhere, or round in a circle, holds no further file.
                Err(error) if error.io_error().is_none_or(is_absent) => {}
                Err(error) => return Err(error).context(format_args!("listing {folder}")),
            }
        }
        Ok(names)
    }

    async fn read(&self, name: &str, max_bytes: u64) -> Result<Option<File>> {
        match read(name, max_bytes) {
            Err(error) if is_absent(&error) => Ok(None),
            file => file.context(format_args!("reading {name}")),
        }
    }
}

fn read(path: &str, max_bytes: u64) -> io::Result<Option<File>> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        return Ok(None);
    }
    let size = metadata.len();
    let content =
        if size > max_bytes { Content::TooLarge } else { Content::Whole(fs::read(path)?.into()) };
    let modified_at = metadata.modified().ok().and_then(|time| time.try_into().ok());
    Ok(Some(File { size, modified_at, metadata: Default::default(), content }))
}

/// Whether a file or a folder on this path is one that file managers do not show. Office keeps
/// a `~$` file beside each one that is open.
pub(crate) fn is_hidden(relative_path: &str) -> bool {
    relative_path.split('/').any(|part| part.starts_with('.') || part.starts_with("~$"))
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}
