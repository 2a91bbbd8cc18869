//! Hash functions: bytes to an unsigned integer of known width.

#[cfg(feature = "lab")]
pub(crate) mod batch;
mod function;
#[cfg(feature = "hashes")]
mod list;
#[cfg(feature = "hashes")]
mod md5;
pub(crate) mod mix;
mod names;
pub(crate) mod simple;

pub use function::Hash;
pub(crate) use function::low_bits_mask;
pub use mix::TrialSeed;
