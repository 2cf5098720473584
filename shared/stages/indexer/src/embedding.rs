//! Calls the model: in parallel, through throttling, and in parts where a text is too long.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use jiff::{SignedDuration, Timestamp};
use text_splitter::TextSplitter;
use tidemark_ports::{Clock, Embedder, Embedding, Error, Result};

use crate::digest::Digest;
use crate::pace::Pace;
use crate::{Indexer, backoff};

/// A text that has nothing unusual in it, to find out whether the model works at all.
const PROBE: &str = "The tide comes in twice a day.";
/// How often in a row a text must fail, while the model works, before it takes the blame.
const FAILURES_TO_BLAME_TEXT: u32 = 7;
/// The same, if the model itself blames the text.
const REFUSALS_TO_BLAME_TEXT: u32 = 2;
/// For a caller that can do without a vector. The pauses between them add up to half a second.
const HURRIED_ATTEMPTS: u32 = 4;
/// Nor does it try again after this long, as when calls time out.
const HURRIED_TIME: SignedDuration = SignedDuration::from_secs(2);

/// The model gives no vectors for now, whatever the text.
#[derive(Clone)]
pub(crate) enum Outage {
    Throttled,
    Failing { cause: String },
}

impl Outage {
    pub(crate) fn describe(&self, model: &str) -> String {
        match self {
            Self::Throttled => format!("{model} is throttling or failing every call"),
            Self::Failing { cause } => format!("{model} is failing on any text: {cause}"),
        }
    }
}

pub(crate) enum NoAnswer {
    Outage(Outage),
    Failed(Error),
}

impl From<Error> for NoAnswer {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub(crate) struct Calls<'a> {
    embedder: &'a dyn Embedder,
    clock: &'a dyn Clock,
    pace: &'a Pace,
    answers: AtomicU64,
    is_for_query: bool,
    hurried_until: Option<Timestamp>,
}

/// What was paid for is returned even if the rest failed.
#[derive(Default)]
pub(crate) struct Embedded {
    pub vectors: Vec<(Digest, Vec<f32>)>,
    pub refused: Vec<Digest>,
    pub outage: Option<Outage>,
    pub error: Option<Error>,
}

impl<'a> Calls<'a> {
    pub(crate) fn new(indexer: &'a Indexer) -> Self {
        let Indexer { embedder, lake, pace, .. } = indexer;
        Self {
            embedder: &**embedder,
            clock: lake.clock(),
            pace,
            answers: AtomicU64::new(0),
            is_for_query: false,
            hurried_until: None,
        }
    }

    pub(crate) fn for_query(indexer: &'a Indexer) -> Self {
        Self { is_for_query: true, ..Self::new(indexer) }
    }

    /// Takes a few failures in a row for an outage.
    pub(crate) fn hurried(self) -> Self {
        Self { hurried_until: Some(self.clock.now() + HURRIED_TIME), ..self }
    }

    pub(crate) async fn probe(self) -> Result<Option<Outage>> {
        match self.hurried().embed(PROBE).await {
            Ok(_) => Ok(None),
            Err(NoAnswer::Outage(outage)) => Ok(Some(outage)),
            Err(NoAnswer::Failed(error)) => Err(error),
        }
    }

    fn gives_up_after(&self, attempts: u32) -> bool {
        match self.hurried_until {
            Some(time) => attempts >= HURRIED_ATTEMPTS || self.clock.now() >= time,
            None => attempts >= backoff::MAX_FRUITLESS_ATTEMPTS,
        }
    }

    /// Starts no text after an outage, an error or the deadline.
    pub(crate) async fn embed_all(
        &self,
        texts: &[(Digest, &str)],
        deadline: Option<Timestamp>,
        on_each: &(dyn Fn() + Sync),
    ) -> Embedded {
        let mut embedded = Embedded::default();
        let mut waiting = texts.iter();
        let mut running = FuturesUnordered::new();
        loop {
            while running.len() < self.pace.calls_at_once()
                && embedded.outage.is_none()
                && embedded.error.is_none()
                && deadline.is_none_or(|deadline| self.clock.now() < deadline)
                && let Some(&(digest, text)) = waiting.next()
            {
                running.push(async move { (digest, self.embed(text).await) });
            }
            match running.next().await {
                Some((digest, Ok(Some(vector)))) => embedded.vectors.push((digest, vector)),
                Some((digest, Ok(None))) => embedded.refused.push(digest),
                Some((_, Err(NoAnswer::Outage(outage)))) => embedded.outage = Some(outage),
                Some((_, Err(NoAnswer::Failed(error)))) => embedded.error = Some(error),
                None => return embedded,
            }
            on_each();
        }
    }

