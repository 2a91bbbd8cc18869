//! The parameters of a replay.

use super::{CacheSize, Router, choose_key_template};
use crate::hashing::cluster::{Capacity, Cluster, Edit};
use crate::lab::keys::file::SizeSource;
use crate::lab::keys::{KeyFormat, KeySource, Popularity};
use crate::lab::study::{DEFAULT_KEYS, Thresholds};
use crate::util::error::{Result, bail};
use crate::util::limits;

/// Sends requests through each router to nodes with LRU caches of each size.
///
/// ```
/// use ringlab::study::{CacheSize, Context, Replay, Study};
///
/// let cluster = ringlab::Cluster::of_names(["a", "b", "c", "d"])?;
/// let routers = vec!["ring".parse()?, "round-robin".parse()?];
/// let mut replay = Replay::new(routers, cluster, vec![CacheSize::Objects(1000)]);
/// replay.requests = Some(50_000);
/// let rows = replay.run(Context::default())?.rows;
/// assert!(rows[0].hit_ratio > rows[1].hit_ratio);
/// # Ok::<(), ringlab::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Replay {
    /// The routers to compare. All get the same requests.
    pub routers: Vec<Router>,
    /// The cluster before the change.
    pub cluster: Cluster,
    /// The sizes to compare, each for a node of mean capacity. All must have the same unit.
    pub cache_sizes: Vec<CacheSize>,
    /// Requests are independent draws from generated keys, or from keys with weights. Other keys
    /// are replayed in order.
    pub keys: KeySource,
    /// The number of counted draws. If `None`, 5M. Must be `None` if `keys` are replayed in order.
    pub requests: Option<u64>,
    /// The number of uncounted requests that come first. If `None`, draws continue until the hit
    /// ratio is steady, and keys that are replayed in order have no warm-up.
    pub warmup: Option<u64>,
    /// The number of clients, each with one request in flight. If `None`, 10 per live node.
    pub concurrency: Option<u64>,
    /// The duration of a cache miss, as a multiple of the duration of a hit.
    pub miss_cost: f64,
    /// The size of every object, in bytes. It overrides the sizes in a log.
    pub object_size: Option<u64>,
    /// The CSV column or metadump field with each object's size in bytes.
    pub size_column: Option<String>,
    /// Overrides of the nodes' capacities.
    pub capacities: Vec<Capacity>,
    /// The edits of the change, applied in order.
    pub edits: Vec<Edit>,
    /// The router after the change. Options for the same scheme change only those options.
    pub to_router: Option<Router>,
    /// The number of counted requests before the change. If `None`, half of the counted requests.
    pub at: Option<u64>,
    /// `max_peak` and `min_hit_ratio` apply to every row. After a change, `min_hit_ratio` also
    /// applies to the window with the lowest hit ratio.
    pub thresholds: Thresholds,
}

impl Replay {
    pub(crate) const DEFAULT_REQUESTS: u64 = 5_000_000;
    pub(crate) const DEFAULT_POPULARITY: Popularity = Popularity::Zipf(0.9);

    /// Creates a replay of draws from 1M keys of Zipf exponent 0.9, without a change.
    pub fn new(routers: Vec<Router>, cluster: Cluster, cache_sizes: Vec<CacheSize>) -> Self {
        let template = choose_key_template(&routers);
        Self {
            routers,
            cluster,
            cache_sizes,
            keys: KeySource::Generated {
                count: DEFAULT_KEYS,
                template,
                popularity: Self::DEFAULT_POPULARITY,
            },
            requests: None,
            warmup: None,
            concurrency: None,
            miss_cost: 1.0,
            object_size: None,
            size_column: None,
            capacities: Vec::new(),
            edits: Vec::new(),
            to_router: None,
            at: None,
            thresholds: Thresholds::default(),
        }
    }

    pub(super) fn has_change(&self) -> bool {
        !self.edits.is_empty() || self.to_router.is_some()
    }

    pub(super) fn get_concurrency(&self) -> u64 {
        self.concurrency.unwrap_or(10 * self.cluster.live().count() as u64)
    }

    /// Returns whether requests are independent draws, and not the keys in order.
    pub(super) fn draws_requests(&self) -> bool {
        match &self.keys {
            KeySource::Exact | KeySource::Generated { .. } => true,
            KeySource::Files(files) => {
                files.format == Some(KeyFormat::Counts) || files.weight_column.is_some()
            }
            KeySource::Listed(keys) => keys.iter().any(|&(_, weight)| weight != 1.0),
        }
    }

