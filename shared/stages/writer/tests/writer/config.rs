use jiff::SignedDuration;
use tidemark_config::{Config, FieldPath, PartitionBy, parse_duration};
use tidemark_ports::ErrorKind;

use crate::fit::check_table;

const FULL: &str = r#"freshness = "90s"

[[table]]
name = "shop.events_${type}"
event_time = "at"
timezone = "Europe/Paris"
time_format = "epoch_millis"
partition_by = ["day(at)", "bucket(16, user.id)"]
columns = { price = "decimal(12,2)", "user.tags" = "list<string>" }
schema = "fixed"
redact = { "user.email" = "hash" }
"#;

fn parsed(text: &str) -> String {
    format!("{:?}", Config::parse(text, "f").unwrap())
}

/// `⏎` stands for a line break.
fn error(text: &str) -> String {
    let Err(error) = Config::parse(&text.replace('⏎', "\n"), "f") else { return "ok".into() };
    assert_eq!(error.kind(), ErrorKind::Config);
    error.to_string()
}

#[test]
fn an_empty_config_has_the_documented_defaults() {
    let config = Config::parse("[[table]]\nname = 'a.b'", "f").unwrap();
    let durations = [config.freshness, config.allowed_lateness, config.heartbeat];
    assert_eq!(durations, [60, 120, 3600].map(SignedDuration::from_secs));
    assert_eq!(config.tables[0].max_tables, 200);
}

#[test]
fn a_config_saved_on_windows_reads_the_same() {
    let windows = format!("\u{feff}{}", FULL.replace('\n', "\r\n"));
    assert_eq!(parsed(&windows), parsed(FULL));
    assert!(error(&(windows + "oops = 1")).starts_with("f:12: unknown key"));
}

#[test]
fn other_cases_and_spellings_of_values_read_the_same() {
    let spellings = [
        ("90s", "1M 30S"),
        ("90s", "PT1M30S"),
        ("shop.events", "Shop.Events"),
        ("\"at\"", "\"$.at\""),
        ("Europe/Paris", "EUROPE/PARIS"),
        ("day(at)", "DAYS( at )"),
        ("bucket(16, user.id)", "Bucket(user.id,16)"),
        ("decimal(12,2)", "NUMERIC(12, 2)"),
        ("\"user.tags\" = \"list<string>\"", "user.tags = \"ARRAY<VARCHAR>\""),
        ("fixed", "Fixed"),
        ("hash", "HASH"),
    ];
    for (usual, other) in spellings {
        assert_eq!(parsed(&FULL.replace(usual, other)), parsed(FULL), "{other}");
    }
}

