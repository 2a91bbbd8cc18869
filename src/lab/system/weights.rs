//! Weight validation for systems that accept only integer weights.

use crate::hashing::cluster::Node;
use crate::util::error::{Result, unsupported};

/// Returns `node.weight` as an integer. Fails if it is fractional or greater than `max_weight`.
pub(super) fn get_integer_weight(node: &Node, max_weight: u32) -> Result<u32> {
    if node.weight.fract() != 0.0 || node.weight > max_weight.into() {
        unsupported!(
            "weights must be integers up to {max_weight}, and `{}` has {}",
            node.name,
            node.weight
        );
    }
    Ok(node.weight as u32)
}
