//! The routers that a replay compares.

use std::str::FromStr;

use crate::catalog::{self, NamedScheme};
use crate::hashing::scheme::Spec;
use crate::hashing::template::Template;
use crate::lab::study::real_cluster::choose_default_template;
use crate::util::error::{Error, Result, bail};
use crate::util::parse::unknown_name_error;

/// Returns a template for generated keys that all `routers` can hash.
pub(crate) fn choose_key_template<'a>(routers: impl IntoIterator<Item = &'a Router>) -> Template {
    let schemes = routers.into_iter().filter_map(Router::as_scheme);
    choose_default_template(&schemes.map(|scheme| scheme.scheme.key_map()).collect::<Vec<_>>())
}

/// A method of selecting the node for a request.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Router {
    /// By the request's key, subject to the scheme's load bound if it has one.
    Scheme(NamedScheme),
    /// The live nodes in rotation, in proportion to their weights.
    RoundRobin,
    /// A random live node, in proportion to the weights.
    Random,
    /// The live node with the fewest requests in flight per unit of weight. Ties go to the least
    /// recently selected node.
    LeastConnections,
}

impl Router {
    const KEYLESS: [(&str, Self); 3] = [
        ("round-robin", Self::RoundRobin),
        ("random", Self::Random),
        ("least-connections", Self::LeastConnections),
    ];

    /// Builds the router that `spec` describes: a catalog scheme, `round-robin`, `random` or
    /// `least-connections`.
    pub fn from_spec(spec: Spec) -> Result<Self> {
        match Self::KEYLESS.into_iter().find(|(name, _)| *name == spec.name) {
            Some((name, _)) if spec.options().next().is_some() => {
                bail!("`{name}` has no options, got `{spec}`")
            }
            Some((_, router)) => Ok(router),
            None if catalog::entry(spec.catalog_name()).is_ok() => {
                NamedScheme::from_spec(spec).map(Self::Scheme)
            }
            None => {
                let names = Self::KEYLESS.map(|(name, _)| name).into_iter();
                let names = names.chain(catalog::entries().map(|entry| entry.name));
                Err(unknown_name_error("scheme", &spec.name, names))
            }
        }
    }

    /// Returns the name and options that identify the router in results.
    pub fn to_spec(&self) -> Spec {
        match self {
            Self::Scheme(scheme) => scheme.spec.clone(),
            Self::RoundRobin => Spec::named(Self::KEYLESS[0].0),
            Self::Random => Spec::named(Self::KEYLESS[1].0),
            Self::LeastConnections => Spec::named(Self::KEYLESS[2].0),
        }
    }

    /// Returns the scheme, or `None` if the router ignores keys.
    pub fn as_scheme(&self) -> Option<&NamedScheme> {
        if let Self::Scheme(scheme) = self { Some(scheme) } else { None }
    }
}

impl FromStr for Router {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::from_spec(text.parse()?)
    }
}
