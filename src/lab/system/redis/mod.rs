//! Redis Cluster: slot assignment and the `CLUSTER NODES` parser.

mod nodes;
mod rebalance;
mod rule;

pub(crate) use nodes::READER;
pub(crate) use rule::ENTRY;

use super::hooks::SystemHooks;

pub(crate) const HOOKS: SystemHooks = SystemHooks {
    scheme_names: &["redis"],
    format_server_line: |node, weight| format!("--cluster-weight ID-OF-{}={weight}", node.name),
    // The `entry` option names the node on which `CLUSTER NODES` was run.
    source_options: &["entry"],
    rejects_unplaced_keys: true,
    ..SystemHooks::DEFAULT
};
