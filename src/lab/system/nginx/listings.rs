//! An upstream's `server` lines. A server may appear on several lines: the consistent ring counts
//! it once, and the other methods count every line.

use crate::hashing::cluster::{Listing, Node};
use crate::lab::system::weights::get_integer_weight;
use crate::util::error::{Result, unsupported};

/// Number of attempts on down servers after which every method falls back to round robin.
pub(super) const MAX_TRIES: usize = 21;

/// The list index of a server with `resolve`, which nginx appends after all other servers.
pub(super) const RESOLVED_SERVER_INDEX: usize = usize::MAX;
/// The list index of a node that is not in the config, as if its line were the last.
const ADDED_SERVER_INDEX: usize = RESOLVED_SERVER_INDEX - 1;

/// Returns a server's weight on the ring: the maximum over `lines`, since duplicate lines generate
/// the same point sequence.
pub(super) fn compute_ring_weight(lines: &[Listing]) -> f64 {
    lines.iter().map(|line| line.weight).max().unwrap_or(0).into()
}

/// Returns a server's weight under `hash` and `ip_hash`: the sum over the `lines` that are up, or
/// over all of them if all are down.
pub(super) fn compute_list_weight(lines: &[Listing]) -> f64 {
    let all_are_down = lines.iter().all(|line| line.down);
    lines.iter().filter(|line| all_are_down || !line.down).map(|line| f64::from(line.weight)).sum()
}

/// Returns the `server` lines of `node`, updated with `node.weight` and `node.down`.
pub(super) fn get_server_lines(node: &Node) -> Result<Vec<Listing>> {
    let lines = &node.native().listings[..];
    if lines.len() < 2 {
        let index = lines.first().map_or(ADDED_SERVER_INDEX, |line| line.place);
        return Ok(vec![Listing {
            place: index,
            weight: get_integer_weight(node, u32::MAX)?,
            down: node.down,
        }]);
    }
    if ![compute_ring_weight(lines), compute_list_weight(lines)].contains(&node.weight) {
        unsupported!(
            "`{}` has several lines, so change its weight in a copy of the file",
            node.name
        );
    }
    let was_down = lines.iter().all(|line| line.down);
    let update_state =
        |line: &Listing| Listing { down: node.down || line.down && !was_down, ..*line };
    Ok(lines.iter().map(update_state).collect())
}
