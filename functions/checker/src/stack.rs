//! The parameters of a stack that must agree with its config.

use jiff::SignedDuration;
use serde::Deserialize;
use tidemark_config::{Config, NamePart};
use tidemark_ports::{Error, Result, TableName};

/// The properties of the template's `ConfigCheck`. CloudFormation sends each as text.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Stack {
    /// With commas between them. It is absent if a policy of the user's may allow others.
    glue_databases: Option<String>,
    /// With spaces between them.
    stream_arns: String,
    batch_window_seconds: String,
    search_target: String,
    pub documents_table: Option<TableName>,
}

impl Stack {
    pub fn has_search(&self) -> bool {
        self.search_target != "off"
    }

    pub fn streams(&self) -> impl Iterator<Item = &str> {
        self.stream_arns.split(' ').filter_map(|arn| Some(arn.rsplit_once('/')?.1))
    }

    pub fn admit(&self, config: &Config) -> Result<()> {
        let is_empty =
            config.tables.is_empty() && config.views.is_empty() && config.indexes.is_empty();
        if is_empty && self.documents_table.is_none() {
            return Err(Error::config("the config has no [[table]] to write to; add one"));
        }
        let allowed = self.glue_databases.as_ref().filter(|_| config.catalogs.is_empty());
        let Some(allowed) = allowed else { return Ok(()) };
        match self.written_databases(config).find(|name| !allowed.split(',').any(|it| it == *name))
        {
            Some(name) => Err(Error::config(format!(
                "the config writes to the database {name}, which the functions may not use; add \
                 it to the parameter OtherGlueDatabases or, for a new stack, make it GlueDatabase"
            ))),
            None => Ok(()),
        }
    }

    /// What would run, though perhaps not as its user means.
    pub fn doubts(&self, config: &Config) -> Vec<String> {
        let is_unread = |stream: &&str| !config.tables.iter().any(|it| it.reads(Some(stream)));
        let unread = self.streams().filter(is_unread).map(|stream| {
            format!("no [[table]] reads the stream {stream}, so its records would wait")
        });
        let unbuilt = config.indexes.iter().filter(|_| !self.has_search()).map(|index| {
            format!("the index {} is not built, since SearchTarget is off", index.name)
        });
        unread.chain(unbuilt).chain(self.doubt_of_freshness(config)).collect()
    }

    fn doubt_of_freshness(&self, config: &Config) -> Option<String> {
        let window = SignedDuration::from_secs_f64(self.batch_window_seconds.parse().ok()?);
        let freshness = config.shortest_freshness();
        (window * 2 > freshness).then(|| {
            format!(
                "Lambda gathers records for {window:#}, which is too long for a freshness of \
                 {freshness:#}; lower the parameter Freshness, or BatchWindowSeconds if it is set"
            )
        })
    }

    /// Without those that a record's field chooses, or that only another stream feeds.
    fn written_databases<'a>(&'a self, config: &'a Config) -> impl Iterator<Item = &'a str> {
        let fed = config.tables.iter().filter(|it| self.streams().any(|name| it.reads(Some(name))));
        let of_tables = fed.filter_map(|entry| match entry.name.parts().first()? {
            NamePart::Text(start) => Some(start.split_once('.')?.0),
            NamePart::Field(_) => None,
        });
        of_tables.chain(config.views.iter().map(|view| view.name.namespace()))
    }
}
