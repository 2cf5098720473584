//! Indexes in a Serverless collection or a domain.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use aws_config::SdkConfig;
use jiff::SignedDuration;
use opensearch::http::Method;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use tidemark_ports::{
    Chunk, Clock, Error, IndexEntry, IndexQuery, Language, RankBy, Result, ScoredChunk,
    SearchIndex, Unwritten,
};

use crate::connection::Connection;
use crate::layout::{self, ChunkId, CountAnswer, FoundChunk, Hit, SearchAnswer};
use crate::unit_vector::unit;
use crate::{Target, bulk};

/// One answer has room for many copies of each.
const IDS_PER_LOOKUP: usize = 256;
/// A second apart, and all within an indexer's lease.
const LOOKS_FOR_NEW_INDEX: usize = 30;

pub(crate) struct OpenSearch {
    connection: Connection,
    target: Target,
}

impl OpenSearch {
    pub(crate) fn new(
        sdk: &SdkConfig,
        endpoint: &str,
        target: Target,
        clock: Arc<dyn Clock>,
    ) -> Result<Self> {
        Ok(Self { connection: Connection::new(sdk, endpoint, target, clock)?, target })
    }

    async fn hits<Source: DeserializeOwned>(
        &self,
        index: &str,
        request: Value,
    ) -> Result<Option<Vec<Hit<Source>>>> {
        let (path, body) = (format!("{index}/_search"), request.to_string());
        let reply = self.connection.read(&path, Some(&body)).await?;
        if reply.is_not_found() {
            return Ok(None);
        }
        let hits = reply.parse::<SearchAnswer<Source>>()?.into_hits();
        hits.map(Some).ok_or_else(|| only_part_of(index))
    }
}

fn only_part_of(index: &str) -> Error {
    Error::failed(format!("only part of {index} answered"))
}

#[async_trait]
impl SearchIndex for OpenSearch {
    fn visibility_delay(&self) -> SignedDuration {
        self.target.visibility_delay()
    }

    fn makes_own_ids(&self) -> bool {
        self.target == Target::Classic
    }

    async fn stored_ids(
        &self,
        index: &str,
        chunks: &[String],
    ) -> Result<BTreeMap<String, Vec<String>>> {
        let mut copies = BTreeMap::<_, Vec<_>>::new();
        for ids in chunks.chunks(IDS_PER_LOOKUP) {
            for hit in
                self.hits::<ChunkId>(index, layout::copies_request(ids)).await?.unwrap_or_default()
            {
                copies.entry(hit.source.id).or_default().push(hit.stored_id);
            }
        }
        Ok(copies)
    }

    async fn exists(&self, index: &str) -> Result<bool> {
        let reply = self.connection.read(&format!("{index}/_mapping"), None).await?;
        Ok(!reply.is_not_found() && reply.parse::<IgnoredAny>().map(|_| true)?)
    }

    async fn create(&self, index: &str, dimensions: usize, language: Language) -> Result<()> {
        let definition = layout::index_definition(self.target, dimensions, language).to_string();
        let reply = self.connection.write(Method::Put, index, Some(&definition)).await?;
        if reply.error_type().as_deref() != Some("resource_already_exists_exception") {
            reply.parse::<IgnoredAny>()?;
        }
        // Serverless may show a new index only after a while, and the indexer would take it for lost.
        for _ in 0..LOOKS_FOR_NEW_INDEX {
            if self.exists(index).await? {
                return Ok(());
            }
            self.connection.clock.sleep(SignedDuration::from_secs(1)).await;
        }
        Err(Error::failed(format!("OpenSearch has made {index}, but does not show it yet")))
    }

    async fn remove(&self, index: &str) -> Result<()> {
        let reply = self.connection.write(Method::Delete, index, None).await?;
        if !reply.is_not_found() {
            reply.parse::<IgnoredAny>()?;
        }
        Ok(())
    }

    async fn write(
        &self,
        index: &str,
        deletes: &[String],
        puts: &[IndexEntry],
    ) -> Result<Vec<Unwritten>> {
        let path = format!("{index}/{}", self.target.bulk_path());
        let mut unwritten = Vec::new();
        for request in bulk::requests(self.target, deletes, puts)? {
            let reply = self.connection.write(Method::Post, &path, Some(&request.body)).await?;
            unwritten.extend(request.unwritten(self.target, &reply)?);
        }
        Ok(unwritten)
    }

    async fn search(&self, index: &str, query: IndexQuery<'_>) -> Result<Option<Vec<ScoredChunk>>> {
        let scored = |hit: Hit<FoundChunk>| {
            let score = hit.score.unwrap_or(0.0);
            let is_cosine = matches!(query.rank_by, RankBy::Vector(_));
            let score = if is_cosine { self.target.cosine_of(score) } else { score };
            // A domain keeps bytes, which have lost the vector's scale.
            ScoredChunk { chunk: hit.source.chunk, score, vector: hit.source.vector.map(unit) }
        };
        let hits = self.hits(index, layout::search_request(self.target, query)).await?;
        Ok(hits.map(|hits| hits.into_iter().map(scored).collect()))
    }

    async fn count(&self, index: &str) -> Result<u64> {
        let reply = self.connection.read(&format!("{index}/_count"), None).await?;
        if reply.is_not_found() {
            return Ok(0);
        }
        reply.parse::<CountAnswer>()?.into_count().ok_or_else(|| only_part_of(index))
    }

    async fn scan(&self, index: &str, visit: &mut (dyn FnMut(Chunk) + Send)) -> Result<()> {
        let mut last_id = None;
        loop {
            let request = layout::scan_request(last_id.as_deref());
            let mut page = self.hits::<Chunk>(index, request).await?.unwrap_or_default();
            page.dedup_by(|a, b| a.source == b.source);
            let Some(last) = page.last() else { return Ok(()) };
            last_id = Some(last.source.id.clone());
            page.into_iter().for_each(|hit| visit(hit.source));
        }
    }
}
