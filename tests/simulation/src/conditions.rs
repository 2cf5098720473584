//! What a seed decides about its world before anybody acts.

use jiff::SignedDuration;
use tidemark_lake::Thresholds;

use crate::world::{Kinesis, START, World};

/// So many that their writers share what Kinesis says, and divide the room in their receipts.
const MANY_SHARDS: usize = 10;

pub fn shards(seed: u64) -> usize {
    if seed % 11 == 10 { MANY_SHARDS } else { 1 + seed as usize % 3 }
}

pub fn draw(world: &World) {
    let second_shards = world.choose(&[0, 0, 0, 1, 2]);
    let clock_error = SignedDuration::from_secs(world.choose(&[0, 3, 15, 120]));
    let (thresholds, stages_files) = (thresholds(world), world.chance(0.2));
    let mut state = world.state();
    state.second_kinesis = Kinesis::new(START - SignedDuration::from_mins(1), second_shards);
    (state.clock_error, state.thresholds, state.stages_files) =
        (clock_error, thresholds, stages_files);
    state.archive = Some(Default::default());
}

/// Each is sometimes so small that a few dozen records pass it.
fn thresholds(world: &World) -> Thresholds {
    let small = |range| world.chance(0.3).then(|| world.pick(range));
    let small_count = |range| small(range).map(|size| size as u64);
    let usual = Thresholds::default();
    let drawn = Thresholds {
        batch_items: small(1..30).unwrap_or(usual.batch_items),
        carried_bytes_per_receipt: small(0..2000).unwrap_or(usual.carried_bytes_per_receipt),
        tables_per_pack: world.choose(&[1, 2, usual.tables_per_pack]),
        tables_per_committer: world.choose(&[0, 1, usual.tables_per_committer]),
        retire_after: small(0..60)
            .map_or(usual.retire_after, |it| SignedDuration::from_secs(it as i64)),
        receipts_per_round: small_count(1..9).unwrap_or(usual.receipts_per_round),
        receipts_per_cleaning: small_count(1..5).unwrap_or(usual.receipts_per_cleaning),
        carried_bytes_per_commit: small_count(1..900_000).unwrap_or(usual.carried_bytes_per_commit),
        changes_per_commit: small_count(1..9).unwrap_or(usual.changes_per_commit),
        key_cache_bytes: small(0..2000).unwrap_or(usual.key_cache_bytes),
        recent_rows: small_count(1..5).unwrap_or(usual.recent_rows),
        rows_to_start_index: world.choose(&[0, 0, 10, usual.rows_to_start_index]),
        unindexed_rows: world.choose(&[0, 0, 3, 10]),
        index_segment_bytes: world.choose(&[200, 600, usual.index_segment_bytes]),
        merged_keys: small_count(2..10).unwrap_or(usual.merged_keys),
        manifest_cache_bytes: small(0..10_000).map_or(usual.manifest_cache_bytes, |it| it as i64),
        snapshots_per_expiry: small(1..5).unwrap_or(usual.snapshots_per_expiry),
        objects_per_sweep_page: small(1..7).unwrap_or(usual.objects_per_sweep_page),
        ..usual
    };
    Thresholds {
        slice_bytes: if drawn.unindexed_rows == 0 { 100 } else { usual.slice_bytes },
        spliced_rows: if drawn.tables_per_pack == 1 { 1 } else { usual.spliced_rows },
        ..drawn
    }
}
