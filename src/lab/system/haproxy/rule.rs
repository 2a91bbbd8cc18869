//! The `haproxy` scheme and its options.

use std::sync::Arc;

use super::functions::{HASH_FUNCTIONS, SOURCE_ADDRESS_HASH};
use super::map::MapBased;
use super::ring::{HASH_KEYS, HaproxyRing};
use crate::hashing::key_map::KeyMap;
use crate::hashing::key_part::{AddressMask, KeyPart, UriPart};
use crate::hashing::placement::EmptyKeyPolicy;
use crate::hashing::scheme::{
    Capabilities, Entry, MinimalDisruption, OptionSpec, Scheme, SchemeOptions,
};
use crate::util::error::{Result, bail};

pub(super) const MAX_FACTOR: u32 = i32::MAX as u32;

pub(super) const BALANCE_FACTOR: OptionSpec = OptionSpec::new(
    "balance-factor",
    "0",
    "hash-balance-factor, in percent: above 100, or 0 for no bound; only `replay` applies it",
);

pub(crate) const ENTRY: Entry = Entry {
    name: "haproxy",
    summary: "HAProxy's `hash-type`; servers are placed by id or by order, not by name",
    option_specs: &[
        OptionSpec::new("type", "consistent", "consistent or map-based"),
        OptionSpec::new("hash", "sdbm", "the hash of keys: sdbm, djb2, wt6 or crc32"),
        OptionSpec::new(
            "avalanche",
            "",
            "mix the hash; by default only if consistent and without `hash`",
        ),
        OptionSpec::new(
            "key",
            "whole",
            "whole, uri, header, domain, parameter, source, address, integer or unknown",
        ),
        OptionSpec::new("len", "", "hash this many bytes of a URI at most"),
        OptionSpec::new("depth", "", "hash this many directories of a URI at most"),
        OptionSpec::new("path-only", "false", "drop the scheme and host of an absolute URI"),
        OptionSpec::new("case", "", "lower or upper: convert a key, as those converters do"),
        OptionSpec::new("mask", "", "the IPv4 prefix length of `ipmask`, with key=address"),
        OptionSpec::new("mask6", "", "its IPv6 prefix length; without it, IPv6 keys are refused"),
        OptionSpec::new(
            "hash-key",
            "id",
            "the server attribute that is hashed: id, id32, guid, addr or addr-port",
        ),
        OptionSpec::new("mixed-ids", "false", "place ids as releases from 3.0 to October 2025 do"),
        BALANCE_FACTOR,
    ],
    capabilities: Capabilities {
        supports_weights: true,
        has_exact_shares: true,
        minimal_disruption: MinimalDisruption::LastNodeOnly,
    },
    build: build_scheme,
};

fn build_scheme(options: &SchemeOptions) -> Result<Arc<dyn Scheme>> {
    let is_consistent =
        options.parse_choice("type", &[("consistent", true), ("map-based", false)])?;
    let avalanche = options.parse_if_explicit("avalanche", |name| options.parse_bool(name))?;
    let avalanche = avalanche.unwrap_or(is_consistent && options.get_explicit("hash").is_none());
    let selected_function = options.parse_choice("hash", &*HASH_FUNCTIONS)?;
    let function = if options.get_explicit("key") == Some("source") {
        SOURCE_ADDRESS_HASH.clone()
    } else {
        selected_function
    };
    let hash = if avalanche { function.with_avalanche } else { function.plain };
    let key_map = KeyMap::new(hash).with_part(add_converters(parse_key_part(options)?, options)?);

    // An empty URL parameter is hashed. Any other empty key is treated as missing.
    let empty_key = if options.get_explicit("key") == Some("parameter") {
        EmptyKeyPolicy::Hashed
    } else {
        EmptyKeyPolicy::Unplaced
    };
    let hash_key = options.parse_choice("hash-key", &HASH_KEYS)?;
    check_balance_factor(
        BALANCE_FACTOR.name,
        options.parse_in_range(BALANCE_FACTOR.name, 0..=MAX_FACTOR)?,
    )?;
    let mixed_ids = options.parse_bool("mixed-ids")?;
    Ok(if is_consistent {
        Arc::new(HaproxyRing { key_map, empty_key, hash_key, mixed_ids })
    } else {
        Arc::new(MapBased { key_map, empty_key })
    })
}

/// Returns an error if HAProxy rejects `percent` as the value of the setting `name`.
pub(super) fn check_balance_factor(name: &str, percent: u32) -> Result<()> {
    if (1..=100).contains(&percent) {
        bail!("`{name}` is a percentage and must be 0 or greater than 100, got {percent}");
    }
    Ok(())
}

/// Returns `part` followed by the converters that `options` select.
fn add_converters(part: KeyPart, options: &SchemeOptions) -> Result<KeyPart> {
    let parse_prefix_len = |option, max_len: u32| {
        options.parse_if_explicit(option, |name| options.parse_in_range(name, 0..=max_len))
    };
    let part = match (part, parse_prefix_len("mask", 32)?, parse_prefix_len("mask6", 128)?) {
        (_, None, None) => part,
        (KeyPart::Address, Some(ipv4_prefix_len), ipv6_prefix_len)
            if options.get_explicit("key") == Some("address") =>
        {
            KeyPart::MaskedAddress(AddressMask { ipv4_prefix_len, ipv6_prefix_len })
        }
        _ => bail!("`mask` needs `key=address`, and `mask6` needs `mask`"),
    };
    let parse_case = |name: &str| options.parse_choice(name, &[("lower", false), ("upper", true)]);
    Ok(match (part, options.parse_if_explicit("case", parse_case)?) {
        (_, None) => part,
        (KeyPart::Whole, Some(is_upper)) => KeyPart::CaseFolded { is_upper, uri: None },
        (KeyPart::Uri(uri), Some(is_upper)) => KeyPart::CaseFolded { is_upper, uri: Some(uri) },
        _ => bail!("`case` needs `key=whole`, `key=uri` or `key=parameter`"),
    })
}

fn parse_key_part(options: &SchemeOptions) -> Result<KeyPart> {
    let full_uri = UriPart { path_only: false, max_len: None, keep_query: true, max_depth: None };
    let uri_part = UriPart {
        path_only: options.parse_bool("path-only")?,
        max_len: options
            .parse_if_explicit("len", |name| options.parse_in_range(name, 1..=u32::MAX))?,
        keep_query: true,
        max_depth: options
            .parse_if_explicit("depth", |name| options.parse_in_range(name, 1..=u32::MAX))?,
    };
    let parts = [
        ("whole", if uri_part == full_uri { KeyPart::Whole } else { KeyPart::Uri(uri_part) }),
        ("uri", KeyPart::Uri(UriPart { keep_query: false, ..uri_part })),
        ("header", KeyPart::FirstValue),
        ("domain", KeyPart::Domain),
        ("parameter", KeyPart::Whole),
        ("source", KeyPart::Address),
        ("address", KeyPart::Address),
        ("integer", KeyPart::Int64),
        ("unknown", KeyPart::Unknown),
    ];
    let part = options.parse_choice("key", &parts)?;
    if uri_part != full_uri && !matches!(part, KeyPart::Uri(_)) {
        bail!("`len`, `depth` and `path-only` need `key=uri` or `key=whole`");
    }
    Ok(part)
}
