//! State and helpers shared by the config parsers.
//!
//! A config may contain passwords, so errors cite setting names and line numbers, and quote only
//! values that affect placement.

use std::fmt::Display;

use super::hashed::Hashed;
use super::key_steps::{KeyStep, StepRole};
use crate::hashing::cluster::Cluster;
use crate::hashing::cluster::validation::{PLACEHOLDER_ERROR, is_placeholder};
use crate::hashing::scheme::Spec;
use crate::lab::keys::NginxLogFormat;
use crate::util::error::{Error, Result, bail, invalid};
use crate::util::format::format_list;
use crate::util::parse::unknown_name_error;

/// The parser for one system's config format.
pub(crate) struct ConfigParser {
    /// The format's name, as passed to `--from`.
    pub name: &'static str,
    pub detect_format: fn(&str) -> bool,
    /// Returns the nodes, and stores all other results in the [`ParseContext`].
    pub parse: fn(&str, &mut ParseContext) -> Result<Cluster>,
}

/// A setting that can reroute a key at run time. Results assume new keys on an idle system, in the
/// state that the file describes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RunTimeSetting {
    /// Line number of the setting's first occurrence.
    pub line: usize,
    /// The setting's name in the system's config syntax.
    pub name: String,
}

/// A config parser's input options, and its outputs other than the `Cluster`.
#[derive(Default)]
pub(crate) struct ParseContext<'a> {
    /// The requested upstream, backend, pool, cluster or data centre.
    pub pool: Option<&'a str>,
    /// The scheme requested by the user.
    pub requested_scheme: Option<&'a Spec>,
    /// The scheme configured in the file.
    pub spec: Option<Spec>,
    pub notes: Vec<String>,
    pub hashed: Option<Hashed>,
    /// The steps that feed the hashed value. See [`Self::record_key_step`].
    pub key_steps: Vec<KeyStep>,
    pub run_time_settings: Vec<RunTimeSetting>,
    /// The name of the selected pool.
    pub selected_pool: Option<String>,
    /// Addresses that appear only in other pools.
    pub other_servers: Vec<String>,
    pub log_formats: Vec<NginxLogFormat>,
}

