//! The embeddings kept in the lake by model, dimensions and text, so that none is paid for twice.
//!
//! Segments never change, and a listing finds them. All indexes of a lake share them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use bytes::Bytes;
use futures::lock::Mutex;
use futures::{StreamExt, TryStreamExt, stream};
use tidemark_lake::Lake;
use tidemark_ports::{EmbeddingModel, Result};

use crate::digest::Digest;
use crate::segment::{self, Directory, Segment};

const ROOT: &str = "indexes/embeddings/";
const PARALLEL_READS: usize = 16;
/// Reading this much in vain costs less than another request.
const MAX_GAP_BYTES: usize = 1 << 20;
/// A merge by another indexer can remove a segment that was just listed.
pub(crate) const ATTEMPTS: usize = 3;

pub(crate) type Vectors = BTreeMap<Digest, Vec<f32>>;

pub(crate) struct KeptEmbeddings {
    lake: Lake,
    folder: String,
    dimensions: usize,
    directories: Mutex<BTreeMap<Segment, Directory>>,
}

/// The slots to read in one request, in order.
struct Read {
    segment: Segment,
    slots: Vec<(usize, Digest)>,
}

impl KeptEmbeddings {
    pub(crate) fn new(lake: Lake, model: &EmbeddingModel) -> Self {
        // A name with a path ends in a digest of the model, which can move and keep its vectors.
        let name = model.name.rsplit('/').next().unwrap_or_default();
        let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-");
        let folder = lake.url(&format!("{ROOT}{name}/{}/", model.dimensions));
        Self { lake, folder, dimensions: model.dimensions, directories: Mutex::default() }
    }

    /// Those of every model that the lake has seen.
    pub(crate) async fn all(lake: &Lake) -> Result<Vec<Self>> {
        let (root, mut all) = (lake.url(ROOT), Vec::new());
        for model in lake.store().list(&root, None).await? {
            let Some(name) = model.strip_suffix('/') else { continue };
            for size in lake.store().list(&format!("{root}{model}"), None).await? {
                if let Ok(dimensions) = size.trim_end_matches('/').parse() {
                    all.push(Self::new(
                        lake.clone(),
                        &EmbeddingModel { name: name.into(), dimensions },
                    ));
                }
            }
        }
        Ok(all)
    }

    /// Rewrites a segment with only the `wanted` vectors, and says how many went and stayed.
    pub(crate) async fn retain(
        &self,
        segment: &Segment,
        wanted: &BTreeSet<Digest>,
    ) -> Result<(usize, usize)> {
        let (_, directory) = self.load_directory(segment.clone()).await?;
        let staying = directory.entries().filter(|(digest, _)| wanted.contains(digest)).count();
        let going = directory.entries().count() - staying;
        if going > 0 {
            if staying > 0 {
                let mut vectors = segment.decode(&self.lake.read(&self.url(segment)).await?)?;
                vectors.retain(|(digest, _)| wanted.contains(digest));
                self.write(vectors).await?;
            }
            self.lake.store().delete(&[self.url(segment)]).await?;
        }
        Ok((going, staying))
    }

    pub(crate) async fn find(&self, texts: &[Digest]) -> Result<Vectors> {
        for _ in 1..ATTEMPTS {
            if let Ok(found) = self.try_find(texts).await {
                return Ok(found);
            }
        }
        self.try_find(texts).await
    }

    async fn try_find(&self, texts: &[Digest]) -> Result<Vectors> {
        let mut directories = self.directories.lock().await;
        let mut listed = self.list().await?;
        directories.retain(|segment, _| listed.binary_search(segment).is_ok());
        listed.retain(|segment| !directories.contains_key(segment));
        let loads = stream::iter(listed).map(|segment| self.load_directory(segment));
        directories.extend(loads.buffered(PARALLEL_READS).try_collect::<Vec<_>>().await?);

        let reads =
            stream::iter(plan_reads(&directories, texts)).map(|read| self.read_vectors(read));
        Ok(reads.buffered(PARALLEL_READS).try_concat().await?.into_iter().collect())
    }

    async fn load_directory(&self, segment: Segment) -> Result<(Segment, Directory)> {
        let directory = segment.directory(self.read(&segment, segment.directory_range()).await?)?;
        Ok((segment, directory))
    }

    async fn read_vectors(&self, Read { segment, slots }: Read) -> Result<Vec<(Digest, Vec<f32>)>> {
        let start = segment.vector_range(slots[0].0).start;
        let end = segment.vector_range(slots[slots.len() - 1].0).end;
        let bytes = self.read(&segment, start..end).await?;
        let vector = |(slot, digest)| {
            let range = segment.vector_range(slot);
            (digest, segment::decode_vector(&bytes[range.start - start..range.end - start]))
        };
        Ok(slots.into_iter().map(vector).collect())
    }

    pub(crate) async fn keep(&self, vectors: &[(Digest, Vec<f32>)]) -> Result<()> {
        if vectors.is_empty() {
            return Ok(());
        }
        let encode =
            |(digest, vector): &(Digest, Vec<f32>)| (*digest, segment::encode_vector(vector));
        self.write(vectors.iter().map(encode).collect()).await
    }

    /// The merged segment is there before its parts go. A crash between leaves only duplicates.
    pub(crate) async fn merge_small_segments(&self) -> Result<()> {
        let listed = self.list().await?;
        let (mut urls, mut vectors) = (Vec::new(), Vec::new());
        for segment in segment::to_merge(&listed) {
            let url = self.url(segment);
            let Some(object) = self.lake.store().get(&url).await? else { return Ok(()) };
            vectors.extend(segment.decode(&object.bytes)?);
            urls.push(url);
        }
        if !urls.is_empty() {
            self.write(vectors).await?;
            self.lake.store().delete(&urls).await?;
        }
        Ok(())
    }

    async fn write(&self, vectors: Vec<(Digest, Bytes)>) -> Result<()> {
        // Names sort by age, so that a merge keeps the order in which vectors were made.
        let clock = self.lake.clock();
        let id = format!("{:016}_{}", clock.now().as_microsecond(), clock.new_id().simple());
        let (segment, bytes) = Segment::encode(&id, self.dimensions, vectors);
        self.lake.store().put(&self.url(&segment), bytes).await
    }

    pub(crate) async fn list(&self) -> Result<Vec<Segment>> {
        let names = self.lake.store().list(&self.folder, None).await?;
        Ok(names.into_iter().filter_map(|name| Segment::named(name, self.dimensions)).collect())
    }

    async fn read(&self, segment: &Segment, range: Range<usize>) -> Result<Bytes> {
        let wanted = range.start as u64..range.end as u64;
        let bytes = self.lake.store().get_range(&self.url(segment), wanted).await?;
        if bytes.len() == range.len() { Ok(bytes) } else { Err(segment.damaged()) }
    }

    fn url(&self, segment: &Segment) -> String {
        format!("{}{}", self.folder, segment.name)
    }
}

fn plan_reads(directories: &BTreeMap<Segment, Directory>, texts: &[Digest]) -> Vec<Read> {
    let mut wanted = texts.to_vec();
    let mut reads = Vec::new();
    for (segment, directory) in directories {
        let mut slots = Vec::new();
        wanted.retain(|digest| {
            directory.slot(*digest).map(|slot| slots.push((slot, *digest))).is_none()
        });
        slots.sort_unstable();
        let start = |slot| segment.vector_range(slot).start;
        for near in slots.chunk_by(|a, b| start(b.0) - start(a.0) <= MAX_GAP_BYTES) {
            reads.push(Read { segment: segment.clone(), slots: near.to_vec() });
        }
    }
    reads
}
