//! Shared code for the schemes that hash points onto a ring.

use super::{BalanceModel, CostEstimate, DependsOn, Scheme};
use crate::hashing::cluster::Cluster;
use crate::hashing::hash::mix::Purpose;
use crate::hashing::key_map::KeyMap;
use crate::hashing::placement::points::{PointSource, Points, TieBreak};
use crate::hashing::placement::{Arcs, Placement, Shape};
use crate::hashing::template::{Template, TemplateRenderer};
use crate::util::byte_strings::{BLOCK, Texts};
use crate::util::error::Result;

/// Defines a ring by the positions of its points. Implementors get a [`Scheme`] that updates the
/// ring incrementally after a change, instead of rebuilding it.
pub(crate) trait RingRule: Send + Sync {
    fn build_key_map(&self) -> KeyMap;

    /// Returns the bit width of point positions.
    fn point_bits(&self) -> u32 {
        32
    }

    fn tie_rule(&self) -> TieBreak {
        TieBreak::FirstListed
    }

    /// Returns a [`PointSource`] for each node of `cluster` that has points, in cluster order.
    fn collect_sources(&self, cluster: &Cluster) -> Result<Vec<PointSource>>;

    /// Writes the point positions of `sources` to `positions`, contiguously per source.
    fn write_positions(&self, cluster: &Cluster, sources: &[PointSource], positions: &mut [u64]);

    fn build_placement(&self, cluster: &Cluster, points: Points) -> Result<Placement> {
        Ok(Placement::new(
            cluster,
            self.build_key_map(),
            Shape::Arcs(Arcs::from_successor_points(points)),
        ))
    }

    /// Like `build_placement`, for a `cluster` that has the same points as `before`.
    fn rebuild_placement(&self, cluster: &Cluster, before: &Arcs) -> Result<Placement> {
        self.build_placement(cluster, before.points().clone())
    }

    fn replica_count(&self) -> u32 {
        1
    }

    fn ring_depends_on(&self) -> DependsOn {
        DependsOn::Names
    }

    fn ring_balance_model(&self) -> BalanceModel {
        BalanceModel::RandomPoints
    }

    /// Returns a warning for [`Scheme::caveats`], if any.
    fn find_caveat(&self, _before: Option<&Cluster>, _cluster: &Cluster) -> Option<String> {
        None
    }

    /// See [`Scheme::successors`].
    fn build_failover_placement(&self, _placement: &Placement) -> Option<Placement> {
        None
    }
}

fn build_ring(
    rule: &dyn RingRule,
    cluster: &Cluster,
    before: Option<&Placement>,
) -> Result<Placement> {
    let sources = rule.collect_sources(cluster)?;
    if let Some(Shape::Arcs(arcs)) = before.map(Placement::shape)
        && *arcs.points().sources == sources
    {
        return rule.rebuild_placement(cluster, arcs);
    }
    let write_positions = |sources: &[PointSource], positions: &mut [u64]| {
        rule.write_positions(cluster, sources, positions)
    };
    let previous_points = before.and_then(Placement::points);
    let points = Points::build(
        sources,
        rule.point_bits(),
        rule.tie_rule(),
        previous_points,
        write_positions,
    )?;
    rule.build_placement(cluster, points)
}

impl<R: RingRule> Scheme for R {
    fn key_map(&self) -> KeyMap {
        self.build_key_map()
    }

    fn place(&self, cluster: &Cluster) -> Result<Placement> {
        build_ring(self, cluster, None)
    }

    fn place_after(&self, before: &Placement, after: &Cluster) -> Result<Placement> {
        // Labels may contain the trial index, so points are reused only if `trial_seed` is equal.
        let has_same_seed = before.cluster().trial_seed() == after.trial_seed();
        build_ring(self, after, has_same_seed.then_some(before))
    }

    fn estimate_cost(&self, cluster: &Cluster) -> Result<CostEstimate> {
        let replica_count = cluster.len().min(self.replica_count() as usize);
        Ok(CostEstimate {
            entry_count: PointSource::count_points(&self.collect_sources(cluster)?) as f64
                * replica_count as f64,
            nanos_per_key: 0.0,
        })
    }

    fn depends_on(&self) -> DependsOn {
        self.ring_depends_on()
    }

    fn balance_model(&self) -> BalanceModel {
        self.ring_balance_model()
    }

    fn caveats(&self, before: Option<&Cluster>, cluster: &Cluster) -> Vec<String> {
        self.find_caveat(before, cluster).into_iter().collect()
    }

    fn successors(&self, placement: &Placement) -> Option<Placement> {
        self.build_failover_placement(placement)
    }
}

/// Formats each source's labels from `template`, and calls `hash_block` on each block of labels to
/// write `points_per_label` positions per label, or fewer for a source's last label.
pub(crate) fn hash_labels(
    template: &Template,
    cluster: &Cluster,
    sources: &[PointSource],
    points_per_label: usize,
    positions: &mut [u64],
    hash_block: impl Fn(Texts, &mut [u64]),
) {
    let mut renderer =
        TemplateRenderer::new(template, cluster.trial_seed().unwrap_or_default(), Purpose::Labels);
    let mut remaining_positions = positions;
    let split_positions = |source: &PointSource| {
        Some((
            source.label.clone(),
            remaining_positions.split_off_mut(..source.point_count as usize)?,
        ))
    };
    let mut pending_sources: Vec<_> = sources.iter().filter_map(split_positions).collect();
    // The outer loop is over label indices, so that only the node name changes in `renderer`.
    for first_index in (0..).step_by(BLOCK) {
        pending_sources.retain(|(_, positions)| !positions.is_empty());
        if pending_sources.is_empty() {
            return;
        }
        for (label, positions) in &mut pending_sources {
            let label_count = BLOCK.min(positions.len().div_ceil(points_per_label));
            let position_count = positions.len().min(label_count * points_per_label);
            let (block_positions, tail) = std::mem::take(positions).split_at_mut(position_count);
            hash_block(
                renderer
                    .render_range(label.as_bytes(), first_index..first_index + label_count as u64),
                block_positions,
            );
            *positions = tail;
        }
    }
}
