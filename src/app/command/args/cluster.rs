//! Arguments that select a cluster file and its scheme, and threshold parsers.

use std::path::{Path, PathBuf};

use super::keys::KeyArgs;
use crate::catalog::NamedScheme;
use crate::hashing::scheme::Spec;
use crate::lab::cluster_file::{ClusterFile, ReadOptions};
use crate::lab::input::file;
use crate::lab::study::Caveat;
use crate::lab::system::{KeyDerivation, RunTimeSetting, find_hooks};
use crate::util::error::{ErrorContext, Result, bail};
use crate::util::parse::parse_ratio;

#[derive(Clone, Debug, clap::Args, serde::Serialize)]
pub struct ClusterArgs {
    /// A node list, a node table, or a config such as nginx.conf; `-` is standard input
    pub cluster: PathBuf,
    /// The scheme and its options, such as ring:vnodes=100 [default: the config's scheme, else ring]
    #[arg(long)]
    pub scheme: Option<Spec>,
    /// The format of the cluster file: list, table, nginx, haproxy, twemproxy, envoy, redis or cassandra
    #[arg(long, value_name = "KIND")]
    from: Option<String>,
    /// The upstream, backend, pool, cluster or data centre, if the file has several
    #[arg(long, value_name = "NAME")]
    pub pool: Option<String>,
}

impl ClusterArgs {
    /// Returns an error if `--scheme` has an unknown name or invalid options.
    pub fn validate_scheme(&self) -> Result<()> {
        self.scheme.iter().try_for_each(|spec| NamedScheme::from_spec(spec.clone()).map(drop))
    }

    /// Calls [`KeyArgs::resolve_if_set`] with the cluster file and `second_path` as the other inputs.
    pub fn resolve_keys(&self, second_path: Option<&PathBuf>, keys: &mut KeyArgs) -> Result<()> {
        keys.resolve_if_set(&Vec::from_iter([&self.cluster].into_iter().chain(second_path)))
    }

    /// Returns the paths of the cluster file, of `second_path` and of the key files.
    pub fn list_paths_mut<'a>(
        &'a mut self,
        second_path: Option<&'a mut PathBuf>,
        keys: &'a mut KeyArgs,
    ) -> Vec<&'a mut PathBuf> {
        [&mut self.cluster].into_iter().chain(second_path).chain(&mut keys.key_file).collect()
    }

    pub fn read_cluster(&self) -> Result<ClusterFile> {
        Ok(self.read_file(&self.cluster, None)?.0)
    }

    /// Like [`Self::read_cluster`], but also returns the file's text.
    pub fn read_cluster_and_text(&self) -> Result<(ClusterFile, String)> {
        let text = file::read_text(&self.cluster)?;
        Ok((self.parse_file(&text, &self.cluster, None)?.0, text))
    }

    /// Reads the cluster and, if `after` is set, the cluster after a change. `after_pool` overrides
    /// `--pool` for `after`. Returns an error if their `KeyDerivation` values differ, unless
    /// `assume_same_keys` is set.
    pub fn read_before_and_after(
        &self,
        after: Option<&Path>,
        after_pool: Option<&str>,
        assume_same_keys: bool,
    ) -> Result<(ClusterFile, Option<ClusterFile>)> {
        let (before_file, before_derivation) = self.read_file(&self.cluster, None)?;
        let Some(path) = after else { return Ok((before_file, None)) };
        let (mut after_file, after_derivation) = self.read_file(path, after_pool)?;
        if let Err(error) = before_derivation.check_same_keys(&after_derivation) {
            if !assume_same_keys {
                bail!(
                    "{error}; run `balance` on each file, or pass --assume-same-keys if every \
                     request keeps its key"
                );
            }
            after_file.notes.push(format!("--assume-same-keys overrides this: {error}."));
        }
        Ok((before_file, Some(after_file)))
    }

    /// Reads `path` with these options. `pool`, if set, overrides `--pool`.
    fn read_file(&self, path: &Path, pool: Option<&str>) -> Result<(ClusterFile, KeyDerivation)> {
        self.parse_file(&file::read_text(path)?, path, pool)
    }

    fn parse_file(
        &self,
        text: &str,
        path: &Path,
        pool: Option<&str>,
    ) -> Result<(ClusterFile, KeyDerivation)> {
        let options = ReadOptions {
            from: self.from.as_deref(),
            pool: pool.or(self.pool.as_deref()),
            scheme: self.scheme.as_ref(),
        };
        ClusterFile::parse_with_derivation(text, options).at(file::format_path(path))
    }

    /// Builds the scheme for a load study. Returns an error if `spec` omits the option that its
    /// system lists in `required_for_load`.
    pub fn build_load_scheme(spec: Spec) -> Result<NamedScheme> {
        if let Some((option, message)) = find_hooks(&spec.name).required_for_load
            && spec.option(option).is_none()
        {
            bail!("{message}");
        }
        NamedScheme::from_spec(spec)
    }

    pub fn build_scheme(&self, file: &ClusterFile) -> Result<NamedScheme> {
        NamedScheme::from_spec(file.spec_with(self.scheme.as_ref()))
    }
}

/// Returns a caveat that lists the run-time settings in `files`, or `None` if there are none.
pub fn build_run_time_caveat(files: &[&ClusterFile]) -> Option<Caveat> {
    let mut settings: Vec<RunTimeSetting> = Vec::new();
    for setting in files.iter().flat_map(|file| &file.run_time) {
        if settings.iter().all(|existing| existing.name != setting.name) {
            settings.push(setting.clone());
        }
    }
    (!settings.is_empty()).then_some(Caveat::RunTime(settings))
}

pub fn parse_max_peak(text: &str) -> Result<f64> {
    let peak = parse_ratio(text)?;
    if peak < 1.0 {
        bail!(
            "--max-peak is a multiple of the fair share and must be at least 1, got {peak}; 1.2 allows 20% above it"
        );
    }
    Ok(peak)
}
