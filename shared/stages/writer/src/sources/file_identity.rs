//! Finds the chain that a file continues. Content decides, since names get reused.

use tidemark_formats::{Endings, RecordFile};
use tidemark_lake::Lake;
use tidemark_ports::Result;
use tidemark_receipts::{Chain, Coverage, FileProgress, Head, Source};

use super::file_prefix::{Prefix, Shared};

/// Each receipt of a file repeats them.
const MAX_FORMER_ENDS: usize = 20;

#[derive(Clone)]
pub struct KnownFile {
    pub chain: Chain,
    pub head: Option<Head>,
    pub progress: FileProgress,
    /// Those with which the file begins with what the chain covers.
    pub endings: Endings,
    /// The file has grown by nothing but white space since.
    pub is_unchanged: bool,
    /// Where the file ends, if it is the chain's file as that was before it grew.
    pub older_copy_ends: Option<u64>,
}

impl KnownFile {
    fn new(chain: Chain, head: Option<Head>, progress: FileProgress) -> Self {
        let endings = Endings::AsSaved;
        Self { chain, head, progress, endings, is_unchanged: false, older_copy_ends: None }
    }
}

/// A file continues an earlier one of its name that it begins with. It also is an earlier one of
/// any name that it equals. `None` for a file with no records.
pub async fn identify(lake: &Lake, file: &RecordFile) -> Result<Option<KnownFile>> {
    let Some(first_record) = file.first_record else { return Ok(None) };
    let mut earlier = Vec::new();
    let unused = chains_of(lake, first_record, &mut earlier).await?;
    if let Some(first_line) = file.first_line.filter(|it| *it != first_record) {
        chains_of(lake, first_line, &mut earlier).await?;
    }

    // An editor or Git may have changed every line's ending since.
    let spellings = if earlier.is_empty() {
        0
    } else if file.is_text() {
        3
    } else {
        1
    };
    let mut outgrown = None;
    for endings in [Endings::AsSaved, Endings::Lf, Endings::CrLf].into_iter().take(spellings) {
        if let Some(known) = continued(file, endings, &earlier, &mut outgrown)? {
            return Ok(Some(known));
        }
    }
    if earlier.iter().any(|known| known.progress.name == file.name()) {
        tracing::warn!(
            "{} has changed since it was ingested, so all its lines count as new",
            file.name()
        );
    } else if let Some(other) = outgrown {
        tracing::warn!(
            "{} begins with all that was ingested as {other}, but has another name, so those lines count again",
            file.name()
        );
    }
    Ok(Some(KnownFile::new(unused, None, FileProgress::default())))
}

/// Adds the files that are known by this hash, and gives the chain for one more.
async fn chains_of(lake: &Lake, hash: u128, known: &mut Vec<KnownFile>) -> Result<Chain> {
    let before = known.len();
    loop {
        let chain = Source::Files.chain(format!("{hash:032x}-{}", known.len() - before));
        let Some(head) = chain.head(lake).await? else { return Ok(chain) };
        let Coverage::File(progress) = head.receipt.covers.clone() else { return Ok(chain) };
        known.push(KnownFile::new(chain, Some(head), progress));
    }
}

/// The longest of the files that this one continues or is an older copy of. The name of one that
/// it only begins with goes to `outgrown`.
fn continued(
    file: &RecordFile,
    endings: Endings,
    earlier: &[KnownFile],
    outgrown: &mut Option<String>,
) -> Result<Option<KnownFile>> {
    let mut ends = Vec::new();
    for known in earlier {
        let FileProgress { length, digest, former_ends, .. } = &known.progress;
        ends.extend(former_ends.iter().map(|(length, digest)| (*length, digest, known)));
        ends.push((*length, digest, known));
    }
    ends.sort_by_key(|(length, ..)| *length);
    let (mut prefix, mut beginnings) = (Prefix::new(file, endings)?, Vec::new());
    for (length, digest, known) in ends {
        if let Some(shared) = prefix.shared_with(length, digest)? {
            beginnings.push((shared, length, known));
        }
    }
    beginnings.sort_by_key(|(shared, length, known)| {
        (shared.length, *length == known.progress.length, *length == shared.length)
    });
    for (shared, length, known) in beginnings.into_iter().rev() {
        let is_unchanged = !prefix.has_content_after(shared.length)?;
        let known = KnownFile { endings, is_unchanged, ..known.clone() };
        if length < known.progress.length {
            if is_unchanged {
                return Ok(Some(KnownFile { older_copy_ends: Some(shared.length), ..known }));
            }
        } else if is_unchanged || known.progress.name == file.name() || !known.progress.reached_end
        {
            // A run that was cut short is taken up under any name, or its lines would count twice.
            if shared.ends_inside_record {
                tracing::warn!(
                    "{} has grown inside what was its last line; the row or dead letter of that line stays",
                    file.name()
                );
            }
            let progress = going_on_from(known.progress, shared, is_unchanged);
            return Ok(Some(KnownFile { progress, ..known }));
        } else {
            outgrown.get_or_insert(known.progress.name);
        }
    }
    Ok(None)
}

/// As if the earlier file had ended there, since a new record may lie where its blank lines were.
fn going_on_from(mut progress: FileProgress, shared: Shared, is_unchanged: bool) -> FileProgress {
    let Shared { length, digest, .. } = shared;
    let tables = progress.tables.values_mut().map(|table| &mut table.length);
    progress.entries.values_mut().chain(tables).for_each(|had| *had = length.min(*had));
    if progress.reached_end && !is_unchanged {
        let ends = &mut progress.former_ends;
        ends.retain(|(former, _)| *former < length);
        ends.push((length, digest.clone()));
        ends.drain(..ends.len().saturating_sub(MAX_FORMER_ENDS));
    }
    FileProgress { length, digest, ..progress }
}