#[test]
fn errors_outside_a_table_name_the_line_and_the_fix() {
    let table = r#"
        ⏎freshnes = "1m" => f:2: unknown key "freshnes"; did you mean "freshness"?
        [[Table]] => f:1: unknown key "Table"; did you mean "table"?
        freshness = 60 => f:1: expected a duration in quotes; write a number and a unit…
        freshness = "60" => f:1: "60" is not a duration; write a number and a unit…
        freshness = "0s" => f:1: this duration is too short; use "1s" or more
        [table]⏎name = "a.b" => f:1: expected a list; write [[table]], [[index]], [[view]] and [[catalog]] with two brackets
        ⏎[[table]] => f:2: the key "name" is missing; add it
        [[table]]⏎name = "orders" => f:2: "orders" is not a table name; write NAMESPACE.NAME…
        [[table]]⏎name = "a.${b" => f:2: "a.${b" lacks the "}" that ends its field
        scale_shards = { min = 4, max = 2 } => f:1: scale_shards needs 1 <= min <= max
        scale_shards = 4 => f:1: invalid type: integer `4`, expected a table such as { min = 1…"#;
    check_table(table, error);
}

#[test]
fn errors_in_a_table_name_the_line_and_the_fix() {
    let table = r#"
        Event_Time = "a" => f:3: unknown key "Event_Time"; did you mean "event_time"?
        heartbeat = "1m" => f:3: "heartbeat" belongs at the top of the file, before any [[table]]
        schema = "strict" => f:3: unknown value "strict"; use one of "evolve", "fixed"
        timezone = "UTC+2" => f:3: unknown time zone "UTC+2"; write one such as…
        time_format = "dd/MM/yyyy" => f:3: "dd/MM/yyyy" is not a time format; write a pattern…
        time_format = "%H:%M" => f:3: "%H:%M" is not a time format; write a pattern with a whole date…
        time_format = "%F %T %Z" => f:3: "%F %T %Z" is not a time format…
        max_tables = "5" => f:3: invalid type: string "5", expected a whole number…
        max_tables = 0 => f:1: max_tables allows no table; use 1 or more
        sort_by = "a, b" => f:3: "a, b" is not one field; name each by itself…
        redact = { "*.email" = "drop" } => f:3: "*.email" is not one field…
        partition_by = [⏎"day(a)",⏎"week(a)"] => f:5: "week(a)" is not a partition; write FIELD…
        partition_by = ["day(a)", "hour(a)"] => f:1: partition_by splits "a" twice in the same way…
        [table.columns]⏎a = "int"⏎b = "money" => f:5: unknown type "money"; use boolean…
        columns.a = "decimal(40,2)" => f:3: "decimal(40,2)" needs a precision from 1 to 38…
        columns = { a = "json", "A.b" = "int" } => f:1: columns declares both…
        columns = { a = "struct<b: int>", '"a.b"' = "int" } => f:1: columns declares both…
        event_time = "a"⏎redact.a = "mask" => f:1: "a" is redacted, so it cannot be the event time…
        [[table]]⏎name = "A.B" => f:3: a second [[table]] is named "a.b"; rename or merge them"#;
    check_table(table, |text| error(&format!("[[table]]⏎name = 'a.b'⏎{text}")));
}

#[test]
fn paths_print_so_that_they_read_back() {
    let table = r#"
        $.items[*].price => items.price
        user . first name => user.first name
        "a.b".c => "a.b".c
        "$".a => "$".a
        " a" => " a""#;
    check_table(table, |text| text.parse::<FieldPath>().unwrap().to_string());
    let table = r#"
        "price (usd)" => price (usd)
        bucket(4, "a, b") => a, b"#;
    check_table(table, |text| text.parse::<PartitionBy>().unwrap().field.names().join("/"));
}

#[test]
fn durations_take_units_up_to_weeks() {
    let table = "1.5h => 5400\n5 min => 300\n1w => 604800\n1mo => refused\n-1s => refused";
    check_table(table, |text| {
        parse_duration(text).map_or("refused".into(), |duration| duration.as_secs().to_string())
    });
}

#[test]
fn data_is_kept_only_for_a_duration_that_has_one_meaning() {
    let table = r#"
        400d => 9600
        400 Days => 9600
        P400D => 9600
        2w => 336
        120min => 2
        13m => f:3: "m" is ambiguous here: write "13min" for minutes, or "403d" for months
        13 M => f:3: "m" is ambiguous here…
        13 months => f:3: months and years differ in length; write days, such as "403d"
        1y 1d => f:3: months and years differ in length; write days, such as "367d"
        0d => f:3: this duration is too short…
        -1d => f:3: "-1d" is not a duration…
        400 => f:3: "400" is not a duration…"#;
    let hours = |text: String, kept: fn(Config) -> Option<SignedDuration>| {
        Config::parse(&text, "f")
            .map_or_else(|it| it.to_string(), |it| kept(it).unwrap().as_hours().to_string())
    };
    check_table(table, |text| {
        hours(format!("[[table]]\nname = 'a.b'\nretain = '{text}'"), |it| it.tables[0].retain)
    });
    check_table(table, |text| {
        hours(format!("\n\nkeep_dead_letters = '{text}'"), |it| it.keep_dead_letters)
    });
}

#[test]
fn an_entry_reads_the_streams_that_it_names() {
    let table = r#"
        stream = "orders" => orders
        stream = ["orders", "Orders"] => orders Orders
        stream = "arn:aws:kinesis:eu-west-1:123456789012:stream/orders" => orders
        sort_by = "a" => orders Orders files
        stream = [] => f:1: stream names no stream…
        stream = "a, b" => f:3: "a, b" is not a stream's name…"#;
    check_table(table, |text| {
        match Config::parse(&format!("[[table]]\nname = 'a.b'\n{text}"), "f") {
            Err(error) => error.to_string(),
            Ok(config) => {
                let sources = [Some("orders"), Some("Orders"), None].into_iter();
                let read = sources.filter(|source| config.tables[0].reads(*source));
                Vec::from_iter(read.map(|source| source.unwrap_or("files"))).join(" ")
            }
        }
    });
}

#[test]
fn a_routed_table_finds_its_own_entry() {
    let names = ["a.${x}_raw", "a.${x}_clean", "a.fixed_raw", "b.${x}"];
    let text = names.map(|name| format!("[[table]]\nname = '{name}'\n")).concat();
    let config = Config::parse(&text, "f").unwrap();
    let table = "
        a.push_raw => a.${x}_raw
        a.push_clean => a.${x}_clean
        a.push_clean_0badcafe => a.${x}_clean
        a.fixed_raw => a.fixed_raw
        c.push_raw => none";
    check_table(table, |table| {
        let entry = config.entry_for(&table.parse().unwrap());
        entry.map_or("none".into(), |entry| entry.name.to_string())
    });
}

#[test]
fn names_are_the_same_if_they_are_in_lower_case() {
    let names = ["", "a", "A", "ab", "aB", "b", "aé", "AÉ", "ae", "ak", "a\u{212A}", "@", "`"];
    for (one, other) in names.iter().flat_map(|one| names.map(|other| (one, other))) {
        let is_same = one.to_lowercase() == other.to_lowercase();
        assert_eq!(tidemark_config::same_name(one, other), is_same, "{one} and {other}");
    }
}
