//! Shared utilities: errors, limits, string blocks, SIMD dispatch, and number formatting and parsing.

pub mod byte_strings;
pub mod error;
pub mod format;
pub(crate) mod grouping;
pub mod limits;
pub(crate) mod parallel;
pub(crate) mod parse;
pub(crate) mod simd;
