//! Catalog metadata and option parsing for schemes.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::sync::Arc;

use super::down::apply_down_option;
use super::interface::Scheme;
use super::spec::Spec;
use crate::hashing::hash::Hash;
use crate::hashing::placement::ReplicaRule;
use crate::util::error::{BoxedError, ErrorContext, Result, bail};
use crate::util::parse::{parse_choice, unknown_name_error};

/// A scheme's catalog entry.
#[derive(Debug)]
pub struct Entry {
    /// The scheme name.
    pub name: &'static str,
    /// A one-line description.
    pub summary: &'static str,
    /// The options that the scheme accepts.
    pub(crate) option_specs: &'static [OptionSpec],
    /// The scheme's capabilities with default options.
    #[doc(hidden)]
    pub capabilities: Capabilities,
    pub(crate) build: fn(&SchemeOptions) -> Result<Arc<dyn Scheme>>,
}

/// The definition of one scheme option.
#[derive(Clone, Copy, Debug)]
pub(crate) struct OptionSpec {
    /// The option name.
    pub name: &'static str,
    /// The default value, or `""` if the default is computed at build time, as for Maglev's `size`.
    pub default: &'static str,
    /// The help text.
    #[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "only `list` reads it"))]
    pub help: &'static str,
}

/// A scheme's declared capabilities, which the property tests verify.
#[derive(Clone, Copy, Debug)]
pub struct Capabilities {
    /// Whether the scheme accepts nodes with unequal `weight`.
    pub supports_weights: bool,
    /// Whether each node's share of the hash space can be computed exactly, without sampling keys.
    pub has_exact_shares: bool,
    /// The changes for which no key is remapped between unchanged nodes.
    pub minimal_disruption: MinimalDisruption,
}

/// The changes for which a scheme guarantees minimal disruption.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MinimalDisruption {
    /// Adding or removing any node.
    Always,
    /// Adding or removing only the last node of the node list.
    LastNodeOnly,
    /// Minimal disruption is not guaranteed for any change.
    Never,
}

pub(crate) const HASH: OptionSpec = OptionSpec::new("hash", "xxh3", "the hash of keys");
pub(crate) const REPLICAS: OptionSpec = OptionSpec::new(
    "replicas",
    "1",
    "replicas of each key; a zone repeats only after all are used",
);

impl OptionSpec {
    pub(crate) const fn new(name: &'static str, default: &'static str, help: &'static str) -> Self {
        Self { name, default, help }
    }
}

impl Entry {
    /// Returns the definition of the option `name`, or `None` if there is no such option.
    pub(crate) fn find_option(&self, name: &str) -> Option<&OptionSpec> {
        self.option_specs.iter().find(|option| option.name == name)
    }

    /// Returns the names of the scheme's options.
    pub fn options(&self) -> impl Iterator<Item = &'static str> {
        self.option_specs.iter().map(|option| option.name)
    }

    /// Builds the scheme with the options in `spec`.
    pub fn build(&self, spec: &Spec) -> Result<Arc<dyn Scheme>> {
        self.build_with_hash(spec, None)
    }

    /// Like [`Self::build`], but `custom_hash`, if set, overrides the `hash` option.
    pub(crate) fn build_with_hash(
        &self,
        spec: &Spec,
        custom_hash: Option<&Hash>,
    ) -> Result<Arc<dyn Scheme>> {
        if let Some((option, _)) = spec.options().find(|pair| self.find_option(pair.0).is_none()) {
            return Err(unknown_name_error("option", option, self.options()).at(self.name));
        }
        let options = &SchemeOptions { entry: self, spec, custom_hash };
        (self.build)(options).and_then(|scheme| apply_down_option(scheme, options)).at(self.name)
    }
}

/// A scheme's option values: explicit values from `spec`, with fallback to `entry`'s defaults.
pub(crate) struct SchemeOptions<'a> {
    entry: &'a Entry,
    spec: &'a Spec,
    custom_hash: Option<&'a Hash>,
}

impl SchemeOptions<'_> {
    pub fn get_explicit(&self, name: &str) -> Option<&str> {
        self.spec.option(name)
    }

    /// Returns the key hash function.
    pub fn parse_hash(&self) -> Result<Hash> {
        self.custom_hash.cloned().map_or_else(|| self.get(HASH.name), Ok)
    }

    fn get_text(&self, name: &str) -> &str {
        self.get_explicit(name)
            .or(self.entry.find_option(name).map(|option_spec| option_spec.default))
            .unwrap_or_default()
    }

    pub fn get<T: FromStr<Err: Into<BoxedError>>>(&self, name: &str) -> Result<T> {
        self.get_text(name).parse().at(format_args!("option `{name}`"))
    }

    /// Parses the option `name` with `parse` if it is set explicitly. For options with a computed
    /// default.
    pub fn parse_if_explicit<T>(
        &self,
        name: &str,
        parse: impl FnOnce(&str) -> Result<T>,
    ) -> Result<Option<T>> {
        self.get_explicit(name).map(|_| parse(name)).transpose()
    }

    pub fn parse_in_range<T: FromStr + PartialOrd + Display>(
        &self,
        name: &str,
        range: RangeInclusive<T>,
    ) -> Result<T> {
        let text = self.get_text(name);
        if let Some(value) = text.trim().parse().ok().filter(|value| range.contains(value)) {
            return Ok(value);
        }
        let expected_type = if "0.5".parse::<T>().is_ok() { "a number" } else { "an integer" };
        let (min, max) = range.into_inner();
        bail!("`{name}` must be {expected_type} from {min} to {max}, got `{text}`")
    }

    pub fn parse_choice<T: Clone>(&self, name: &str, choices: &[(&str, T)]) -> Result<T> {
        parse_choice(name, self.get_text(name), choices)
    }

    pub fn parse_bool(&self, name: &str) -> Result<bool> {
        self.parse_choice(name, &[("true", true), ("false", false)])
    }

    pub fn parse_replica_count(&self) -> Result<u32> {
        self.parse_if_explicit(REPLICAS.name, |name| {
            self.parse_in_range(name, 1..=ReplicaRule::MAX_REPLICAS)
        })
        .map(|count| count.unwrap_or(1))
    }
}
