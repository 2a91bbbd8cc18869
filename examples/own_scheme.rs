//! Runs a sweep and `balance` on a custom ring with a custom hash, and compares it with the
//! built-in ring. `cargo bench -- own-scheme` benchmarks the same scheme.

use ringlab::keys::{KeyMap, KeySource};
use ringlab::study::{Balance, Context, Measure, Study, Sweep};
use ringlab::words::{percent, times};
use ringlab::{Cluster, Hash, NamedScheme, Node, Placement, Result, Scheme};

/// Divides the ring into 128 equal sectors, and gives each node one point in every sector.
struct SectorScheme {
    hash: Hash,
}

const SECTOR_COUNT: u64 = 128;
const SECTOR_WIDTH: u64 = (1 << 32) / SECTOR_COUNT;

impl Scheme for SectorScheme {
    fn key_map(&self) -> KeyMap {
        KeyMap::new(self.hash.clone())
    }

    fn place(&self, cluster: &Cluster) -> Result<Placement> {
        Placement::ring(cluster, self.key_map(), |node: &Node| {
            let mut points = Vec::new();
            for sector in 0..SECTOR_COUNT {
                let offset = self.hash.of(format!("{}/{sector}", node.name).as_bytes());
                points.push(sector * SECTOR_WIDTH + offset % SECTOR_WIDTH);
            }
            points
        })
    }
}

/// Returns the scheme, with the name that identifies it in results.
pub fn build_sector_scheme() -> NamedScheme {
    let hash = Hash::new("seeded-xxh3", 32, |key| xxhash_rust::xxh3::xxh3_64_with_seed(key, 7));
    NamedScheme::new("sectors", SectorScheme { hash })
}

fn main() -> Result<()> {
    // A ring has exact shares, so neither study needs keys.
    let schemes = vec![build_sector_scheme(), "ring:vnodes=128".parse()?];
    let sweep = Sweep { trials: Some(50), ..Sweep::new(schemes, vec![3, 100], KeySource::Exact) };
    for row in sweep.run(Context::default())?.rows {
        let peak_to_mean = times(row.measures[Measure::PeakToMean].mean);
        let moved_fraction = percent(row.measures[Measure::MovedFraction].mean);
        let scheme = &row.case.scheme.spec;
        println!(
            "{scheme} on {} nodes: peak {peak_to_mean}; one more node moves {moved_fraction}",
            row.case.nodes
        );
    }

    let cluster = Cluster::of_names(["cache-a", "cache-b", "cache-c"])?;
    let balance = Balance::new(build_sector_scheme(), cluster).run(Context::default())?;
    for node in &balance.cluster.nodes {
        println!("{} has {} of the load", node.node, percent(node.share));
    }
    Ok(())
}
