//! The hash ring, plain or with virtual nodes.
//!
//! Source: Karger et al., "Consistent Hashing and Random Trees" (1997), as in Chord and Dynamo.
//! Algorithm: each node is hashed to `vnodes * weight` points, and a key maps to its successor.
//! Cost: 8 bytes per point, or 12 if `bits > 32`, plus 4 for an index that gives constant-time
//! lookups.

use std::sync::Arc;

use super::down::DOWN;
use super::ring_rule::{RingRule, hash_labels};
use super::{
    Capabilities, DependsOn, Entry, HASH, MinimalDisruption, OptionSpec, REPLICAS, SchemeOptions,
};
use crate::hashing::cluster::Cluster;
use crate::hashing::hash::{Hash, low_bits_mask};
use crate::hashing::key_map::KeyMap;
use crate::hashing::placement::points::{PointSource, Points, TieBreak};
use crate::hashing::placement::{Arcs, Placement, ReplicaRule, Shape};
use crate::hashing::template::{Field, Template};
use crate::util::byte_strings::Texts;
use crate::util::error::{ErrorContext, Result, bail};
use crate::util::limits;

const WORDS_PER_DIGEST: usize = 4;
const DEFAULT_LABEL: &str = "{node}#{i}";
pub(super) const VNODES: OptionSpec =
    OptionSpec::new("vnodes", "160", "points for each unit of weight; 1 is the plain ring");
pub(super) const BITS: OptionSpec = OptionSpec::new("bits", "32", "the ring has 2^bits positions");
pub(super) const POINT_HASH: OptionSpec =
    OptionSpec::new("point-hash", "", "the hash of labels; by default that of keys");
pub(super) const LABEL: OptionSpec =
    OptionSpec::new("label", DEFAULT_LABEL, "the text that is hashed for each point");
pub(super) const POINTS_PER_HASH: OptionSpec = OptionSpec::new(
    "points-per-hash",
    "1",
    "points from each label: up to 4 words of its MD5, as in ketama",
);
pub(crate) const DIRECTION: OptionSpec = OptionSpec::new(
    "direction",
    "cw",
    "a key goes to the next point (`cw`) or the previous one (`ccw`)",
);

pub(crate) const ENTRY: Entry = Entry {
    name: "ring",
    summary: "a hash ring, plain or with virtual nodes (Karger et al. 1997)",
    option_specs: &[
        HASH,
        VNODES,
        BITS,
        POINT_HASH,
        LABEL,
        POINTS_PER_HASH,
        DIRECTION,
        REPLICAS,
        DOWN,
    ],
    capabilities: Capabilities {
        supports_weights: true,
        has_exact_shares: true,
        minimal_disruption: MinimalDisruption::Always,
    },
    build: |options| Ok(Arc::new(RingScheme::from_options(options)?)),
};

#[derive(Clone)]
pub(crate) struct RingScheme {
    key_hash: Hash,
    point_hash: Hash,
    vnodes: f64,
    pub bits: u32,
    label: Template,
    points_per_hash: usize,
    pub(super) counter_clockwise: bool,
    replicas: u32,
}

impl RingScheme {
    /// Creates a ring with `hash`, `vnodes`, and defaults for all other options.
    pub fn new(hash: Hash, vnodes: f64) -> Self {
        let (key_hash, label) = (hash.clone(), Template::from_literal(DEFAULT_LABEL));
        Self {
            key_hash,
            point_hash: hash,
            vnodes,
            bits: 32,
            label,
            points_per_hash: 1,
            counter_clockwise: false,
            replicas: 1,
        }
    }

    pub fn with_bits(self, bits: u32) -> Self {
        Self { bits, ..self }
    }

    /// Creates a ring from the options that do not affect the positions of its points.
    pub fn from_layout_options(options: &SchemeOptions) -> Result<Self> {
        Ok(Self {
            bits: options.parse_in_range("bits", 1..=64)?,
            counter_clockwise: options
                .parse_choice("direction", &[("cw", false), ("ccw", true)])?,
            replicas: options.parse_replica_count()?,
            ..Self::new(options.parse_hash()?, 1.0)
        })
    }

    pub(super) fn from_options(options: &SchemeOptions) -> Result<Self> {
        let ring = Self::from_layout_options(options)?;
        let label: Template = options.get("label")?;
        if !label.has_field(Field::Node) {
            bail!("`label={label}` is identical for every node; it must contain {{node}}");
        }
        let vnodes = options.get("vnodes")?;
        limits::ENTRIES.check(vnodes)?;
        if vnodes <= 0.0 || vnodes.is_nan() {
            bail!("`vnodes` must be greater than 0, got {vnodes}; use 1 for one point per node");
        }
        let points_per_hash = options.parse_in_range(POINTS_PER_HASH.name, 1..=WORDS_PER_DIGEST)?;
        let point_hash = match options.get_explicit(POINT_HASH.name) {
            Some(_) => options.get(POINT_HASH.name)?,
            None if points_per_hash > 1 => "md5".parse()?,
            None => ring.key_hash.clone(),
        };
        if points_per_hash > 1 && point_hash.digest_suffix().is_none() {
            bail!(
                "`points-per-hash` takes words of MD5, got `point-hash={point_hash}`; remove one of them"
            );
        }
        if points_per_hash > 1 && ring.bits > 32 {
            bail!(
                "`points-per-hash` takes 32-bit words, so `bits` must be at most 32, got {}",
                ring.bits
            );
        }
        Ok(Self { point_hash, vnodes, label, points_per_hash, ..ring })
    }

