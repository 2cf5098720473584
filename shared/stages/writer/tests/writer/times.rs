use serde_json::Value;

use crate::fit::{check_table, fit};

#[track_caller]
fn check(column_type: &str, settings: &str, table: &str) {
    let settings = format!("columns.v = '{column_type}'\n{settings}");
    check_table(table, |text| fit(&settings, "null", &Value::from(text).to_string()));
}

#[test]
fn every_spelling_of_one_instant_gives_it() {
    let spellings = "2026-03-25T14:30:00Z
        2026-03-25t14:30:00z
        2026-03-25T14:30:00.000000000Z
        2026-03-25T20:00:00+05:30
        2026-03-25T09:30:00-0500
        2026-03-25 16:30:00+02
        2026-03-25T15:30:00+01:00[Europe/Paris]
        2026-03-25T15:30:00[Europe/Paris]
        20260325T143000Z
        2026-03-25 14:30
        2026-03-25 14:30:00,000
        2026-03-25 14:30:00 UTC
        2026-03-25 14:30:00 utc
        2026-03-25 15:30:00 +01:00
        2026-03-25 15:30:00 +0100 CET
        2026-03-25 11:30:00 -0300 -03
        2026-03-25 14:30:00 +0000 UTC m=+0.001
        2026-03-25 15:30:00 GMT +0100
        2026-03-25 16:30:00 UTC+2
        2026-03-25 20:00:00 UTC +5:30
        2026-03-25 10:30:00 America/New_York
        2026-03-25 10:30 America/New_York
        2026-03-25 2:30 pm
        2026-3-25 14:30:00
        2026/03/25 14:30:00
        2026-Mar-25 14:30:00
        25.03.2026 14:30
        25/03/2026 14:30:00
        3/25/2026, 2:30:00\u{202f}PM
        25/Mar/2026:07:30:00 -0700
        25-MAR-2026 14:30:00
        25 March 2026 14:30
        March 25, 2026 2:30PM
        Wed, 25 Mar 2026 14:30:00 GMT
        Wed, 25 Mar 2026 10:30:00 EDT
        Wed Mar 25 2026 15:30:00 GMT+0100 (Central European Standard Time)
        Wed Mar 25 14:30:00 2026
        Wed Mar 25 14:30:00 UTC 2026
        Wed Mar 25 15:30:00 +0100 2026
        1774449000
        1774449000.0
        1.774449e9
        1774449000000
        1774449000000000
        1774449000000000000";
    let table = spellings.replace('\n', " => 2026-03-25T14:30:00Z\n") + " => 2026-03-25T14:30:00Z";
    check("timestamptz", "", &table);
}

#[test]
fn edges_are_exact_or_keep_what_was_written() {
    let table = "
        2026-03-04 => 2026-03-04T00:00:00Z
        04/04/2026 => 2026-04-04T00:00:00Z
        2026-03-04 12:00 AM => 2026-03-04T00:00:00Z
        1774449000.123456 => 2026-03-25T14:30:00.123456Z
        0 => 1970-01-01T00:00:00Z
        -0.5 => 1969-12-31T23:59:59.5Z
        0001-01-01T00:00:00Z => 0001-01-01T00:00:00Z
        9999-12-31T23:59:59.999999Z => 9999-12-31T23:59:59.999999Z
        2026-03-04T12:00:00.1234567Z => 2026-03-04T12:00:00.123456Z rescued
        1969-12-31T23:59:59.9999999Z => 1969-12-31T23:59:59.999999Z rescued
        2016-12-31T23:59:60Z => 2016-12-31T23:59:59Z rescued
        0000-12-31T23:59:59.5Z => it is outside the years 1 to 9999
        9999-12-31T23:00:00-05:00 => it is outside the years 1 to 9999
        1e30 => it is outside the years 1 to 9999";
    check("timestamptz", "", table);
}

