//! A search service and a model in simulated time.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};

use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};
use tidemark_ports::{
    Chunk, Clock, Embedder, Embedding, EmbeddingModel, Error, IndexEntry, IndexQuery, Language,
    Result, ScoredChunk, SearchIndex, Unwritten,
};
use tidemark_simulation::world::World;

#[derive(Clone)]
pub struct Service {
    world: Arc<World>,
    is_classic: bool,
    state: Arc<Mutex<ServiceState>>,
}

#[derive(Default)]
pub struct ServiceState {
    pub indexes: BTreeMap<String, BTreeMap<String, Vec<Version>>>,
    /// Reads show the writes before the last multiple of this.
    pub refresh_seconds: i64,
    pub fault_rate: f64,
    /// Whether a write may land after its caller has given up or lost the lease.
    pub lands_late: bool,
    pub failed_items: usize,
}

/// What one stored id has held since a time.
pub struct Version(Timestamp, Option<Chunk>);

impl Service {
    pub fn new(world: &Arc<World>, is_classic: bool) -> Self {
        let service = Self { world: world.clone(), is_classic, state: Arc::default() };
        service.state().refresh_seconds = service.visibility_delay().as_secs();
        service
    }

    pub fn state(&self) -> MutexGuard<'_, ServiceState> {
        self.state.lock().unwrap()
    }

    /// By stored id.
    fn visible(&self, index: &str) -> Option<Vec<(String, Chunk)>> {
        let (state, now) = (self.state(), self.world.now().as_second());
        let refreshed = Timestamp::from_second(now - now % state.refresh_seconds).unwrap();
        let shown = |(id, versions): (&String, &Vec<Version>)| {
            Some((id.clone(), versions.iter().rfind(|version| version.0 <= refreshed)?.1.clone()?))
        };
        Some(state.indexes.get(index)?.iter().filter_map(shown).collect())
    }

    fn meets_fault(&self) -> bool {
        let rate = self.state().fault_rate;
        self.world.chance(rate)
    }

    async fn request(&self) -> Result<()> {
        self.world.sleep(self.world.millis(5..200)).await;
        if self.meets_fault() { Err(Error::failed("the service refused")) } else { Ok(()) }
    }

    /// Like OpenSearch, a put makes a missing index.
    fn apply(&self, index: &str, deletes: &[String], puts: &[IndexEntry]) -> Vec<Unwritten> {
        let deletes = deletes.iter().map(|id| (id, None));
        let items = deletes.chain(puts.iter().map(|put| (&put.chunk.id, Some(put.chunk.clone()))));
        let (is_partial, mut unwritten) = (self.meets_fault() || self.meets_fault(), Vec::new());
        for (id, chunk) in items {
            if is_partial && self.world.chance(0.4) {
                unwritten.push(Unwritten { id: id.clone(), cause: "429".into(), permanent: false });
            } else if chunk.is_some() || self.state().indexes.contains_key(index) {
                let makes_id = self.is_classic && chunk.is_some();
                let id = if makes_id { self.world.new_id().to_string() } else { id.clone() };
                let mut state = self.state();
                let versions = state.indexes.entry(index.to_owned()).or_default().entry(id);
                versions.or_default().push(Version(self.world.now(), chunk));
            }
        }
        self.state().failed_items += unwritten.len();
        unwritten
    }
}

#[async_trait]
impl SearchIndex for Service {
    fn visibility_delay(&self) -> SignedDuration {
        SignedDuration::from_secs(if self.is_classic { 60 } else { 10 })
    }

    fn makes_own_ids(&self) -> bool {
        self.is_classic
    }

    async fn stored_ids(
        &self,
        index: &str,
        chunks: &[String],
    ) -> Result<BTreeMap<String, Vec<String>>> {
        self.request().await?;
        let mut copies = BTreeMap::<_, Vec<_>>::new();
        for (id, chunk) in self.visible(index).unwrap_or_default() {
            copies.entry(chunk.id).or_default().push(id);
        }
        Ok(chunks.iter().filter_map(|id| copies.remove_entry(id)).collect())
    }

    async fn exists(&self, index: &str) -> Result<bool> {
        self.request().await.map(|()| self.state().indexes.contains_key(index))
    }

    async fn create(&self, index: &str, _: usize, _: Language) -> Result<()> {
        self.request().await?;
        self.state().indexes.entry(index.to_owned()).or_default();
        self.request().await
    }

    async fn remove(&self, index: &str) -> Result<()> {
        self.request().await?;
        self.state().indexes.remove(index);
        self.request().await
    }

    async fn write(
        &self,
        index: &str,
        deletes: &[String],
        puts: &[IndexEntry],
    ) -> Result<Vec<Unwritten>> {
        self.request().await?;
        let lands_late = self.state().lands_late;
        if lands_late && self.meets_fault() {
            let (service, index) = (self.clone(), index.to_owned());
            let (deletes, puts) = (deletes.to_vec(), puts.to_vec());
            let landing = tokio::spawn(async move {
                service.world.sleep(service.world.millis(1..400_000)).await;
                service.apply(&index, &deletes, &puts)
            });
            let caller_waits = self.world.chance(0.5);
            return if caller_waits {
                Ok(landing.await.unwrap())
            } else {
                Err(Error::failed("timed out"))
            };
        }
        let unwritten = self.apply(index, deletes, puts);
        self.request().await.map(|()| unwritten)
    }

    /// Every chunk matches.
    async fn search(&self, index: &str, _: IndexQuery<'_>) -> Result<Option<Vec<ScoredChunk>>> {
        let scored = |(_, chunk)| ScoredChunk { chunk, score: 1.0, vector: None };
        Ok(self.visible(index).map(|chunks| chunks.into_iter().map(scored).collect()))
    }

    async fn count(&self, index: &str) -> Result<u64> {
        Ok(self.visible(index).unwrap_or_default().len() as u64)
    }

    async fn scan(&self, index: &str, visit: &mut (dyn FnMut(Chunk) + Send)) -> Result<()> {
        self.request().await?;
        let chunks = self.visible(index).unwrap_or_default().into_iter();
        let distinct: BTreeMap<_, _> = chunks.map(|(_, chunk)| (chunk.id.clone(), chunk)).collect();
        distinct.into_values().for_each(visit);
        Ok(())
    }
}

/// Takes 100 ms over a call, and throttles those beyond its capacity.
pub struct Model {
    world: Arc<World>,
    pub name: &'static str,
    pub capacity: AtomicUsize,
    in_flight: AtomicUsize,
    pub throttled: AtomicUsize,
}

impl Model {
    pub fn new(world: &Arc<World>, name: &'static str, capacity: usize) -> Arc<Self> {
        let (in_flight, throttled) = (0.into(), 0.into());
        Arc::new(Self {
            world: world.clone(),
            name,
            capacity: capacity.into(),
            in_flight,
            throttled,
        })
    }
}

#[async_trait]
impl Embedder for Model {
    fn model(&self) -> EmbeddingModel {
        EmbeddingModel { name: self.name.into(), dimensions: 1 }
    }

    fn concurrency(&self) -> usize {
        16
    }

    async fn embed(&self, _: &str) -> Result<Embedding> {
        if self.in_flight.load(Relaxed) >= self.capacity.load(Relaxed) {
            self.throttled.fetch_add(1, Relaxed);
            return Ok(Embedding::Throttled);
        }
        self.in_flight.fetch_add(1, Relaxed);
        self.world.sleep(self.world.millis(80..120)).await;
        self.in_flight.fetch_sub(1, Relaxed);
        Ok(Embedding::Vector(vec![1.0]))
    }
}
