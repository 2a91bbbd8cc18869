//! The registry of built-in hash functions, except the default (XXH3).

use crc::{CRC_16_XMODEM, Crc, Table};
use sha1::Sha1;
use sha2::Sha256;
use siphasher::sip::{SipHasher13, SipHasher24};
use xxhash_rust::xxh32::xxh32;
use xxhash_rust::xxh64::xxh64;

use super::function::Hash;
use super::md5::{Md5Half, compute_digest_prefix};
use super::simple;

static CRC16: Crc<u16, Table<16>> = Crc::<u16, Table<16>>::new(&CRC_16_XMODEM);
const KAFKA_SEED: u32 = 0x9747_b28c;

fn compute_blake3_prefix(key: &[u8]) -> u64 {
    u64::from_le_bytes(blake3::hash(key).as_bytes().as_chunks().0[0])
}

#[rustfmt::skip]
#[expect(clippy::redundant_closure, reason = "only a closure can be force-inlined into the key loop")]
pub(super) fn build_optional_hashes() -> Vec<Hash> { vec![
    Hash::with_summary("xxh64", 64, "XXH64, as in Envoy", |key| xxh64(key, 0)),
    Hash::with_summary("xxh32", 32, "XXH32", |key| xxh32(key, 0).into()),
    Hash::with_summary("rapidhash", 64, "rapidhash version 3", #[inline(always)] |key| rapidhash::v3::rapidhash_v3(key)),
    Hash::with_summary("murmur3_32", 32, "MurmurHash3 x86 32", |key| murmur3::murmur3_32_of_slice(key, 0).into()),
    Hash::with_summary("murmur3_128", 64, "the first word of MurmurHash3 x64 128", |key| murmur3::murmur3_x64_128_of_slice(key, 0) as u64),
    Hash::with_summary("murmur2", 32, "MurmurHash2 with Kafka's seed", |key| murmur2::murmur2(key, KAFKA_SEED).into()),
    Hash::with_summary("murmur64a", 64, "MurmurHash64A", |key| murmur2::murmur64a(key, 0)),
    Hash::with_summary("cityhash64", 64, "CityHash64 version 1.1", |key| cityhasher::hash(key)),
    Hash::with_summary("farmhash64", 64, "FarmHash Fingerprint64, as in Guava and BigQuery", farmhash2::fingerprint64),
    Hash::with_summary("siphash13", 64, "SipHash-1-3 with a key of zeros", |key| SipHasher13::new().hash(key)),
    Hash::with_summary("siphash24", 64, "SipHash-2-4 with a key of zeros", |key| SipHasher24::new().hash(key)),
    Hash::from_algorithm("md5", 64, "the first 8 bytes of MD5, little-endian", Md5Half::Prefix),
    Hash::with_summary("sha1", 64, "the first 8 bytes of SHA-1, little-endian", compute_digest_prefix::<Sha1>),
    Hash::with_summary("sha256", 64, "the first 8 bytes of SHA-256, little-endian", compute_digest_prefix::<Sha256>),
    Hash::with_summary("blake3", 64, "the first 8 bytes of BLAKE3, little-endian", compute_blake3_prefix),
    Hash::with_summary("crc32", 32, "CRC-32 as in zlib", |key| crc32fast::hash(key).into()),
    Hash::with_summary("crc32c", 32, "CRC-32C (Castagnoli)", |key| crc32c::crc32c(key).into()),
    Hash::with_summary("crc16", 16, "CRC-16/XMODEM, as in Redis Cluster", |key| CRC16.checksum(key).into()),
    Hash::with_summary("fnv1_32", 32, "FNV-1", |key| simple::fnv1_32(simple::zero_extend_bytes(key)).into()),
    Hash::with_summary("fnv1a_32", 32, "FNV-1a", |key| simple::fnv1a_32(simple::zero_extend_bytes(key)).into()),
    Hash::with_summary("fnv1a_64", 64, "FNV-1a", |key| simple::fnv1a_64(simple::zero_extend_bytes(key))),
    Hash::with_summary("one_at_a_time", 32, "Bob Jenkins's one-at-a-time", |key| simple::one_at_a_time(simple::zero_extend_bytes(key)).into()),
    Hash::with_summary("java", 32, "Java's String.hashCode", |key| simple::hash_java_string(key).into()),
    Hash::with_summary("djb2", 32, "times 33, from 5381", |key| simple::hash_polynomial(5381, 33, key).into()),
    Hash::with_summary("sdbm", 32, "times 65599, as in HAProxy", |key| simple::hash_polynomial(0, 65599, key).into()),
] }
