//! The heaviest keys and hash tags.

use foldhash::HashMap;

use super::BalanceContext;
use crate::hashing::key_part::KeyPart;
use crate::lab::keys::Keys;
use crate::lab::study::format_holder_names;
use crate::util::byte_strings::{BLOCK, TextBlock};
use crate::util::error::Result;
use crate::util::format::escape_invalid_utf8;

/// One of the heaviest keys or hash tags.
#[derive(Clone, Debug)]
pub struct TopKey {
    /// The key or tag, as text.
    pub key: String,
    /// The weight of the key, or the total weight of the keys with the tag.
    pub weight: f64,
    /// `weight` as a fraction of the total key weight.
    pub share: f64,
    /// The names of the holders, separated by spaces.
    pub node: String,
}

#[derive(Default)]
pub(super) struct TopLists {
    pub keys: Vec<TopKey>,
    /// The hashed substrings of keys, if the scheme hashes less than the whole key.
    pub tags: Vec<TopKey>,
}

struct WeightedKey {
    text: Vec<u8>,
    weight: f64,
    holders: Vec<u32>,
}

fn retain_heaviest(candidates: &mut Vec<WeightedKey>, count: usize) {
    // The sort is stable, so keys of equal `weight` stay in input order.
    candidates.sort_by(|a, b| b.weight.total_cmp(&a.weight));
    candidates.truncate(count);
}

/// Returns the term for a group of keys with the same `part`, or `None` if it groups no keys.
pub(super) fn get_tag_kind(part: KeyPart) -> Option<&'static str> {
    part.can_merge_keys().then_some(match part {
        KeyPart::Network => "/24 network",
        KeyPart::Uri(_) => "path",
        KeyPart::FirstValue => "header value",
        KeyPart::Domain => "domain",
        KeyPart::Tag(_) => "hash tag",
        _ => "hashed value",
    })
}

/// Formats `tag`, the hashed `part` of `key`. Returns `None` if `tag` represents the whole `key`.
fn format_tag(part: KeyPart, tag: &[u8], key: &[u8]) -> Option<Vec<u8>> {
    match (part, tag) {
        (KeyPart::Network, [a, b, c]) => Some(format!("{a}.{b}.{c}.0/24").into()),
        // Other addresses are hashed in binary form, which is not a substring of the key.
        _ if part.get_required_template().is_some() => None,
        _ => (tag.len() < key.len()).then(|| tag.into()),
    }
}

/// Returns whether the text of every key must be loaded, rather than only that of the top keys.
pub(super) fn needs_every_key(merges_keys: bool, node: Option<u32>) -> bool {
    merges_keys || node.is_some()
}

/// Returns the `count` heaviest keys and tags of `node`, or of all nodes if it is `None`.
pub(super) fn find_top_keys(
    balance: &BalanceContext,
    count: usize,
    node: Option<u32>,
) -> Result<TopLists> {
    if count == 0 || balance.keys.key_count().is_none() {
        return Ok(TopLists::default());
    }
    let [keys, tags] = if needs_every_key(balance.placement.key_map().part().can_merge_keys(), node)
    {
        scan_all_keys(balance, count, node)?
    } else {
        [locate_retained_keys(balance, count)?, Vec::new()]
    };
    let total_weight = balance.loads.total / balance.placement.copies() as f64;
    let build_row = |WeightedKey { text, weight, holders }| TopKey {
        key: escape_invalid_utf8(&text).into(),
        weight,
        share: weight / total_weight,
        node: format_holder_names(balance.placement.cluster(), &holders).into(),
    };
    Ok(TopLists {
        keys: keys.into_iter().map(build_row).collect(),
        tags: tags.into_iter().map(build_row).collect(),
    })
}

fn locate_retained_keys(balance: &BalanceContext, count: usize) -> Result<Vec<WeightedKey>> {
    let top_keys = match balance.keys {
        Keys::Generated(keys) => keys.find_top_keys(count),
        Keys::Loaded(keys) => keys.top_keys().to_vec(),
        Keys::Exact => Vec::new(),
    };
    // With bounded loads all keys have equal weight, so these are the first keys in input order.
    let mut assigner = balance.placement.assigner(balance.keys.key_count().unwrap_or(0));
    let mut candidates = Vec::new();
    for (text, weight) in top_keys {
        let holders = assigner.assign_keys(TextBlock::from_iter([&text]).texts())?.to_vec();
        candidates.push(WeightedKey { text, weight, holders });
    }
    Ok(candidates)
}

/// Returns the `count` heaviest keys and the `count` heaviest tags, from one pass over all keys.
fn scan_all_keys(
    balance: &BalanceContext,
    count: usize,
    node: Option<u32>,
) -> Result<[Vec<WeightedKey>; 2]> {
    let BalanceContext { keys, placement, .. } = *balance;
    let part = placement.key_map().part();
    let load_per_weight = keys.weight_unit(placement.key_map());
    let mut reader = keys.create_reader();
    let mut assigner = placement.assigner(keys.key_count().unwrap_or(0));
    let mut weights = [0; BLOCK];
    let mut top_keys = Vec::new();
    let mut min_weight = -1.0;
    let mut tags: Vec<WeightedKey> = Vec::new();
    let mut tag_indices = HashMap::<Vec<u8>, usize>::default();
    for block_index in 0..keys.block_count() {
        reader.read_weights(block_index, &mut weights[..reader.get_block_len(block_index)]);
        let texts = reader.read_texts(block_index);
        let holder_sets = assigner.assign_keys(texts)?.chunks(placement.copies());
        for ((key, holders), &weight) in texts.iter().zip(holder_sets).zip(&weights) {
            if node.is_some_and(|node| !holders.contains(&node)) {
                continue;
            }
            let weight = weight as f64 * load_per_weight;
            if weight > min_weight {
                top_keys.push(WeightedKey { text: key.into(), weight, holders: holders.into() });
            }
            if part.can_merge_keys() {
                part.with_part(key, |tag| match tag_indices.get(tag) {
                    Some(&index) => tags[index].weight += weight,
                    None => {
                        if let Some(text) = format_tag(part, tag, key) {
                            tag_indices.insert(tag.into(), tags.len());
                            tags.push(WeightedKey { text, weight, holders: holders.into() });
                        }
                    }
                })?;
            }
        }
        if top_keys.len() > 2 * count {
            retain_heaviest(&mut top_keys, count);
            min_weight = top_keys[count - 1].weight;
        }
    }
    retain_heaviest(&mut top_keys, count);
    retain_heaviest(&mut tags, count);
    Ok([top_keys, tags])
}
