//! A value that fits a declared column agrees with other parsers, and reads back as itself.

use std::sync::LazyLock;

use iceberg::spec::Schema;
use jiff::Timestamp;
use serde_json::Value as Tree;
use tidemark_config::{Config, TableConfig};
use tidemark_lake::write_json_row;
use tidemark_records::{Documents, RowBuilder, evolve_schema};

const TYPES: &str = "boolean int long float double decimal(9,2) decimal(38,0) decimal(38,38) date \
    time timestamp timestamptz timestamp_ns timestamptz_ns string uuid binary fixed(3) json \
    list<long> map<int,double> struct<a:date,b:list<string>>";
const SETTINGS: [&str; 4] = [
    "",
    "timezone = 'America/New_York'",
    "time_format = 'epoch_millis'",
    "time_format = '%d/%m/%Y %H:%M'",
];

struct Column {
    declared: &'static str,
    entry: TableConfig,
    schema: Schema,
}

static COLUMNS: LazyLock<Vec<Column>> = LazyLock::new(|| {
    let column = |declared, setting| {
        let text = format!("[[table]]\nname = 'a.b'\ncolumns.v = '{declared}'\n{setting}");
        let entry = Config::parse(&text, "").unwrap().tables.remove(0);
        let schema = evolve_schema(None, &entry, std::iter::empty()).unwrap();
        Column { declared, entry, schema }
    };
    let settings = |declared: &str| match &declared[..3] {
        "dat" | "tim" => &SETTINGS[..],
        _ => &SETTINGS[..1],
    };
    TYPES
        .split(' ')
        .flat_map(|declared| {
            settings(declared).iter().map(move |setting| column(declared, setting))
        })
        .collect()
});

/// The first byte chooses the column.
pub fn check(input: &[u8]) {
    let Some((choice, text)) = input.split_first() else { return };
    let Ok(text) = std::str::from_utf8(text) else { return };
    let column = &COLUMNS[usize::from(*choice) % COLUMNS.len()];
    column.fit(text);
    let Some(kept) = column.fit(&Tree::from(text).to_string()) else { return };
    column.compare(text, &kept);
    if column.declared != "json" {
        assert_eq!(column.fit(&kept.to_string()), Some(kept), "{}", column.declared);
    }
}

impl Column {
    fn fit(&self, json: &str) -> Option<Tree> {
        let mut documents = Documents::default();
        let id = documents.parse_one(format!("{{\"v\":{json}}}").as_bytes()).ok()?;
        let mut rows = RowBuilder::new(&self.schema, &self.entry).unwrap();
        rows.push(documents.get(id), Timestamp::UNIX_EPOCH).ok()?;
        let mut row = Vec::new();
        write_json_row(&mut row, &rows.finish().unwrap().0, 0, &self.schema).unwrap();
        Some(serde_json::from_slice::<Tree>(&row).unwrap()["v"].take())
    }

    fn compare(&self, text: &str, kept: &Tree) {
        let kept = kept.as_str().map_or(kept.to_string(), str::to_owned);
        let double = |text: &str| text.trim().parse::<f64>().unwrap();
        match self.declared.split('(').next() {
            Some("int" | "long" | "decimal" | "double") if !double(text).is_nan() => {
                assert_eq!(double(text), double(&kept));
            }
            Some("timestamptz_ns") if let Ok(instant) = text.parse::<Timestamp>() => {
                assert_eq!(instant, kept.parse().unwrap());
            }
            Some("string") => assert_eq!(text, kept),
            _ => {}
        }
    }
}
