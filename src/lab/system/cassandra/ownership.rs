//! Infers the replication factor from the `Owns` column of `nodetool ring`.

use super::rule::ENTRY;
use crate::hashing::cluster::Cluster;
use crate::hashing::placement::Shape;
use crate::hashing::scheme::Spec;

/// Maximum ownership error, in percentage points. The `Owns` column is rounded to 0.01%.
const TOLERANCE: f64 = 0.011;

/// Returns `spec` with the `replicas` option, and if necessary `strategy=simple`, that reproduces
/// `reported_percentages` within [`TOLERANCE`], or `None` if neither strategy does.
pub(super) fn infer_replication_spec(
    cluster: &Cluster,
    reported_percentages: &[f64],
    spec: &Spec,
) -> Option<Spec> {
    let replicas = (reported_percentages.iter().sum::<f64>() / 100.0).round();
    let topology_spec = spec.clone().with("replicas", replicas);
    let simple_spec = topology_spec.clone().with("strategy", "simple");
    [topology_spec, simple_spec].into_iter().find(|spec| {
        let Some(percentages) = compute_ownership_percentages(cluster, spec) else { return false };
        percentages.iter().zip(reported_percentages).all(|(computed_percent, reported_percent)| {
            (computed_percent - reported_percent).abs() <= TOLERANCE
        })
    })
}

fn compute_ownership_percentages(cluster: &Cluster, spec: &Spec) -> Option<Vec<f64>> {
    let placement = ENTRY.build(spec).ok()?.place(cluster).ok()?;
    let Shape::Arcs(arcs) = placement.shape() else { return None };
    let mut percentages = vec![0.0; cluster.len()];
    let mut start = *arcs.ends().last()?;
    for (arc, &end) in arcs.ends().iter().enumerate() {
        // Subtract 1 and add it back, so that a single token owns the whole ring.
        let length = end.wrapping_sub(start).wrapping_sub(1) as f64 + 1.0;
        for &holder in arcs.get_holders(arc) {
            percentages[holder as usize] += 100.0 * length / u64::MAX as f64;
        }
        start = end;
    }
    Some(percentages)
}
