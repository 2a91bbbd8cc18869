//! HAProxy's hash functions.

use std::sync::LazyLock;

use crate::hashing::hash::Hash;
use crate::hashing::hash::simple::hash_polynomial;

/// A hash function in two variants: without and with the `avalanche` modifier.
#[derive(Clone)]
pub(super) struct HashVariants {
    pub plain: Hash,
    pub with_avalanche: Hash,
}

impl HashVariants {
    fn new(name: &str, hash_key: impl Fn(&[u8]) -> u32 + Copy + Send + Sync + 'static) -> Self {
        Self {
            plain: Hash::new(name, 32, move |key| hash_key(key).into()),
            with_avalanche: Hash::new(&format!("{name}+avalanche"), 32, move |key| {
                apply_avalanche(hash_key(key)).into()
            }),
        }
    }
}

/// Hash functions accepted by `hash-type`.
pub(super) static HASH_FUNCTIONS: LazyLock<[(&str, HashVariants); 4]> = LazyLock::new(|| {
    [
        ("sdbm", HashVariants::new("sdbm", |key| hash_polynomial(0, 65599, key))),
        ("djb2", HashVariants::new("djb2", |key| hash_polynomial(5381, 33, key))),
        ("wt6", HashVariants::new("wt6", compute_wt6)),
        ("crc32", HashVariants::new("crc32", crc32fast::hash)),
    ]
});

/// The hash for `balance source`: XOR of the address's words, regardless of `hash-type`'s function.
pub(super) static SOURCE_ADDRESS_HASH: LazyLock<HashVariants> = LazyLock::new(|| {
    HashVariants::new("address", |address| {
        address.as_chunks().0.iter().fold(0, |hash, &word| hash ^ u32::from_be_bytes(word))
    })
});

/// HAProxy's avalanche step: Bob Jenkins's 32-bit integer hash, followed by a multiplication.
pub(super) fn apply_avalanche(x: u32) -> u32 {
    let x = x.wrapping_mul(4097).wrapping_add(0x7ed5_5d16);
    let x = x ^ (x >> 19) ^ 0xc761_c23c;
    let x = x.wrapping_mul(33).wrapping_add(0x1656_67b1);
    let x = x.wrapping_add(0xd3a2_646c) ^ (x << 9);
    let x = x.wrapping_mul(9).wrapping_add(0xfd70_46c5);
    (x ^ (x >> 16) ^ 0xb55a_4f09).wrapping_mul(0xc000_0001)
}

fn compute_wt6(key: &[u8]) -> u32 {
    let mut first_state = 0xa53c_965a_u32;
    let mut second_state = 0x5ca6_953a_u32;
    let mut first_rotation = 6;
    let mut second_rotation = 18;
    for &byte in key {
        let next_first_state =
            (!second_state.wrapping_add(byte.into())).rotate_left(first_rotation);
        second_state = (!(first_state ^ u32::from(byte))).rotate_left(second_rotation);
        first_state = next_first_state;
        let rotation_bits = ((first_state >> 16) ^ second_state) & 0xffff;
        first_rotation = rotation_bits & 31;
        second_rotation = rotation_bits >> 11;
    }
    first_state ^ second_state
}
