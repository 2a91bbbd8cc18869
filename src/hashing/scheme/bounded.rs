//! Consistent hashing with bounded loads.
//!
//! Source: Mirrokni, Thorup and Zadimoghaddam, "Consistent Hashing with Bounded Loads" (2016).
//! Algorithm: a ring on which each node holds at most `ceil(factor * fair load)` keys. A key whose
//! node is at capacity continues to the next point.
//! Cost: that of the ring, plus one counter per node. Keys are assigned sequentially.
//! Deviations: every capacity is rounded up, whereas the paper rounds some down. After a change,
//! all keys are reinserted in the same order, whereas the paper moves them incrementally.

use std::sync::Arc;

use super::ring::{self, RingScheme};
use super::{
    Capabilities, CostEstimate, DependsOn, Entry, HASH, MinimalDisruption, OptionSpec, Scheme,
};
use crate::hashing::cluster::Cluster;
use crate::hashing::key_map::KeyMap;
use crate::hashing::placement::{BoundedLoadRing, Placement, Shape};
use crate::util::error::Result;

const FACTOR: OptionSpec =
    OptionSpec::new("factor", "1.25", "a node's maximum load, as a multiple of its fair share");

pub(crate) const ENTRY: Entry = Entry {
    name: "bounded",
    summary: "a ring whose nodes have a cap; depends on the keys and their order (Mirrokni et al. 2016)",
    option_specs: &[
        HASH,
        FACTOR,
        ring::VNODES,
        ring::BITS,
        ring::POINT_HASH,
        ring::LABEL,
        ring::DIRECTION,
        ring::POINTS_PER_HASH,
    ],
    capabilities: Capabilities {
        supports_weights: true,
        has_exact_shares: false,
        minimal_disruption: MinimalDisruption::Never,
    },
    build: |options| {
        Ok(Arc::new(BoundedLoadScheme {
            ring: RingScheme::from_options(options)?,
            factor: options.parse_in_range("factor", 1.0..=1e6)?,
        }))
    },
};

struct BoundedLoadScheme {
    ring: RingScheme,
    factor: f64,
}

impl BoundedLoadScheme {
    fn apply_load_cap(&self, ring: Placement) -> Placement {
        let Shape::Arcs(arcs) = ring.shape() else { unreachable!("a ring has `Shape::Arcs`") };
        let capped_ring = BoundedLoadRing {
            arcs: arcs.clone(),
            factor: self.factor,
            is_counterclockwise: self.ring.counter_clockwise,
        };
        Placement::new(ring.cluster(), self.key_map(), Shape::Capped(capped_ring))
    }
}

impl Scheme for BoundedLoadScheme {
    fn key_map(&self) -> KeyMap {
        self.ring.key_map()
    }

    fn place(&self, cluster: &Cluster) -> Result<Placement> {
        Ok(self.apply_load_cap(self.ring.place(cluster)?))
    }

    fn place_after(&self, before: &Placement, after: &Cluster) -> Result<Placement> {
        Ok(self.apply_load_cap(self.ring.place_after(before, after)?))
    }

    fn estimate_cost(&self, cluster: &Cluster) -> Result<CostEstimate> {
        Ok(CostEstimate { nanos_per_key: 10.0, ..self.ring.estimate_cost(cluster)? })
    }

    fn depends_on(&self) -> DependsOn {
        self.ring.depends_on()
    }

    fn needs_keys_in_order(&self) -> bool {
        true
    }
}
