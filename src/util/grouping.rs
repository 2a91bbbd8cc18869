//! Matching, grouping and deduplicating list items by key.

use std::hash::Hash;

use foldhash::HashMap;

/// Returns, for each item of `before`, the index of the item of `after` with an equal key. Each
/// item of `after` is matched at most once.
pub(crate) fn match_by_key<'a, T, K: Eq + Hash>(
    before: &'a [T],
    after: &'a [T],
    get_key: impl Fn(&'a T) -> K,
) -> Vec<Option<u32>> {
    // Fast path: match the common prefix and suffix of `before` and `after` without a hash map.
    let are_keys_equal = |&(a, b): &(&'a T, &'a T)| get_key(a) == get_key(b);
    let prefix_len = before.iter().zip(after).take_while(are_keys_equal).count();
    let reversed_pairs = before[prefix_len..].iter().rev().zip(after[prefix_len..].iter().rev());
    let suffix_len = reversed_pairs.take_while(are_keys_equal).count();

    let mut index_by_key: HashMap<K, u32> = (prefix_len..after.len() - suffix_len)
        .map(|index| (get_key(&after[index]), index as u32))
        .collect();
    let mut matched_indices: Vec<_> = (0..prefix_len as u32).map(Some).collect();
    matched_indices.extend(
        before[prefix_len..before.len() - suffix_len]
            .iter()
            .map(|item| index_by_key.remove(&get_key(item))),
    );
    matched_indices.extend((after.len() - suffix_len..after.len()).map(|index| Some(index as u32)));
    matched_indices
}

/// Groups `items` by `get_key`, in order of first occurrence.
pub(crate) fn group_items<T, K: Clone + Eq + Hash>(
    items: impl IntoIterator<Item = T>,
    get_key: impl Fn(&T) -> K,
) -> Vec<(K, Vec<T>)> {
    let mut indices = HashMap::default();
    let mut groups: Vec<(K, Vec<T>)> = Vec::new();
    for item in items {
        let index = *indices.entry(get_key(&item)).or_insert_with_key(|key| {
            groups.push((key.clone(), Vec::new()));
            groups.len() - 1
        });
        groups[index].1.push(item);
    }
    groups
}

/// Like [`group_items`], for keys that cannot be hashed. Takes O(items × groups) time.
pub(crate) fn group_by_key<T, K: PartialEq>(
    items: impl IntoIterator<Item = T>,
    get_key: impl Fn(&T) -> K,
) -> Vec<(K, Vec<T>)> {
    let mut groups: Vec<(K, Vec<T>)> = Vec::new();
    for item in items {
        let key = get_key(&item);
        match groups.iter_mut().find(|(group_key, _)| *group_key == key) {
            Some((_, members)) => members.push(item),
            None => groups.push((key, vec![item])),
        }
    }
    groups
}

/// Returns `items` without duplicates, in order of first appearance. Takes quadratic time.
pub(crate) fn collect_unique<'a, T: Clone + PartialEq + 'a>(
    items: impl IntoIterator<Item = &'a T>,
) -> Vec<T> {
    let mut unique_items = Vec::new();
    for item in items {
        if !unique_items.contains(item) {
            unique_items.push(item.clone());
        }
    }
    unique_items
}
