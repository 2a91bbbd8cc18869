//! Flink's DataStream `keyBy`: a key maps to one of `max-parallelism` key groups, and each subtask
//! owns a contiguous range of groups. A restored job keeps its group count.

use std::sync::{Arc, LazyLock};

use super::murmur::Murmur3;
use super::{CAPABILITIES, KEY, KEY_PARTS, count_partitions, estimate_table_cost, get_slot_count};
use crate::hashing::cluster::Cluster;
use crate::hashing::hash::Hash;
use crate::hashing::hash::simple::hash_java_string;
use crate::hashing::key_map::KeyMap;
use crate::hashing::key_part::KeyPart;
use crate::hashing::placement::{Placement, Shape, SlotTable};
use crate::hashing::scheme::{CostEstimate, DependsOn, Entry, OptionSpec, Scheme};
use crate::util::error::{Result, unsupported};

const MIN_DEFAULT_GROUPS: u32 = 128;
const MAX_GROUPS: u32 = 32_768;

const MAX_PARALLELISM: OptionSpec = OptionSpec::new(
    "max-parallelism",
    "",
    "key groups; by default a power of two, at least 1.5 n and 128",
);

pub(crate) const ENTRY: Entry = Entry {
    name: "flink",
    summary: "Flink's DataStream keyBy; a node is a subtask",
    option_specs: &[KEY, MAX_PARALLELISM],
    capabilities: CAPABILITIES,
    build: |options| {
        let part = options.parse_choice(KEY.name, &KEY_PARTS)?;
        let hash = if part == KeyPart::Whole { &TEXT_HASH } else { &INTEGER_HASH };
        Ok(Arc::new(Flink {
            key_map: KeyMap::new(Hash::clone(hash)).with_part(part),
            group_count: options.parse_if_explicit(MAX_PARALLELISM.name, |name| {
                options.parse_in_range(name, 1..=MAX_GROUPS)
            })?,
        }))
    },
};

static TEXT_HASH: LazyLock<Hash> =
    LazyLock::new(|| Hash::new("flink-murmur3", 31, |key| mix_hash_code(hash_java_string(key))));

/// Takes an integer's big-endian bytes. Java's hash code is the xor of its 32-bit words.
static INTEGER_HASH: LazyLock<Hash> = LazyLock::new(|| {
    Hash::new("flink-murmur3", 31, |key| {
        let words = key.as_chunks().0.iter().copied().map(u32::from_be_bytes);
        mix_hash_code(words.fold(0, |hash_code, word| hash_code ^ word))
    })
});

/// Returns the absolute value of the MurmurHash3 of `hash_code`. Truncation to 31 bits then maps
/// -2^31 to 0, as Flink does.
#[inline(always)]
fn mix_hash_code(hash_code: u32) -> u64 {
    (Murmur3::with_seed(0).add_block(hash_code).finish(4) as i32).unsigned_abs().into()
}

struct Flink {
    key_map: KeyMap,
    group_count: Option<u32>,
}

impl Flink {
    /// Returns the group count of a new job on `cluster`.
    fn choose_group_count(&self, cluster: &Cluster) -> u32 {
        let parallelism = cluster.len() as u32;
        let default_count = (parallelism + parallelism / 2).next_power_of_two();
        self.group_count.unwrap_or(default_count.clamp(MIN_DEFAULT_GROUPS, MAX_GROUPS))
    }

    fn assign_groups(&self, cluster: &Cluster, group_count: u32) -> Result<Placement> {
        let parallelism = count_partitions(cluster)?;
        if parallelism > MAX_GROUPS {
            unsupported!("the parallelism must be at most {MAX_GROUPS}, got {parallelism}");
        }
        if parallelism > group_count {
            unsupported!(
                "the parallelism, {parallelism}, exceeds the job's `max-parallelism`, {group_count}, which a restore keeps; start the job with a higher `max-parallelism`"
            );
        }
        let subtasks = (0..group_count).map(|group| group * parallelism / group_count).collect();
        Ok(Placement::new(cluster, self.key_map(), Shape::Table(SlotTable::modulo(subtasks))))
    }
}

impl Scheme for Flink {
    fn key_map(&self) -> KeyMap {
        self.key_map.clone()
    }

    fn place(&self, cluster: &Cluster) -> Result<Placement> {
        self.assign_groups(cluster, self.choose_group_count(cluster))
    }

    fn place_after(&self, before: &Placement, after: &Cluster) -> Result<Placement> {
        let Some(group_count) = get_slot_count(before) else { return self.place(after) };
        self.assign_groups(after, group_count)
    }

    fn estimate_cost(&self, cluster: &Cluster) -> Result<CostEstimate> {
        Ok(estimate_table_cost(self.choose_group_count(cluster) as usize))
    }

    fn depends_on(&self) -> DependsOn {
        DependsOn::Order
    }

    fn caveats(&self, before: Option<&Cluster>, cluster: &Cluster) -> Vec<String> {
        let group_count = self.choose_group_count(before.unwrap_or(cluster));
        let caveat = format!(
            "`max-parallelism` is taken as {group_count}, the default of a job first started at \
             parallelism {}. A restored job keeps its first value; state it if it differs.",
            before.unwrap_or(cluster).len()
        );
        self.group_count.is_none().then_some(caveat).into_iter().collect()
    }
}
