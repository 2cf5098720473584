//! Gives each route, a table's name with a record's values in it, a table of its own for good.
//! Where the name is a source table's, so is the table.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use tidemark_config::{Config, NamePart, TableConfig};
use tidemark_lake::{IfDamaged, Lake, SOURCE, Versioned};
use tidemark_ports::{Result, TableName, lock};
use tidemark_records::{Cause, SourceTable};
use xxhash_rust::xxh3::xxh3_64;

use crate::batch::Turn;

const REGISTRY_PATH: &str = "_tidemark/routes.json";
/// Leaves room for the suffix that tells colliding names apart.
const MAX_PART_LENGTH: usize = TableName::MAX_PART_LENGTH - 20;

/// The fields that hold a source table's name: ours, and each envelope's own.
const SOURCE_TABLE_FIELDS: [&[&str]; 9] = [
    &[SOURCE, "table"],
    &["source", "table"],
    &["source", "collection"],
    &["__table"],
    &["__collection"],
    &["__source_table"],
    &["__source_collection"],
    &["metadata", "table-name"],
    &["tableName"],
];

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Route {
    /// The table's name, with the row's values in it as they are.
    pub name: String,
    pub source: SourceTable,
}

pub struct Destination {
    pub table: TableName,
    /// The source table that fed it first, if that is not the route's.
    pub first_source: Option<String>,
}

/// A copy of the registry. Routes are only ever added, so what it holds stays true.
#[derive(Default)]
pub struct Routes {
    registry: Mutex<Registry>,
    /// The tables whose sharing has been warned of.
    told: Mutex<HashSet<TableName>>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Registry {
    routes: Vec<Assignment>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    first_sources: BTreeMap<TableName, String>,
}

impl Versioned for Registry {
    /// Version 1 knew no source tables.
    const VERSION: u32 = 2;

    fn version(&self) -> u32 {
        if self.first_sources.is_empty() { 1 } else { Self::VERSION }
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Assignment {
    entry: String,
    route: String,
    table: TableName,
    /// The one source table that it is for. With none, it is for all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    source: Option<String>,
}

/// The name of the entry that routes records to a table, if one has.
pub async fn entry_routing_to(lake: &Lake, table: &TableName) -> Result<Option<String>> {
    let registry = lake.get_json::<Registry>(&lake.url(REGISTRY_PATH)).await?;
    let mut routes = registry.into_iter().flat_map(|(registry, _)| registry.routes);
    Ok(routes.rfind(|route| route.table == *table).map(|route| route.entry))
}

/// The tables that an entry has routed records to, whether or not they still exist.
pub async fn tables_routed_by(lake: &Lake, entry: &str) -> Result<BTreeSet<TableName>> {
    let registry = lake.get_json::<Registry>(&lake.url(REGISTRY_PATH)).await?;
    let routes = registry.into_iter().flat_map(|(registry, _)| registry.routes);
    Ok(routes.filter(|route| route.entry == entry).map(|route| route.table).collect())
}

impl Routes {
    /// The route's table, if this process knows that it has one.
    pub fn known(
        &self,
        config: &Config,
        entry: &TableConfig,
        route: &Route,
    ) -> Option<Destination> {
        Router { config, entry, name: entry.name.to_string() }.find(&lock(&self.registry), route)
    }

    /// Each route's table, in order, or why it can have none.
    pub async fn resolve<'a>(
        &self,
        lake: &Lake,
        config: &Config,
        entry: &TableConfig,
        routes: impl Iterator<Item = &'a Route> + Clone,
        turn: &Turn,
    ) -> Result<Vec<Result<Destination, Cause>>> {
        let router = Router { config, entry, name: entry.name.to_string() };
        let find_all = |registry: &Registry| {
            Vec::from_iter(routes.clone().map(|it| router.find(registry, it)))
        };
        let mut found = find_all(&lock(&self.registry));
        if found.iter().any(Option::is_none) {
            turn.wait().await?;
            let assign = async |stored: Option<Registry>| {
                let mut registry = stored.unwrap_or_default();
                let has_grown = router.assign(&mut registry, routes.clone());
                Ok((has_grown.then(|| registry.clone()), registry))
            };
            let registry =
                lake.update_json(&lake.url(REGISTRY_PATH), IfDamaged::Fail, assign).await?;
            found = find_all(&registry);
            *lock(&self.registry) = registry;
        }
        for (route, destination) in routes.zip(&found) {
            if let Some(Destination { table, first_source: Some(first) }) = destination
                && let Some(source) = router.sole_source(route)
                && lock(&self.told).insert(table.clone())
            {
                tracing::warn!(
                    "{table} is fed by both {first} and {source}, whose equal keys replace each other; to \
                     keep them apart, put ${{_source.schema}} or ${{_source.database}} in its name"
                );
            }
        }
        let too_many = || {
            Cause::new(format!(
                "\"{}\" has made its {} tables; raise max_tables, then replay",
                router.name, entry.max_tables
            ))
        };
        Ok(found.into_iter().map(|destination| destination.ok_or_else(too_many)).collect())
    }
}

struct Router<'a> {
    config: &'a Config,
    entry: &'a TableConfig,
    name: String,
}

impl Router<'_> {
    /// The source table that the route's table must be for alone. A config asks for one table of
    /// several by a name that is not the source table's, or by a key that tells them apart.
    fn sole_source(&self, route: &Route) -> Option<String> {
        let is_named_after_source = self.entry.name.parts().iter().any(|part| {
            matches!(part, NamePart::Field(field) if SOURCE_TABLE_FIELDS.iter().any(|it| field.is(it)))
        });
        let listed =
            self.entry.place_in_keys(route.source.parts()).map(|place| &self.entry.keys[place].1);
        let mut key = listed.or(self.entry.key.as_ref()).into_iter().flatten();
        route
            .source
            .name()
            .filter(|_| is_named_after_source && !key.any(|it| it.is_within(&[SOURCE])))
            .map(str::to_owned)
    }

