//! Tests the balance of rings whose points a hash function generates. Point labels differ in only
//! one or two characters, which is the worst case for weak hash functions.

use std::sync::{Arc, Mutex};

use xxhash_rust::xxh3::xxh3_64;

use crate::hashing::cluster::Cluster;
use crate::hashing::hash::Hash;
use crate::hashing::hash::mix::{Purpose, TrialSeed};
use crate::hashing::scheme::Scheme;
use crate::hashing::scheme::ring::RingScheme;
use crate::hashing::template::Template;
use crate::lab::engine::Job;
use crate::lab::keys::Keys;
use crate::lab::metrics::probability::compute_cv_tail;
use crate::lab::metrics::{Loads, compute_rms, theory};
use crate::lab::node_series::NodeSeries;
use crate::util::error::Result;

pub(super) const NODE_COUNT: usize = 100;
pub(super) const VNODES_PER_NODE: f64 = 160.0;
const RING_COUNT: u64 = 12;
const NAME_TEMPLATES: [&str; 2] = ["{ip}:11211", "cache{trial}-{i}"];

pub(super) struct PointTest {
    /// The maximum exact `load_cv` over `NAME_TEMPLATES` and the ring widths (32 and 64 bits).
    pub cv: f64,
    pub expected_cv: f64,
    pub p: f64,
    /// The maximum fraction of points that collide with another point.
    pub collision_fraction: f64,
}

/// Builds `RING_COUNT` clusters whose node names follow `name_template`.
fn build_clusters(name_template: &'static str, seed: u64) -> Result<Vec<Cluster>> {
    let first_trial = TrialSeed { seed, trial: 0 }.derive_seed(Purpose::Sample) % 100_000;
    let series =
        NodeSeries { names: Template::from_literal(name_template), ..NodeSeries::default() };
    (first_trial..first_trial + RING_COUNT)
        .map(|trial| series.build_cluster(NODE_COUNT as u64, TrialSeed { seed, trial }))
        .collect()
}

/// Returns every input that [`test_ring_points`] hashes, by building its rings with a hash
/// function that records its inputs.
pub(super) fn list_labels(seed: u64) -> Result<Vec<Vec<u8>>> {
    const LOCK_ERROR: &str = "no thread panics while it holds `labels`";
    let labels = Arc::new(Mutex::new(Vec::new()));
    let shared_labels = labels.clone();
    let recording_hash = Hash::new("recorder", 64, move |label| {
        shared_labels.lock().expect(LOCK_ERROR).push(label.to_vec());
        xxh3_64(label)
    });
    let ring = RingScheme::new(recording_hash, VNODES_PER_NODE);
    for name_template in NAME_TEMPLATES {
        for cluster in build_clusters(name_template, seed)? {
            ring.place(&cluster)?;
        }
    }
    Ok(std::mem::take(&mut *labels.lock().expect(LOCK_ERROR)))
}

pub(super) fn test_ring_points(hash: &Hash, seed: u64) -> Result<PointTest> {
    let ring_widths: &[u32] = if hash.bits() > 32 { &[32, 64] } else { &[32] };
    let mut cv = 0.0_f64;
    let mut collision_fraction = 0.0_f64;
    for &bits in ring_widths {
        let ring = RingScheme::new(hash.clone(), VNODES_PER_NODE).with_bits(bits);
        for name_template in NAME_TEMPLATES {
            let mut cvs = Vec::new();
            for cluster in build_clusters(name_template, seed)? {
                let placement = ring.place(&cluster)?;
                let counts = Job::new(placement.clone()).count(&Keys::Exact)?;
                cvs.push(
                    Loads::new(&placement, &counts, &Keys::Exact).compute_rms_deviation(|_| 1.0),
                );
                if let Some(points) = placement.points() {
                    let shadowed_count = (0..points.len())
                        .filter(|&point_index| points.is_shadowed(point_index))
                        .count();
                    collision_fraction =
                        collision_fraction.max(shadowed_count as f64 / points.len() as f64);
                }
            }
            cv = cv.max(compute_rms(&cvs));
        }
    }
    let expected_cv = theory::compute_ring_cv(NODE_COUNT, NODE_COUNT as f64 * VNODES_PER_NODE);
    Ok(PointTest {
        cv,
        expected_cv,
        p: compute_cv_tail(cv, expected_cv, (RING_COUNT as usize * (NODE_COUNT - 1)) as f64),
        collision_fraction,
    })
}
