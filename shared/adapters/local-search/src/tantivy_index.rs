//! Search indexes in a folder, one tantivy index each.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Mutex;

use async_trait::async_trait;
use jiff::SignedDuration;
use tantivy::collector::TopDocs;
use tantivy::indexer::LogMergePolicy;
use tantivy::query::Query;
use tantivy::{Index, IndexReader, IndexWriter, ReloadPolicy, Searcher};
use tidemark_ports::{
    Chunk, Context, Error, IndexEntry, IndexQuery, Language, RankBy, Result, ScoredChunk,
    SearchIndex, Unwritten,
};

use crate::analysis::Analysis;
use crate::graph_files;
use crate::layout::Layout;
use crate::nearest::VectorCache;

const WRITER_MEMORY_BYTES: usize = 32 << 20;

pub struct TantivyIndex {
    folder: PathBuf,
    readers: Mutex<HashMap<String, Reader>>,
}

struct Reader {
    reader: IndexReader,
    layout: Layout,
    /// The list of segments that `reader` shows. Another process may replace it.
    commit: Vec<u8>,
    vectors: VectorCache,
}

impl TantivyIndex {
    /// Touches nothing until an index is created.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into(), readers: Mutex::default() }
    }

    fn doing(&self, verb: &str, index: &str) -> String {
        format!("{verb} the search index in {}", self.folder.join(index).display())
    }

    fn last_commit(&self, index: &str) -> Result<Option<Vec<u8>>> {
        match fs::read(self.folder.join(index).join("meta.json")) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => read.map(Some).context(self.doing("opening", index)),
        }
    }

    fn open(&self, index: &str) -> Result<(Index, Layout)> {
        let opened = Index::open_in_dir(self.folder.join(index));
        let opened = opened.context(self.doing("opening", index))?;
        let Some(layout) = Layout::of(&opened.schema()) else {
            return Err(Error::config(format!(
                "{}: a newer release made it; upgrade, or run `tidemark index rebuild`",
                self.doing("opening", index)
            )));
        };
        opened.tokenizers().register(&layout.analysis.name(), layout.analysis.analyzer());
        Ok((opened, layout))
    }

    /// Makes a second writer wait, where tantivy's own lock would fail it.
    fn lock(&self, index: &str) -> Result<File> {
        let lock = File::create(self.folder.join(index).join(".write.lock"));
        lock.and_then(|file| file.lock().map(|()| file)).context(self.doing("locking", index))
    }

    /// Reads the last commit. `None` if there is no such index.
    fn read<T>(
        &self,
        index: &str,
        read: impl FnOnce(&Searcher, &Layout, &mut VectorCache) -> Result<T>,
    ) -> Result<Option<T>> {
        let mut readers = tidemark_ports::lock(&self.readers);
        let known = readers.remove(index);
        let Some(commit) = self.last_commit(index)? else { return Ok(None) };
        let mut current = match known {
            Some(known) if known.commit == commit => known,
            outdated => {
                let (opened, layout) = self.open(index)?;
                let reader = opened.reader_builder().reload_policy(ReloadPolicy::Manual);
                let reader = reader.try_into().context(self.doing("reading", index))?;
                let vectors = outdated.map(|outdated| outdated.vectors).unwrap_or_default();
                Reader { reader, layout, commit, vectors }
            }
        };
        let result = read(&current.reader.searcher(), &current.layout, &mut current.vectors);
        readers.insert(index.to_owned(), current);
        result.map(Some)
    }
}

/// A merge builds its graph anew, so a segment that has one merges only with its equals.
fn merge_policy() -> LogMergePolicy {
    let mut policy = LogMergePolicy::default();
    policy.set_min_layer_size(graph_files::MIN_DOCUMENTS / 2);
    policy.set_del_docs_ratio_before_merge(0.5);
    policy
}

#[async_trait]
impl SearchIndex for TantivyIndex {
    fn visibility_delay(&self) -> SignedDuration {
        SignedDuration::ZERO
    }

    async fn exists(&self, index: &str) -> Result<bool> {
        Ok(self.last_commit(index)?.is_some())
    }

    async fn create(&self, index: &str, _dimensions: usize, language: Language) -> Result<()> {
        let folder = self.folder.join(index);
        fs::create_dir_all(&folder).context(self.doing("creating", index))?;
        let _lock = self.lock(index)?;
        if self.last_commit(index)?.is_none() {
            Index::create_in_dir(folder, Layout::new(Analysis::Second(language)).schema)
                .context(self.doing("creating", index))?;
        }
        Ok(())
    }

    async fn remove(&self, index: &str) -> Result<()> {
        match fs::remove_dir_all(self.folder.join(index)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed.context(self.doing("removing", index)),
        }
    }

    async fn write(
        &self,
        index: &str,
        deletes: &[String],
        puts: &[IndexEntry],
    ) -> Result<Vec<Unwritten>> {
        let doing = self.doing("writing", index);
        let _lock = self.lock(index)?;
        let (opened, layout) = self.open(index)?;
        let mut writer: IndexWriter =
            opened.writer_with_num_threads(1, WRITER_MEMORY_BYTES).context(&doing)?;
        writer.set_merge_policy(Box::new(merge_policy()));
        for id in deletes.iter().chain(puts.iter().map(|entry| &entry.chunk.id)) {
            writer.delete_term(layout.id_term(id));
        }
        for entry in puts {
            writer.add_document(layout.document(entry)?).context(&doing)?;
        }
        writer.commit().context(&doing)?;
        writer.wait_merging_threads().context(&doing)?;
        graph_files::update(&self.folder.join(index), &opened).context(&doing)?;
        Ok(Vec::new())
    }

    async fn search(&self, index: &str, query: IndexQuery<'_>) -> Result<Option<Vec<ScoredChunk>>> {
        let doing = self.doing("searching", index);
        self.read(index, |searcher, layout, vectors| {
            let best = match query.rank_by {
                RankBy::Words(text) => {
                    let words = layout.filtered(Some(layout.any_word(text)), query.filters);
                    searcher.search(&words, &TopDocs::with_limit(query.limit).order_by_score())
                }
                RankBy::Vector(vector) => {
                    let filter = layout.filtered(None, query.filters);
                    let filter = (!query.filters.is_empty()).then_some(&filter as &dyn Query);
                    vectors.nearest(&self.folder.join(index), searcher, filter, vector, query.limit)
                }
            };
            if query.with_vectors {
                vectors.follow(&self.folder.join(index), searcher).context(&doing)?;
            }
            let fetch = |(score, address)| {
                let chunk = layout.chunk(&searcher.doc(address).context(&doing)?)?;
                let vector = query.with_vectors.then(|| vectors.vector_of(searcher, address));
                Ok(ScoredChunk { chunk, score, vector: vector.flatten() })
            };
            best.context(&doing)?.into_iter().map(fetch).collect()
        })
    }

    async fn count(&self, index: &str) -> Result<u64> {
        Ok(self.read(index, |searcher, _, _| Ok(searcher.num_docs()))?.unwrap_or(0))
    }

    async fn scan(&self, index: &str, visit: &mut (dyn FnMut(Chunk) + Send)) -> Result<()> {
        let doing = self.doing("reading", index);
        self.read(index, |searcher, layout, _| {
            for segment in searcher.segment_readers() {
                let store = segment.get_store_reader(1).context(&doing)?;
                for document in store.iter(segment.alive_bitset()) {
                    visit(layout.chunk(&document.context(&doing)?)?);
                }
            }
            Ok(())
        })?;
        Ok(())
    }
}
