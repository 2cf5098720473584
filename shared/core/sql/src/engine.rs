use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::temporal_conversions::timestamp_us_to_datetime;
use datafusion::common::DataFusionError;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::LogicalPlan;
use datafusion::logical_expr::registry::FunctionRegistry;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::join_selection::JoinSelection;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::execute_stream;
use datafusion::prelude::SessionConfig;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use iceberg::arrow::UTC_TIME_ZONE;
use jiff::Timestamp;
use tidemark_ports::Result;

use crate::date_function::date;
use crate::date_trunc::date_trunc;
use crate::error::{error, in_query};
use crate::join_order::HoldGroups;
use crate::json_functions;
use crate::memory::SharedMemory;
use crate::packed_sort::PackSortKeys;
use crate::viewed_groups::GroupByViews;

/// Where tables with no catalog in their name are. No `[[catalog]]` can be called this.
pub(crate) const DEFAULT_CATALOG: &str = "(lake)";
const MIN_ROWS_PER_BATCH: usize = 256;

/// Runs plans within a bound on memory, past which they spill to the temporary folder.
#[derive(Clone)]
pub struct Engine(Arc<SessionState>);

impl Engine {
    /// With one thread, a plan is not split into tasks. `now` is the value of `now()`.
    pub fn new(memory_bytes: usize, threads: usize, now: Timestamp) -> Result<Self> {
        let mut config = SessionConfig::new()
            .with_target_partitions(threads.max(1))
            .with_default_catalog_and_schema(DEFAULT_CATALOG, "")
            .with_create_default_catalog_and_schema(false);
        let options = config.options_mut();
        options.execution.time_zone = Some(UTC_TIME_ZONE.to_owned());
        options.execution.planning_concurrency = threads.max(1);
        // A step's share of a small bound must still hold several batches, and what a sort sets aside.
        let (execution, per_thread) = (&mut options.execution, memory_bytes / threads.max(1));
        execution.batch_size = (per_thread >> 16).clamp(MIN_ROWS_PER_BATCH, execution.batch_size);
        execution.sort_spill_reservation_bytes =
            execution.sort_spill_reservation_bytes.min(per_thread / 64);
        // A query's names are spelled as its tables spell them before DataFusion sees it.
        options.sql_parser.enable_ident_normalization = false;
        options.sql_parser.collect_spans = true;
        options.sql_parser.map_string_types_to_utf8view = false;

        let pool = Arc::new(SharedMemory::new(memory_bytes));
        let mut state = SessionStateBuilder::new()
            .with_config(config)
            .with_runtime_env(
                RuntimeEnvBuilder::new().with_memory_pool(pool).build_arc().map_err(error)?,
            )
            .with_default_features()
            .with_physical_optimizer_rules(physical_rules())
            .build();
        for function in json_functions::all().into_iter().chain([date(), date_trunc()]) {
            state.register_udf(Arc::new(function)).map_err(error)?;
        }
        state.mark_start_execution();
        state.execution_props_mut().query_execution_start_time =
            timestamp_us_to_datetime(now.as_microsecond()).map(|time| time.and_utc());
        Ok(Self(Arc::new(state)))
    }

    pub fn state(&self) -> &SessionState {
        &self.0
    }

    /// Optimizes a plan and runs it.
    pub async fn run(&self, plan: &LogicalPlan) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let mut state = SessionState::clone(&self.0);
        let mut optimized = state.optimize(plan).map_err(in_query)?;
        let mut batches = start(&state, &optimized).await;
        // DataFusion loses a join's key such as `user.id + 1` once it has moved the field to the scan.
        if matches!(cause_of(&batches), Some(DataFusionError::SchemaError(..))) {
            state.config_mut().options_mut().optimizer.enable_leaf_expression_pushdown = false;
            optimized = state.optimize(plan).map_err(in_query)?;
            batches = start(&state, &optimized).await;
        }
        if matches!(cause_of(&batches), Some(DataFusionError::ResourcesExhausted(_)))
            && let Some(state) = more_frugal(state, &optimized)
        {
            batches = start(&state, &optimized).await;
        }
        Ok(batches.map_err(error)?.map_err(error).boxed())
    }
}

/// DataFusion's own, with ours.
fn physical_rules() -> Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> {
    let mut rules = PhysicalOptimizer::new().rules;
    if let Some(place) = rules.iter().position(|rule| rule.name() == JoinSelection::new().name()) {
        rules.insert(place + 1, Arc::new(HoldGroups));
    }
    rules.push(Arc::new(GroupByViews));
    rules.push(Arc::new(PackSortKeys));
    rules
}

/// A slower way that needs less memory, if there is one: a hash join cannot spill, and each
/// partition has only its part of the bound.
fn more_frugal(mut state: SessionState, plan: &LogicalPlan) -> Option<SessionState> {
    let options = state.config_mut().options_mut();
    if can_join_by_sorting(plan) {
        // DataFusion plans only hash joins for a single partition.
        (options.optimizer.prefer_hash_join, options.execution.target_partitions) = (false, 2);
    } else if std::mem::replace(&mut options.execution.target_partitions, 1) == 1 {
        return None;
    }
    Some(state)
}

/// Waits for the first batch: until that is handed out, the plan can still be run another way.
async fn start(
    state: &SessionState,
    plan: &LogicalPlan,
) -> Result<BoxStream<'static, Result<RecordBatch, DataFusionError>>, DataFusionError> {
    let physical = state.query_planner().create_physical_plan(plan, state).await?;
    let mut batches = execute_stream(physical, state.task_ctx())?;
    Ok(match batches.try_next().await? {
        Some(first) => stream::iter([Ok(first)]).chain(batches).boxed(),
        None => stream::empty().boxed(),
    })
}

fn cause_of<T>(outcome: &Result<T, DataFusionError>) -> Option<&DataFusionError> {
    outcome.as_ref().err().map(DataFusionError::find_root)
}

/// DataFusion's sort-merge join does not know what nulls mean to `NOT IN`.
fn can_join_by_sorting(plan: &LogicalPlan) -> bool {
    let mut heeds_nulls = Vec::new();
    let walked = plan.apply_with_subqueries(|node| {
        if let LogicalPlan::Join(join) = node {
            heeds_nulls.push(join.null_aware);
        }
        Ok(TreeNodeRecursion::Continue)
    });
    walked.is_ok() && !heeds_nulls.is_empty() && !heeds_nulls.contains(&true)
}
