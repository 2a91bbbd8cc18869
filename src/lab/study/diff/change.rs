//! The parameters of a change to a real cluster.

use crate::catalog::NamedScheme;
use crate::hashing::cluster::{Capacity, Cluster, Edit};
use crate::lab::keys::KeySource;
use crate::lab::study::Thresholds;

/// Measures the load that a change remaps. The change is any combination of a new cluster, edits
/// and a new scheme.
#[derive(Clone, Debug)]
pub struct Diff {
    /// The scheme before the change.
    pub scheme: NamedScheme,
    /// The cluster before the change.
    pub cluster: Cluster,
    /// The scheme after the change, if it differs.
    pub to_scheme: Option<NamedScheme>,
    /// The cluster after the change, to which `edits` are applied. If `None`, `cluster`.
    pub after: Option<Cluster>,
    /// Edits, applied in order.
    pub edits: Vec<Edit>,
    /// The `(old, new)` names of each node that is only renamed.
    #[doc(alias = "renames")]
    pub same: Vec<(String, String)>,
    /// Whether data follows a node name to its new address. If false, data stays on its machine.
    pub by_name: bool,
    /// Overrides of the nodes' capacities, before and after the change.
    pub capacities: Vec<Capacity>,
    /// The thresholds that the change must meet.
    pub thresholds: Thresholds,
    /// Whether `after` may have no node in common with `cluster`. If false, that is an error.
    pub all_new: bool,
    /// The key source. If `None`, exact shares where supported, and otherwise generated keys.
    pub keys: Option<KeySource>,
}

impl Diff {
    /// Creates a study of `edits` to `cluster`, with the default keys.
    pub fn new(scheme: NamedScheme, cluster: Cluster, edits: Vec<Edit>) -> Self {
        Self {
            scheme,
            cluster,
            to_scheme: None,
            after: None,
            edits,
            same: Vec::new(),
            by_name: false,
            capacities: Vec::new(),
            thresholds: Thresholds::default(),
            all_new: false,
            keys: None,
        }
    }

    pub(super) fn get_target_scheme(&self) -> &NamedScheme {
        self.to_scheme.as_ref().unwrap_or(&self.scheme)
    }
}