    pub(super) fn get_key_format(&self) -> Option<KeyFormat> {
        let KeySource::Files(files) = &self.keys else { return None };
        files.format
    }

    pub(super) fn get_size_source(&self) -> SizeSource<'_> {
        let is_log = self.get_key_format().is_some_and(KeyFormat::is_log);
        match &self.size_column {
            Some(column) => SizeSource::Column(column),
            None if is_log && self.object_size.is_none() => {
                SizeSource::Log { is_required: self.cache_sizes[0].is_in_bytes() }
            }
            None => SizeSource::Ignored,
        }
    }

    fn reads_sizes(&self) -> bool {
        self.get_size_source() != SizeSource::Ignored
    }

    /// Returns whether the caches count bytes. Objects of equal size are counted as objects.
    pub(super) fn counts_bytes(&self) -> bool {
        self.cache_sizes[0].is_in_bytes() && self.reads_sizes()
    }

    /// Validates the settings that do not depend on the contents of the key files.
    pub(super) fn validate(&self) -> Result<()> {
        if self.routers.is_empty() || self.cache_sizes.is_empty() {
            bail!("`routers` and `cache_sizes` must each have at least one element");
        }
        if !(0.001..=1e6).contains(&self.miss_cost) {
            bail!("--miss-cost must be from 0.001 to 1,000,000, got {}", self.miss_cost);
        }
        let counts = [
            ("--concurrency", self.concurrency),
            ("--requests", self.requests),
            ("--at", self.at),
            ("--object-size", self.object_size),
        ];
        if let Some((flag, _)) = counts.iter().find(|(_, count)| *count == Some(0)) {
            bail!("{flag} must be at least 1, got 0");
        }
        limits::CONCURRENCY.check(self.get_concurrency() as f64)?;
        limits::REQUESTS.check(self.requests.max(self.warmup).unwrap_or(0) as f64)?;
        if self.at.is_some() && !self.has_change() {
            bail!("--at needs a change; give an edit such as --add NAME, or --to-scheme");
        }
        self.validate_keys()?;
        self.validate_sizes()
    }

    fn validate_keys(&self) -> Result<()> {
        match &self.keys {
            KeySource::Exact => bail!("`exact` has no keys to request; give --keys a count"),
            KeySource::Generated { count, .. } => limits::REPLAY_KEYS.check(*count as f64),
            KeySource::Files(files) if files.distinct => {
                bail!("--distinct removes the repeated requests that a cache serves; leave it out")
            }
            _ if self.draws_requests() => Ok(()),
            _ if self.requests.is_some() => bail!(
                "--requests is a number of draws, but keys without weights are replayed in order, to the end; \
                 leave it out, or draw from `sort | uniq -c` of the keys with --key-format counts"
            ),
            keys if self.has_change() && self.at.is_none() && !keys.is_rereadable() => bail!(
                "the length of standard input or a pipe is unknown, so a change needs --at N, \
                 the number of counted requests before it"
            ),
            _ => Ok(()),
        }
    }

    fn validate_sizes(&self) -> Result<()> {
        let has_columns =
            matches!(self.get_key_format(), Some(KeyFormat::Csv | KeyFormat::Metadump));
        if self.size_column.is_some() && !has_columns {
            bail!("--size-column needs --key-format csv or --key-format metadump");
        }
        if self.size_column.is_some() && self.object_size.is_some() {
            bail!("--size-column and --object-size both give the object sizes; give one");
        }
        let first_size = self.cache_sizes[0];
        for &size in &self.cache_sizes {
            if size.is_in_bytes() != first_size.is_in_bytes() {
                bail!(
                    "--cache-size has both objects and bytes, `{first_size}` and `{size}`; use one unit"
                );
            }
            if size.amount() == 0 {
                bail!("--cache-size must be at least 1, got 0");
            }
            match self.object_size {
                _ if !size.is_in_bytes() || self.reads_sizes() => {}
                None => bail!(
                    "--cache-size {size} is in bytes, but the objects have no sizes; give --object-size, \
                     --size-column or an access log, or a number of objects such as 50k"
                ),
                Some(object_size) if object_size > size.amount() => {
                    bail!("--cache-size {size} cannot hold one object of {object_size} bytes")
                }
                Some(_) => {}
            }
        }
        Ok(())
    }
}
