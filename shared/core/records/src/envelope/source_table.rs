use std::cmp::Ordering;
use std::sync::Arc;

use serde_json::json;
use tidemark_lake::source_name;

use crate::Value;

/// The database, the schema and the table, as far as the record says.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SourceTable(Option<Arc<Named>>);

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Named {
    parts: [Option<String>; 3],
    name: Option<String>,
    members: String,
}

impl SourceTable {
    /// Becomes the table of these parts, and returns it. Records come in runs of one table, so it
    /// mostly is that already.
    pub(super) fn follow(&mut self, parts: [Option<Value<'_>>; 3]) -> Self {
        let texts = parts.map(|part| part.map(Value::text));
        let parts @ [database, schema, table] = texts.each_ref().map(Option::as_deref);
        if self.parts() != parts {
            self.0 = (parts != [None; 3]).then(|| {
                let [database, schema, table] = [database, schema, table].map(|it| json!(it));
                Arc::new(Named {
                    parts: parts.map(|part| part.map(str::to_owned)),
                    name: source_name(parts),
                    members: format!(r#""database":{database},"schema":{schema},"table":{table}"#),
                })
            });
        }
        self.clone()
    }

    pub fn parts(&self) -> [Option<&str>; 3] {
        self.0.as_ref().map_or([None; 3], |named| named.parts.each_ref().map(Option::as_deref))
    }

    pub fn name(&self) -> Option<&str> {
        self.0.as_ref()?.name.as_deref()
    }

    /// Its parts, as members of a JSON object.
    pub(super) fn members(&self) -> &str {
        self.0.as_ref().map_or(r#""database":null,"schema":null,"table":null"#, |it| &it.members)
    }
}

impl Ord for SourceTable {
    /// Equal ones mostly share their names, which equality sees at once.
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        if self == other { Ordering::Equal } else { self.0.cmp(&other.0) }
    }
}

impl PartialOrd for SourceTable {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}
