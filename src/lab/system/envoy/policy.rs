//! A cluster's load balancing policy: `lb_policy` and its config, or a typed
//! `load_balancing_policy`.

use super::fields::{self, check_fields};
use super::health::PANIC;
use super::rule::{BALANCE_FACTOR, BALANCE_FACTOR_RANGE, MAGLEV, MAX_POINTS, MAX_SLOTS, RING};
use crate::hashing::cluster::validation::check_no_placeholder;
use crate::hashing::scheme::Spec;
use crate::lab::input::yaml::{Yaml, are_keys_equal};
use crate::lab::system::parse_context::{
    OTHER_SCHEME_HINT, ParseContext, unknown_keyword_error, unsupported_setting_error,
};
use crate::util::error::{ErrorContext, Result, bail};

const POLICY_NAMES: &[&str] = &[
    "ring_hash",
    "maglev",
    "round_robin",
    "least_request",
    "random",
    "cluster_provided",
    "original_dst_lb",
    "load_balancing_policy_config",
];

pub(super) struct LbPolicy<'a> {
    line: usize,
    name: &'a str,
    settings: Option<Yaml<'a>>,
    common_config: Option<Yaml<'a>>,
    is_typed: bool,
}

impl<'a> LbPolicy<'a> {
    pub fn from_cluster(cluster: Yaml<'a>) -> Self {
        let common_config = cluster.get("common_lb_config");
        let typed_config = cluster.get("load_balancing_policy").and_then(|policies| {
            policies
                .get_list("policies")
                .first()?
                .get_path(&["typed_extension_config", "typed_config"])
        });
        if let Some(typed_config) = typed_config {
            let name = typed_config.get_str("@type").rsplit('.').next().unwrap_or_default();
            return Self {
                line: typed_config.line,
                name,
                settings: Some(typed_config),
                common_config,
                is_typed: true,
            };
        }
        let lb_policy = cluster.get("lb_policy");
        let name = lb_policy.map_or("ROUND_ROBIN", Yaml::unwrap_scalar);
        let settings = cluster.get(&format!("{name}_lb_config"));
        Self {
            line: lb_policy.unwrap_or(cluster).line,
            name,
            settings,
            common_config,
            is_typed: false,
        }
    }

