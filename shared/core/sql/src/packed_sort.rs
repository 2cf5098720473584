//! DataFusion sorts by one number far quicker than by several. So two or three numbers or times
//! become one wide number, which has their order.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Decimal256Array, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Float64Type, Int64Type, Schema, i256};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Result, Statistics};
use datafusion::config::ConfigOptions;
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::ColumnarValue;
use datafusion::physical_expr::{PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};

type Plan = Arc<dyn ExecutionPlan>;

/// Each takes 64 bits and one for null, of 255.
const MAX_KEYS: usize = 3;
/// Far below what the offsets of one batch's text can reach.
const MAX_BYTES_AT_ONCE: usize = 256 << 20;

/// It must be the last rule, since the others would not see through it.
#[derive(Debug)]
pub struct PackSortKeys;

/// Tells the steps above of the order by the original keys.
#[derive(Debug)]
struct PackedSort {
    sort: Plan,
    properties: Arc<PlanProperties>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct PackedKey(Vec<PhysicalSortExpr>);

impl PhysicalOptimizerRule for PackSortKeys {
    fn name(&self) -> &str {
        "pack_sort_keys"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        let pack = |step: Plan| {
            let Some(sort) = step.downcast_ref::<SortExec>().filter(|it| can_pack(it)) else {
                return Ok(Transformed::no(step));
            };
            let key = PhysicalSortExpr::new_default(Arc::new(PackedKey(sort.expr().to_vec())));
            let packed = SortExec::new([key].into(), sort.input().clone())
                .with_preserve_partitioning(sort.preserve_partitioning());
            let (sort, properties) = (Arc::new(packed), step.properties().clone());
            Ok(Transformed::yes(Arc::new(PackedSort { sort, properties }) as Plan))
        };
        plan.transform_up(pack).data()
    }
}

/// A sort with a limit keeps only its best rows, and is quick as it is.
fn can_pack(sort: &SortExec) -> bool {
    use DataType::*;
    let fits = |key: &PhysicalSortExpr| {
        let data_type = key.expr.data_type(&sort.schema());
        matches!(data_type, Ok(Boolean | Int32 | Int64 | Float64 | Date32 | Timestamp(..)))
    };
    sort.fetch().is_none()
        && (2..=MAX_KEYS).contains(&sort.expr().len())
        && sort.expr().iter().all(fits)
}

/// By one number, sorting all rows at once is twice as quick as merging sorted batches. Its keys
/// are not counted against the bound on memory, so this is for rows that take a small part of it.
fn sorting_at_once(context: &TaskContext) -> TaskContext {
    let mut config = context.session_config().clone();
    if let MemoryLimit::Finite(bytes) = context.memory_pool().memory_limit() {
        let share = bytes / config.target_partitions() / 8;
        config.options_mut().execution.sort_in_place_threshold_bytes = share.min(MAX_BYTES_AT_ONCE);
    }
    TaskContext::new(
        context.task_id(),
        context.session_id(),
        config,
        context.scalar_functions().clone(),
        context.higher_order_functions().clone(),
        context.aggregate_functions().clone(),
        context.window_functions().clone(),
        context.runtime_env(),
    )
}

/// Unsigned numbers in the values' order. Doubles have Arrow's, in which NaN is greatest.
fn ordered(values: &ArrayRef) -> Result<Vec<u64>> {
    let unsigned = |signed: i64| (signed ^ i64::MIN).cast_unsigned();
    if let Some(doubles) = values.as_primitive_opt::<Float64Type>() {
        let bits = doubles.values().iter().map(|double| double.to_bits().cast_signed());
        return Ok(bits.map(|it| unsigned(if it < 0 { it ^ i64::MAX } else { it })).collect());
    }
    let longs = cast(values, &DataType::Int64)?;
    Ok(longs.as_primitive::<Int64Type>().values().iter().copied().map(unsigned).collect())
}

impl PhysicalExpr for PackedKey {
    fn data_type(&self, _: &Schema) -> Result<DataType> {
        Ok(Decimal256Array::new_null(0).data_type().clone())
    }

    fn nullable(&self, _: &Schema) -> Result<bool> {
        Ok(false)
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        let mut packed = vec![i256::ZERO; batch.num_rows()];
        for PhysicalSortExpr { expr, options } in &self.0 {
            let values = expr.evaluate(batch)?.into_array(batch.num_rows())?;
            let (nulls, flip) = (values.nulls(), if options.descending { u64::MAX } else { 0 });
            for (row, (key, word)) in packed.iter_mut().zip(ordered(&values)?).enumerate() {
                let part = match nulls.is_some_and(|nulls| nulls.is_null(row)) {
                    true => u128::from(!options.nulls_first) << 64,
                    false => u128::from(options.nulls_first) << 64 | u128::from(word ^ flip),
                };
                let (low, high) = key.to_parts();
                *key = i256::from_parts(low << 65 | part, high << 65 | (low >> 63).cast_signed());
            }
        }
        Ok(ColumnarValue::Array(Arc::new(Decimal256Array::from(packed))))
    }

    fn children(&self) -> Vec<&Arc<dyn PhysicalExpr>> {
        self.0.iter().map(|key| &key.expr).collect()
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn PhysicalExpr>>,
    ) -> Result<Arc<dyn PhysicalExpr>> {
        let keys = children.into_iter().zip(&self.0);
        Ok(Arc::new(Self(
            keys.map(|(expr, key)| PhysicalSortExpr::new(expr, key.options)).collect(),
        )))
    }

    fn fmt_sql(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{self}")
    }
}

impl fmt::Display for PackedKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "packed({})",
            Vec::from_iter(self.0.iter().map(ToString::to_string)).join(", ")
        )
    }
}

impl ExecutionPlan for PackedSort {
    fn name(&self) -> &str {
        "PackedSort"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.sort]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self { sort: children.swap_remove(0), properties: self.properties.clone() }))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        self.sort.execute(partition, Arc::new(sorting_at_once(&context)))
    }

    fn partition_statistics(&self, partition: Option<usize>) -> Result<Arc<Statistics>> {
        self.sort.partition_statistics(partition)
    }
}

impl DisplayAs for PackedSort {
    fn fmt_as(&self, _: DisplayFormatType, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}
