//! The step of a physical plan that reads the chosen rows.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::stats::Precision;
use datafusion::common::{DataFusionError, Statistics};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use iceberg::spec::{PrimitiveType, Schema};
use tidemark_lake::{FileChange, Lake, Table, with_views};
use tidemark_ports::{Context, Result};

use super::leaves::narrowed;
use crate::error::ours;
use crate::sql_schema;
use crate::types::sql_batch;

/// Small files are opened side by side, since each costs a round trip and little memory.
const BYTES_OPEN_AT_ONCE: u64 = 16 << 20;
const MAX_FILES_OPEN_AT_ONCE: u64 = 16;

#[derive(Clone)]
pub struct ScanExec {
    lake: Lake,
    table: Table,
    /// The files of each partition of the plan.
    shares: Arc<[Vec<FileChange>]>,
    stored: Arc<Schema>,
    /// The columns of text that it gives as views.
    viewed: Vec<String>,
    properties: Arc<PlanProperties>,
}

impl ScanExec {
    pub fn new(
        lake: &Lake,
        table: &Table,
        files: Vec<FileChange>,
        stored: Schema,
        partitions: usize,
    ) -> Result<Self> {
        let mut shares = vec![(0, Vec::new()); partitions.min(files.len()).max(1)];
        for file in files {
            if let Some((rows, share)) = shares.iter_mut().min_by_key(|(rows, _)| *rows) {
                *rows += file.positions.len();
                share.push(file);
            }
        }
        Ok(Self {
            lake: lake.clone(),
            table: table.clone(),
            properties: properties(sql_schema(&stored)?, shares.len()),
            shares: shares.into_iter().map(|(_, share)| share).collect(),
            stored: Arc::new(stored),
            viewed: Vec::new(),
        })
    }

    /// `None` if none of these columns is stored as text.
    pub fn viewing(&self, names: &BTreeSet<String>) -> Option<Self> {
        let viewed = self.stored.as_struct().fields().iter().filter(|field| {
            names.contains(&field.name)
                && field.field_type.as_primitive_type() == Some(&PrimitiveType::String)
        });
        let viewed = Vec::from_iter(viewed.map(|field| field.name.clone()));
        let schema = with_views(&self.schema(), |field| viewed.contains(field.name()));
        let properties = properties(schema, self.shares.len());
        (!viewed.is_empty()).then(|| Self { viewed, properties, ..self.clone() })
    }

    fn read(
        &self,
        rows: &FileChange,
        batch_size: usize,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let (stored, schema) = (self.stored.clone(), self.schema());
        if !schema.fields().is_empty() {
            let batches = self.table.read_in_batches_of(
                batch_size,
                &self.lake,
                rows,
                &stored,
                &self.viewed,
            )?;
            return Ok(batches.map(move |it| sql_batch(&it?, stored.as_struct(), &schema)).boxed());
        }
        // With no column to read, the file need not be opened.
        let count = rows.positions.len();
        let batches = (0..count).step_by(batch_size).map(move |done| {
            let rows = batch_size.min((count - done) as usize);
            let options = RecordBatchOptions::new().with_row_count(Some(rows));
            RecordBatch::try_new_with_options(schema.clone(), Vec::new(), &options)
                .context("counting rows")
        });
        Ok(stream::iter(batches).boxed())
    }

    fn files(&self, partition: Option<usize>) -> impl Iterator<Item = &FileChange> {
        partition.map_or(&*self.shares, |one| &self.shares[one..=one]).iter().flatten()
    }
}

fn properties(schema: SchemaRef, partitions: usize) -> Arc<PlanProperties> {
    Arc::new(PlanProperties::new(
        EquivalenceProperties::new(schema),
        Partitioning::UnknownPartitioning(partitions),
        EmissionType::Incremental,
        Boundedness::Bounded,
    ))
}

impl ExecutionPlan for ScanExec {
    fn name(&self) -> &str {
        "ScanExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>, DataFusionError> {
        Ok(self)
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream, DataFusionError> {
        let sizes = self.files(Some(partition)).map(|rows| rows.file.file.file_size_in_bytes());
        let at_once = BYTES_OPEN_AT_ONCE / sizes.fold(1, u64::max);
        // A sort fails, and does not spill, if one batch is too large for its part of the memory.
        let (scan, batch_size) = (Arc::new(self.clone()), context.session_config().batch_size());
        let open = move |place: usize| {
            let batches = scan.read(&scan.shares[partition][place], batch_size);
            async move {
                let (first, rest) = batches?.into_future().await;
                Result::<_>::Ok(stream::iter(first).chain(rest))
            }
        };
        let opened = stream::iter(0..self.shares[partition].len()).map(open);
        let batches =
            opened.buffered(at_once.clamp(1, MAX_FILES_OPEN_AT_ONCE) as usize).try_flatten();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.map_err(ours))))
    }

    /// The count answers `count(*)`, and puts the smaller side of a join in memory.
    fn partition_statistics(
        &self,
        partition: Option<usize>,
    ) -> Result<Arc<Statistics>, DataFusionError> {
        let rows: u64 = self.files(partition).map(|rows| rows.positions.len()).sum();
        let unknown = Statistics::new_unknown(&self.schema());
        Ok(Arc::new(unknown.with_num_rows(Precision::Exact(rows as usize))))
    }

    fn try_swapping_with_projection(
        &self,
        projection: &ProjectionExec,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>, DataFusionError> {
        let exprs = projection.expr().iter().map(|item| &item.expr);
        let Some(stored) = narrowed(&self.stored, exprs) else { return Ok(None) };
        let properties = properties(sql_schema(&stored).map_err(ours)?, self.shares.len());
        let scan = Arc::new(Self { stored: Arc::new(stored), properties, ..self.clone() });
        Ok(Some(Arc::new(ProjectionExec::try_new(projection.expr().to_vec(), scan)?)))
    }
}

impl fmt::Debug for ScanExec {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields = self.stored.field_id_to_fields().values();
        write!(
            formatter,
            "ScanExec: table={}, files={}, rows={}, fields={}",
            self.table.name(),
            self.files(None).count(),
            self.files(None).map(|rows| rows.positions.len()).sum::<u64>(),
            fields.filter(|field| !field.field_type.is_nested()).count(),
        )?;
        self.viewed.iter().try_for_each(|name| write!(formatter, ", view={name}"))
    }
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, _: DisplayFormatType, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{self:?}")
    }
}
