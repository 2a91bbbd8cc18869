//! Compares observed counts with the predicted load.

use std::f64::consts::FRAC_PI_2;
use std::sync::Arc;

use super::BalanceContext;
use crate::lab::keys::Keys;
use crate::lab::metrics::compute_percentile;
use crate::lab::metrics::interval::compute_critical_value;
use crate::lab::study::Snapshot;
use crate::util::error::{Result, bail};

/// The probability that any node is flagged, if the counts follow the prediction.
pub(crate) const FALSE_ALARM_RATE: f64 = 0.01;
/// Below this value of `scale * typical_load`, a node must also be an outlier under `mean_scale`.
const MIN_COUNT_FOR_MEDIAN: f64 = 100.0;

/// The comparison of observed counts with the predicted load.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ObservedFit {
    /// The sum of the counts.
    pub total_count: f64,
    /// The part of the observed variance around the fair shares that the prediction removes, from 0
    /// to 1. `None` if the counts have no variance.
    pub explained_fraction: Option<f64>,
    /// The nodes whose count differs significantly from the prediction, by descending deviation.
    /// The test assumes independent samples, which holds for key counts but not for request counts.
    pub unexplained_nodes: Vec<UnexplainedNode>,
}

/// A node whose observed count is not explained by the placement and sampling noise.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct UnexplainedNode {
    /// The node's name.
    pub node: Arc<str>,
    /// The observed count.
    pub count: f64,
    /// The predicted count.
    pub predicted_count: f64,
}

/// Normalizes `counts` to sum to 1. Fails unless `counts` has `node_count` valid elements.
pub(super) fn compute_shares(counts: &[f64], node_count: usize) -> Result<Vec<f64>> {
    if counts.len() != node_count {
        bail!(
            "`counts` must have one element for each of {node_count} nodes, got {}",
            counts.len()
        );
    }
    if let Some(count) = counts.iter().find(|&&count| !(count.is_finite() && count >= 0.0)) {
        bail!("an observed count must be finite and at least 0, got {count}");
    }
    let total: f64 = counts.iter().sum();
    Ok(counts.iter().map(|count| count / total).collect())
}

/// Tests `counts` against the loads of `balance`, and sets `observed_z` in `snapshot`.
pub(super) fn compare_counts(
    balance: &BalanceContext,
    counts: &[f64],
    snapshot: &mut Snapshot,
) -> Result<ObservedFit> {
    let loads = &balance.loads;
    let observed_loads = loads.with_loads(counts.to_vec());
    if observed_loads.live_total == 0.0 {
        bail!("the observed count of every live node is 0, so there is no load to compare");
    }
    let live_nodes: Vec<_> = loads.load_ratios().map(|(node, _)| node).collect();
    let loaded_nodes = || live_nodes.iter().copied().filter(|&node| loads.loads[node] > 0.0);
    let compute_median = |mut values: Vec<f64>| compute_percentile(&mut values, 0.5);
    let mean_scale = observed_loads.live_total / loads.live_total;
    // `scale` is the median ratio, so one outlier does not bias every `predicted_count`.
    let scale =
        match compute_median(loaded_nodes().map(|node| counts[node] / loads.loads[node]).collect())
        {
            median if median > 0.0 => median,
            _ => mean_scale,
        };
    let mut sorted_loads: Vec<_> = loaded_nodes().map(|node| loads.loads[node]).collect();
    sorted_loads.sort_by(f64::total_cmp);
    let typical_load =
        sorted_loads.get(sorted_loads.len().saturating_sub(1) / 2).copied().unwrap_or(1.0);
    // `Keys::Generated` is a random sample, so its sampling noise adds to the standard error.
    let herfindahl_index = match balance.keys {
        Keys::Generated(_) => balance.spread.herfindahl_index,
        _ => 0.0,
    };
    let noise_variance = herfindahl_index * scale * loads.total / balance.placement.copies() as f64;

    let critical_z =
        compute_critical_value(FALSE_ALARM_RATE / live_nodes.len() as f64, f64::INFINITY);
    let mut flagged_nodes = Vec::new();
    for &node in &live_nodes {
        let (count, predicted_count) = (counts[node], scale * loads.loads[node]);
        // The variance of `scale` is significant only for a load far above `typical_load`.
        let scale_variance = (FRAC_PI_2 * loads.loads[node] / typical_load - 2.0).max(0.0)
            / sorted_loads.len() as f64;
        let dispersion = (1.0 + noise_variance) * (1.0 + scale_variance);
        snapshot.nodes[node].observed_z = (predicted_count > 0.0)
            .then(|| (count - predicted_count) / (predicted_count * dispersion).sqrt());
        // Anscombe's transform makes a Poisson count nearly normal, even if it is small.
        let transform = |count: f64| 2.0 * (count + 0.375).sqrt();
        let compute_distance = |scale: f64| {
            (transform(count) - transform(scale * loads.loads[node])).abs() / dispersion.sqrt()
        };
        let mut distance = compute_distance(scale);
        // The median of small counts is imprecise, so also require an outlier under `mean_scale`.
        if scale * typical_load < MIN_COUNT_FOR_MEDIAN {
            distance = distance.min(compute_distance(mean_scale));
        }
        if distance > critical_z {
            let node = snapshot.nodes[node].node.clone();
            flagged_nodes.push((distance, UnexplainedNode { node, count, predicted_count }));
        }
    }
    flagged_nodes.sort_by(|a, b| b.0.total_cmp(&a.0));

    let total_variance = observed_loads.compute_rms_deviation(|_| 1.0).powi(2);
    let residual_variance =
        observed_loads.compute_rms_deviation(|node| loads.load_ratio(node).unwrap_or(1.0)).powi(2);
    Ok(ObservedFit {
        total_count: counts.iter().sum(),
        explained_fraction: (total_variance > 1e-18)
            .then(|| (1.0 - residual_variance / total_variance).max(0.0)),
        unexplained_nodes: flagged_nodes.into_iter().map(|(_, node)| node).collect(),
    })
}