#[test]
fn doubtful_times_are_refused_with_the_cause() {
    let table = "
        03/04/2026 => it is ambiguous: the day or the month may come first; set time_format
        25/03/26 => it is ambiguous: its year has two digits; set time_format
        20260304 => it is ambiguous: a date without separators, or an epoch time; set time_format
        20260304120000 => it is ambiguous: a date without separators…
        2026-03-04 12:00:00 IST => it is ambiguous: zones share abbreviations…
        Wed Mar 25 14:30:00 CST 2026 => it is ambiguous: zones share abbreviations…
        2026-02-30 => there is no such date
        2026-03-04 12:00:00 UTC 5 => it is not a time in a known spelling; set time_format
        2026-03-04 02:00:00 +0100 PM => it is not a time in a known spelling…
        2026-03-04 13:00 PM => it is not a time in a known spelling…
        2026-03-04 25:00 => it is not a time in a known spelling…
        Mar 4 12:00:00 => it is not a time in a known spelling…
        Thu, 25 Mar 2026 14:30:00 GMT => it is not a time in a known spelling…
        yesterday => it is not a time in a known spelling…";
    check("timestamptz", "", table);
}

#[test]
fn time_format_settles_a_doubt_and_makes_no_new_one() {
    let table = "
        03/04/2026 => 2026-04-03T00:00:00Z
        01/01/0001 => 0001-01-01T00:00:00Z
        2026-03-04 => 2026-03-04T00:00:00Z
        1774449000 => 2026-03-25T14:30:00Z
        03/25/2026 => it does not match time_format
        03/04/26 => it does not match time_format";
    check("timestamptz", "time_format = '%d/%m/%Y'", table);
    let table = "
        20260304 => 2026-03-04T00:00:00Z
        20261304 => it does not match time_format
        2026034 => it does not match time_format
        2026111 => it does not match time_format
        0 => it does not match time_format";
    check("timestamptz", "time_format = '%Y%m%d'", table);
    let table = "1774449000.25 => 2026-03-25T14:30:00.25Z\n-1.25 => 1969-12-31T23:59:58.75Z";
    check("timestamptz", "time_format = '%s%.f'", table);
    check("timestamptz", "time_format = 'EPOCH_MILLIS'", "86400000 => 1970-01-02T00:00:00Z");
    let settings = "time_format = '%F %T IST'\ntimezone = 'Asia/Kolkata'";
    check("timestamptz", settings, "2026-03-25 20:00:00 IST => 2026-03-25T14:30:00Z");
}

#[test]
fn timezone_applies_only_to_times_without_a_zone() {
    let table = "
        2026-01-15 12:00:00 => 2026-01-15T17:00:00Z
        2026-07-15 => 2026-07-15T04:00:00Z
        2026-07-15T12:00:00Z => 2026-07-15T12:00:00Z
        1774449000 => 2026-03-25T14:30:00Z
        2026-11-01 01:30:00 => 2026-11-01T05:30:00Z rescued
        2026-03-08 02:30:00 => 2026-03-08T07:30:00Z rescued";
    check("timestamptz", "timezone = 'america/new_york'", table);
    check("timestamptz", "timezone = '+02:00'", "2026-01-15 12:00 => 2026-01-15T10:00:00Z");
}

#[test]
fn other_time_types_lose_nothing() {
    let table = "
        2026-01-15 12:00:00 => 2026-01-15T12:00:00
        2026-01-15T12:00:00Z => 2026-01-15T07:00:00";
    check("timestamp", "timezone = 'America/New_York'", table);
    let table = "
        1969-12-31 => 1969-12-31
        2026-03-04T00:00:00+09:00 => 2026-03-04
        2026-03-04T10:00:00Z => it has a time of day";
    check("date", "", table);
    let table = "
        13:45 => 13:45:00
        1:45:00.25 PM => 13:45:00.25
        13:45:00.1234567 => it is not a time of day…
        23:59:60 => it is not a time of day…
        13:45:00+02:00 => it is not a time of day…";
    check("time", "", table);
    let table = "
        1774449000123456789 => 2026-03-25T14:30:00.123456789Z
        2300-01-01 => it is outside the years 1678 to 2261";
    check("timestamptz_ns", "", table);
}
