//! A ring defined by the `tokens` column of a node table. A key maps to the first token at or after
//! its position.

use std::sync::Arc;

use super::hooks::SystemHooks;
use crate::hashing::cluster::{Cluster, Node, NodeMatching};
use crate::hashing::hash::low_bits_mask;
use crate::hashing::key_map::KeyMap;
use crate::hashing::placement::Placement;
use crate::hashing::placement::points::{PointSource, Points};
use crate::hashing::scheme::down::DOWN;
use crate::hashing::scheme::ring::{DIRECTION, RingScheme};
use crate::hashing::scheme::ring_rule::RingRule;
use crate::hashing::scheme::{
    Capabilities, CostEstimate, DependsOn, Entry, HASH, MinimalDisruption, OptionSpec, REPLICAS,
    Scheme,
};
use crate::lab::input::token_column::{DEFAULT_TOKEN_BITS, TOKENS_SCHEME};
use crate::util::error::{Result, bail, unsupported};

const BITS: OptionSpec =
    OptionSpec::new("bits", DEFAULT_TOKEN_BITS, "tokens and positions are below 2^bits");

pub(crate) const ENTRY: Entry = Entry {
    name: TOKENS_SCHEME,
    summary: "any ring, given by the `tokens` column of a node table",
    option_specs: &[HASH, BITS, DIRECTION, REPLICAS, DOWN],
    capabilities: Capabilities {
        supports_weights: false,
        has_exact_shares: true,
        minimal_disruption: MinimalDisruption::Always,
    },
    build: |options| {
        let ring = RingScheme::from_layout_options(options)?;
        let (hash, bits) = (ring.key_map().hash().clone(), ring.bits);
        if hash.bits() < bits {
            bail!(
                "`{hash}` has {} bits, too few for `bits={bits}`, so keys would reach only the lowest tokens; choose a wider `hash`",
                hash.bits()
            );
        }
        Ok(Arc::new(TokenRing {
            ring,
            is_hash_explicit: options.get_explicit(HASH.name).is_some(),
        }))
    },
};

pub(crate) const HOOKS: SystemHooks = SystemHooks {
    scheme_names: &[TOKENS_SCHEME],
    tuning_error: Some(
        "weights do not change stated tokens; compare a table of new tokens with `diff OLD NEW`",
    ),
    ..SystemHooks::DEFAULT
};

struct TokenRing {
    ring: RingScheme,
    is_hash_explicit: bool,
}

fn iter_tokens(node: &Node) -> impl Iterator<Item = u64> {
    node.native().tokens.iter().map(|&token| token as u64)
}

/// Fails if the only change from `before` to `after` is to weights, which would remap nothing.
fn check_not_only_reweighted(before: &Cluster, after: &Cluster) -> Result<()> {
    let matching = NodeMatching::match_by_name(before, after);
    let mut reweighted_node = None;
    for (node, old_index) in after.iter().zip(matching.new_to_old()) {
        let Some(old_node) = old_index.map(|index| &before[index as usize]) else { return Ok(()) };
        if node.native().tokens != old_node.native().tokens || node.is_live() != old_node.is_live()
        {
            return Ok(());
        }
        reweighted_node = reweighted_node.or((node.weight != old_node.weight).then_some(node));
    }
    match reweighted_node {
        Some(node) if before.len() == after.len() => unsupported!(
            "a new weight does not change the tokens of `{}`; give the new tokens in a second file",
            node.name
        ),
        _ => Ok(()),
    }
}

impl Scheme for TokenRing {
    fn key_map(&self) -> KeyMap {
        self.ring.key_map()
    }

    fn place(&self, cluster: &Cluster) -> Result<Placement> {
        let bits = self.ring.bits;
        let mut sources = Vec::new();
        for (index, node) in cluster.live() {
            if !node.states_tokens() {
                unsupported!(
                    "`{}` has no tokens, and they cannot be derived; give a node table with a `tokens` column, and a change to the tokens as a second file",
                    node.name
                );
            }
            if let Some(token) = iter_tokens(node).find(|&token| token > low_bits_mask(bits)) {
                bail!("the token {token} of `{}` is out of range for `bits={bits}`", node.name);
            }
            sources.push(PointSource::new(index, &node.name, node.native().tokens.len() as f64));
        }
        let get_positions = |node: u32| {
            iter_tokens(&cluster[node as usize]).map(|token| self.ring.orient_position(token))
        };
        self.ring.build_placement(cluster, Points::from_positions(sources, bits, get_positions)?)
    }

    fn place_after(&self, before: &Placement, after: &Cluster) -> Result<Placement> {
        let placement = self.place(after)?;
        check_not_only_reweighted(before.cluster(), after)?;
        Ok(placement)
    }

    fn estimate_cost(&self, cluster: &Cluster) -> Result<CostEstimate> {
        let token_count: usize = cluster.iter().map(|node| node.native().tokens.len()).sum();
        let replica_count = cluster.len().min(self.ring.replica_count() as usize);
        Ok(CostEstimate { entry_count: (token_count * replica_count) as f64, nanos_per_key: 0.0 })
    }

    fn depends_on(&self) -> DependsOn {
        DependsOn::Names
    }

    fn caveats(&self, _before: Option<&Cluster>, _cluster: &Cluster) -> Vec<String> {
        let caveat = "Exact shares hold for any hash. To place keys as your ring does, set `hash`.";
        (!self.is_hash_explicit).then(|| caveat.into()).into_iter().collect()
    }

    fn successors(&self, placement: &Placement) -> Option<Placement> {
        self.ring.successors(placement)
    }
}