    /// `None` if the model will not take the text. One that is too long for it gets the mean of
    /// its parts' vectors, weighted by their lengths.
    pub(crate) async fn embed(&self, text: &str) -> Result<Option<Vec<f32>>, NoAnswer> {
        let model = self.embedder.model();
        let mut sum = vec![0.0; model.dimensions];
        let mut parts = vec![text];
        while let Some(part) = parts.pop() {
            let characters = part.chars().count();
            match self.call_until_sure(part).await? {
                Embedding::Vector(vector) if vector.len() != sum.len() => {
                    let problem = format!("{} dimensions, not {}", vector.len(), sum.len());
                    let error = Error::failed(format!("{} answered with {problem}", model.name));
                    return Err(error.into());
                }
                Embedding::Vector(vector) if part.len() == text.len() => return Ok(Some(vector)),
                Embedding::Vector(vector) => {
                    let weight = characters as f32;
                    sum.iter_mut().zip(vector).for_each(|(total, value)| *total += weight * value);
                }
                // Over half, so that ending at a sentence seldom leaves a third part.
                Embedding::TooLong if characters > 1 => {
                    parts.extend(TextSplitter::new(characters * 2 / 3).chunks(part));
                }
                _ => return Ok(None),
            }
        }
        let length = sum.iter().map(|value| value * value).sum::<f32>().sqrt();
        Ok((length > 0.0).then(|| sum.into_iter().map(|value| value / length).collect()))
    }

    /// Tells a text that always fails, which is `Refused`, from an outage.
    async fn call_until_sure(&self, text: &str) -> Result<Embedding, NoAnswer> {
        let (mut text_failures, mut model_failures) = (0, 0);
        loop {
            let round = self.pace.round();
            let (cause, enough) = match self.call(text).await? {
                Embedding::Failed(cause) => (cause, FAILURES_TO_BLAME_TEXT),
                Embedding::Refused => ("it refuses the input".to_owned(), REFUSALS_TO_BLAME_TEXT),
                answer => return Ok(answer),
            };
            let model = self.embedder.model().name;
            // One more probe each time, which a model that fails now and then does not pass.
            if self.passes_probes(text_failures + 1).await? {
                text_failures += 1;
                if text_failures >= enough {
                    tracing::warn!(cause, "{model} always fails on one text");
                    return Ok(Embedding::Refused);
                }
            } else {
                self.pace.slow_down(round);
                (text_failures, model_failures) = (0, model_failures + 1);
                if self.gives_up_after(model_failures) {
                    return Err(NoAnswer::Outage(Outage::Failing { cause }));
                }
            }
            backoff::pause(self.clock, text_failures + model_failures - 1).await;
        }
    }

    async fn passes_probes(&self, count: u32) -> Result<bool, NoAnswer> {
        for _ in 0..count {
            if !matches!(self.call(PROBE).await?, Embedding::Vector(_)) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// A throttled call waits in its slot. It gives up only when no call gets through.
    async fn call(&self, text: &str) -> Result<Embedding, NoAnswer> {
        let (mut failures, mut fruitless) = (0, 0);
        let mut answers = self.answers.load(Relaxed);
        loop {
            let round = self.pace.round();
            let call = if self.is_for_query {
                self.embedder.embed_query(text)
            } else {
                self.embedder.embed(text)
            };
            match call.await? {
                Embedding::Throttled => self.pace.slow_down(round),
                failed @ Embedding::Failed(_) => return Ok(failed),
                answer => {
                    self.pace.speed_up();
                    self.answers.fetch_add(1, Relaxed);
                    return Ok(answer);
                }
            }
            let earlier = std::mem::replace(&mut answers, self.answers.load(Relaxed));
            fruitless = if answers == earlier { fruitless + 1 } else { 0 };
            if self.gives_up_after(fruitless) {
                return Err(NoAnswer::Outage(Outage::Throttled));
            }
            backoff::pause(self.clock, failures).await;
            failures += 1;
        }
    }
}
