//! DataFusion holds a join's smaller side in memory, but counts groups as if each row were one. So
//! in a join of a table with a summary of itself, it would hold whichever is written first.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{JoinType, Result};
use datafusion::config::ConfigOptions;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::joins::HashJoinExec;

type Plan = Arc<dyn ExecutionPlan>;

#[derive(Debug)]
pub struct HoldGroups;

impl PhysicalOptimizerRule for HoldGroups {
    fn name(&self) -> &str {
        "hold_groups"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        let swap = |step: Plan| match step.downcast_ref::<HashJoinExec>() {
            Some(join) if holds_the_larger_side(join)? => {
                join.swap_inputs(*join.partition_mode()).map(Transformed::yes)
            }
            _ => Ok(Transformed::no(step)),
        };
        plan.transform_up(swap).data()
    }
}

fn holds_the_larger_side(join: &HashJoinExec) -> Result<bool> {
    let rows =
        |side: &Plan| side.partition_statistics(None).map(|it| it.num_rows.get_value().copied());
    let (held, streamed) = (join.left(), join.right());
    Ok(*join.join_type() == JoinType::Inner
        && is_grouped(streamed)
        && !is_grouped(held)
        && rows(held)?.zip(rows(streamed)?).is_some_and(|(held, streamed)| held == streamed))
}

fn is_grouped(plan: &Plan) -> bool {
    plan.is::<AggregateExec>() || matches!(plan.children()[..], [only] if is_grouped(only))
}
