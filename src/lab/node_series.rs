//! Generation of synthetic nodes for simulations.

use std::ops::Range;
use std::sync::Arc;

use crate::hashing::cluster::{Cluster, Node};
use crate::hashing::hash::mix::{Purpose, TrialSeed};
use crate::hashing::template::{Field, Template, TemplateRenderer};
use crate::util::byte_strings::BLOCK;
use crate::util::error::{ErrorContext, Result, bail};
use crate::util::limits;
use crate::util::parse::parse_non_negative;

/// An unbounded sequence of nodes for each trial. Added nodes continue the sequence.
#[derive(Clone, Debug)]
pub struct NodeSeries {
    /// Template for node names, using `{ip}`, `{i}`, `{trial}`, `{uuid}` and `{hex}`.
    pub names: Template,
    /// Node weights, assigned cyclically. If empty, every weight is 1.
    pub weights: Vec<f64>,
    /// The number of zones, to which nodes are assigned round-robin.
    pub zones: Option<u32>,
}

impl Default for NodeSeries {
    fn default() -> Self {
        Self { names: Template::from_literal("{ip}:11211"), weights: Vec::new(), zones: None }
    }
}

impl NodeSeries {
    /// Builds a cluster from the first `node_count` nodes of the sequence for `trial_seed`.
    pub(crate) fn build_cluster(&self, node_count: u64, trial_seed: TrialSeed) -> Result<Cluster> {
        limits::NODES.check(node_count as f64)?;
        Cluster::from_unique_nodes(
            self.generate_nodes(0..node_count, trial_seed)?,
            Some(trial_seed),
        )
    }

    pub(super) fn generate_nodes(
        &self,
        indices: Range<u64>,
        trial_seed: TrialSeed,
    ) -> Result<Vec<Node>> {
        self.names.check_disallowed_fields(&[Field::Node, Field::Le64], "node names")?;
        self.names.check_capacity(indices.end, "node names", 0)?;
        for weight in &self.weights {
            parse_non_negative(&weight.to_string()).at("weights")?;
        }
        if self.zones == Some(0) {
            bail!("`zones` must be at least 1, got 0");
        }
        let weights = if self.weights.is_empty() { &[1.0][..] } else { &self.weights };
        let mut renderer = TemplateRenderer::new(&self.names, trial_seed, Purpose::Names);
        let mut nodes = Vec::with_capacity((indices.end - indices.start) as usize);
        for block_start in indices.clone().step_by(BLOCK) {
            let names = renderer
                .render_range(b"", block_start..indices.end.min(block_start + BLOCK as u64));
            nodes.extend((block_start..).zip(names.iter()).map(|(index, name)| Node {
                weight: weights[index as usize % weights.len()],
                zone:
                    self.zones.map(|zone_count| {
                        Arc::from(format!("zone-{}", index % u64::from(zone_count)))
                    }),
                ..Node::new(str::from_utf8(name).expect("only `{le64}` renders invalid UTF-8"))
            }));
        }
        Ok(nodes)
    }
}
