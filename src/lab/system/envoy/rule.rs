//! Envoy's RING_HASH and MAGLEV balancers, within one priority and without locality weights.

use std::ops::RangeInclusive;
use std::sync::{Arc, LazyLock};

use xxhash_rust::xxh64::xxh64;

use super::health::{HealthPolicy, OVERPROVISIONING, PANIC, STANDBY};
use crate::hashing::cluster::{Cluster, Node};
use crate::hashing::hash::Hash;
use crate::hashing::key_map::KeyMap;
use crate::hashing::key_part::KeyPart;
use crate::hashing::placement::points::{PointSource, Points};
use crate::hashing::placement::{Arcs, Placement, Shape};
use crate::hashing::scheme::ring_rule::{RingRule, hash_labels};
use crate::hashing::scheme::{
    Capabilities, CostEstimate, DependsOn, Entry, MinimalDisruption, OptionSpec, Scheme,
    SchemeOptions, maglev,
};
use crate::hashing::template::Template;
use crate::util::error::{Result, bail};

const CAPABILITIES: Capabilities = Capabilities {
    supports_weights: true,
    has_exact_shares: true,
    minimal_disruption: MinimalDisruption::Never,
};
pub(super) const MAX_POINTS: u32 = 8_388_608;
pub(super) const MAX_SLOTS: u32 = 5_000_011;

const KEY_OPTION: OptionSpec = OptionSpec::new(
    "key",
    "text",
    "text; redis or redis-tag for redis_proxy; or combined, which has exact shares only",
);

pub(super) const BALANCE_FACTOR: OptionSpec = OptionSpec::new(
    "balance-factor",
    "",
    "hash_balance_factor, in percent: at least 100; only `replay` applies it",
);
pub(super) const BALANCE_FACTOR_RANGE: RangeInclusive<u32> = 100..=u32::MAX;

pub(crate) const RING: Entry = Entry {
    name: "envoy-ring",
    summary: "Envoy's RING_HASH; every host's points depend on all hosts",
    option_specs: &[
        OptionSpec::new("min-size", "1024", "minimum_ring_size"),
        OptionSpec::new("max-size", "8388608", "maximum_ring_size"),
        OptionSpec::new(
            "point-hash",
            "xxh64",
            "hash_function: xxh64, or murmur2 for MURMUR_HASH_2",
        ),
        KEY_OPTION,
        PANIC,
        OVERPROVISIONING,
        STANDBY,
        BALANCE_FACTOR,
    ],
    capabilities: CAPABILITIES,
    build: build_ring,
};

pub(crate) const MAGLEV: Entry = Entry {
    name: "envoy-maglev",
    summary: "Envoy's MAGLEV",
    option_specs: &[
        OptionSpec::new("size", "65537", "table_size, a prime"),
        KEY_OPTION,
        PANIC,
        OVERPROVISIONING,
        STANDBY,
        BALANCE_FACTOR,
    ],
    capabilities: CAPABILITIES,
    build: |options| {
        check_balance_factor(options)?;
        Ok(Arc::new(EnvoyMaglev {
            size: maglev::parse_prime_size(options, MAX_SLOTS)?,
            key_map: build_key_map(options)?,
            health: HealthPolicy::from_options(options)?,
        }))
    },
};

/// The 64-bit MurmurHash2, with the seed of GNU's `std::hash`.
static MURMUR2: LazyLock<Hash> =
    LazyLock::new(|| Hash::new("murmur2_64", 64, |key| murmur2::murmur64a(key, 0xc70f_6907)));

fn check_balance_factor(options: &SchemeOptions) -> Result<()> {
    let parse_factor = |name: &str| options.parse_in_range(name, BALANCE_FACTOR_RANGE);
    options.parse_if_explicit(BALANCE_FACTOR.name, parse_factor).map(drop)
}

fn build_key_map(options: &SchemeOptions) -> Result<KeyMap> {
    let text_key_map = KeyMap::new(Hash::from_built_in_name("xxh64"));
    let redis_key_map = KeyMap::new(MURMUR2.clone());
    let choices = [
        ("text", text_key_map.clone()),
        ("redis", redis_key_map.clone()),
        ("redis-tag", redis_key_map.with_part(KeyPart::Tag(*b"{}"))),
        ("combined", text_key_map.with_part(KeyPart::Unknown)),
    ];
    options.parse_choice(KEY_OPTION.name, &choices)
}

