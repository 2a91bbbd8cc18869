//! Parser for the sample expression of `balance hash`: a fetch, followed by converters.

use std::net::IpAddr;

use super::keywords::{
    ADDRESS_FETCHES, INTEGER_CONVERTERS, INTEGER_FETCHES, PRINTABLE_CONVERTERS, TEXT_CONVERTERS,
    TEXT_FETCHES,
};
use crate::hashing::scheme::Spec;
use crate::lab::system::hashed::Hashed;
use crate::lab::system::key_steps::redact_text;

/// Splits `name(argument)` into its name and argument. The argument is empty if absent.
pub(super) fn split_call(text: &str) -> (&str, &str) {
    match text.split_once('(') {
        Some((name, rest)) => (name, rest.strip_suffix(')').unwrap_or(rest)),
        None => (text, ""),
    }
}

pub(super) struct SampleExpression<'a> {
    fetch: &'a str,
    /// Each converter, with its arguments.
    pub converters: Vec<&'a str>,
}

impl<'a> SampleExpression<'a> {
    /// Splits `text` at the commas outside parentheses.
    pub fn parse(text: &'a str) -> Self {
        let mut depth = 0;
        let mut steps = text.split(|character: char| {
            depth += i32::from(character == '(') - i32::from(character == ')');
            character == ',' && depth == 0
        });
        Self { fetch: steps.next().unwrap_or_default(), converters: steps.collect() }
    }

    /// Formats the expression, with a checksum for each argument that could be a secret.
    pub fn format_redacted(&self) -> String {
        let redact_call = |call: &str, is_printable: bool| match split_call(call) {
            (name, arguments) if !is_printable && !arguments.is_empty() => {
                format!("{name}({})", redact_text(arguments))
            }
            _ => call.to_owned(),
        };
        let is_literal = ["str", "bin"].contains(&split_call(self.fetch).0);
        let mut steps = vec![redact_call(self.fetch, !is_literal)];
        for converter in &self.converters {
            let is_printable = PRINTABLE_CONVERTERS.contains(&split_call(converter).0);
            steps.push(redact_call(converter, is_printable));
        }
        steps.join(",")
    }

    /// Returns the fetch's name without `req.`, and its argument.
    fn split_fetch(&self) -> (&'a str, &'a str) {
        split_call(self.fetch.strip_prefix("req.").unwrap_or(self.fetch))
    }

    pub fn needs_http(&self) -> bool {
        ["path", "url", "base", "query", "hdr", "fhdr", "cook", "body", "http_"]
            .iter()
            .any(|prefix| self.split_fetch().0.starts_with(prefix))
    }

    /// Adds the `key` option for the type of the expression's result. HAProxy hashes a sample's
    /// binary form, so keys can be placed only if that type is known.
    pub fn add_key_type(&self, spec: Spec) -> Spec {
        let (last_step, text_steps, integer_steps, address_steps) = match self.converters.last() {
            Some(converter) => (*converter, TEXT_CONVERTERS, INTEGER_CONVERTERS, &["ipmask"][..]),
            None => (self.fetch, TEXT_FETCHES, INTEGER_FETCHES, ADDRESS_FETCHES),
        };
        match split_call(last_step).0 {
            name if address_steps.contains(&name) => spec.with("key", "address"),
            name if integer_steps.contains(&name) => spec.with("key", "integer"),
            name if text_steps.contains(&name) => spec,
            _ => spec.with("key", "unknown"),
        }
    }

    /// Returns `spec` with the options that apply all converters to a key, or `None` if the scheme
    /// cannot apply them all.
    pub fn add_converter_options(&self, spec: Spec) -> Option<Spec> {
        let is_case = |converter: &&str| ["lower", "upper"].contains(converter);
        match self.converters[..] {
            [] => Some(spec),
            [.., last_converter] if self.converters.iter().all(is_case) => {
                Some(spec.with("case", last_converter))
            }
            // A path is not an address, and the scheme cannot combine their options.
            [converter] if !self.split_fetch().0.starts_with("path") => {
                let ("ipmask", masks) = split_call(converter) else { return None };
                let mut spec = spec;
                for (mask, (option, max_len)) in
                    masks.split(',').zip([("mask", 32), ("mask6", 128)])
                {
                    spec = spec.with(option, parse_prefix_len(mask).filter(|&len| len <= max_len)?);
                }
                Some(spec)
            }
            _ => None,
        }
    }

    /// Returns the request attribute that the fetch reads, and `spec` with the options that extract
    /// it from a key.
    pub fn resolve_fetch(&self, spec: Spec) -> (Spec, Hashed) {
        let (name, argument) = self.split_fetch();
        let key_source = match name {
            _ if argument.contains(',') => Hashed::new(self.fetch),
            "src" => Hashed::from_client_address(),
            "url" | "pathq" | "path" => Hashed::from_request_target(),
            "fhdr" | "hdr_ip" | "hdr_val" => Hashed::from_header(argument),
            // Unlike `balance hdr`, the `hdr` fetch returns the header's last value.
            "hdr" => Hashed::new(format!("last value of header {}", argument.to_lowercase())),
            "urlp" | "url_param" | "urlp_val" => Hashed::from_query_parameter(argument),
            "cook" | "cookie" | "cook_val" => Hashed::from_cookie(argument),
            _ => Hashed::new(Self { fetch: self.fetch, converters: Vec::new() }.format_redacted()),
        };
        let spec = match name {
            "pathq" => spec.with("path-only", true),
            "path" => spec.with("key", "uri").with("path-only", true),
            _ => spec,
        };
        (spec, key_source)
    }
}

/// Parses a network mask, given as a prefix length or as an address. Returns `None` if its bits
/// are not contiguous.
fn parse_prefix_len(mask: &str) -> Option<u32> {
    let bits = match mask.parse() {
        Ok(IpAddr::V4(address)) => u128::from(address.to_bits()) << 96,
        Ok(IpAddr::V6(address)) => address.to_bits(),
        Err(_) => return mask.parse().ok(),
    };
    (bits.leading_ones() == bits.count_ones()).then_some(bits.leading_ones())
}
