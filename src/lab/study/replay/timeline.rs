//! Hit counts over time, in bounded memory, and their statistics.

use super::ReplayWindow;
use crate::lab::metrics::interval::{StandardError, compute_critical_value};

/// The number of windows that the counted requests are divided into.
const WINDOW_COUNT: u64 = 100;
/// At this bin count, each run of `MERGED_BIN_COUNT` bins is merged into one. A window then spans
/// at least 200 bins, and is exact if its length is a multiple of `bin_len`.
const MAX_BIN_COUNT: usize = 200_000;
const MERGED_BIN_COUNT: usize = 10;
/// The fraction of the drop in hit ratio that a window must regain to count as recovered.
const RECOVERED_FRACTION: f64 = 0.9;

pub(super) fn compute_window_len(request_count: u64) -> u64 {
    (request_count / WINDOW_COUNT).max(1)
}

pub(super) fn count_hits(hits: &[bool]) -> u64 {
    // Sums of `u8` use all SIMD lanes.
    let sum_block = |block: &[bool]| block.iter().map(|&is_hit| u8::from(is_hit)).sum::<u8>();
    hits.chunks(128).map(|block| u64::from(sum_block(block))).sum()
}

/// The hit count of each `bin_len` consecutive requests.
pub(super) struct HitSeries {
    bin_len: u64,
    pub request_count: u64,
    bins: Vec<u32>,
}

impl Default for HitSeries {
    fn default() -> Self {
        Self::with_bin_len(1)
    }
}

impl HitSeries {
    pub fn with_bin_len(bin_len: u64) -> Self {
        Self { bin_len, request_count: 0, bins: Vec::new() }
    }

    pub fn extend(&mut self, mut hits: &[bool]) {
        while !hits.is_empty() {
            let mut bin_end = self.bins.len() as u64 * self.bin_len;
            if self.request_count == bin_end {
                if self.bins.len() == MAX_BIN_COUNT {
                    let merged_bins = self.bins.chunks(MERGED_BIN_COUNT);
                    self.bins = merged_bins.map(|bins| bins.iter().sum()).collect();
                    self.bin_len *= MERGED_BIN_COUNT as u64;
                }
                self.bins.push(0);
                bin_end += self.bin_len;
            }
            let len = (bin_end - self.request_count).min(hits.len() as u64);
            let last_index = self.bins.len() - 1;
            self.bins[last_index] += count_hits(&hits[..len as usize]) as u32;
            (hits, self.request_count) = (&hits[len as usize..], self.request_count + len);
        }
    }

    /// Returns windows of `window_len` requests. The last window also includes the remainder.
    pub fn to_windows(&self, first_request: u64, window_len: u64) -> Vec<ReplayWindow> {
        let bins_per_window = (window_len / self.bin_len).max(1);
        let window_len = bins_per_window * self.bin_len;
        let window_count = (self.request_count / window_len).max(1);
        let build_window = |index: u64| {
            let start = index * window_len;
            let end =
                if index + 1 == window_count { self.request_count } else { start + window_len };
            let bins =
                &self.bins[(start / self.bin_len) as usize..end.div_ceil(self.bin_len) as usize];
            let hits = bins.iter().copied().map(u64::from).sum();
            ReplayWindow { request: first_request + start, requests: end - start, hits }
        };
        (0..window_count).map(build_window).collect()
    }
}

pub(super) fn compute_hit_ratio(windows: &[ReplayWindow]) -> f64 {
    windows.iter().map(|window| window.hits).sum::<u64>() as f64 / count_requests(windows)
}

fn count_requests(windows: &[ReplayWindow]) -> f64 {
    windows.iter().map(|window| window.requests).sum::<u64>() as f64
}

/// Estimates the standard error of the hit ratio of `request_count` requests like those in
/// `windows`. Hits are autocorrelated, so this uses the method of batch means.
pub(super) fn estimate_standard_error(
    windows: &[ReplayWindow],
    request_count: u64,
) -> StandardError {
    const BATCH_COUNT: usize = 20;
    const MIN_BATCH_COUNT: usize = 5;
    let hit_ratio = compute_hit_ratio(windows);
    let batches = windows.chunks(windows.len().div_ceil(BATCH_COUNT));
    if batches.len() < MIN_BATCH_COUNT {
        return StandardError::from_known(
            (hit_ratio * (1.0 - hit_ratio) / request_count as f64).sqrt(),
        );
    }
    let degrees_of_freedom = (batches.len() - 1) as f64;
    let squared_deviations =
        batches.map(|batch| count_requests(batch) * (compute_hit_ratio(batch) - hit_ratio).powi(2));
    let variance_per_request = squared_deviations.sum::<f64>() / degrees_of_freedom;
    StandardError {
        value: (variance_per_request / request_count as f64).sqrt(),
        degrees_of_freedom,
    }
}

/// The hit ratio around a change.
pub(super) struct Dip {
    pub hit_ratio_before: f64,
    pub min_hit_ratio: f64,
    pub recovery_requests: Option<u64>,
}

impl Dip {
    /// `baseline` and `after` are the windows before and after the change. If `is_random`, a drop
    /// that fails `is_drop_significant` has a recovery time of 0.
    pub fn new(baseline: &[ReplayWindow], after: &[ReplayWindow], is_random: bool) -> Self {
        let hit_ratio_before = compute_hit_ratio(baseline);
        let min_hit_ratio = after.iter().map(ReplayWindow::hit_ratio).fold(1.0, f64::min);
        let depth = hit_ratio_before - min_hit_ratio;
        let has_dip = depth > 0.0 && (!is_random || is_drop_significant(baseline, after));
        let recovery_requests = if !has_dip {
            Some(0)
        } else {
            (after.iter().skip_while(|window| window.hit_ratio() > min_hit_ratio))
                .find(|window| window.hit_ratio() >= min_hit_ratio + RECOVERED_FRACTION * depth)
                .map(|window| window.request + window.requests - after[0].request)
        };
        Self { hit_ratio_before, min_hit_ratio, recovery_requests }
    }
}

/// Tests each window of `after`, and each prefix of them, for a lower hit ratio than `baseline`'s:
/// one-sided z-tests at the 5% level, with a Bonferroni correction.
fn is_drop_significant(baseline: &[ReplayWindow], after: &[ReplayWindow]) -> bool {
    let test_count = 2.0 * after.len() as f64;
    let critical_value = compute_critical_value(0.1 / test_count, f64::INFINITY);
    let (baseline_ratio, baseline_len) = (compute_hit_ratio(baseline), count_requests(baseline));
    let is_lower = |windows: &[ReplayWindow]| {
        let variance = baseline_ratio
            * (1.0 - baseline_ratio)
            * (1.0 / count_requests(windows) + 1.0 / baseline_len);
        baseline_ratio - compute_hit_ratio(windows) > critical_value * variance.sqrt()
    };
    (0..after.len()).any(|index| is_lower(&after[index..=index]) || is_lower(&after[..=index]))
}