    /// Returns the name of the equivalent scheme, or `None` if the policy is not hash-based.
    pub fn get_scheme_name(&self) -> Option<&'static str> {
        let schemes = [("ring_hash", RING.name), ("maglev", MAGLEV.name)];
        schemes
            .into_iter()
            .find(|(policy, _)| are_keys_equal(policy, self.name))
            .map(|(_, scheme)| scheme)
    }

    /// Returns the consistent hashing settings common to both balancers. In a typed policy, even an
    /// empty `consistent_hashing_lb_config` overrides its sibling fields.
    fn get_hashing_config(&self) -> Option<Yaml<'a>> {
        let parent_config = if self.is_typed { self.settings? } else { self.common_config? };
        parent_config.get("consistent_hashing_lb_config").or(self.is_typed.then_some(parent_config))
    }

    pub fn uses_hostnames(&self) -> Result<bool> {
        self.get_hashing_config()
            .map_or(Ok(false), |config| config.get_bool("use_hostname_for_hashing"))
    }

    pub fn build_spec(&self, context: &mut ParseContext) -> Result<Spec> {
        check_no_placeholder(self.name).at_line(self.line)?;
        let mut spec = if self.get_scheme_name() == Some(RING.name) {
            self.build_ring_spec()?
        } else if self.get_scheme_name() == Some(MAGLEV.name) {
            self.build_maglev_spec()?
        } else if self.is_typed
            || POLICY_NAMES.iter().any(|policy_name| are_keys_equal(policy_name, self.name))
        {
            bail!(
                "line {}: the policy is {}, and ringlab models RING_HASH and MAGLEV; {OTHER_SCHEME_HINT}",
                self.line,
                self.name
            );
        } else {
            return Err(unknown_keyword_error(self.line, "lb_policy", self.name, &[POLICY_NAMES]));
        };
        if let Some(common_config) = self.common_config {
            check_fields(common_config, fields::COMMON_LB_CONFIG)?;
        }
        for parent_config in [self.common_config, self.settings].into_iter().flatten() {
            if let Some(locality_config) = parent_config.get("locality_weighted_lb_config") {
                let suggestion = "study each locality on its own";
                return Err(unsupported_setting_error(
                    locality_config.line,
                    "locality_weighted_lb_config",
                    suggestion,
                ));
            }
            if let Some(hashing_config) = parent_config.get("consistent_hashing_lb_config") {
                check_fields(hashing_config, fields::CONSISTENT_HASHING)?;
            }
        }
        const FACTOR_FIELD: &str = "hash_balance_factor";
        if let Some(config) = self.get_hashing_config()
            && let Some(field) = config.get(FACTOR_FIELD)
            && let Some(percent) = config.get_u32(FACTOR_FIELD, BALANCE_FACTOR_RANGE)?
        {
            context.record_run_time_setting(field.line, FACTOR_FIELD);
            spec = spec.with(BALANCE_FACTOR.name, percent);
        }
        self.add_panic_threshold(spec)
    }

    /// Adds the cluster's `healthy_panic_threshold` to `spec`.
    pub fn add_panic_threshold(&self, spec: Spec) -> Result<Spec> {
        let Some(threshold) = self
            .common_config
            .and_then(|common_config| common_config.get("healthy_panic_threshold"))
        else {
            return Ok(spec);
        };
        // Protobuf serialization omits a value of 0.
        let text = Some(threshold.unwrap_scalar()).filter(|text| !text.is_empty()).unwrap_or("0");
        if threshold.as_str().is_none() {
            check_fields(threshold, &["value"])?;
        }
        match text.parse::<f64>() {
            Ok(percent) if (0.0..=100.0).contains(&percent) => Ok(spec.with(PANIC.name, percent)),
            _ => bail!("line {}: healthy_panic_threshold must be from 0 to 100", threshold.line),
        }
    }

    fn build_ring_spec(&self) -> Result<Spec> {
        let mut spec = Spec::named(RING.name);
        let Some(settings) = self.settings else { return Ok(spec) };
        check_fields(settings, if self.is_typed { fields::TYPED_RING } else { fields::RING })?;
        for (key, option) in [("minimum_ring_size", "min-size"), ("maximum_ring_size", "max-size")]
        {
            if let Some(size) = settings.get_u32(key, 1..=MAX_POINTS)? {
                spec = spec.with(option, size);
            }
        }
        if let Some(function) = settings.get("hash_function") {
            const HASH_FUNCTIONS: &[&str] = &["xx_hash", "default_hash", "murmur_hash_2"];
            match &*function.unwrap_scalar().to_lowercase() {
                "murmur_hash_2" => spec = spec.with("point-hash", "murmur2"),
                "xx_hash" | "default_hash" => {}
                _ => {
                    return Err(unknown_keyword_error(
                        function.line,
                        "hash_function",
                        function.unwrap_scalar(),
                        &[HASH_FUNCTIONS],
                    ));
                }
            }
        }
        RING.build(&spec).at_line(settings.line)?;
        Ok(spec)
    }

    fn build_maglev_spec(&self) -> Result<Spec> {
        let mut spec = Spec::named(MAGLEV.name);
        let Some(settings) = self.settings else { return Ok(spec) };
        check_fields(settings, if self.is_typed { fields::TYPED_MAGLEV } else { &["table_size"] })?;
        if let Some(size) = settings.get_u32("table_size", 1..=MAX_SLOTS)? {
            spec = spec.with("size", size);
        }
        MAGLEV.build(&spec).at_line(settings.line)?;
        Ok(spec)
    }
}
