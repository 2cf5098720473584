//! The AWS side of search: Bedrock's embedding models, and OpenSearch.
//!
//! Depends on the ports and on `words`.

mod analysis;
mod bedrock;
mod bedrock_models;
mod bulk;
mod connection;
mod layout;
mod open_search;
mod target;
mod unit_vector;

use std::sync::Arc;

use aws_config::SdkConfig;
use tidemark_ports::{Embedder, Result, SearchIndex, SystemClock};

use crate::bedrock::Bedrock;
use crate::bedrock_models::BedrockModel;
use crate::open_search::OpenSearch;
use crate::target::Target;

/// Titan V2, and the OpenSearch at `endpoint`, of the kind that `TIDEMARK_SEARCH_TARGET` names.
pub fn open(sdk: &SdkConfig, endpoint: &str) -> Result<(Arc<dyn Embedder>, Arc<dyn SearchIndex>)> {
    let open_search = OpenSearch::new(sdk, endpoint, Target::from_env()?, Arc::new(SystemClock))?;
    Ok((Arc::new(Bedrock::new(sdk)), Arc::new(open_search)))
}

/// Refuses the name of a model that Bedrock cannot be asked to embed with.
pub fn check_model(name: &str) -> Result<()> {
    BedrockModel::named(name).map(drop)
}
