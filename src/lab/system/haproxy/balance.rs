//! Parser for the `balance` and `hash-type` lines, which select the hash key and algorithm.

use super::attributes::{Attribute, list_read_attributes};
use super::keywords::NON_HASHING_METHODS;
use super::rule::{BALANCE_FACTOR, MAX_FACTOR, check_balance_factor};
use super::sample::{SampleExpression, split_call};
use super::syntax::ConfigLine;
use crate::hashing::cluster::validation::check_no_placeholder;
use crate::hashing::scheme::Spec;
use crate::lab::input::setting::parse_u32;
use crate::lab::system::hashed::Hashed;
use crate::lab::system::parse_context::{
    OTHER_SCHEME_HINT, unknown_keyword_error, unsupported_setting_error,
};
use crate::util::error::{ErrorContext, Result, bail};

pub(super) const KEY_OPTION_HINT: &str =
    "to study its servers under a rule that does, pass a scheme, such as --scheme haproxy:key=uri";

const HASHING_METHODS: &[&str] = &["uri", "source", "hash", "url_param", "hdr", "rdp-cookie"];

/// A parsed `balance` line.
pub(super) struct BalanceConfig<'a> {
    /// The scheme spec, with the options that select the hash key.
    pub spec: Spec,
    pub key_source: Hashed,
    pub needs_http: bool,
    /// The request attributes that the key is taken from.
    pub attributes: Vec<Attribute>,
    /// The converters of `balance hash`, with their arguments.
    pub converters: Vec<&'a str>,
    /// Whether `spec` applies `converters`.
    pub applies_converters: bool,
}

impl BalanceConfig<'_> {
    /// Creates the config of a method that reads the same attributes as the sample fetch `fetch`.
    fn from_fetch(fetch: &str, spec: Spec, key_source: Hashed) -> Self {
        Self {
            spec,
            key_source,
            needs_http: SampleExpression::parse(fetch).needs_http(),
            attributes: list_read_attributes(fetch),
            converters: Vec::new(),
            applies_converters: false,
        }
    }
}

/// Returns whether the `balance` line uses a hash-based method.
pub(super) fn is_hashing_method(line: &ConfigLine) -> bool {
    line.words.get(1).is_some_and(|method| HASHING_METHODS.contains(&split_call(method).0))
}

/// Parses a `balance` line. Unless `can_convert`, the spec applies no converter.
pub(super) fn parse_balance(
    line: &ConfigLine,
    spec: Spec,
    can_convert: bool,
) -> Result<BalanceConfig<'_>> {
    let words = line.words();
    words.iter().try_for_each(|word| check_no_placeholder(word)).at_line(line.number)?;
    let [_, method, options @ ..] = &words[..] else {
        bail!("line {}: this `balance` does not hash keys; {KEY_OPTION_HINT}", line.number);
    };
    let (name, argument) = split_call(method);
    let mut config_text = method.to_string();
    let mut balance = match (name, options) {
        ("source", []) => BalanceConfig::from_fetch(
            "src",
            spec.with("key", "source"),
            Hashed::from_client_address(),
        ),
        ("uri", _) => {
            let fetch = if options.contains(&"path-only") { "pathq" } else { "url" };
            let spec = parse_uri_options(options, line.number, spec)?;
            let mut balance = BalanceConfig::from_fetch(fetch, spec, Hashed::from_request_target());
            let has_query = options.contains(&"whole");
            balance.attributes.retain(|attribute| has_query || *attribute != Attribute::Query);
            balance
        }
        ("hdr", [] | ["use_domain_only"]) => {
            let spec = spec.with("key", if options.is_empty() { "header" } else { "domain" });
            BalanceConfig::from_fetch(method, spec, Hashed::from_header(argument))
        }
        ("url_param", [parameter] | [parameter, "check_post"] | [parameter, "check_post", _]) => {
            config_text = format!("url_param {parameter}");
            let key_source = Hashed::from_query_parameter(parameter);
            BalanceConfig::from_fetch("query", spec.with("key", "parameter"), key_source)
        }
        ("rdp-cookie", []) => {
            let cookie = if argument.is_empty() { "mstshash" } else { argument };
            let key_source = Hashed::new(format!("rdp-cookie {}", cookie.to_lowercase()));
            BalanceConfig::from_fetch("rdp_cookie", spec, key_source)
        }
        ("hash", [expression]) => {
            config_text = format!("hash {}", SampleExpression::parse(expression).format_redacted());
            parse_hash_expression(expression, spec, can_convert)
        }
        ("log-hash", _) => bail!(
            "line {}: `balance log-hash` hashes log messages, which ringlab does not model; {OTHER_SCHEME_HINT}",
            line.number
        ),
        _ if HASHING_METHODS.contains(&name) => {
            bail!("line {}: `balance {name}` does not take these arguments", line.number)
        }
        _ if NON_HASHING_METHODS.contains(&name) => {
            bail!("line {}: `balance {name}` does not hash keys; {KEY_OPTION_HINT}", line.number)
        }
        _ => {
            return Err(unknown_keyword_error(
                line.number,
                "method",
                name,
                &[HASHING_METHODS, NON_HASHING_METHODS],
            ));
        }
    };
    balance.key_source = balance.key_source.with_config_text(&format!("balance {config_text}"));
    Ok(balance)
}

