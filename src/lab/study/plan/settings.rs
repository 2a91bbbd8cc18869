//! The parameters of a plan.

use super::rollout::Rollout;
use crate::catalog::NamedScheme;
use crate::hashing::cluster::{Capacity, Cluster};
use crate::lab::keys::KeySource;
use crate::util::error::{Result, bail};

/// A study of the cost and minimum duration of a rolling replacement or restart of nodes.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The placement scheme.
    pub scheme: NamedScheme,
    /// The initial cluster. All caches start warm.
    pub cluster: Cluster,
    /// The change to apply to `cluster`.
    pub rollout: Rollout,
    /// Machines per batch. If `None`, it is chosen by search if `max_origin` is set, or else is 1.
    pub batch: Option<usize>,
    /// The read traffic to the cache cluster.
    pub traffic: Option<Traffic>,
    /// Overrides for the node capacities.
    pub capacities: Vec<Capacity>,
    /// The maximum allowed peak-to-mean load at any step.
    pub max_peak: Option<f64>,
    /// The key source. If `None`, exact shares where supported, and otherwise generated keys.
    pub keys: Option<KeySource>,
}

/// Read traffic to a cache in front of an origin, such as a database.
#[derive(Clone, Copy, Debug)]
pub struct Traffic {
    /// The hit rate of a warm cache, in `0.0..1.0`.
    pub hit_rate: f64,
    /// Request rate, in reads per second. If `None`, every read of a cold key is a miss.
    pub rate: Option<f64>,
    /// The interval between steps, in seconds. If `None`, the minimum that satisfies `max_origin`.
    pub wait: Option<f64>,
    /// The window after a step over which misses are averaged, in seconds.
    pub window: f64,
    /// The maximum allowed origin load, as a multiple of its baseline.
    pub max_origin: Option<f64>,
}

impl Traffic {
    /// Returns the origin load over its baseline, if `cold_fraction` of the reads find no warm cache.
    pub(super) fn compute_origin_multiple(self, cold_fraction: f64) -> f64 {
        1.0 + self.hit_rate * cold_fraction / (1.0 - self.hit_rate)
    }
}

impl Plan {
    /// Creates a plan that applies `rollout` one machine at a time, on the default keys.
    pub fn new(scheme: NamedScheme, cluster: Cluster, rollout: Rollout) -> Self {
        Self {
            scheme,
            cluster,
            rollout,
            batch: None,
            traffic: None,
            capacities: Vec::new(),
            max_peak: None,
            keys: None,
        }
    }

    pub(super) fn validate(&self) -> Result<()> {
        match (&self.rollout, self.batch) {
            (_, Some(0)) => bail!("`batch` must be at least 1, got 0"),
            (Rollout::Steps(_), Some(batch_size)) => {
                bail!("`batch` cannot be combined with explicit steps, got {batch_size}")
            }
            (Rollout::Steps(steps), _) if steps.is_empty() => {
                bail!("the plan has no steps; `steps` must not be empty")
            }
            _ => {}
        }
        let Some(Traffic { hit_rate, rate, wait, window, max_origin }) = self.traffic else {
            return Ok(());
        };
        if !(0.0..1.0).contains(&hit_rate) {
            bail!(
                "the hit rate must be at least 0 and below 100% so that the origin has a baseline load, got {hit_rate}"
            );
        }
        for (name, value) in [("rate", rate), ("window", Some(window)), ("wait", wait)] {
            if let Some(value) = value.filter(|value| !(*value > 0.0 && value.is_finite())) {
                bail!("`{name}` must be finite and greater than 0, got {value}");
            }
        }
        if let Some(limit) = max_origin.filter(|limit| limit.is_nan() || *limit < 1.0) {
            bail!(
                "the origin limit is a multiple of the baseline load and must be at least 1, got {limit}"
            );
        }
        if let (Some(wait), None) = (wait, rate) {
            bail!("`wait` ({wait} s) requires `rate`, because reads warm the cache");
        }
        if let Some(wait) = wait.filter(|wait| *wait < window) {
            bail!(
                "`wait` ({wait} s) is shorter than `window` ({window} s), which would span two steps; shorten the window"
            );
        }
        if rate.is_some() && matches!(self.keys, None | Some(KeySource::Exact)) {
            bail!(
                "`rate` requires `keys`, because warm-up time depends on them; pass a key file, or a key count and popularity"
            );
        }
        Ok(())
    }
}
