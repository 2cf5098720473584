//! The search function's handler. Lambda has checked the caller's signature before it runs.

use std::collections::BTreeMap;
use std::fmt::Display;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde_json::{Value, json};
use tidemark_config::{IndexConfig, nearest};
use tidemark_ports::{Result, rfc3339};

use crate::search::{REFUSED, Unanswered};
use crate::search_request::SearchRequest;
use crate::state_file::StateFile;
use crate::{Answer, Indexer, Shortfall};

const POLL_EVERY: SignedDuration = SignedDuration::from_millis(250);
/// A wait ends this long before the function would, to leave time for the search.
const TIME_TO_ANSWER: SignedDuration = SignedDuration::from_secs(5);
/// Lambda takes 6 MiB, the headers included.
const MAX_RESPONSE_BYTES: usize = 6_000_000;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HttpResponse {
    pub status_code: u16,
    pub headers: BTreeMap<&'static str, &'static str>,
    /// JSON text.
    pub body: String,
}

impl HttpResponse {
    fn new(status_code: u16, body: &Value) -> Self {
        let headers = BTreeMap::from([("content-type", "application/json")]);
        Self { status_code, headers, body: body.to_string() }
    }

    pub(crate) fn error(status_code: u16, problem: impl Display) -> Self {
        Self::new(status_code, &json!({"error": problem.to_string()}))
    }

    fn not_yet(problem: &str, watermark: Option<Timestamp>) -> Self {
        let body = json!({"error": problem, "watermark": watermark.map(rfc3339)});
        Self::new(503, &body).with_header("retry-after", "1")
    }

    pub(crate) fn with_header(mut self, name: &'static str, value: &'static str) -> Self {
        self.headers.insert(name, value);
        self
    }
}

impl Answer {
    /// As the command and the function print it.
    pub fn to_json(&self, query: &str) -> Value {
        let mut object =
            json!({"query": query, "watermark": self.watermark.map(rfc3339), "hits": self.hits});
        if let Some(shortfall) = &self.shortfall {
            object["keyword_only"] = matches!(shortfall, Shortfall::KeywordOnly(_)).into();
            object["warning"] = shortfall.to_string().into();
        }
        object
    }
}

impl Indexer {
    /// Every failure is a response, since Lambda would show the caller a bare 502.
    pub async fn handle_search(
        &self,
        indexes: &[IndexConfig],
        event: &Value,
        deadline: Timestamp,
    ) -> HttpResponse {
        let request = match SearchRequest::from_event(event) {
            Ok(request) => request,
            Err(refusal) => return refusal,
        };
        let (index, names) = (&request.index, indexes.iter().map(|index| index.name.as_str()));
        if !names.clone().any(|name| name == index) {
            let advice = match nearest(index, names) {
                Some(known) => format!("did you mean {known:?}?"),
                None => "name an [[index]] of the config".to_owned(),
            };
            return HttpResponse::error(404, format!("there is no index {index:?}; {advice}"));
        }
        self.respond(&request, deadline).await.unwrap_or_else(|unanswered| match unanswered {
            Unanswered::BadQuery(problem) => HttpResponse::error(400, problem),
            Unanswered::Refused => HttpResponse::error(502, REFUSED),
            Unanswered::NotBuilt => HttpResponse::not_yet("the index is not built yet", None),
            Unanswered::Failed(error) => {
                tracing::error!(index, "{error}");
                HttpResponse::error(502, error)
            }
        })
    }

    async fn respond(
        &self,
        request: &SearchRequest,
        deadline: Timestamp,
    ) -> Result<HttpResponse, Unanswered> {
        if let Some(time) = request.complete_up_to {
            let give_up_at =
                (self.lake.clock().now() + request.wait).min(deadline - TIME_TO_ANSWER);
            let watermark = self.wait_for(&request.index, time, give_up_at).await?;
            if watermark < Some(time) {
                let problem = format!("the index is not complete up to {} yet", rfc3339(time));
                return Ok(HttpResponse::not_yet(&problem, watermark));
            }
        }
        let query = request.query();
        let answer = self.answer(&request.index, query).await?;
        let response = HttpResponse::new(200, &answer.to_json(query.text));
        if json!(response).to_string().len() > MAX_RESPONSE_BYTES {
            let problem = "the hits are more than Lambda's 6 MB; lower the limit";
            return Err(Unanswered::BadQuery(problem.into()));
        }
        Ok(response)
    }

    /// The index's watermark, once it has reached `time` or the wait is over.
    async fn wait_for(
        &self,
        index: &str,
        time: Timestamp,
        give_up_at: Timestamp,
    ) -> Result<Option<Timestamp>> {
        let (file, clock) = (StateFile::new(&self.lake, index), self.lake.clock());
        loop {
            let state = file.read().await?;
            let watermark = state.answering().and_then(|serving| serving.watermark(clock.now()));
            let time_left = give_up_at.duration_since(clock.now());
            if watermark >= Some(time) || !time_left.is_positive() {
                return Ok(watermark);
            }
            clock.sleep(time_left.min(POLL_EVERY)).await;
        }
    }
}
