//! Each Debezium connector's place in its log, as text that sorts as the log does. Pure functions.

use tidemark_lake::timed_position;

use super::debezium::Event;
use super::{position_text, whole};

/// `None` leaves the change to stream order.
pub fn position(event: Event<'_>) -> Option<String> {
    if event.is_from_mongo {
        return mongo(event);
    }
    let place = postgres(event).or_else(|| mysql(event));
    let place = place.or_else(|| sql_server(event)).or_else(|| oracle(event))?;
    Some(match event.source_micros {
        Some(micros) => timed_position(place, micros),
        None => place,
    })
}

/// The transaction, for the databases in which a statement can shift keys.
pub fn transaction(event: Event<'_>) -> Option<String> {
    let named = event.about("txId").or(event.about("commit_lsn")).map(|id| id.text().into_owned());
    // All of a Postgres transaction's changes have the time of its commit.
    named.or_else(|| event.about("lsn").and(event.source_micros).map(|time| time.to_string()))
}

fn postgres(event: Event<'_>) -> Option<String> {
    let lsn = whole(event.about("lsn"))?;
    // A transaction that was open during the snapshot wrote its changes before the snapshot's
    // position. The commit before its own, which `sequence` begins with, is after it.
    let last_commit = event.about("sequence").and_then(|sequence| {
        let sequence: Vec<Option<String>> = serde_json::from_str(&sequence.text()).ok()?;
        sequence.first()?.as_ref()?.parse().ok()
    });
    Some(position_text(&[lsn.max(last_commit.unwrap_or(0)), lsn]))
}

/// A compressed transaction has one `pos`, and its `row` starts again at each statement.
fn mysql(event: Event<'_>) -> Option<String> {
    let file = event.about("file")?.text().rsplit('.').next()?.parse().ok()?;
    Some(position_text(&[file, whole(event.about("pos"))?, event.total_order().unwrap_or(0)]))
}

/// Its LSNs are hexadecimal, of a fixed width. A snapshot's rows have only the first.
fn sql_server(event: Event<'_>) -> Option<String> {
    let digits = |name| Some(event.about(name)?.text().replace(':', "").to_lowercase());
    let (commit, change) = (digits("commit_lsn")?, digits("change_lsn").unwrap_or_default());
    let serial = whole(event.about("event_serial_no")).unwrap_or(0);
    Some(format!("{commit}.{change}.{}", position_text(&[serial])))
}

fn oracle(event: Event<'_>) -> Option<String> {
    let scn = whole(event.about("scn"))?;
    Some(position_text(&[whole(event.about("commit_scn")).unwrap_or(scn), scn]))
}

fn mongo(event: Event<'_>) -> Option<String> {
    // A snapshot's rows have the connector's time, which says nothing of the database's.
    let (ord, micros) = (whole(event.about("ord"))?, event.source_micros?);
    // `ord` counts within a second of the cluster's clock, which the wall clock need not match.
    let is_cluster_time = event.about("wallTime").is_none() && micros.is_multiple_of(1_000_000);
    (!event.is_read()).then(|| position_text(&[micros, if is_cluster_time { ord } else { 0 }]))
}
