//! Says which of two versions is the older. Pure functions.

use serde::{Deserialize, Serialize};
use tidemark_lake::split_position;

/// Some sources cut their times to whole seconds.
const CLOCK_MARGIN_MICROS: i64 = 1_000_000;

/// Versions compare by their bytes, unless they are positions in a log.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Order(pub Option<Log>);

/// What a table has seen of its source's log. Times are in microseconds.
///
/// After a failover or a move, a log can start again lower. A key then gets a change with a lower
/// position than its row's, made later than anything that the log had reached.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Log {
    /// Stands in for the time of a position that was stored without one.
    untimed_before: i64,
    /// The highest position since the log last started, and the latest time on the way there.
    highest: String,
    latest: i64,
    /// Changes up to this time are of a log that has since started again.
    restarted_after: Option<i64>,
}

impl Log {
    pub fn new(now: i64) -> Self {
        Self { untimed_before: now, highest: String::new(), latest: 0, restarted_after: None }
    }

    fn is_of_earlier_log(&self, time: i64) -> bool {
        Some(time) <= self.restarted_after
    }

    /// When the log has ended, if a lower position at this time shows that it has.
    fn end_shown_by(&self, time: i64, other_time: i64) -> Option<i64> {
        Some(self.latest.max(other_time)).filter(|end| time > end + CLOCK_MARGIN_MICROS)
    }
}

impl Order {
    /// What has no version goes by stream order alone.
    pub fn is_older(&self, version: Option<&[u8]>, other: Option<&[u8]>) -> bool {
        let Some((version, other)) = version.zip(other) else { return false };
        let Some(log) = &self.0 else { return version < other };
        let ((place, time), (other_place, other_time)) =
            (split_position(version), split_position(other));
        let Some(time) = time else { return place < other_place };
        let other_time = other_time.unwrap_or(log.untimed_before);
        match (log.is_of_earlier_log(time), log.is_of_earlier_log(other_time)) {
            (true, false) => true,
            (false, true) => false,
            _ => place < other_place && log.end_shown_by(time, other_time).is_none(),
        }
    }

    /// Learns from a change that has counted in place of `replaced`.
    pub fn note(&mut self, version: Option<&[u8]>, replaced: Option<&[u8]>) {
        let Some((log, version)) = self.0.as_mut().zip(version) else { return };
        let (place, Some(time)) = split_position(version) else { return };
        if let Some((old_place, old_time)) = replaced.map(split_position)
            && let old_time = old_time.unwrap_or(log.untimed_before)
            && place < old_place
            && !log.is_of_earlier_log(old_time)
            && let Some(end) = log.end_shown_by(time, old_time)
        {
            (log.restarted_after, log.highest) = (Some(end), String::new());
        }
        if place >= log.highest.as_bytes() && !log.is_of_earlier_log(time) {
            log.highest.clear();
            log.highest.push_str(str::from_utf8(place).unwrap_or_default());
            log.latest = log.latest.max(time);
        }
    }

    pub fn restarted_after(&self) -> Option<i64> {
        self.0.as_ref()?.restarted_after
    }
}

#[cfg(test)]
mod tests {
    use tidemark_lake::timed_position;

    use super::*;

    /// Gives one key these places and seconds in turn, and returns the one that it ends with.
    fn winner(changes: &[(u64, Option<u64>)]) -> usize {
        let mut order = Order(Some(Log::new(500_000_000)));
        let (mut stored, mut winner) = (None::<Vec<u8>>, 0);
        for (number, (place, seconds)) in changes.iter().enumerate() {
            let place = format!("{place:020}");
            let version =
                seconds.map_or(place.clone(), |it| timed_position(place.clone(), it * 1_000_000));
            if !order.is_older(Some(version.as_bytes()), stored.as_deref()) {
                order.note(Some(version.as_bytes()), stored.as_deref());
                (stored, winner) = (Some(version.into()), number);
            }
        }
        winner
    }

    #[test]
    fn a_higher_position_wins_whatever_its_time_and_equal_ones_go_by_stream_order() {
        assert_eq!(winner(&[(1, Some(90)), (2, Some(10))]), 1);
        assert_eq!(winner(&[(2, Some(10)), (1, Some(11))]), 0);
        assert_eq!(winner(&[(2, Some(90)), (2, Some(10))]), 1);
    }

    #[test]
    fn a_log_that_starts_again_is_followed_and_the_old_one_then_loses() {
        assert_eq!(winner(&[(900, Some(10)), (5, Some(70)), (900, Some(10)), (4, Some(69))]), 1);
    }

    #[test]
    fn a_change_that_is_sent_again_loses_though_its_time_is_later() {
        let crossed = [(5, Some(100)), (9, Some(90)), (5, Some(100))];
        assert_eq!(winner(&crossed), 1);
        let after_a_restart = [&[(900, Some(10)), (1, Some(20))], &crossed[..]].concat();
        assert_eq!(winner(&after_a_restart), 3);
    }

    #[test]
    fn a_log_can_start_again_twice() {
        assert_eq!(winner(&[(900, Some(10)), (50, Some(20)), (5, Some(30)), (50, Some(20))]), 2);
    }

    #[test]
    fn a_position_without_a_time_loses_only_to_what_was_made_after_it_was_stored() {
        assert_eq!(winner(&[(900, None), (5, Some(400))]), 0);
        assert_eq!(winner(&[(900, None), (5, Some(600))]), 1);
    }
}
