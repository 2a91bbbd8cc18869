//! System-specific behavior that studies need, other than key placement.

use super::load_bound::{LoadBound, build_textbook_bound};
use crate::hashing::cluster::Node;
use crate::hashing::placement::Placement;
use crate::hashing::scheme::Spec;
use crate::lab::keys::LogField;
use crate::util::error::Result;

/// A scheme option and its value.
pub(crate) type OptionValue = (&'static str, &'static str);

/// The hooks of one system. Studies get them from `find_hooks` instead of matching scheme names.
pub(crate) struct SystemHooks {
    /// Names of the catalog entries that the hooks apply to.
    pub scheme_names: &'static [&'static str],
    /// Lists the non-default option values that the real system may use although `spec` does not
    /// specify them. Thresholds are checked under each value.
    pub list_scenarios: fn(spec: &Spec) -> Vec<OptionValue>,
    /// Formats the config line of a live `node` with a new `weight`. The line has only the settings
    /// that affect placement.
    pub format_server_line: fn(node: &Node, weight: f64) -> String,
    /// The alternative configurations to test when an access log does not match the config.
    pub log_candidates: LogCandidates,
    /// Whether the system's access log records the pool name of each request.
    pub logs_pool_name: bool,
    /// `(option name, error message)` for an option that load studies require to be set explicitly,
    /// because its default may not match the real system.
    pub required_for_load: Option<(&'static str, &'static str)>,
    /// Options that identify the source of an input file, and may differ within one rollout.
    pub source_options: &'static [&'static str],
    /// The error message for weight tuning, or `None` if the system supports tuning.
    pub tuning_error: Option<&'static str>,
    /// Builds the limit on each node's requests in flight, or returns `None` if `spec` sets none.
    pub build_load_bound: fn(spec: &Spec, placement: &Placement) -> Result<Option<LoadBound>>,
    /// The name of the run-time setting that `build_load_bound` models.
    pub load_bound_setting: Option<&'static str>,
    /// Whether a request for a key without a holder fails, instead of going to any live node.
    pub rejects_unplaced_keys: bool,
}

/// Candidate configurations to match against an access log.
pub(crate) struct LogCandidates {
    /// Sets of options that select a hashing method. The empty set is the configured method.
    pub methods: &'static [&'static [OptionValue]],
    /// Log fields that may have been hashed, each with the options that it requires.
    pub keys: &'static [(LogField, &'static [OptionValue])],
}

impl SystemHooks {
    /// The hooks of a scheme with no system-specific behavior.
    pub const DEFAULT: Self = Self {
        scheme_names: &[],
        list_scenarios: |_| Vec::new(),
        format_server_line: format_node_list_line,
        log_candidates: LogCandidates {
            methods: &[&[]],
            keys: &[(LogField::Target, &[]), (LogField::Path, &[]), (LogField::Client, &[])],
        },
        logs_pool_name: false,
        required_for_load: None,
        source_options: &[],
        tuning_error: None,
        build_load_bound: build_textbook_bound,
        load_bound_setting: None,
        rejects_unplaced_keys: false,
    };
}

fn format_node_list_line(node: &Node, weight: f64) -> String {
    match &node.zone {
        Some(zone) => format!("{} {weight} {zone}", node.name),
        None => format!("{} {weight}", node.name),
    }
}
