//! Any text is a config or an error with a line, and names read back as they print.

use tidemark_config::{
    ColumnType, Config, FieldPath, NameTemplate, PartitionBy, TimeFormat, parse_duration,
};
use tidemark_records::evolve_schema;

pub fn check(input: &[u8]) {
    let Ok(text) = std::str::from_utf8(input) else { return };
    if let Ok(path) = text.parse::<FieldPath>() {
        assert_eq!(path.to_string().parse(), Ok(path));
    }
    if let Ok(name) = text.parse::<NameTemplate>().map(|name| name.to_string()) {
        assert_eq!(name.parse::<NameTemplate>().unwrap().to_string(), name);
    }
    _ = (text.parse::<PartitionBy>(), text.parse::<TimeFormat>(), parse_duration(text));
    if text.parse::<ColumnType>().is_ok() {
        check_file(&format!("[[table]]\nname = 'a.b'\ncolumns.v = '''{text}'''"));
    }
    check_file(text);
}

fn check_file(text: &str) {
    match Config::parse(text, "f") {
        // Declared columns that make no schema would stop every batch.
        Ok(config) => config.tables.iter().for_each(|entry| {
            evolve_schema(None, entry, std::iter::empty()).unwrap();
        }),
        Err(error) => {
            let line: usize = error.to_string().split(':').nth(1).unwrap().parse().unwrap();
            assert!((1..=text.split('\n').count()).contains(&line));
        }
    }
}
