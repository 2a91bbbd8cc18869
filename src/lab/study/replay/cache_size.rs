//! Cache sizes, in objects or bytes.

use std::fmt;
use std::str::FromStr;

use crate::util::error::{Error, Result, invalid};
use crate::util::parse::parse_count;

/// The size of one node's cache, written `50k` for objects, and `2GB` or `2GiB` for bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CacheSize {
    /// A number of objects.
    Objects(u64),
    /// A number of bytes.
    Bytes(u64),
}

impl CacheSize {
    /// Returns the number of objects or bytes.
    pub fn amount(self) -> u64 {
        let (Self::Objects(amount) | Self::Bytes(amount)) = self;
        amount
    }

    /// Returns whether the unit is bytes.
    pub fn is_in_bytes(self) -> bool {
        matches!(self, Self::Bytes(_))
    }
}

/// `(suffix, bytes)`, with each suffix before any suffix that it ends in.
const BYTE_UNITS: [(&str, u64); 9] = [
    ("TB", 1_000_000_000_000),
    ("TiB", 1 << 40),
    ("GB", 1_000_000_000),
    ("GiB", 1 << 30),
    ("MB", 1_000_000),
    ("MiB", 1 << 20),
    ("kB", 1000),
    ("KiB", 1 << 10),
    ("B", 1),
];

impl FromStr for CacheSize {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let lowercase_text = text.trim().to_lowercase().replace('_', "");
        let unit_match = BYTE_UNITS.iter().find_map(|&(suffix, unit_bytes)| {
            Some((lowercase_text.strip_suffix(&suffix.to_lowercase())?, unit_bytes))
        });
        let size = match unit_match {
            None => parse_count(text).ok().map(Self::Objects),
            Some((number, unit_bytes)) => (number.trim().parse::<f64>().ok())
                .map(|number| Self::Bytes((number * unit_bytes as f64).round() as u64)),
        };
        size.filter(|size| (1..=1_000_000_000_000_000).contains(&size.amount())).ok_or_else(|| {
            invalid!("`{text}` is not a size from 1 to 1e15; expected a count such as 50k, or bytes such as 2GB or 512MiB")
        })
    }
}

impl fmt::Display for CacheSize {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let amount = self.amount();
        let units = BYTE_UNITS.iter().filter(|_| self.is_in_bytes());
        let (suffix, unit_bytes) =
            units.copied().find(|unit| amount.is_multiple_of(unit.1)).unwrap_or(("", 1));
        write!(f, "{}{suffix}", amount / unit_bytes)
    }
}