fn parse_uri_options(options: &[&str], line: usize, mut spec: Spec) -> Result<Spec> {
    spec = spec.with("key", "uri");
    let mut words = options.iter().copied();
    while let Some(option) = words.next() {
        spec = match option {
            "whole" => spec.without("key"),
            "path-only" => spec.with(option, true),
            "len" | "depth" => {
                let value = words.next().unwrap_or_default();
                spec.with(option, parse_u32(option, value, 1..=i32::MAX as u32).at_line(line)?)
            }
            _ => {
                let known_options = ["whole", "path-only", "len", "depth"];
                return Err(unknown_keyword_error(
                    line,
                    "option of `balance uri`",
                    option,
                    &[&known_options],
                ));
            }
        };
    }
    Ok(spec)
}

/// Parses the expression of `balance hash`.
fn parse_hash_expression(text: &str, spec: Spec, can_convert: bool) -> BalanceConfig<'_> {
    let expression = SampleExpression::parse(text);
    let spec = expression.add_key_type(spec);
    let converting_spec = expression
        .add_converter_options(spec.clone())
        .filter(|_| can_convert || expression.converters.is_empty());
    let applies_converters = converting_spec.is_some();
    // Unless the spec applies the converters, a key is the value of the whole expression.
    let (spec, key_source) = match converting_spec {
        Some(spec) => expression.resolve_fetch(spec),
        None => (spec, Hashed::new(expression.format_redacted())),
    };
    BalanceConfig {
        converters: expression.converters,
        applies_converters,
        ..BalanceConfig::from_fetch(text, spec, key_source)
    }
}

/// Adds the options of the `hash-type` line to `spec`. If `line` is `None`, the type is map-based.
pub(super) fn parse_hash_type(line: Option<&ConfigLine>, mut spec: Spec) -> Result<Spec> {
    const ARGUMENT_CHOICES: [&[&str]; 3] =
        [&["consistent", "map-based"], &["sdbm", "djb2", "wt6", "crc32", "none"], &["avalanche"]];
    let Some(line) = line else { return Ok(spec.with("type", "map-based")) };
    let words = &line.words()[1..];
    if !(1..=ARGUMENT_CHOICES.len()).contains(&words.len()) {
        bail!(
            "line {}: `hash-type` takes consistent or map-based, then a function, then avalanche; \
             put each other setting on a line of its own",
            line.number
        );
    }
    for (word, choices) in words.iter().zip(ARGUMENT_CHOICES) {
        if !choices.contains(word) {
            return Err(unknown_keyword_error(
                line.number,
                "word of `hash-type`",
                word,
                &[choices],
            ));
        }
    }
    if words[0] == "map-based" {
        spec = spec.with("type", "map-based");
    }
    Ok(match *words {
        [_, "none", ..] => {
            return Err(unsupported_setting_error(line.number, "none", "name a function"));
        }
        ["consistent", "sdbm", _] => spec,
        [_, function] => spec.with("hash", function),
        [_, function, _] => spec.with("hash", function).with("avalanche", true),
        _ => spec,
    })
}

/// Adds the value of the `hash-balance-factor` line to `spec`, unless it is 0 or `spec` is
/// map-based, where HAProxy ignores it.
pub(super) fn parse_balance_factor(line: Option<&ConfigLine>, spec: Spec) -> Result<Spec> {
    let Some(line) = line else { return Ok(spec) };
    let (name, value) = (&line.words[0], line.words.get(1).map_or("", String::as_str));
    let percent = parse_u32(name, value, 0..=MAX_FACTOR).at_line(line.number)?;
    check_balance_factor(name, percent).at_line(line.number)?;
    let is_ignored = percent == 0 || spec.option("type") == Some("map-based");
    Ok(if is_ignored { spec } else { spec.with(BALANCE_FACTOR.name, percent) })
}
