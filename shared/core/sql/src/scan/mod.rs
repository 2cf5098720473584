//! A table's rows as a DataFusion table.

mod choose;
mod exec;
mod extent;
mod leaves;
mod pruning;

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef as ArrowSchemaRef;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::DataFusionError;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use iceberg::spec::{Schema, SchemaRef};
use tidemark_lake::{Lake, LiveFile, Table};
use tidemark_ports::{Context, Result};

use crate::error::ours;
use crate::sql_schema;
use choose::Choice;
pub(crate) use exec::ScanExec;
use pruning::Pruning;

/// The live rows of a snapshot, in one of the table's schemas. Nothing is read until a plan runs.
pub fn rows(
    lake: &Lake,
    table: &Table,
    snapshot: Option<i64>,
    schema: &SchemaRef,
) -> Result<Arc<dyn TableProvider>> {
    Rows::provider(lake, table, Source::Snapshot(snapshot), schema)
}

/// The live rows of some of a snapshot's data files. `files` holds all its delete files too.
pub fn rows_in(
    lake: &Lake,
    table: &Table,
    files: Vec<Arc<LiveFile>>,
    schema: &SchemaRef,
) -> Result<Arc<dyn TableProvider>> {
    Rows::provider(lake, table, Source::Files(files), schema)
}

enum Source {
    Snapshot(Option<i64>),
    Files(Vec<Arc<LiveFile>>),
}

struct Rows {
    lake: Lake,
    table: Table,
    source: Source,
    stored: SchemaRef,
    schema: ArrowSchemaRef,
}

impl Rows {
    fn provider(
        lake: &Lake,
        table: &Table,
        source: Source,
        stored: &SchemaRef,
    ) -> Result<Arc<dyn TableProvider>> {
        let (lake, table, schema) = (lake.clone(), table.clone(), sql_schema(stored)?);
        Ok(Arc::new(Self { lake, table, source, stored: stored.clone(), schema }))
    }

    fn projected(&self, projection: Option<&Vec<usize>>) -> Result<Schema> {
        let Some(places) = projection else { return Ok(Schema::clone(&self.stored)) };
        let fields = places.iter().map(|place| self.stored.as_struct().fields()[*place].clone());
        Schema::builder().with_fields(fields).build().context("choosing columns")
    }
}

impl fmt::Debug for Rows {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}", self.table.name())
    }
}

#[async_trait]
impl TableProvider for Rows {
    fn schema(&self) -> ArrowSchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    /// A filter rules out files. DataFusion still applies it to the rows of the rest.
    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> Result<Vec<TableProviderFilterPushDown>, DataFusionError> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>, DataFusionError> {
        let pruning = Pruning::new(session, &self.stored, filters);
        let limit = limit.filter(|_| filters.is_empty()).map_or(u64::MAX, |rows| rows as u64);
        let choice = Choice { lake: &self.lake, table: &self.table, pruning: &pruning, limit };
        let files = match &self.source {
            Source::Snapshot(snapshot) => choice.in_snapshot(*snapshot).await,
            Source::Files(files) => choice.among(files).await,
        };
        let scan = ScanExec::new(
            &self.lake,
            &self.table,
            files.map_err(ours)?,
            self.projected(projection).map_err(ours)?,
            session.config().target_partitions(),
        );
        Ok(Arc::new(scan.map_err(ours)?))
    }
}
