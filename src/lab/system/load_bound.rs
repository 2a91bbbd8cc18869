//! Bounded loads over requests in flight: each node's limit, and the destination of its overflow.

use crate::hashing::placement::{Arcs, Placement, Shape};
use crate::hashing::scheme::Spec;
use crate::util::error::{ErrorContext, Result};

/// A rule that limits the requests in flight on each node of one placement.
pub(crate) struct LoadBound {
    /// The configured limit, as a multiple of a node's fair load.
    pub factor: f64,
    /// Maps a node index and the total in-flight count, excluding the new request, to the node's
    /// limit. The node accepts the request if its in-flight count is below that limit.
    pub compute_limit: Box<dyn Fn(usize, u64) -> u64 + Send + Sync>,
    pub overflow: Box<dyn OverflowRule>,
}

/// Selects a fallback node for a request whose primary node is at its load limit.
pub(crate) trait OverflowRule: Send + Sync {
    /// Returns the value, stored for each key, from which the search for `position` starts.
    fn compute_search_start(&self, position: u64) -> u32;

    /// Returns the first node in the search order for which `has_capacity` holds.
    fn find_node(&self, search_start: u32, has_capacity: &dyn Fn(u32) -> bool) -> Option<u32>;
}

/// Overflows to the following points of a ring.
pub(super) struct RingOverflow {
    pub arcs: Arcs,
    pub is_counterclockwise: bool,
}

impl OverflowRule for RingOverflow {
    fn compute_search_start(&self, position: u64) -> u32 {
        self.arcs.find_arc(position) as u32
    }

    fn find_node(&self, start_arc: u32, has_capacity: &dyn Fn(u32) -> bool) -> Option<u32> {
        let (preceding, following) = self.arcs.all_holders().split_at(start_arc as usize);
        let mut nodes = following[1..].iter().chain(preceding).copied();
        if self.is_counterclockwise {
            nodes.rfind(|&node| has_capacity(node))
        } else {
            nodes.find(|&node| has_capacity(node))
        }
    }
}

/// Returns the rule of Mirrokni et al. if `placement` is a ring with bounded loads.
pub(super) fn build_textbook_bound(_: &Spec, placement: &Placement) -> Result<Option<LoadBound>> {
    let Shape::Capped(ring) = placement.shape() else { return Ok(None) };
    let overflow =
        RingOverflow { arcs: ring.arcs.clone(), is_counterclockwise: ring.is_counterclockwise };
    let (ring, shares) = (ring.clone(), placement.cluster().weight_shares());
    Ok(Some(LoadBound {
        factor: ring.factor,
        compute_limit: Box::new(move |node, total| ring.compute_capacity(total + 1, shares[node])),
        overflow: Box::new(overflow),
    }))
}

/// A proxy's bound on the load of a node, in percent of its fair load.
#[derive(Clone, Copy)]
pub(super) struct BalanceFactor(u64);

impl BalanceFactor {
    /// Returns the value of `option`, or `None` if it is unset or 0.
    pub fn from_option(spec: &Spec, option: &str) -> Result<Option<Self>> {
        let percent: u64 = spec.option(option).unwrap_or("0").trim().parse().at(option)?;
        Ok((percent > 0).then_some(Self(percent)))
    }

    pub fn to_ratio(self) -> f64 {
        self.0 as f64 / 100.0
    }

    /// Returns the total slot count of all nodes for `in_flight_count + 1` requests.
    pub fn count_total_slots(self, in_flight_count: u64) -> u64 {
        ((in_flight_count + 1) * self.0).div_ceil(100)
    }
}
