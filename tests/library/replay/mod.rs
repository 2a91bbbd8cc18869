//! `replay`, against a naive simulator, against theory, and against recordings of real proxies.

mod command;
mod naive;
mod theory;

use ringlab::keys::{KeySource, Popularity};
use ringlab::study::{CacheSize, Context, Replay, ReplayRow, Study};

use crate::support::build_cluster;

fn create_replay(routers: &[&str], node_count: usize, cache_sizes: &[u64]) -> Replay {
    Replay::new(
        routers.iter().map(|router| router.parse().unwrap()).collect(),
        build_cluster(node_count),
        cache_sizes.iter().copied().map(CacheSize::Objects).collect(),
    )
}

/// Returns the keys `user:0`, `user:1` and so on, with Zipf weights.
fn create_zipf_keys(count: u64, exponent: f64) -> KeySource {
    let template = "user:{i}".parse().unwrap();
    KeySource::Generated { count, template, popularity: Popularity::Zipf(exponent) }
}

fn run_replay(replay: &Replay, seed: u64) -> Vec<ReplayRow> {
    replay.run(Context { seed, ..Context::default() }).unwrap().rows
}
