//! Simple non-cryptographic hashes. FNV and one-at-a-time take `u32` words, because some C
//! libraries call them with sign-extended bytes.

const FNV_32_BASIS: u32 = 0x811c_9dc5;
const FNV_32_PRIME: u32 = 0x0100_0193;
const FNV_64_BASIS: u64 = 0xcbf2_9ce4_8422_2325;
const FNV_64_PRIME: u64 = 0x100_0000_01b3;

pub(crate) fn fnv1_32(words: impl Iterator<Item = u32>) -> u32 {
    words.fold(FNV_32_BASIS, |hash, word| hash.wrapping_mul(FNV_32_PRIME) ^ word)
}

pub(crate) fn fnv1a_32(words: impl Iterator<Item = u32>) -> u32 {
    words.fold(FNV_32_BASIS, |hash, word| (hash ^ word).wrapping_mul(FNV_32_PRIME))
}

pub(crate) fn fnv1_64(words: impl Iterator<Item = u32>) -> u64 {
    words.fold(FNV_64_BASIS, |hash, word| hash.wrapping_mul(FNV_64_PRIME) ^ u64::from(word))
}

pub(crate) fn fnv1a_64(words: impl Iterator<Item = u32>) -> u64 {
    words.fold(FNV_64_BASIS, |hash, word| (hash ^ u64::from(word)).wrapping_mul(FNV_64_PRIME))
}

pub(crate) fn one_at_a_time(words: impl Iterator<Item = u32>) -> u32 {
    let mixed_state = words.fold(0_u32, |hash, word| {
        let hash = hash.wrapping_add(word).wrapping_mul(1025);
        hash ^ (hash >> 6)
    });
    let hash = mixed_state.wrapping_mul(9);
    (hash ^ (hash >> 11)).wrapping_mul(32769)
}

/// Zero-extends `bytes`, as the published algorithms specify.
pub(crate) fn zero_extend_bytes(bytes: &[u8]) -> impl Iterator<Item = u32> {
    bytes.iter().map(|&byte| byte.into())
}

/// Sign-extends `bytes`, as C's `char` does on x86.
pub(crate) fn sign_extend_bytes(bytes: &[u8]) -> impl Iterator<Item = u32> {
    bytes.iter().map(|&byte| byte as i8 as u32)
}

#[inline]
pub(crate) fn hash_polynomial<T: Copy + Into<u32>>(
    initial_value: u32,
    multiplier: u32,
    code_units: &[T],
) -> u32 {
    code_units
        .iter()
        .fold(initial_value, |hash, &unit| hash.wrapping_mul(multiplier).wrapping_add(unit.into()))
}

/// Computes Java's `String.hashCode` over UTF-16 code units. Invalid UTF-8 decodes to U+FFFD.
#[inline]
pub(crate) fn hash_java_string(bytes: &[u8]) -> u32 {
    if bytes.is_ascii() {
        return hash_polynomial(0, 31, bytes);
    }
    hash_polynomial(0, 31, &String::from_utf8_lossy(bytes).encode_utf16().collect::<Vec<_>>())
}
