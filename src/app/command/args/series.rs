//! Arguments for generated nodes.

use crate::hashing::template::Template;
use crate::lab::node_series::NodeSeries;
use crate::util::parse::parse_non_negative;

#[derive(Clone, Debug, clap::Args, serde::Serialize)]
pub struct SeriesArgs {
    /// Template of node names, with the fields {ip}, {i}, {trial}, {uuid} and {hex}
    #[arg(long, value_name = "TEMPLATE", default_value_t = NodeSeries::default().names)]
    names: Template,
    /// Node weights, repeated as needed: 1,2 gives 1,2,1,2,..
    #[arg(long, value_name = "W,..", value_delimiter = ',', value_parser = parse_non_negative)]
    weights: Vec<f64>,
    /// Assign the nodes round-robin to N zones, for replica placement
    #[arg(long, value_name = "N")]
    zones: Option<u32>,
}

impl SeriesArgs {
    /// Returns whether `--names` is `template`, and the other flags are unset.
    pub fn has_only_names(&self, template: &str) -> bool {
        self.names.to_string() == template && self.weights.is_empty() && self.zones.is_none()
    }

    pub fn to_node_series(&self) -> NodeSeries {
        NodeSeries { names: self.names.clone(), weights: self.weights.clone(), zones: self.zones }
    }
}
