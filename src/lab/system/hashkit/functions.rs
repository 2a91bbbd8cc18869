//! The hash functions of twemproxy and libmemcached. Some differ from the reference implementations
//! of the same name, usually by sign-extending input bytes.

use std::sync::LazyLock;

use crc::{CRC_16_XMODEM, Crc};

use crate::hashing::hash::Hash;
use crate::hashing::hash::simple::{
    fnv1_32, fnv1_64, fnv1a_32, fnv1a_64, one_at_a_time, sign_extend_bytes,
};

/// Hash functions, keyed by their twemproxy names.
pub(crate) static HASHES: LazyLock<[(&str, Hash); 12]> = LazyLock::new(|| {
    let define_hash = |name: &'static str, bits, function: fn(&[u8]) -> u64| {
        (name, Hash::new(name, bits, function))
    };
    [
        define_hash("fnv1a_64", 32, |key| fnv1a_64(sign_extend_bytes(key))),
        ("md5", Hash::from_built_in_name("md5")),
        define_hash("murmur", 32, |key| {
            murmur2::murmur2(key, 0xdead_beef_u32.wrapping_mul(key.len() as u32)).into()
        }),
        define_hash("one_at_a_time", 32, |key| one_at_a_time(sign_extend_bytes(key)).into()),
        ("crc32a", Hash::from_built_in_name("crc32")),
        define_hash("crc32", 15, |key| (crc32fast::hash(key) >> 16).into()),
        define_hash("fnv1_64", 32, |key| fnv1_64(sign_extend_bytes(key))),
        define_hash("fnv1_32", 32, |key| fnv1_32(sign_extend_bytes(key)).into()),
        define_hash("fnv1a_32", 32, |key| fnv1a_32(sign_extend_bytes(key)).into()),
        define_hash("crc16", 32, |key| compute_wide_crc16(key).into()),
        define_hash("hsieh", 32, |key| compute_hsieh(key).into()),
        define_hash("jenkins", 32, |key| compute_lookup3(key).into()),
    ]
});

/// CRC-16/XMODEM in a 32-bit register, which retains the last two bytes shifted out of the CRC.
fn compute_wide_crc16(key: &[u8]) -> u32 {
    static CRC16: Crc<u16> = Crc::<u16>::new(&CRC_16_XMODEM);
    let table = &CRC16.table()[0];
    let mut register = 0_u32;
    for &byte in key {
        let index = (register >> 8) as u8 ^ byte;
        register = (register << 8) ^ u32::from(table[usize::from(index)]);
    }
    register
}

/// Paul Hsieh's SuperFastHash, with initial state 0 instead of the key length.
fn compute_hsieh(key: &[u8]) -> u32 {
    let read_u16 = |low: u8, high: u8| u32::from(u16::from_le_bytes([low, high]));
    let mix_state = |hash: u32, left_shift: u32, extra_bits: u32, right_shift: u32| {
        let hash = hash ^ (hash << left_shift) ^ extra_bits;
        hash.wrapping_add(hash >> right_shift)
    };
    let (words, rest) = key.as_chunks();
    let mut hash = 0_u32;
    for &[a, b, c, d] in words {
        hash = mix_state(hash.wrapping_add(read_u16(a, b)), 16, read_u16(c, d) << 11, 11);
    }
    hash = match *rest {
        [a] => mix_state(hash.wrapping_add(a.into()), 10, 0, 1),
        [a, b] => mix_state(hash.wrapping_add(read_u16(a, b)), 11, 0, 17),
        [a, b, c] => mix_state(hash.wrapping_add(read_u16(a, b)), 16, (c as i8 as u32) << 18, 11),
        _ => hash,
    };
    for (left_shift, right_shift) in [(3, 5), (4, 17), (25, 6)] {
        hash = mix_state(hash, left_shift, 0, right_shift);
    }
    hash
}

/// Bob Jenkins's lookup3, with seed 13.
fn compute_lookup3(key: &[u8]) -> u32 {
    let mut state = [0xdead_beef_u32.wrapping_add(key.len() as u32 + 13); 3];
    if key.is_empty() {
        return state[2];
    }
    for (index, block) in key.chunks(12).enumerate() {
        if index > 0 {
            for (step, rotation) in [4, 6, 8, 16, 19, 4].into_iter().enumerate() {
                let [x, y, z] = [step % 3, (step + 1) % 3, (step + 2) % 3];
                state[x] = state[x].wrapping_sub(state[z]) ^ state[z].rotate_left(rotation);
                state[z] = state[z].wrapping_add(state[y]);
            }
        }
        let mut padded_block = [0; 12];
        padded_block[..block.len()].copy_from_slice(block);
        for (word, &bytes) in state.iter_mut().zip(padded_block.as_chunks().0) {
            *word = word.wrapping_add(u32::from_le_bytes(bytes));
        }
    }
    for (step, rotation) in [14, 11, 25, 16, 4, 14, 24].into_iter().enumerate() {
        let [x, y] = [(step + 2) % 3, (step + 1) % 3];
        state[x] = (state[x] ^ state[y]).wrapping_sub(state[y].rotate_left(rotation));
    }
    state[2]
}

#[cfg(test)]
mod tests {
    use super::HASHES;

    #[test]
    fn hashes_match_twemproxy_test_vectors() {
        let test_vectors = [
            ("fnv1_64", [0x8601_b7be, 0x2bf9_16d6, 0xb4eb_783d, 0x6baf_fdd2]),
            ("fnv1_32", [0x050c_5d7e, 0x2414_8816, 0x1676_9ffd, 0x729c_7972]),
            ("fnv1a_32", [0xe40c_292c, 0xbb86_b11c, 0x3cfa_68c1, 0xfdb0_a7fc]),
            ("crc16", [0x0000_7c87, 0x8690_31c3, 0x00e9_67c4, 0x7cd1_cb9f]),
            ("hsieh", [0x9364_2e87, 0xe4fc_1670, 0xbeea_177b, 0x7449_062e]),
            ("jenkins", [0xe0a3_8690, 0x1977_7af6, 0x37ac_74de, 0x2200_4d59]),
        ];
        for (name, expected) in test_vectors {
            let (_, hash) = HASHES.iter().find(|(hash_name, _)| *hash_name == name).unwrap();
            let keys = ["a", "123456789", "é", "aé"];
            assert_eq!(keys.map(|key| hash.of(key.as_bytes())), expected, "{name}");
        }
    }
}
