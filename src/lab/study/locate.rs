//! Streaming lookup of the nodes of each key.

use std::borrow::Cow;

use foldhash::HashMap;

use super::Context;
use super::real_cluster::collect_notes;
use super::replay::RequestLocator;
use crate::catalog::NamedScheme;
use crate::hashing::cluster::Cluster;
use crate::hashing::placement::Placement;
use crate::lab::keys::file::KeyBatch;
use crate::lab::keys::{FingerprintTable, KeySource, LoadOptions};
use crate::util::byte_strings::{TextBlock, Texts};
use crate::util::error::Result;

/// Callback for each block of keys, with the same number of node indices for each key.
pub type BlockCallback<'a> = &'a mut dyn FnMut(&Placement, Texts, &[u32]) -> Result<()>;

/// Returns the node names of `holders`, separated by spaces. A missing holder is shown as `?`.
pub fn format_holder_names<'a>(cluster: &'a Cluster, holders: &[u32]) -> Cow<'a, str> {
    let get_name = |&holder: &u32| cluster.get(holder as usize).map_or("?", |node| &*node.name);
    match holders {
        [holder] => get_name(holder).into(),
        _ => holders.iter().map(get_name).collect::<Vec<_>>().join(" ").into(),
    }
}

/// Looks up `keys` in input order while they are read, and calls `on_block` with each block. With
/// a `concurrency`, each key is a request, and gets the one node that a replay routes it to.
pub fn locate_keys(
    scheme: &NamedScheme,
    cluster: &Cluster,
    keys: &KeySource,
    concurrency: Option<u64>,
    context: Context,
    on_block: BlockCallback,
) -> Result<()> {
    scheme.scheme.check_locates(cluster).map_err(|error| error.at(&scheme.spec))?;
    let placement = scheme.scheme.place(cluster).map_err(|error| error.at(&scheme.spec))?;
    for note in collect_notes(scheme, None, &placement) {
        context.progress.note(&note);
    }
    if let Some(concurrency) = concurrency {
        let mut locator = RequestLocator::new(scheme, &placement, concurrency, context.seed)?;
        return read_blocks(keys, context, &mut |texts| {
            on_block(&placement, texts, locator.route_keys(texts)?)
        });
    }
    let key_count = match keys {
        KeySource::Generated { count, .. } => *count,
        _ if placement.depends_on_order() => {
            let mut blocks = Vec::new();
            read_blocks(keys, context, &mut |texts| {
                blocks.push(texts.iter().collect());
                Ok(())
            })?;
            return assign_with_bounded_loads(&placement, &blocks, on_block);
        }
        _ => 0,
    };
    let mut assigner = placement.assigner(key_count);
    read_blocks(keys, context, &mut |texts| {
        on_block(&placement, texts, assigner.assign_keys(texts)?)
    })
}

fn read_blocks(
    keys: &KeySource,
    context: Context,
    visit: &mut dyn FnMut(Texts) -> Result<()>,
) -> Result<()> {
    let files = match keys {
        KeySource::Files(files) => files,
        KeySource::Listed(keys) => {
            return visit(TextBlock::from_iter(keys.iter().map(|(key, _)| key)).texts());
        }
        KeySource::Exact | KeySource::Generated { .. } => {
            let generated_keys = context.load_keys(keys, &LoadOptions::default())?;
            let mut reader = generated_keys.create_reader();
            return (0..generated_keys.block_count())
                .try_for_each(|block_index| visit(reader.read_texts(block_index)));
        }
    };
    let mut stream = files.open_stream();
    let mut batch = KeyBatch::default();
    let mut seen_fingerprints = FingerprintTable::new()?;
    while stream.next_batch(&mut batch)? {
        if files.distinct {
            let (seen_count, mut new_spans) = (seen_fingerprints.len(), Vec::new());
            let key_indices = seen_fingerprints
                .assign_ids(&FingerprintTable::compute_fingerprints(batch.keys.texts()))?;
            for (key_index, &span) in key_indices.into_iter().zip(&batch.keys.spans) {
                if key_index as usize == seen_count + new_spans.len() {
                    new_spans.push(span);
                }
            }
            batch.keys.spans = new_spans;
        }
        visit(batch.keys.texts())?;
    }
    Ok(())
}

/// Assigns all `blocks` in one pass, for bounded loads, whose cap depends on the number of
/// distinct keys. A repeated key gets the node of its first occurrence.
fn assign_with_bounded_loads(
    placement: &Placement,
    blocks: &[TextBlock],
    on_block: BlockCallback,
) -> Result<()> {
    let mut node_by_key: HashMap<&[u8], Option<u32>> =
        blocks.iter().flat_map(|block| block.texts().iter()).map(|key| (key, None)).collect();
    let mut assigner = placement.assigner(node_by_key.len() as u64);
    for block in blocks {
        let mut holders = Vec::new();
        for key in block.texts().iter() {
            let position = placement.key_map().position(key)?;
            holders.push(
                *node_by_key
                    .entry(key)
                    .or_default()
                    .get_or_insert_with(|| assigner.assign(&[position])[0]),
            );
        }
        on_block(placement, block.texts(), &holders)?;
    }
    Ok(())
}
