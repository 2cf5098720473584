//! All that decides which chunks and vectors a table gives. Another recipe needs another index.

use iceberg::spec::{NestedField, StructType, TableMetadata, Type};
use serde::{Deserialize, Serialize};
use tidemark_config::{FieldPath, IndexConfig, nearest, same_name};
use tidemark_ports::{EmbeddingModel, Error, Language, Result};

use crate::chunking;

/// Names the rows of a table that has no key, unless the index says what does.
const USUAL_KEY: &str = "id";
/// What is stored with a chunk. 2 added ordered tags, places, lead-ins and the words of `words`.
const LAYOUT: u32 = 2;
const FIRST_LAYOUT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Recipe {
    pub table_uuid: String,
    pub model: EmbeddingModel,
    #[serde(default = "first_layout")]
    pub layout: u32,
    pub chunking: u32,
    pub chunk_size: usize,
    #[serde(default)]
    pub language: Language,
    pub key: Vec<Option<Column>>,
    pub text: Vec<Option<Column>>,
    pub fields: Vec<(String, Option<Column>)>,
    /// A column with a greater id holds nothing in the rows indexed so far.
    pub last_column_id: i32,
}

/// A column by its Iceberg id, so that renaming it changes nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Column {
    pub id: i32,
    #[serde(rename = "type")]
    pub type_name: String,
    /// The rest of the path, if the column is a map.
    pub keys: Vec<String>,
    pub has_default: bool,
}

fn first_layout() -> u32 {
    FIRST_LAYOUT
}

impl Recipe {
    pub(crate) fn new(
        index: &IndexConfig,
        table: &TableMetadata,
        model: EmbeddingModel,
    ) -> Result<Self> {
        let schema = table.current_schema();
        let find = |path: &FieldPath| find_column(table, path.names());
        let mut identifiers: Vec<i32> = schema.identifier_field_ids().collect();
        identifiers.sort_unstable();
        let key = match (index.key.as_slice(), identifiers.as_slice()) {
            ([], []) => vec![find_column(table, &[USUAL_KEY.to_owned()])],
            ([], ids) => {
                ids.iter().map(|id| Some(Column::new(schema.field_by_id(*id)?, &[]))).collect()
            }
            (paths, _) => paths.iter().map(find).collect(),
        };
        let text: Vec<_> = index.text.iter().map(find).collect();
        if text.iter().all(Option::is_none) {
            return Err(Error::config(no_such_column(index, table, &index.text[0])));
        }
        Ok(Self {
            table_uuid: table.uuid().to_string(),
            model,
            layout: LAYOUT,
            chunking: chunking::VERSION,
            chunk_size: index.chunk_size,
            language: index.language,
            key,
            text,
            fields: index.fields.iter().map(|path| (path.to_string(), find(path))).collect(),
            last_column_id: table.last_column_id(),
        })
    }

    pub(crate) fn has_ordered_tags(&self) -> bool {
        self.layout > FIRST_LAYOUT
    }

    /// Whether the rows indexed under `earlier` come out the same under this recipe.
    pub(crate) fn continues(&self, earlier: &Self) -> bool {
        let mut as_it_was = Self { last_column_id: earlier.last_column_id, ..self.clone() };
        let fields = as_it_was.fields.iter_mut().map(|(_, column)| column);
        for column in as_it_was.key.iter_mut().chain(&mut as_it_was.text).chain(fields) {
            column.take_if(|column| column.id > earlier.last_column_id && !column.has_default);
        }
        as_it_was == *earlier
    }

    /// Whether the table still gives the rows that it gave when this recipe was made.
    pub(crate) fn can_read(&self, table: &TableMetadata) -> bool {
        let is_as_it_was = |column: &Column| {
            let field = table.current_schema().field_by_id(column.id);
            field.is_some_and(|field| Column::new(field, &column.keys) == *column)
        };
        let fields = self.fields.iter().map(|(_, column)| column);
        self.table_uuid == table.uuid().to_string()
            && self.key.iter().chain(&self.text).chain(fields).flatten().all(is_as_it_was)
    }
}

