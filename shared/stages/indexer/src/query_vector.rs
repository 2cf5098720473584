//! A query's vector, if the model gives one.

use tidemark_ports::Error;

use crate::embedding::{Calls, NoAnswer};
use crate::search::REFUSED;
use crate::shortfall::Shortfall;
use crate::state::Generation;
use crate::{Indexer, Mode, Unanswered};

impl Indexer {
    /// A hybrid search that can have no vector goes by keyword alone, and does not wait long for one.
    pub(crate) async fn query_vector(
        &self,
        index: &str,
        generation: &Generation,
        text: &str,
        mode: Mode,
    ) -> Result<(Option<Vec<f32>>, Option<Shortfall>), Unanswered> {
        if mode == Mode::Keyword {
            return Ok((None, None));
        }
        let problem = match self.for_generation(generation).await {
            Err(why) => format!("index {index:?} {why}; run `tidemark index sync {index}`"),
            Ok(other) => {
                let calls = Calls::for_query(other.as_deref().unwrap_or(self));
                let calls = if mode == Mode::Hybrid { calls.hurried() } else { calls };
                match calls.embed(text).await {
                    Ok(Some(vector)) => {
                        let awaits = generation.awaits_vectors();
                        return Ok((Some(vector), awaits.then_some(Shortfall::AwaitingVectors)));
                    }
                    Ok(None) if mode == Mode::Vector => return Err(Unanswered::Refused),
                    Ok(None) => REFUSED.to_owned(),
                    Err(NoAnswer::Outage(outage)) => outage.describe(&generation.recipe.model.name),
                    Err(NoAnswer::Failed(error)) => return Err(error.into()),
                }
            }
        };
        if mode == Mode::Vector {
            return Err(Error::failed(problem).into());
        }
        Ok((None, Some(Shortfall::KeywordOnly(problem))))
    }
}
