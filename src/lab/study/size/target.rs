//! The parameters of a search for the minimum vnode count.

use std::sync::Arc;

use crate::catalog::{self, NamedScheme};
use crate::hashing::scheme::{Scheme, Spec};
use crate::lab::keys::KeySource;
use crate::lab::node_series::NodeSeries;
use crate::util::error::{Result, bail};
use crate::util::limits;

/// A study of the minimum vnode count that keeps the peak-to-mean load at or below `peak`.
#[derive(Clone)]
pub struct Size {
    /// The number of nodes.
    pub nodes: u64,
    /// The maximum allowed peak-to-mean load.
    pub peak: f64,
    /// The fraction of rings whose peak-to-mean load must be at most `peak`.
    pub confidence: f64,
    /// The generator of node names, weights and zones.
    pub series: NodeSeries,
    /// The key source.
    pub keys: KeySource,
    pub(super) spec: Spec,
    /// The name of the scheme option that sets the vnode count.
    pub(super) option: &'static str,
    /// Builds the scheme for a given vnode count.
    pub(super) scheme_factory: Arc<dyn Fn(f64) -> Result<Arc<dyn Scheme>> + Send + Sync>,
}

impl Size {
    /// Creates a study with `confidence` 0.95, on exact shares. `spec` must name a scheme with the
    /// option `vnodes` or `tokens`, and must leave it unset.
    pub fn new(spec: Spec, node_count: u64, peak: f64) -> Result<Self> {
        let entry = catalog::entry(spec.catalog_name())?;
        let Some(option) =
            ["vnodes", "tokens"].into_iter().find(|option| entry.find_option(option).is_some())
        else {
            bail!(
                "scheme `{}` has no option for its virtual node count; use ring, bounded, groupcache or cassandra",
                spec.name
            );
        };
        if spec.option(option).is_some() {
            bail!("option `{option}` is the output of `size`; remove it from scheme `{spec}`");
        }
        let base_spec = spec.clone();
        let scheme_factory = move |vnodes| {
            Ok(NamedScheme::from_spec(base_spec.clone().with(option, vnodes))?.scheme)
        };
        Ok(Self { spec, option, ..Self::of_own("", scheme_factory, node_count, peak) })
    }

    /// Like [`Size::new`], for a custom scheme. `scheme_factory` builds the scheme for a given
    /// vnode count, and may reject fractional counts.
    #[doc(alias = "from_scheme_factory")]
    pub fn of_own(
        name: &str,
        scheme_factory: impl Fn(f64) -> Result<Arc<dyn Scheme>> + Send + Sync + 'static,
        node_count: u64,
        peak: f64,
    ) -> Self {
        Self {
            nodes: node_count,
            peak,
            confidence: 0.95,
            series: NodeSeries::default(),
            keys: KeySource::Exact,
            spec: Spec::named(name),
            option: "vnodes",
            scheme_factory: Arc::new(scheme_factory),
        }
    }

    /// Returns an error if `nodes`, `peak`, `confidence` or the name template is invalid.
    pub(crate) fn validate(&self) -> Result<()> {
        limits::NODES.check(self.nodes as f64)?;
        if !(self.peak > 1.0 && self.peak.is_finite()) {
            bail!(
                "`peak` must be finite and above 1, got {}; 1.10 allows 10% above the fair share",
                self.peak
            );
        }
        if !(0.01..=0.9999).contains(&self.confidence) {
            bail!(
                "`confidence` must be from 0.01 to 0.9999, got {}; no vnode count balances every ring",
                self.confidence
            );
        }
        let names = &self.series.names;
        if !names.varies_by_trial() {
            bail!(
                "name template `{names}` gives the same ring in every trial; add {{trial}} or {{ip}} to it"
            );
        }
        Ok(())
    }
}

impl std::fmt::Debug for Size {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "Size of {} for a peak of {} on {} nodes", self.spec, self.peak, self.nodes)
    }
}