    /// Mirrors `position` on a counter-clockwise ring. `orient_arcs` mirrors the arcs back.
    pub fn orient_position(&self, position: u64) -> u64 {
        if self.counter_clockwise { !position } else { position }
    }

    /// Writes `points_per_hash` consecutive words of each label's MD5 to `positions`. The last
    /// label may have fewer positions.
    fn write_digest_words(&self, labels: Texts, positions: &mut [u64]) {
        let mut prefixes = vec![0; labels.len()];
        let mut suffixes = vec![0; labels.len()];
        self.point_hash.of_each(labels, 64, &mut prefixes);
        if let Some(suffix_hash) =
            self.point_hash.digest_suffix().filter(|_| self.points_per_hash > 2)
        {
            suffix_hash.of_each(labels, 64, &mut suffixes);
        }
        let digests = prefixes.into_iter().zip(suffixes.into_iter().map(u64::swap_bytes));
        for (label_positions, (low, high)) in
            positions.chunks_mut(self.points_per_hash).zip(digests)
        {
            for (position, word) in
                label_positions.iter_mut().zip([low, low >> 32, high, high >> 32])
            {
                *position = word & low_bits_mask(self.bits);
            }
        }
    }

    fn orient_arcs(&self, arcs: Arcs) -> Shape {
        Shape::Arcs(if self.counter_clockwise { arcs.into_reversed() } else { arcs })
    }
}

impl RingRule for RingScheme {
    fn build_key_map(&self) -> KeyMap {
        KeyMap::new(self.key_hash.clone()).low_bits(self.bits)
    }

    fn point_bits(&self) -> u32 {
        self.bits.min(self.point_hash.bits())
    }

    fn tie_rule(&self) -> TieBreak {
        TieBreak::FirstLabel
    }

    fn collect_sources(&self, cluster: &Cluster) -> Result<Vec<PointSource>> {
        let count_points = |weight: f64| (self.vnodes * weight).round().max(1.0);
        let sources: Vec<_> = cluster
            .live()
            .map(|(index, node)| PointSource::new(index, &node.name, count_points(node.weight)))
            .collect();
        let max_point_count = sources.iter().map(|source| source.point_count).max().unwrap_or(0);
        let max_label_len = sources.iter().map(|source| source.label.len()).max().unwrap_or(0);
        let max_label_count = max_point_count.div_ceil(self.points_per_hash as u32);
        self.label.check_capacity(max_label_count.into(), "labels", max_label_len).at("label")?;
        Ok(sources)
    }

    fn write_positions(&self, cluster: &Cluster, sources: &[PointSource], positions: &mut [u64]) {
        let hash_block = |labels: Texts, block_positions: &mut _| match self.points_per_hash {
            1 => self.point_hash.of_each(labels, self.bits, block_positions),
            _ => self.write_digest_words(labels, block_positions),
        };
        hash_labels(&self.label, cluster, sources, self.points_per_hash, positions, hash_block);
        if self.counter_clockwise {
            positions.iter_mut().for_each(|position| *position = self.orient_position(*position));
        }
    }

    fn build_placement(&self, cluster: &Cluster, points: Points) -> Result<Placement> {
        let rule = ReplicaRule::from_live_nodes(cluster, self.replicas)?;
        Ok(Placement::new(
            cluster,
            self.build_key_map(),
            self.orient_arcs(Arcs::from_successor_points(points).with_replicas(&rule)?),
        ))
    }

    fn replica_count(&self) -> u32 {
        self.replicas
    }

    fn ring_depends_on(&self) -> DependsOn {
        if self.label.varies_by_trial() { DependsOn::Trial } else { DependsOn::Names }
    }

    fn build_failover_placement(&self, placement: &Placement) -> Option<Placement> {
        let points =
            placement.points().filter(|points| self.replicas == 1 && points.sources.len() > 1)?;
        let two_replica_rule = ReplicaRule::without_zones(placement.cluster().len(), 2);
        let two_replica_arcs =
            Arcs::from_successor_points(points.clone()).with_replicas(&two_replica_rule).ok()?;
        let second_holders =
            two_replica_arcs.all_holders().iter().skip(1).step_by(2).copied().collect();
        Some(Placement::new(
            placement.cluster(),
            self.build_key_map(),
            self.orient_arcs(two_replica_arcs.with_holders(second_holders, 1)),
        ))
    }
}
