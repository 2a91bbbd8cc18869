//! Object sizes in key files and logs.

use crate::util::error::{Result, bail};

/// Maximum object size in bytes. It is exact in an `f64`, and leaves headroom for `u64` sums.
const MAX_SIZE: f64 = 1e15;

/// The input field that contains each key's object size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum SizeSource<'a> {
    #[default]
    Ignored,
    /// A CSV column or a metadump field.
    Column(&'a str),
    /// The response bytes in an access log. Unless `is_required`, a missing value counts as 0.
    Log { is_required: bool },
}

impl<'a> SizeSource<'a> {
    pub(super) fn column(self) -> Option<&'a str> {
        if let Self::Column(column) = self { Some(column) } else { None }
    }

    /// Parses the response bytes of a logged request. Returns `None` if sizes are not read.
    pub(super) fn parse_logged_size(self, text: Option<&[u8]>) -> Result<Option<u64>> {
        let Self::Log { is_required } = self else { return Ok(None) };
        // HAProxy's `option logasap` adds a `+`, which `parse` accepts.
        let size = text.and_then(|text| match text {
            b"-" => Some(0),
            _ => str::from_utf8(text).ok()?.parse::<u64>().ok(),
        });
        match size {
            Some(size) => to_size(size as f64).map(Some),
            None if is_required => bail!(
                "the request has no response size, which a cache size in bytes needs; \
                 log `$body_bytes_sent`, or pass --object-size"
            ),
            None => Ok(Some(0)),
        }
    }
}

/// Converts the non-negative `value` of a size column to bytes.
pub(super) fn to_size(value: f64) -> Result<u64> {
    if value.fract() != 0.0 || value > MAX_SIZE {
        bail!("a size must be a whole number of bytes, at most {MAX_SIZE:e}, got {value}");
    }
    Ok(value as u64)
}
