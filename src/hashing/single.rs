//! Standalone schemes for services that look up one key at a time, without the simulator. Each
//! returns the same results as the simulated scheme of the same name. For a ring, see
//! [`HashRing`](crate::HashRing).
//!
//! The functions and [`AnchorHash`] take a key's 64-bit hash, and return a bucket index:
//!
//! ```
//! use ringlab::{KeyHasher, Xxh3, single::jump_back};
//!
//! let hash = Xxh3.hash(b"user:42");
//! let shard = jump_back(hash, 10);
//! // After adding shard 10, the key either keeps its shard or moves to the new one.
//! assert!([shard, 10].contains(&jump_back(hash, 11)));
//! ```

pub use crate::hashing::scheme::anchor::AnchorHash;
pub use crate::hashing::scheme::flip::flip;
pub use crate::hashing::scheme::jump::jump;
pub use crate::hashing::scheme::jumpback::jump_back;
pub use crate::hashing::scheme::maglev::MaglevHash;
pub use crate::hashing::scheme::rendezvous::RendezvousHash;
