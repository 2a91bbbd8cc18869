//! Groups of flags that several commands share.

pub mod cluster;
pub mod edits;
pub mod keys;
pub mod serialize;
pub mod series;