/// Returns the string that Envoy hashes for `node`.
pub(super) fn get_label(node: &Node) -> &Arc<str> {
    node.native().label.as_ref().unwrap_or(&node.name)
}

struct RingHash {
    min_size: u32,
    max_size: u32,
    label: Template,
    point_hash: Hash,
    key_map: KeyMap,
    health: HealthPolicy,
}

fn build_ring(options: &SchemeOptions) -> Result<Arc<dyn Scheme>> {
    check_balance_factor(options)?;
    let hashes = [("xxh64", Hash::from_built_in_name("xxh64")), ("murmur2", MURMUR2.clone())];
    let ring = RingHash {
        min_size: options.parse_in_range("min-size", 1..=MAX_POINTS)?,
        max_size: options.parse_in_range("max-size", 1..=MAX_POINTS)?,
        label: Template::from_literal("{node}_{i}"),
        point_hash: options.parse_choice("point-hash", &hashes)?,
        key_map: build_key_map(options)?,
        health: HealthPolicy::from_options(options)?,
    };
    if ring.min_size > ring.max_size {
        bail!("`min-size` ({}) must not exceed `max-size` ({})", ring.min_size, ring.max_size);
    }
    Ok(Arc::new(ring))
}

impl RingRule for RingHash {
    fn build_key_map(&self) -> KeyMap {
        self.key_map.clone()
    }

    fn point_bits(&self) -> u32 {
        64
    }

    fn collect_sources(&self, cluster: &Cluster) -> Result<Vec<PointSource>> {
        let hosts = self.health.apply_panic_mode(cluster)?;
        let total_weight: f64 = hosts.live().map(|(_, node)| node.weight).sum();
        let min_weight_fraction =
            hosts.live().map(|(_, node)| node.weight / total_weight).fold(1.0, f64::min);
        let scale = ((min_weight_fraction * f64::from(self.min_size)).ceil() / min_weight_fraction)
            .min(self.max_size.into());
        // Envoy's point counts depend on the rounding errors accumulated in `target_point_count`.
        let mut target_point_count = 0.0_f64;
        let mut sources = Vec::new();
        for (index, node) in hosts.live() {
            let point_count = target_point_count.ceil();
            target_point_count += scale * (node.weight / total_weight);
            sources.push(PointSource::new(
                index,
                get_label(node),
                target_point_count.ceil() - point_count,
            ));
        }
        Ok(sources)
    }

    fn write_positions(&self, cluster: &Cluster, sources: &[PointSource], positions: &mut [u64]) {
        hash_labels(&self.label, cluster, sources, 1, positions, |labels, output| {
            self.point_hash.of_each(labels, 64, output)
        });
    }

    fn build_placement(&self, cluster: &Cluster, points: Points) -> Result<Placement> {
        let hosts = self.health.mark_serving_hosts(cluster)?;
        Ok(Placement::new(
            &hosts,
            self.build_key_map(),
            Shape::Arcs(Arcs::from_successor_points(points)),
        ))
    }

    fn find_caveat(&self, _: Option<&Cluster>, cluster: &Cluster) -> Option<String> {
        self.health.describe_panic_mode(cluster)
    }
}

struct EnvoyMaglev {
    size: u32,
    key_map: KeyMap,
    health: HealthPolicy,
}

impl Scheme for EnvoyMaglev {
    fn key_map(&self) -> KeyMap {
        self.key_map.clone()
    }

    fn place(&self, cluster: &Cluster) -> Result<Placement> {
        let hosts = self.health.apply_panic_mode(cluster)?;
        let hash_label = |label: &[u8]| [0, 1].map(|seed| xxh64(label, seed));
        let table = maglev::populate_table(self.size, &hosts, |node| get_label(node), hash_label);
        Ok(Placement::new(
            &self.health.mark_serving_hosts(cluster)?,
            self.key_map(),
            Shape::Table(table),
        ))
    }

    fn estimate_cost(&self, _: &Cluster) -> Result<CostEstimate> {
        Ok(CostEstimate { entry_count: self.size.into(), nanos_per_key: 0.2 })
    }

    fn depends_on(&self) -> DependsOn {
        DependsOn::Names
    }

    fn caveats(&self, _: Option<&Cluster>, cluster: &Cluster) -> Vec<String> {
        self.health.describe_panic_mode(cluster).into_iter().collect()
    }
}
