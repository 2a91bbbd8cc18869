//! Hash functions that are defined on blocks of keys.

use super::function::{Hash, HashAlgorithm};
use crate::util::byte_strings::{Span, Texts};

/// Writes one value for each key to the output slice, which has the same length.
pub(crate) type BatchFunction = Box<dyn Fn(Texts, &mut [u64]) + Send + Sync>;

struct BatchHash(BatchFunction);

impl Hash {
    /// Like [`Hash::new`], for a `function` that is faster on a block of keys than on each key.
    pub(crate) fn from_batch_function(name: &str, bits: u32, function: BatchFunction) -> Self {
        Self::from_algorithm(name, bits, "", BatchHash(function))
    }
}

impl HashAlgorithm for BatchHash {
    fn hash_key(&self, bytes: &[u8], mask: u64) -> u64 {
        let len = u32::try_from(bytes.len()).expect("a key is smaller than 4 GiB");
        let mut value = [0];
        self.hash_batch(Texts::new(bytes, &[Span { start: 0, len }]), mask, &mut value);
        value[0]
    }

    fn hash_batch(&self, texts: Texts, mask: u64, values: &mut [u64]) {
        let key_count = texts.len().min(values.len());
        let values = &mut values[..key_count];
        self.0(Texts { spans: &texts.spans[..key_count], ..texts }, values);
        values.iter_mut().for_each(|value| *value &= mask);
    }
}