impl<'a> ParseContext<'a> {
    /// Selects the pool named by `--pool`. By default, selects the only pool, or the only one for
    /// which `uses_hashing` is true. `pool_kind` is the system's term for a pool.
    pub fn select_pool<'p, P>(
        &mut self,
        pool_kind: &str,
        pools: &'p [P],
        get_name: impl Fn(&'p P) -> &'p str,
        uses_hashing: impl Fn(&P) -> bool,
    ) -> Result<&'p P> {
        if pools.is_empty() {
            bail!("the file has no {pool_kind}");
        }
        let is_candidate = |pool: &&'p P| match self.pool {
            Some(requested_name) => get_name(pool) == requested_name,
            None => pools.len() == 1 || uses_hashing(pool),
        };
        let candidates: Vec<_> = pools.iter().filter(is_candidate).collect();
        self.selected_pool = candidates.first().map(|pool| get_name(pool).into());
        match (&candidates[..], self.pool) {
            ([only_pool], None) if pools.len() > 1 => {
                let name = get_name(only_pool);
                self.notes.push(format!(
                    "Using the {pool_kind} `{name}`, the only one that hashes keys."
                ));
                Ok(only_pool)
            }
            ([only_pool], _) => Ok(only_pool),
            ([], Some(pool)) => {
                Err(unknown_name_error(pool_kind, pool, pools.iter().map(get_name)))
            }
            (_, Some(pool)) => {
                bail!("more than one {pool_kind} is named `{pool}`; copy one to a separate file")
            }
            ([], None) => bail!(
                "no {pool_kind} hashes keys; to simulate one with a hashing scheme, pass --scheme, and \
                 --pool with one of: {}",
                format_list(pools.iter().map(get_name), 30)
            ),
            (_, None) => {
                bail!(
                    "choose one {pool_kind} with --pool: {}",
                    format_list(candidates.into_iter().map(get_name), 30)
                )
            }
        }
    }

    /// Returns the value of `option` in the requested scheme, if that scheme is `system`.
    pub fn get_requested_option(&self, system: &str, option: &str) -> Option<&'a str> {
        self.requested_scheme.filter(|spec| spec.name == system)?.option(option)
    }

    /// Returns whether `requested_scheme` names a scheme other than `system`, in which case only
    /// the config's nodes are needed.
    pub fn is_overridden(&self, system: &str) -> bool {
        self.requested_scheme.is_some_and(|spec| spec.name != system)
    }

    /// Stores `parsed_spec`, the scheme configured in the file. An error becomes a note if
    /// `is_overridden`, since `requested_scheme` replaces the file's scheme.
    pub fn set_spec(&mut self, parsed_spec: Result<Spec>, is_overridden: bool) -> Result<()> {
        match parsed_spec {
            Ok(spec) => self.spec = Some(spec),
            Err(_) if is_overridden => self.notes.push(
                "The config's own rule is left aside: these are its nodes under the chosen scheme."
                    .into(),
            ),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Records a step that feeds the hashed value and that the scheme does not apply, such as a
    /// variable's definition or a rewrite. Call it in the order in which the system runs the steps.
    ///
    /// Messages quote `name`, so it must not contain a secret. `definition` is never printed: `diff`
    /// and `plan` compare it, so it must omit line numbers, comments and formatting.
    pub fn record_key_step(&mut self, line: usize, name: &str, definition: impl Into<String>) {
        self.record_step(line, name, definition.into(), StepRole::Unapplied);
    }

    /// Like [`Self::record_key_step`], for a step with any `role`.
    pub fn record_step(&mut self, line: usize, name: &str, definition: String, role: StepRole) {
        self.key_steps.push(KeyStep { line, name: name.into(), definition, role });
    }

    /// Records the first occurrence of the run-time setting `name`.
    pub fn record_run_time_setting(&mut self, line: usize, name: &str) {
        if self.run_time_settings.iter().all(|setting| setting.name != name) {
            self.run_time_settings.push(RunTimeSetting { line, name: name.into() });
        }
    }
}

/// A fallback suggestion that applies to any unsupported setting.
pub(super) const OTHER_SCHEME_HINT: &str =
    "to study these servers under another rule, pass a scheme, such as --scheme ring";

/// Builds the error for an unsupported `setting` that affects placement.
pub(super) fn unsupported_setting_error(
    line: usize,
    setting: impl Display,
    suggestion: &str,
) -> Error {
    invalid!(
        "line {line}: `{setting}` changes placement in a way that ringlab does not model; {suggestion}"
    )
}

/// Builds the error for a `word` that is not in `keywords`. `word` could be a password, so it is
/// quoted only if it has keyword syntax or is within a small edit distance of a keyword.
pub(super) fn unknown_keyword_error(
    line: usize,
    kind: &str,
    word: &str,
    keywords: &[&[&str]],
) -> Error {
    if is_placeholder(word) {
        return invalid!("line {line}: {PLACEHOLDER_ERROR}");
    }
    let lowercase_word = word.to_lowercase();
    let keywords = keywords.iter().copied().flatten();
    let best_match = keywords.min_by_key(|keyword| strsim::osa_distance(&lowercase_word, keyword));
    if let Some(suggestion) = best_match
        && strsim::osa_distance(&lowercase_word, suggestion) <= (suggestion.len() / 4).max(1)
    {
        return invalid!("line {line}: unknown {kind} `{word}`; did you mean `{suggestion}`?");
    }
    let has_separator = word.contains(['-', '_']);
    let is_keyword_char = |character: char| {
        character.is_ascii_alphabetic() || has_separator && "-_.0123456789".contains(character)
    };
    let is_keyword = word.starts_with(char::is_lowercase) && word.chars().all(is_keyword_char);
    let quoted_word = if is_keyword { format!(" `{word}`") } else { String::new() };
    invalid!(
        "line {line}: unknown {kind}{quoted_word}, which might change placement; \
     correct it, or remove it if it does not"
    )
}