    fn table<'r>(
        &self,
        mut known: impl Iterator<Item = &'r Assignment> + Clone,
        route: &Route,
    ) -> Option<&'r Assignment> {
        let (source, may_share) = (route.source.name(), self.sole_source(route).is_none());
        let own = known.clone().find(|it| it.route == route.name && it.source.as_deref() == source);
        own.or_else(|| {
            known.find(|it| it.route == route.name && (may_share || it.source.is_none()))
        })
    }

    fn assigned(&self, registry: &Registry, route: &Route) -> Option<TableName> {
        let ours = registry.routes.iter().filter(|known| known.entry == self.name);
        self.entry.name.fixed().or_else(|| Some(&self.table(ours, route)?.table)).cloned()
    }

    fn find(&self, registry: &Registry, route: &Route) -> Option<Destination> {
        let table = self.assigned(registry, route)?;
        let first_source = match route.source.name() {
            Some(source) => {
                Some(registry.first_sources.get(&table)?.clone()).filter(|it| *it != source)
            }
            None => None,
        };
        Some(Destination { table, first_source })
    }

    /// False if it has added nothing.
    fn assign<'a>(&self, registry: &mut Registry, routes: impl Iterator<Item = &'a Route>) -> bool {
        let size = |registry: &Registry| registry.routes.len() + registry.first_sources.len();
        let in_use: HashSet<String> =
            self.config.tables.iter().map(|entry| entry.name.to_string()).collect();
        let known = size(registry);
        let mut made = registry.routes.iter().filter(|known| known.entry == self.name).count();
        // A route that is a safe name as it stands has the first claim to that name.
        let mut routes: Vec<&Route> = routes.collect();
        routes.sort_by_cached_key(|route| {
            safe_name(&route.name, "").is_none_or(|table| table.to_string() != route.name)
        });
        for route in routes {
            if made < self.entry.max_tables && self.assigned(registry, route).is_none() {
                // The same route under an entry that has since been renamed keeps its table.
                let orphans = registry.routes.iter().filter(|known| !in_use.contains(&known.entry));
                let inherited =
                    self.table(orphans, route).map(|it| (it.table.clone(), it.source.clone()));
                let table = inherited
                    .or_else(|| Some((self.free_table(registry, route)?, self.sole_source(route))));
                let (entry, route) = (self.name.clone(), route.name.clone());
                registry.routes.extend(table.map(|(table, source)| Assignment {
                    entry,
                    route,
                    table,
                    source,
                }));
                made += 1;
            }
            if let Some((table, source)) = self.assigned(registry, route).zip(route.source.name()) {
                let near_miss = self.entry.near_miss_in_keys(route.source.parts());
                if let Some(name) =
                    near_miss.filter(|_| !registry.first_sources.contains_key(&table))
                {
                    tracing::warn!(
                        "keys names {name} but not {source}, so {table} gets the entry's key; if that is a \
                         slip, mend it and drop the table"
                    );
                }
                registry.first_sources.entry(table).or_insert(source.to_owned());
            }
        }
        size(registry) > known
    }

    fn free_table(&self, registry: &Registry, route: &Route) -> Option<TableName> {
        let (entry, name) = (&self.name, &route.name);
        let holder = |table: &TableName| registry.routes.iter().find(|known| known.table == *table);
        let is_free = |table: &TableName| holder(table).is_none() && !self.config.names(table);
        let plain = safe_name(name, "")?;
        if is_free(&plain) {
            return Some(plain);
        }
        let source = self.sole_source(route).unwrap_or_default();
        let suffixes = (0..).map(|attempt| {
            format!("_{:08x}", xxh3_64(format!("{attempt}{entry}{name}{source}").as_bytes()) >> 32)
        });
        let table = suffixes.map_while(|suffix| safe_name(name, &suffix)).find(is_free)?;
        match holder(&plain).filter(|holder| holder.entry == *entry) {
            Some(Assignment { source: Some(first), .. }) if *first != source => tracing::warn!(
                "the source tables {first} and {source} both make the name {plain}, so the second goes to \
                 {table}; put ${{_source.schema}} or ${{_source.database}} in the name to tell them apart"
            ),
            Some(_) => tracing::warn!(
                "two different values of \"{entry}\" both make the name {plain}; the later one goes to {table}"
            ),
            None => tracing::warn!(
                "\"{entry}\" makes the name {plain}, which another entry has, so its rows go to {table}; if \
                 they are that entry's, leave them out with a transform such as select(.type != \"orders\")"
            ),
        }
        Some(table)
    }
}

fn safe_name(route: &str, suffix: &str) -> Option<TableName> {
    let safe = |part: &str| -> String {
        let part = part.replace("%2E", ".").replace("%25", "%");
        let characters = part.chars().take(MAX_PART_LENGTH);
        characters
            .map(|character| if character.is_ascii_alphanumeric() { character } else { '_' })
            .collect()
    };
    let (namespace, name) = route.split_once('.')?;
    format!("{}.{}{suffix}", safe(namespace), safe(name)).parse().ok()
}
