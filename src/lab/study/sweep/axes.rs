//! The parameters of a sweep.

use super::stopping::MIN_TRIALS;
use crate::catalog::NamedScheme;
use crate::hashing::hash::TrialSeed;
use crate::lab::change::{Amount, Change};
use crate::lab::keys::KeySource;
use crate::lab::node_series::NodeSeries;
use crate::util::error::{Result, bail, ignore_unsupported};
use crate::util::format::number;
use crate::util::limits;

/// A study that compares schemes over the Cartesian product of its axes.
///
/// ```
/// use ringlab::keys::KeySource;
/// use ringlab::study::{Context, Measure, Study, Sweep};
///
/// let sweep = Sweep::new(vec!["modulo".parse()?], vec![10], KeySource::Exact);
/// let moved = sweep.run(Context::default())?.rows[0].measures[Measure::MovedFraction].mean;
/// assert!((moved - 10.0 / 11.0).abs() < 1e-12);
/// # Ok::<(), ringlab::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Sweep {
    /// The schemes to compare. Their specifications must be unique.
    pub schemes: Vec<NamedScheme>,
    /// The cluster sizes, as node counts.
    pub sizes: Vec<usize>,
    /// The membership changes to apply to each cluster.
    pub changes: Vec<Change>,
    /// The key sources.
    pub keys: Vec<KeySource>,
    /// The trial count per combination. If `None`, trials run until the means reach `precision`.
    pub trials: Option<u64>,
    /// The target half-width of the 95% confidence interval, relative to the value.
    pub precision: f64,
    /// Whether all trials use identical keys. If `false`, a scheme that ignores node names gets
    /// newly generated keys in each trial.
    pub same_keys: bool,
    /// The generator of node names, weights and zones.
    pub series: NodeSeries,
}

impl Sweep {
    /// The default value of `precision`.
    pub const DEFAULT_PRECISION: f64 = 0.05;

    /// Creates a sweep whose only change adds one node.
    pub fn new(schemes: Vec<NamedScheme>, sizes: Vec<usize>, keys: KeySource) -> Self {
        let changes = vec![Change::Add(Amount::Nodes(1))];
        Self {
            schemes,
            sizes,
            changes,
            keys: vec![keys],
            trials: None,
            precision: Self::DEFAULT_PRECISION,
            same_keys: false,
            series: NodeSeries::default(),
        }
    }

    /// Returns an error if a parameter is invalid or exceeds a limit. Runs no simulation.
    pub(crate) fn validate(&self) -> Result<()> {
        let axes = [
            ("schemes", self.schemes.len()),
            ("sizes", self.sizes.len()),
            ("changes", self.changes.len()),
            ("keys", self.keys.len()),
            ("trials", self.trials.unwrap_or(MIN_TRIALS) as usize),
        ];
        if let Some((name, _)) = axes.iter().find(|&&(_, length)| length == 0) {
            bail!("sweep axis `{name}` is empty");
        }
        limits::ROWS.check(axes.iter().map(|&(_, length)| length as f64).product())?;
        if !(self.precision > 0.0 && self.precision <= 1.0) {
            bail!("`precision` must be above 0 and at most 1, such as 5%, got {}", self.precision);
        }
        for (index, scheme) in self.schemes.iter().enumerate() {
            if self.schemes[..index]
                .iter()
                .any(|previous_scheme| previous_scheme.spec == scheme.spec)
            {
                bail!("two schemes are named `{}`; scheme names must be unique", scheme.spec);
            }
        }
        self.check_largest_cluster()
    }

    /// Checks the largest cluster in `sizes`, before and after each change, against the node limit
    /// and `limits::ENTRIES`.
    fn check_largest_cluster(&self) -> Result<()> {
        let max_node_count = self.sizes.iter().copied().max().unwrap_or(1);
        let initial_cluster =
            self.series.build_cluster(max_node_count as u64, TrialSeed::default())?;
        let mut clusters = vec![initial_cluster.clone()];
        for change in &self.changes {
            clusters.extend(
                ignore_unsupported(change.apply(&initial_cluster, &self.series, 0)).map_err(
                    |error| {
                        error.at(format_args!(
                            "{} nodes with the change `{change}`",
                            number(max_node_count as f64)
                        ))
                    },
                )?,
            );
        }
        for scheme in &self.schemes {
            for cluster in &clusters {
                let limit_check = scheme
                    .scheme
                    .estimate_cost(cluster)
                    .and_then(|cost| limits::ENTRIES.check(cost.entry_count));
                ignore_unsupported(limit_check).map_err(|error| error.at(&scheme.spec))?;
            }
        }
        Ok(())
    }
}
