//! A NextGen vector collection of OpenSearch Serverless.

use std::sync::Arc;

use async_trait::async_trait;
use aws_config::SdkConfig;
use jiff::SignedDuration;
use opensearch::http::Method;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use tidemark_ports::{
    Chunk, Clock, Error, IndexEntry, IndexQuery, RankBy, Result, ScoredChunk, SearchIndex,
    Unwritten,
};

use crate::bulk;
use crate::connection::Connection;
use crate::layout::{self, SearchAnswer};

pub struct Collection {
    connection: Connection,
}

#[derive(Deserialize)]
struct Count {
    count: u64,
}

impl Collection {
    pub fn new(sdk: &SdkConfig, endpoint: &str, clock: Arc<dyn Clock>) -> Result<Self> {
        Ok(Self { connection: Connection::new(sdk, endpoint, clock)? })
    }

    async fn hits(&self, index: &str, request: Value) -> Result<Option<Vec<ScoredChunk>>> {
        let (path, body) = (format!("{index}/_search"), request.to_string());
        let reply = self.connection.send(Method::Post, &path, Some(&body)).await?;
        if reply.is_not_found() {
            return Ok(None);
        }
        let hits = reply.parse::<SearchAnswer>()?.into_hits();
        hits.map(Some).ok_or_else(|| Error::failed(format!("only part of {index} answered")))
    }
}

#[async_trait]
impl SearchIndex for Collection {
    /// Serverless refreshes on its own schedule, and cannot be asked to.
    fn visibility_delay(&self) -> SignedDuration {
        SignedDuration::from_secs(10)
    }

    async fn exists(&self, index: &str) -> Result<bool> {
        let reply = self.connection.send(Method::Get, &format!("{index}/_mapping"), None).await?;
        Ok(!reply.is_not_found() && reply.parse::<IgnoredAny>().map(|_| true)?)
    }

    async fn create(&self, index: &str, dimensions: usize) -> Result<()> {
        let definition = layout::index_definition(dimensions).to_string();
        let reply = self.connection.send(Method::Put, index, Some(&definition)).await?;
        if reply.error_type().as_deref() != Some("resource_already_exists_exception") {
            reply.parse::<IgnoredAny>()?;
        }
        Ok(())
    }

    async fn remove(&self, index: &str) -> Result<()> {
        let reply = self.connection.send(Method::Delete, index, None).await?;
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
        let path = format!("{index}/_bulk");
        let mut unwritten = Vec::new();
        for request in bulk::requests(deletes, puts)? {
            let reply = self.connection.send(Method::Post, &path, Some(&request.body)).await?;
            unwritten.extend(request.unwritten(reply.parse()?)?);
        }
        Ok(unwritten)
    }

    async fn search(&self, index: &str, query: IndexQuery<'_>) -> Result<Option<Vec<ScoredChunk>>> {
        let mut hits = self.hits(index, layout::search_request(query)).await?;
        if let RankBy::Vector(_) = query.rank_by {
            hits.iter_mut().flatten().for_each(|hit| hit.score = layout::cosine_of(hit.score));
        }
        Ok(hits)
    }

    async fn count(&self, index: &str) -> Result<u64> {
        let reply = self.connection.send(Method::Get, &format!("{index}/_count"), None).await?;
        Ok(if reply.is_not_found() { 0 } else { reply.parse::<Count>()?.count })
    }

    async fn scan(&self, index: &str, visit: &mut (dyn FnMut(Chunk) + Send)) -> Result<()> {
        let mut last_id = None;
        loop {
            let request = layout::scan_request(last_id.as_deref());
            let page = self.hits(index, request).await?.unwrap_or_default();
            let Some(last) = page.last() else { return Ok(()) };
            last_id = Some(last.chunk.id.clone());
            page.into_iter().for_each(|hit| visit(hit.chunk));
        }
    }
}
