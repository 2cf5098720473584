use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicU64};

use async_trait::async_trait;
use bytes::Bytes;
use futures::channel::oneshot;
use jiff::{SignedDuration, Timestamp};
use tidemark_local::FolderStore;
use tidemark_local_search::TantivyIndex;
use tidemark_ports::{
    Chunk, Clock, Embedder, Embedding, EmbeddingModel, Error, IndexEntry, IndexQuery, Language,
    Object, ObjectStore, Result, ScoredChunk, SearchIndex, Unwritten,
};
use uuid::Uuid;

pub const DIMENSIONS: usize = 64;

/// Time passes only in sleeps.
#[derive(Default)]
pub struct FakeClock {
    elapsed_milliseconds: AtomicI64,
    ids: AtomicU64,
}

#[async_trait]
impl Clock for FakeClock {
    fn now(&self) -> Timestamp {
        let start = Timestamp::constant(1_700_000_000, 0);
        start + SignedDuration::from_millis(self.elapsed_milliseconds.load(Relaxed))
    }

    async fn sleep(&self, duration: SignedDuration) {
        self.elapsed_milliseconds.fetch_add(duration.as_millis().max(0) as i64, Relaxed);
        tokio::task::yield_now().await;
    }

    fn new_id(&self) -> Uuid {
        let count = u128::from(self.ids.fetch_add(1, Relaxed) + 1);
        Uuid::from_u128(count.wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835))
    }
}

type Behaviour = Box<dyn FnMut(&str) -> Option<Result<Embedding>> + Send>;

/// Counts words into buckets.
pub struct FakeModel {
    pub name: &'static str,
    pub paid: Mutex<Vec<String>>,
    /// Answers in the model's place, where it returns something.
    behaviour: Mutex<Behaviour>,
}

impl FakeModel {
    pub fn new(name: &'static str) -> Self {
        Self { name, paid: Mutex::default(), behaviour: Mutex::new(Box::new(|_| None)) }
    }

    pub fn behave(
        &self,
        behaviour: impl FnMut(&str) -> Option<Result<Embedding>> + Send + 'static,
    ) {
        *self.behaviour.lock().unwrap() = Box::new(behaviour);
    }

    pub fn calls_paid(&self) -> usize {
        self.paid.lock().unwrap().len()
    }
}

pub fn vector_of(text: &str) -> Vec<f32> {
    let mut vector = [0.01_f32; DIMENSIONS];
    for word in text.split_whitespace() {
        let hash = word.bytes().fold(7, |hash, byte| (hash * 31 + usize::from(byte)) % 65_521);
        vector[hash % DIMENSIONS] += 1.0;
    }
    let length = vector.iter().map(|value| value * value).sum::<f32>().sqrt();
    vector.iter().map(|value| value / length).collect()
}

#[async_trait]
impl Embedder for FakeModel {
    fn model(&self) -> EmbeddingModel {
        EmbeddingModel { name: self.name.into(), dimensions: DIMENSIONS }
    }

    fn concurrency(&self) -> usize {
        4
    }

    async fn embed(&self, text: &str) -> Result<Embedding> {
        if let Some(answer) = self.behaviour.lock().unwrap()(text) {
            return answer;
        }
        self.paid.lock().unwrap().push(text.to_owned());
        Ok(Embedding::Vector(vector_of(text)))
    }
}

pub struct Write {
    index: String,
    deletes: Vec<String>,
    puts: Vec<IndexEntry>,
}

pub enum Fault {
    /// The next write is handed over in place of being applied, and fails.
    Delay(oneshot::Sender<Write>),
    /// The next write says that it has begun, and waits.
    Stall(oneshot::Sender<()>, oneshot::Receiver<()>),
    /// Puts of this text fail so many times, or for good.
    FailItem { text: &'static str, times: u32, permanent: bool },
}

pub struct FaultyIndex {
    pub inner: TantivyIndex,
    pub fault: Mutex<Option<Fault>>,
    pub delay_seconds: AtomicI64,
    pub calls: AtomicU64,
}

impl FaultyIndex {
    pub async fn land(&self, write: Write) {
        self.inner.write(&write.index, &write.deletes, &write.puts).await.unwrap();
    }

