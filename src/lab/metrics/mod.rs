//! Statistics computed from load counts, summaries over trials, and closed-form models.

mod availability;
mod balance;
mod ideal;
pub(crate) mod interval;
mod movement;
pub(crate) mod probability;
pub(crate) mod reads;
mod registry;
mod summary;
pub mod theory;
pub(crate) mod tiers;

pub(crate) use availability::MINOR_LOSS_FRACTION;
pub use availability::{Availability, Outage};
pub use balance::{Evenness, Loads};
pub use ideal::compute_ideal_shares;
pub use movement::{MovementMetrics, compute_ideal_fraction};
pub(crate) use registry::{METRICS, MetricKind, TrialData};
pub use registry::{Measure, PerMeasure, Unit};
pub use summary::{Statistics, compute_mean, compute_percentile, compute_rms};

/// Rounds `value` to six significant digits. Used for results of `statrs` functions, whose low bits
/// may differ between platforms.
pub(crate) fn round_significant(value: f64) -> f64 {
    format!("{value:.5e}").parse().unwrap_or(value)
}
