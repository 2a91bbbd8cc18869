//! Job cost estimates and progress callbacks.

use crate::hashing::scheme::CostEstimate;
use crate::lab::keys::Keys;

/// Memory budget for the placements of one batch, which share passes over the keys.
pub(super) const BATCH_BYTES: usize = 48 << 20;

/// Callback that receives the number of keys counted since its previous call.
pub(super) type ProgressCallback<'a> = &'a (dyn Fn(f64) + Sync);

/// Progress callback. `work` is estimated single-thread CPU time, in nanoseconds. The
/// implementation for `()` does nothing.
pub trait Progress: Sync {
    /// Adds `work` to the expected total.
    fn expect(&self, _work: f64) {}

    /// Reports that `work` was completed since the previous call.
    fn advance(&self, _work: f64) {}

    /// Reports the message `text`, to be displayed before the run completes.
    fn note(&self, _text: &str) {}
}

impl Progress for () {}

/// Estimated CPU time of one job, in nanoseconds, and its memory use.
#[derive(Clone, Copy, Debug, Default)]
pub struct JobCost {
    pub(super) build_nanos: f64,
    pub(super) count_nanos: f64,
    /// Peak memory use while the job is built.
    pub(super) peak_bytes: f64,
}

impl JobCost {
    /// Estimates a job with `placement_count` placements of `node_count` nodes each, where
    /// `job_count` jobs share `key_sets`.
    pub(crate) fn estimate(
        estimate: CostEstimate,
        node_count: usize,
        placement_count: usize,
        key_sets: &[Keys],
        job_count: usize,
    ) -> Self {
        const NANOS_PER_ENTRY: f64 = 15.0;
        const NANOS_PER_NODE: f64 = 100.0;
        const PASS_NANOS_PER_KEY: f64 = 5.0;
        // Two copies of a ring coexist: unsorted and sorted, or before and after a change.
        const BYTES_PER_ENTRY: f64 = 24.0;
        const BYTES_PER_NODE: f64 = 400.0;
        let count_key_words = |keys: &Keys| {
            keys.key_count().unwrap_or(0) as f64 * if keys.is_weighted() { 2.0 } else { 1.0 }
        };
        let key_word_count: f64 = key_sets.iter().map(count_key_words).sum();
        let batch_fraction =
            (estimate.entry_count * 12.0 / BATCH_BYTES as f64).clamp(1.0 / job_count as f64, 1.0);
        Self {
            build_nanos: (estimate.entry_count * NANOS_PER_ENTRY
                + node_count as f64 * NANOS_PER_NODE)
                * placement_count as f64,
            count_nanos: key_word_count
                * (PASS_NANOS_PER_KEY * batch_fraction
                    + estimate.nanos_per_key * placement_count as f64),
            peak_bytes: estimate.entry_count * BYTES_PER_ENTRY + node_count as f64 * BYTES_PER_NODE,
        }
    }

    /// Returns the build time plus the counting time, in nanoseconds.
    pub fn total_nanos(self) -> f64 {
        self.build_nanos + self.count_nanos
    }
}