    fn called(&self) -> &TantivyIndex {
        self.calls.fetch_add(1, Relaxed);
        &self.inner
    }
}

#[async_trait]
impl SearchIndex for FaultyIndex {
    fn visibility_delay(&self) -> SignedDuration {
        SignedDuration::from_secs(self.delay_seconds.load(Relaxed))
    }

    async fn exists(&self, index: &str) -> Result<bool> {
        self.called().exists(index).await
    }

    async fn create(&self, index: &str, dimensions: usize, language: Language) -> Result<()> {
        self.called().create(index, dimensions, language).await
    }

    async fn remove(&self, index: &str) -> Result<()> {
        self.called().remove(index).await
    }

    async fn write(
        &self,
        index: &str,
        deletes: &[String],
        puts: &[IndexEntry],
    ) -> Result<Vec<Unwritten>> {
        let fault = self.fault.lock().unwrap().take();
        let (mut puts, mut unwritten) = (puts.to_vec(), Vec::new());
        match fault {
            Some(Fault::Delay(later)) => {
                let write = Write { index: index.into(), deletes: deletes.into(), puts };
                assert!(later.send(write).is_ok());
                return Err(Error::failed("timed out"));
            }
            Some(Fault::Stall(begun, resume)) => {
                begun.send(()).unwrap();
                resume.await.unwrap();
            }
            Some(Fault::FailItem { text, times: times @ 1.., permanent }) => {
                let failed = puts.extract_if(.., |entry| entry.chunk.text == text);
                unwritten.extend(failed.map(|entry| Unwritten {
                    id: entry.chunk.id,
                    cause: "no".into(),
                    permanent,
                }));
                *self.fault.lock().unwrap() =
                    Some(Fault::FailItem { text, times: times - 1, permanent });
            }
            _ => {}
        }
        self.called().write(index, deletes, &puts).await?;
        Ok(unwritten)
    }

    async fn search(&self, index: &str, query: IndexQuery<'_>) -> Result<Option<Vec<ScoredChunk>>> {
        self.called().search(index, query).await
    }

    async fn count(&self, index: &str) -> Result<u64> {
        self.called().count(index).await
    }

    async fn scan(&self, index: &str, visit: &mut (dyn FnMut(Chunk) + Send)) -> Result<()> {
        self.called().scan(index, visit).await
    }
}

/// A folder that counts the requests for kept embeddings, and can lose the replies to swaps.
#[derive(Default)]
pub struct WatchedStore {
    pub embedding_requests: AtomicU64,
    pub replies_to_lose: AtomicU64,
}

impl WatchedStore {
    fn asked_for(&self, url: &str) -> FolderStore {
        self.embedding_requests.fetch_add(url.contains("/embeddings/").into(), Relaxed);
        FolderStore
    }
}

#[async_trait]
impl ObjectStore for WatchedStore {
    async fn get(&self, url: &str) -> Result<Option<Object>> {
        self.asked_for(url).get(url).await
    }

    async fn get_range(&self, url: &str, range: Range<u64>) -> Result<Bytes> {
        self.asked_for(url).get_range(url, range).await
    }

    async fn put(&self, url: &str, bytes: Bytes) -> Result<()> {
        self.asked_for(url).put(url, bytes).await
    }

    async fn put_if(&self, url: &str, bytes: Bytes, version: Option<&str>) -> Result<bool> {
        let is_lost =
            self.replies_to_lose.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1));
        Ok(FolderStore.put_if(url, bytes, version).await? && is_lost.is_err())
    }

    async fn list(&self, folder: &str, after: Option<&str>) -> Result<Vec<String>> {
        self.asked_for(folder).list(folder, after).await
    }

    async fn delete(&self, urls: &[String]) -> Result<()> {
        FolderStore.delete(urls).await
    }
}
