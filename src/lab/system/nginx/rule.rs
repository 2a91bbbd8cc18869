//! The `nginx` scheme and its options.

use std::sync::Arc;

use super::ring::NginxRing;
use super::weighted_list::{IpHash, PlainHash};
use crate::hashing::key_part::KeyPart;
use crate::hashing::scheme::{
    Capabilities, Entry, MinimalDisruption, OptionSpec, Scheme, SchemeOptions,
};
use crate::util::error::Result;

pub(crate) const ENTRY: Entry = Entry {
    name: "nginx",
    summary: "nginx's `hash KEY consistent`, `hash KEY` and `ip_hash`",
    option_specs: &[
        OptionSpec::new("method", "consistent", "consistent, hash or ip-hash"),
        OptionSpec::new("key", "text", "text, or address for $binary_remote_addr"),
    ],
    capabilities: Capabilities {
        supports_weights: true,
        has_exact_shares: true,
        minimal_disruption: MinimalDisruption::Always,
    },
    build: build_scheme,
};

fn build_scheme(options: &SchemeOptions) -> Result<Arc<dyn Scheme>> {
    let part =
        options.parse_choice("key", &[("text", KeyPart::Whole), ("address", KeyPart::Address)])?;
    let methods: [(_, Arc<dyn Scheme>); 3] = [
        ("consistent", Arc::new(NginxRing { part })),
        ("hash", Arc::new(PlainHash { part })),
        ("ip-hash", Arc::new(IpHash)),
    ];
    options.parse_choice("method", &methods)
}
