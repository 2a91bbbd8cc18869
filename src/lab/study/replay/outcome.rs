//! The result of a replay.

use std::sync::Arc;

use super::CacheSize;
use crate::hashing::scheme::Spec;
use crate::lab::study::{Breach, Caveat, KeysId};

/// The result of [`Replay`](super::Replay).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ReplayOutcome {
    /// One row for each router and cache size, ordered by router first.
    pub rows: Vec<ReplayRow>,
    /// The distinct keys.
    pub keys: KeysId,
    /// Whether requests were independent draws, and not keys in input order.
    pub is_drawn: bool,
    /// The number of clients.
    pub concurrency: u64,
    /// The number of counted requests before the change, or `None` if there is no change.
    pub at: Option<u64>,
    /// Notes needed to interpret the metrics.
    pub notes: Vec<String>,
}

/// The metrics of one router and cache size, over the counted requests.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ReplayRow {
    /// The router before the change.
    pub spec: Spec,
    /// The router's load bound as a multiple of the fair load, or `None` if it has none.
    pub bound_factor: Option<f64>,
    /// The size of the cache of a node of mean capacity.
    pub cache_size: CacheSize,
    /// The number of counted requests.
    pub requests: u64,
    /// The number of cache hits among `requests`.
    pub hits: u64,
    /// `hits / requests`.
    pub hit_ratio: f64,
    /// For draws, the half-width of the 95% confidence interval of `hit_ratio` on this cluster.
    pub hit_ratio_ci: Option<f64>,
    /// The fraction of the requested bytes that hits served, or `None` without object sizes.
    pub byte_hit_ratio: Option<f64>,
    /// The largest ratio of a node's requests to its fair share. With a change, the larger of the
    /// values before and after it.
    pub peak_to_mean: f64,
    /// The fraction of the requests that a load bound moved from their first-choice node, or `None`
    /// if the router ignores keys.
    pub spilled_fraction: Option<f64>,
    /// The fraction of the requests that reached no live node. They count as misses.
    pub unserved_fraction: f64,
    /// The number of warm-up requests, which are excluded from the metrics.
    pub warmup_requests: u64,
    /// For draws, whether the hit ratio was steady when the counting began.
    pub steady: Option<bool>,
    /// The fraction of the requests before any change that missed a cache that was not yet full.
    /// This is an upper bound on the increase in `hit_ratio` from a longer warm-up.
    pub cold_miss_fraction: f64,
    /// The hit ratio before the change: of all windows if `steady`, and otherwise of the last 10.
    pub hit_ratio_before: Option<f64>,
    /// The lowest hit ratio of a window after the change.
    pub min_hit_ratio: Option<f64>,
    /// The number of requests from the change to the end of the first window after the lowest that
    /// recovers 90% of the drop in hit ratio. 0 if the drop is within sampling noise; `None` if it
    /// never recovers.
    pub recovery_requests: Option<u64>,
    /// Consecutive windows of 1% of `requests`. The change falls on a window boundary.
    pub timeline: Vec<ReplayWindow>,
    /// The nodes before the change, followed by the added nodes.
    pub nodes: Vec<ReplayNode>,
    /// The thresholds that are violated, in any scenario that the inputs leave open.
    pub breaches: Vec<Breach>,
    /// The open scenarios that change this row's metrics.
    pub caveats: Vec<Caveat>,
}

/// Consecutive counted requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReplayWindow {
    /// The number of counted requests before the window.
    pub request: u64,
    /// The number of requests in the window.
    pub requests: u64,
    /// The number of cache hits among `requests`.
    pub hits: u64,
}

impl ReplayWindow {
    /// Returns `hits / requests`.
    pub fn hit_ratio(&self) -> f64 {
        self.hits as f64 / self.requests as f64
    }
}

/// The counted requests of one node.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReplayNode {
    /// The node's name.
    pub node: Arc<str>,
    /// The number of requests that were routed to `node`.
    pub requests: u64,
    /// The number of cache hits among `requests`.
    pub hits: u64,
}
