//! Proposes an entry for a sample of change data capture records.

use std::collections::BTreeMap;

use tidemark_config::{Envelope, FieldPath, TableConfig};
use tidemark_ports::TableName;
use tidemark_records::{Documents, Opener, Operation, SourceTable, Value, envelope_of};

use super::{TOP_LEVEL, quoted};

/// A wrong key would lose rows, so no other column is taken for one.
const USUAL_KEYS: [&str; 2] = ["id", "_id"];
const PLACEHOLDER: &str = "YOUR_KEY";

pub struct ChangeProposal {
    envelope: Envelope,
    /// The entry's name.
    pub name: String,
    /// For each source table, its key as far as the sample shows.
    keys: BTreeMap<SourceTable, Vec<String>>,
    pub has_times: bool,
    caveats: Vec<&'static str>,
}

impl ChangeProposal {
    /// `None` unless most of the records have one envelope.
    pub fn new(table: &TableName, is_named: bool, records: &[Value<'_>]) -> Option<Self> {
        let envelope = records.iter().find_map(|record| envelope_of(*record))?;
        let (entry, mut opener) = (TableConfig::named(table.clone().into()), Opener::default());
        let (mut keys, mut unreadable, mut has_times) = (BTreeMap::new(), 0, true);
        for record in records {
            let mut documents = Documents::default();
            let copy = documents.parse_one(record.json().as_bytes()).ok()?;
            let events = opener.open(envelope, documents.get(copy), &entry);
            for opened in events.inspect_err(|_| unreadable += 1).into_iter().flatten() {
                let row = documents.add(&opened.row).ok()?;
                let row = documents.get(row);
                has_times &= opened.provenance.has_time();
                let key: &mut Vec<String> = keys.entry(opened.provenance.source).or_default();
                if key.is_empty() && opened.provenance.operation != Operation::Truncate {
                    *key = key_of(*record, row);
                }
            }
        }
        let has_all = |place: usize| keys.keys().all(|source| source.parts()[place].is_some());
        let name = match (has_all(1), has_all(2)) {
            _ if is_named && keys.len() == 1 => table.to_string(),
            (true, true) => format!("{}.${{_source.schema}}_${{_source.table}}", table.namespace()),
            (false, true) => format!("{}.${{_source.table}}", table.namespace()),
            (_, false) => table.to_string(),
        };
        (2 * unreadable <= records.len() && !keys.is_empty()).then_some(Self {
            envelope,
            name,
            keys,
            has_times,
            caveats: opener.caveats.into_keys().collect(),
        })
    }

    pub fn to_toml(&self, records: usize) -> String {
        let envelope =
            Envelope::ALL.iter().find(|(_, it)| *it == self.envelope).map_or("", |it| it.0);
        let mut text = format!(
            "# Proposed from {records} sample records.\n\n{TOP_LEVEL}\n\
             [[table]]\nname = {}\nenvelope = \"{envelope}\"\n",
            quoted(&self.name)
        );
        if self.has_times {
            text += "event_time = \"_source.time\"\n";
        }
        for caveat in &self.caveats {
            text += &format!("# These events {}.\n", caveat.replace("; ", ";\n# "));
        }
        if self.envelope == Envelope::Debezium && self.keys.keys().any(|it| it.parts()[1].is_none())
        {
            text += "# They do not name their schema, so tables of one name would be mixed; add it to add.fields.\n";
        }
        text += "\n# Check each key before the first record, since it cannot change. With [], a table gets a row\n\
                 # for every change, and not one for each key.\n";
        let list = |key: &[String]| {
            let fields =
                key.iter().map(|name| quoted(&FieldPath::from_names(std::slice::from_ref(name))));
            let advice = if key.is_empty() {
                format!("   # fill in: [\"{PLACEHOLDER}\"]")
            } else {
                String::new()
            };
            format!("[{}]{advice}\n", Vec::from_iter(fields).join(", "))
        };
        let mut all = self.keys.values();
        let shared = all.next().filter(|first| all.all(|key| key == *first));
        let fallback = shared.cloned().unwrap_or_else(|| vec![USUAL_KEYS[0].to_owned()]);
        text += &format!("key = {}", list(&fallback));
        for (source, key) in self.keys.iter().filter(|(_, key)| **key != fallback) {
            let name = Vec::from_iter(source.parts()[1..].iter().flatten().copied()).join(".");
            text += &format!("keys.{} = {}", quoted(&name), list(key));
        }
        text
    }
}

/// Only DynamoDB says which columns are the key.
fn key_of(record: Value<'_>, row: Value<'_>) -> Vec<String> {
    let names =
        |object: Value<'_>| Vec::from_iter(object.fields().map(|(key, _)| key.text().into_owned()));
    let record = record.get("Records").and_then(|all| all.items().next()).unwrap_or(record);
    if let Some(key) =
        record.get("dynamodb").unwrap_or(record).get("Keys").filter(|it| it.fields().count() > 0)
    {
        let mut key = names(key);
        key.sort();
        return key;
    }
    let usual = USUAL_KEYS.iter().rev().find(|name| row.get(name).is_some());
    Vec::from_iter(usual.map(ToString::to_string))
}
