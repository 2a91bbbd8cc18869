//! The formats of key files.

use std::fmt;
use std::str::FromStr;

use crate::util::error::{Error, Result};
use crate::util::parse::parse_choice;

/// The format of a key file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyFormat {
    /// One key per line.
    Lines,
    /// A count, a space and a key on each line, as `uniq -c` prints.
    Counts,
    /// CSV, with the keys in `KeyFiles::key_column`.
    Csv,
    /// The output of memcached's `lru_crawler metadump`.
    Metadump,
    /// An nginx access log, in one of `LogReading::formats` or in the combined format.
    NginxLog,
    /// HAProxy's HTTP log.
    HaproxyLog,
}

impl KeyFormat {
    pub(crate) fn is_log(self) -> bool {
        matches!(self, Self::NginxLog | Self::HaproxyLog)
    }
}

const FORMATS: [(&str, KeyFormat); 6] = [
    ("lines", KeyFormat::Lines),
    ("counts", KeyFormat::Counts),
    ("csv", KeyFormat::Csv),
    ("metadump", KeyFormat::Metadump),
    ("nginx-log", KeyFormat::NginxLog),
    ("haproxy-log", KeyFormat::HaproxyLog),
];

impl FromStr for KeyFormat {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        parse_choice("key format", name, &FORMATS)
    }
}

impl fmt::Display for KeyFormat {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(FORMATS[*self as usize].0)
    }
}
