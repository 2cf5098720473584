//! Text that rows are grouped by mostly lies in a Parquet dictionary. Read as Arrow's views, it is
//! not copied for each row, and short text is hashed as one number. Only the groups become plain text.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::physical_expr::expressions::{Column, cast};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{Partitioning, PhysicalExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;

use crate::scan::ScanExec;

type Plan = Arc<dyn ExecutionPlan>;
type Expression = Arc<dyn PhysicalExpr>;

/// It must follow DataFusion's rules: it parts an aggregate's two stages, and its scans cannot be narrowed.
#[derive(Debug)]
pub struct GroupByViews;

impl PhysicalOptimizerRule for GroupByViews {
    fn name(&self) -> &str {
        "group_by_views"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        let rewrite = |step: Plan| {
            let viewed = step.downcast_ref().map(grouping_views).transpose()?.flatten();
            Ok(viewed.map_or(Transformed::no(step), Transformed::yes))
        };
        plan.transform_up(rewrite).data()
    }
}

fn grouping_views(old: &AggregateExec) -> Result<Option<Plan>> {
    let groups = old.group_expr();
    if !matches!(old.mode(), AggregateMode::Partial | AggregateMode::Single)
        || !groups.is_single()
        || old.limit_options().is_some()
    {
        return Ok(None);
    }
    let (plain, computed): (Vec<_>, Vec<_>) =
        groups.input_exprs().into_iter().partition(|key| key.is::<Column>());
    let arguments = old.aggr_expr().iter().flat_map(|aggregate| {
        let all = aggregate.all_expressions();
        all.args.into_iter().chain(all.order_by_exprs)
    });
    let conditions = old.filter_expr().iter().flatten().cloned();
    let used_otherwise = names_in(computed.into_iter().chain(arguments).chain(conditions));
    let Some(input) = viewing(old.input(), &(&names_in(plain) - &used_otherwise))? else {
        return Ok(None);
    };
    let (aggregates, conditions) = (old.aggr_expr().to_vec(), old.filter_expr().to_vec());
    let (mode, schema) = (*old.mode(), input.schema());
    let new = AggregateExec::try_new(mode, groups.clone(), aggregates, conditions, input, schema)?;
    let (viewed, wanted) = (new.schema(), old.schema());
    let columns = wanted.fields().iter().enumerate().map(|(place, field)| {
        let column = Arc::new(Column::new(viewed.field(place).name(), place));
        Ok((cast(column, &viewed, field.data_type().clone())?, field.name().clone()))
    });
    let columns = columns.collect::<Result<Vec<_>>>()?;
    Ok(Some(Arc::new(ProjectionExec::try_new(columns, Arc::new(new))?)))
}

/// The plan with some of these columns as views, if it only hands them on from a table.
fn viewing(plan: &Plan, names: &BTreeSet<String>) -> Result<Option<Plan>> {
    let deals_out =
        |step: &RepartitionExec| matches!(step.partitioning(), Partitioning::RoundRobinBatch(_));
    let used = if let Some(scan) = plan.downcast_ref::<ScanExec>() {
        return Ok(scan.viewing(names).map(|scan| Arc::new(scan) as Plan));
    } else if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        names_in([filter.predicate().clone()])
    } else if plan.is::<CooperativeExec>() || plan.downcast_ref().is_some_and(deals_out) {
        BTreeSet::new()
    } else {
        return Ok(None);
    };
    let input = viewing(plan.children()[0], &(names - &used))?;
    input.map(|input| plan.clone().with_new_children(vec![input])).transpose()
}

fn names_in(expressions: impl IntoIterator<Item = Expression>) -> BTreeSet<String> {
    let columns = expressions.into_iter().flat_map(|expression| collect_columns(&expression));
    columns.map(|column| column.name().to_owned()).collect()
}