/// Names that may not mean what the user thinks. They do not stop the index: a column may yet
/// appear.
pub(crate) fn warnings(index: &IndexConfig, table: &TableMetadata) -> Vec<String> {
    let warning = |path: &FieldPath| {
        let Some(column) = find_column(table, path.names()) else {
            return Some(no_such_column(index, table, path));
        };
        let renamed = former_bearer(table, path, column.id)?;
        Some(format!(
            "index {:?} follows the new column \"{path}\", and not \"{renamed}\", which had that \
             name before; name both in the [[index]] entry to have both",
            index.name
        ))
    };
    index.text.iter().chain(&index.key).chain(&index.fields).filter_map(warning).collect()
}

fn former_bearer<'a>(table: &'a TableMetadata, path: &FieldPath, bearer: i32) -> Option<&'a str> {
    let ids = table.schemas_iter().filter_map(|schema| descend(schema.as_struct(), path.names()));
    let others = ids.map(|(field, _)| field.id).filter(|id| *id != bearer);
    others.filter_map(|id| table.current_schema().name_by_field_id(id)).min()
}

fn no_such_column(index: &IndexConfig, table: &TableMetadata, path: &FieldPath) -> String {
    let mut names: Vec<&str> =
        table.current_schema().field_id_to_name_map().values().map(String::as_str).collect();
    names.sort_unstable();
    let advice = match nearest(&path.to_string(), names) {
        Some(name) => format!("did you mean {name:?}?"),
        None => "name one of its columns in the [[index]] entry".to_owned(),
    };
    format!("index {:?}: {} has no column \"{path}\"; {advice}", index.name, index.table)
}

/// A name that is gone means the column that last had it.
fn find_column(table: &TableMetadata, names: &[String]) -> Option<Column> {
    let current = table.current_schema();
    let mut newest_first: Vec<_> = table.schemas_iter().collect();
    newest_first.sort_by_key(|schema| std::cmp::Reverse(schema.schema_id()));
    let (field, keys) = [current]
        .into_iter()
        .chain(newest_first)
        .find_map(|schema| descend(schema.as_struct(), names))?;
    Some(Column::new(current.field_by_id(field.id)?, keys))
}

fn descend<'a>(
    parent: &'a StructType,
    names: &'a [String],
) -> Option<(&'a NestedField, &'a [String])> {
    let (name, rest) = names.split_first()?;
    let field = parent.fields().iter().find(|field| same_name(&field.name, name))?;
    match element_type(&field.field_type) {
        Type::Struct(inner) if !rest.is_empty() => descend(inner, rest),
        Type::Map(_) => Some((field, rest)),
        _ => rest.is_empty().then_some((field, rest)),
    }
}

/// The names that lead to a column today.
pub(crate) fn path_to(parent: &StructType, id: i32) -> Option<Vec<String>> {
    parent.fields().iter().find_map(|field| {
        let rest = match element_type(&field.field_type) {
            _ if field.id == id => Vec::new(),
            Type::Struct(inner) => path_to(inner, id)?,
            _ => return None,
        };
        Some([vec![field.name.clone()], rest].concat())
    })
}

/// A path passes through lists.
fn element_type(column_type: &Type) -> &Type {
    match column_type {
        Type::List(list) => element_type(&list.element_field.field_type),
        other => other,
    }
}

impl Column {
    /// The type of a list's items or a map's values, and else the column's own.
    pub(crate) fn value_type(&self) -> &str {
        let of_map = self.type_name.strip_prefix("map<").and_then(|rest| rest.strip_suffix('>'));
        let of_values = of_map.and_then(|parts| parts.rsplit(':').next());
        // Otherwise it is only the last member of a struct or a map in the values.
        of_values.filter(|name| !name.ends_with('>')).unwrap_or(&self.type_name)
    }

    fn new(field: &NestedField, keys: &[String]) -> Self {
        Self {
            id: field.id,
            type_name: type_name(&field.field_type),
            keys: keys.to_vec(),
            has_default: field.initial_default.is_some(),
        }
    }
}

/// Whatever can change how a value prints changes this name.
fn type_name(column_type: &Type) -> String {
    let describe = |field: &NestedField| {
        format!("{}:{}:{}", field.id, field.name, type_name(&field.field_type))
    };
    match element_type(column_type) {
        Type::Struct(inner) => {
            let members: Vec<_> = inner.fields().iter().map(|field| describe(field)).collect();
            format!("struct<{}>", members.join(","))
        }
        Type::Map(map) => {
            format!("map<{},{}>", describe(&map.key_field), describe(&map.value_field))
        }
        other => serde_json::to_string(other).unwrap_or_default().replace('"', ""),
    }
}
