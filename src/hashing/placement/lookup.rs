//! The mapping from a position to its nodes.

use std::any::Any;

use super::scores::Scores;

/// Sentinel holder for a key that the system does not route by its hash.
#[doc(alias = "NO_NODE")]
pub const NOBODY: u32 = u32::MAX;

/// A stateless mapping from each position to its nodes.
pub trait Lookup: Any + Send + Sync {
    /// Writes [`copies`](Self::copies) consecutive node indices to `holders` for each of
    /// `positions`.
    fn holders(&self, positions: &[u64], holders: &mut [u32]);

    /// Returns the index of the primary node for `position`.
    fn primary(&self, position: u64) -> u32 {
        let mut single_holder = [NOBODY];
        let holders = if self.copies() == 1 {
            &mut single_holder[..]
        } else {
            &mut vec![NOBODY; self.copies()]
        };
        self.holders(&[position], holders);
        holders[0]
    }

    /// Returns the number of replicas of each key.
    #[doc(alias = "replica_count")]
    fn copies(&self) -> usize {
        1
    }

    /// Returns the memory that lookups require, in bytes.
    fn bytes(&self) -> usize;

    /// Returns the additional memory used by lookup indexes, in bytes.
    fn index_bytes(&self) -> usize {
        0
    }

    #[doc(hidden)]
    fn scores(&self) -> Option<&dyn Scores> {
        None
    }
}
