use jiff::SignedDuration;

/// The sizes at which caches give way and work is cut into slices. No result may depend on them,
/// and the simulation shows that by drawing them small.
#[derive(Clone, Copy, Debug)]
pub struct Thresholds {
    /// A batch ends with the record that takes it past this many JSON values.
    pub batch_items: usize,
    /// A batch's rows go to their columns after about this much JSON, while it is in the processor's cache.
    pub slice_bytes: usize,
    /// Files of up to this size would be merged, so they may as well travel in their receipt.
    pub carried_bytes_per_receipt: usize,
    /// A batch for at least so many tables stores its small files in one pack.
    pub tables_per_pack: usize,
    /// When more tables than this are due together, workers commit them.
    pub tables_per_committer: usize,
    pub receipts_per_round: u64,
    /// Cleaning a chain takes four requests, so it waits for this many receipts.
    pub receipts_per_cleaning: u64,
    /// The settled chains of files are retired once there are so many.
    pub files_per_retirement: usize,
    /// How long a shard's chain is still read after Kinesis stops listing the shard.
    pub retire_after: SignedDuration,
    /// Files inside receipts must be stored before the swap, which has to fit a function's time.
    pub carried_bytes_per_commit: u64,
    /// The committer holds these in memory, at up to about 200 bytes each.
    pub changes_per_commit: u64,
    /// A file of so many changes, if they all stay, becomes a data file without being decoded.
    pub spliced_rows: u64,
    /// Half is for keys read from files, at about 28 bytes each, and half for the key index's filters, at 2.
    pub key_cache_bytes: usize,
    /// This much of a large file's end is searched for keys first: its newest rows are there.
    pub recent_rows: u64,
    /// A table gets a key index when one commit has had to search more rows than this.
    pub rows_to_start_index: u64,
    /// So many rows may stay out of a key index. Each commit searches them.
    pub unindexed_rows: u64,
    /// Making a segment takes about four times its size in memory.
    pub index_segment_bytes: u64,
    /// Files of remembered keys are merged up to this size.
    pub merged_keys: u64,
    /// Counted in the manifests' stored size. Parsed, they take about ten times as much.
    pub manifest_cache_bytes: i64,
    pub snapshots_per_expiry: usize,
    pub objects_per_sweep_page: usize,
    /// Longer than any run can be, another engine's long job included. Spark's cleaner waits as long.
    pub orphan_age: SignedDuration,
}

impl Default for Thresholds {
    fn default() -> Self {
        Self {
            batch_items: 200_000,
            slice_bytes: 128 << 10,
            carried_bytes_per_receipt: 1 << 20,
            tables_per_pack: 5,
            tables_per_committer: 8,
            receipts_per_round: 2000,
            receipts_per_cleaning: 32,
            files_per_retirement: 16,
            retire_after: SignedDuration::from_hours(1),
            carried_bytes_per_commit: 512 << 20,
            changes_per_commit: 500_000,
            spliced_rows: 25_000,
            key_cache_bytes: 384 << 20,
            recent_rows: 256 * 1024,
            rows_to_start_index: 400_000,
            unindexed_rows: 50_000,
            index_segment_bytes: 24 << 20,
            merged_keys: 500_000,
            manifest_cache_bytes: 8 << 20,
            snapshots_per_expiry: 2000,
            objects_per_sweep_page: 10_000,
            orphan_age: SignedDuration::from_hours(3 * 24),
        }
    }
}
