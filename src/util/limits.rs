//! Input size limits, which are checked before the simulation starts.

use crate::util::error::{Error, ErrorKind, Result};
use crate::util::format::number;

/// An upper bound on one input size.
#[derive(Clone, Copy, Debug)]
pub struct SizeLimit {
    /// The maximum allowed size, inclusive.
    pub max: u64,
    unit: &'static str,
    hint: &'static str,
}

/// Maximum number of nodes in a cluster.
pub const NODES: SizeLimit = SizeLimit { max: 1_000_000, unit: "nodes", hint: "use fewer nodes" };
/// Maximum size of a plan: step count times node count.
pub const PLAN: SizeLimit =
    SizeLimit { max: 200_000_000, unit: "steps times nodes in a plan", hint: "use a larger batch" };
/// Maximum number of keys that are tracked individually, and so are all held in memory.
pub const TRACKED_KEYS: SizeLimit =
    SizeLimit { max: 50_000_000, unit: "keys in a plan or a tuning", hint: "use a sample of them" };
/// Maximum number of stale entries: keys that remain cached on a machine after being remapped.
pub const STALE_KEYS: SizeLimit = SizeLimit {
    max: 100_000_000,
    unit: "stale keys that a plan leaves on machines",
    hint: "use fewer keys, or a larger batch",
};
/// Maximum number of points or table entries in one placement.
pub const ENTRIES: SizeLimit = SizeLimit {
    max: 250_000_000,
    unit: "points or table entries in one placement",
    hint: "use fewer nodes, virtual nodes or replicas, or smaller weights",
};
/// Maximum number of generated keys.
pub const KEYS: SizeLimit =
    SizeLimit { max: 1_000_000_000_000, unit: "generated keys", hint: "use fewer, or `exact`" };
/// Maximum number of rows in a sweep.
pub const ROWS: SizeLimit = SizeLimit {
    max: 10_000_000,
    unit: "rows in a sweep",
    hint: "use fewer trials or shorter axes",
};
/// Maximum number of distinct keys in a replay.
pub const REPLAY_KEYS: SizeLimit = SizeLimit {
    max: 100_000_000,
    unit: "distinct keys in a replay",
    hint: "use a sample of the keys, and scale the caches down with it",
};
/// Maximum number of counted requests, and of warm-up requests, that a replay draws.
pub const REQUESTS: SizeLimit =
    SizeLimit { max: 100_000_000_000, unit: "requests in a replay", hint: "use fewer" };
/// Maximum number of requests in flight.
pub const CONCURRENCY: SizeLimit =
    SizeLimit { max: 10_000_000, unit: "requests in flight", hint: "lower --concurrency" };
/// Maximum number of caches in a replay.
pub const CACHES: SizeLimit = SizeLimit {
    max: 5_000_000,
    unit: "caches (nodes times schemes times sizes)",
    hint: "use fewer nodes, schemes or sizes",
};
/// Maximum number of objects in all caches of a replay, at up to about 100 bytes each.
pub const CACHED_OBJECTS: SizeLimit = SizeLimit {
    max: 100_000_000,
    unit: "cached objects over all nodes, schemes and sizes",
    hint: "run fewer schemes or sizes at once, or scale the keys and the caches down together",
};
/// Maximum number of stored routes in a replay, at 4 bytes each.
pub const ROUTE_ENTRIES: SizeLimit = SizeLimit {
    max: 1_000_000_000,
    unit: "routes (keys times replicas times schemes)",
    hint: "use fewer keys or schemes",
};
/// Maximum length of a key or a line, in bytes.
pub const LINE: SizeLimit =
    SizeLimit { max: 1 << 20, unit: "bytes (1 MiB) in a key or a line", hint: "shorten it" };

/// Maximum size of a cluster file in bytes, after decompression and YAML alias expansion.
pub const CLUSTER_FILE: SizeLimit = SizeLimit {
    max: 256 << 20,
    unit: "bytes (256 MiB) in a file, after decompression and YAML aliases",
    hint: "reduce the file to the selected pool",
};

impl SizeLimit {
    /// Fails if `size > self.max`. `size` is an `f64` so that callers' products cannot overflow.
    pub fn check(&self, size: f64) -> Result<()> {
        if size > self.max as f64 {
            let size = number(size);
            let max = number(self.max as f64);
            let message = format!("{size} exceeds the limit of {max} {}; {}", self.unit, self.hint);
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        Ok(())
    }
}
