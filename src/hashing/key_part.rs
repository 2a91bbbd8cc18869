//! The part of a key that a system hashes, and its byte encoding.

use std::net::IpAddr;
use std::ops::Range;

use memchr::{memchr, memchr_iter, memmem, memrchr};

use crate::util::byte_strings::{Span, TextBlock, Texts};
use crate::util::error::{Result, bail};

/// The part of a key that is hashed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyPart {
    /// The whole key.
    Whole,
    /// The bytes between the first opening delimiter and the next closing delimiter, or the whole
    /// key if that range is missing or empty.
    Tag([u8; 2]),
    /// The key is an HTTP request target, truncated by the `UriPart` rules.
    Uri(UriPart),
    /// The key is an HTTP header value. Its first element ends at a comma outside double quotes.
    FirstValue,
    /// The key is a host name, and its second-to-last label is hashed.
    Domain,
    /// The key is an IP address as text, and its 4 or 16 bytes are hashed.
    Address,
    /// Like `Address`, but without the last byte of an IPv4 address.
    Network,
    /// Like `Address`, with the bits outside the network prefix cleared.
    MaskedAddress(AddressMask),
    /// The key, truncated as by `Uri` if `uri` is set, with its ASCII letters in one case.
    CaseFolded { is_upper: bool, uri: Option<UriPart> },
    /// The key is a decimal integer, hashed as 4 big-endian bytes.
    Int32,
    /// The key is a decimal integer, hashed as 8 big-endian bytes.
    Int64,
    /// The key is a UUID as text, and its 16 bytes are hashed.
    Uuid,
    /// The hash input cannot be derived from a key. Supports exact shares only; rejects keys.
    Unknown,
}

/// Network prefix lengths, in bits, as in HAProxy's `ipmask` converter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AddressMask {
    pub ipv4_prefix_len: u32,
    /// If `None`, IPv6 addresses are rejected.
    pub ipv6_prefix_len: Option<u32>,
}

impl AddressMask {
    /// Appends the masked `address` to `bytes`. An IPv4-mapped address counts as IPv4.
    fn encode_address(self, address: IpAddr, bytes: &mut Vec<u8>) -> Result<()> {
        match (address.to_canonical(), self.ipv6_prefix_len) {
            (IpAddr::V4(ip), _) => {
                let mask = !u32::MAX.unbounded_shr(self.ipv4_prefix_len);
                bytes.extend((ip.to_bits() & mask).to_be_bytes());
            }
            (IpAddr::V6(ip), Some(prefix_len)) => {
                bytes.extend((ip.to_bits() & !u128::MAX.unbounded_shr(prefix_len)).to_be_bytes());
            }
            (IpAddr::V6(_), None) => bail!(
                "a key is an IPv6 address, and `ipmask` has no IPv6 mask, so HAProxy does not hash \
                it; remove the IPv6 keys, or add a mask, as in ipmask(24,64) or the option mask6=64"
            ),
        }
        Ok(())
    }
}

/// Truncation rules for a request target, applied in field order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UriPart {
    /// Drop the scheme and the host of an absolute URI.
    pub path_only: bool,
    /// Maximum length, in bytes.
    pub max_len: Option<u32>,
    /// Keep the query string.
    pub keep_query: bool,
    /// Maximum path depth, as a count of `/` characters.
    pub max_depth: Option<u32>,
}

impl UriPart {
    fn find_range(self, key: &[u8]) -> Range<usize> {
        let mut start = 0;
        if self.path_only
            && !key.starts_with(b"/")
            && let Some(scheme_end) = memmem::find(key, b"://")
        {
            let host_start = scheme_end + "://".len();
            start = memchr(b'/', &key[host_start..])
                .map_or(key.len(), |slash_offset| host_start + slash_offset);
        }
        let mut part = &key[start..];
        if let Some(len) = self.max_len {
            part = &part[..part.len().min(len as usize)];
        }
        if !self.keep_query
            && let Some(query_start) = memchr(b'?', part)
        {
            part = &part[..query_start];
        }
        if let Some(depth) = self.max_depth
            && let Some(slash_offset) = memchr_iter(b'/', part).nth(depth as usize)
        {
            part = &part[..slash_offset];
        }
        start..start + part.len()
    }
}

impl KeyPart {
    /// Returns whether different keys can have the same part, and therefore always share a node.
    pub fn can_merge_keys(self) -> bool {
        matches!(
            self,
            Self::Tag(_)
                | Self::Uri(_)
                | Self::FirstValue
                | Self::Domain
                | Self::Network
                | Self::MaskedAddress(_)
                | Self::CaseFolded { .. }
        )
    }

    /// Returns a template for generated keys, if this part requires a key format that the default
    /// template does not produce.
    pub fn get_required_template(self) -> Option<&'static str> {
        match self {
            Self::Address | Self::Network | Self::MaskedAddress(_) => Some("{ip}"),
            Self::Int32 | Self::Int64 => Some("{i}"),
            Self::Uuid => Some("{uuid}"),
            _ => None,
        }
    }

    /// Returns whether the hashed bytes are a slice of the key.
    fn is_slice(self) -> bool {
        self.get_required_template().is_none()
            && !matches!(self, Self::Unknown | Self::CaseFolded { .. })
    }

    /// Returns the range of `key` that is hashed. Requires `is_slice()`.
    #[inline]
    fn find_range(self, key: &[u8]) -> Range<usize> {
        let part_range = match self {
            Self::Tag([open_delimiter, close_delimiter]) => {
                find_hash_tag(key, open_delimiter, close_delimiter)
            }
            Self::Uri(part) => Some(part.find_range(key)),
            Self::FirstValue => Some(find_first_value(key)),
            Self::Domain => find_domain(key),
            _ => None,
        };
        part_range.unwrap_or(0..key.len())
    }

    /// Fast check that returns `true` only if every key in `bytes` is hashed whole.
    fn is_identity_on(self, bytes: &[u8]) -> bool {
        match self {
            Self::Whole => true,
            Self::Tag([open_delimiter, _]) => memchr(open_delimiter, bytes).is_none(),
            Self::Uri(UriPart { path_only: false, max_len: None, max_depth: None, .. }) => {
                memchr(b'?', bytes).is_none()
            }
            _ => false,
        }
    }

    /// Appends the binary encoding of `key` to `bytes`.
    fn encode_key(self, key: &[u8], bytes: &mut Vec<u8>) -> Result<()> {
        if let Self::CaseFolded { is_upper, uri } = self {
            let part = uri.map_or(key, |uri| &key[uri.find_range(key)]);
            let fold_case = if is_upper { u8::to_ascii_uppercase } else { u8::to_ascii_lowercase };
            bytes.extend(part.iter().map(fold_case));
            return Ok(());
        }
        let text = String::from_utf8_lossy(key);
        let (encode_result, expected_type) = match self {
            Self::Int32 => (
                text.parse().map(|value: i32| bytes.extend(value.to_be_bytes())).ok(),
                "32-bit integers",
            ),
            Self::Int64 => (
                text.parse().map(|value: i64| bytes.extend(value.to_be_bytes())).ok(),
                "64-bit integers",
            ),
            Self::Uuid => {
                (parse_uuid(&text).map(|value| bytes.extend(value.to_be_bytes())), "UUIDs")
            }
            Self::Address | Self::Network => {
                let encode_result = text.parse().map(|address| match address {
                    IpAddr::V4(ip) if self == Self::Network => bytes.extend(&ip.octets()[..3]),
                    IpAddr::V4(ip) => bytes.extend(ip.octets()),
                    IpAddr::V6(ip) => bytes.extend(ip.octets()),
                });
                (encode_result.ok(), "IP addresses")
            }
            Self::MaskedAddress(mask) => {
                let address = text.parse().ok();
                (
                    address.map(|address| mask.encode_address(address, bytes)).transpose()?,
                    "IP addresses",
                )
            }
            _ => bail!(
                "the config hashes a composite value or a value of unknown type, so keys cannot \
                be placed; omit the keys to get exact shares, or set the scheme option `key`"
            ),
        };
        if encode_result.is_none() {
            bail!(
                "this scheme hashes {expected_type}, got the key `{text}`; \
                to generate valid keys, use the key template '{}'",
                self.get_required_template().unwrap_or_default()
            );
        }
        Ok(())
    }

    /// Calls `visit` with the hashed part of `key`.
    pub(crate) fn with_part<T>(self, key: &[u8], visit: impl FnOnce(&[u8]) -> T) -> Result<T> {
        if self.is_slice() {
            return Ok(visit(&key[self.find_range(key)]));
        }
        let mut encoded_key = Vec::new();
        self.encode_key(key, &mut encoded_key)?;
        Ok(visit(&encoded_key))
    }

    /// Fast path for `Int32` and `Int64`: parses `key` if it has at most `max_digit_count` digits,
    /// which cannot overflow.
    #[inline]
    fn parse_short_integer(self, key: &[u8]) -> Option<u64> {
        let max_digit_count = match self {
            Self::Int32 => 9,
            Self::Int64 => 18,
            _ => return None,
        };
        let add_digit = |value: u64, &digit: &u8| {
            digit.is_ascii_digit().then(|| value * 10 + u64::from(digit - b'0'))
        };
        (1..=max_digit_count).contains(&key.len()).then(|| key.iter().try_fold(0, add_digit))?
    }

    /// Calls `visit` with the hashed parts of `keys`.
    pub(crate) fn with_parts<T>(self, keys: Texts, visit: impl FnOnce(Texts) -> T) -> Result<T> {
        if self.is_identity_on(keys.bytes) {
            return Ok(visit(keys));
        }
        if self.is_slice() {
            let narrow_span = |span: &Span| {
                let range = self.find_range(span.slice_bytes(keys.bytes));
                Span { start: span.start + range.start as u32, len: range.len() as u32 }
            };
            let spans: Vec<_> = keys.spans.iter().map(narrow_span).collect();
            return Ok(visit(Texts::new(keys.bytes, &spans)));
        }
        let mut encoded_keys = TextBlock::default();
        for key in keys.iter() {
            let start = encoded_keys.bytes.len();
            match self.parse_short_integer(key) {
                Some(value) if self == Self::Int64 => {
                    encoded_keys.bytes.extend(value.to_be_bytes())
                }
                Some(value) => encoded_keys.bytes.extend((value as u32).to_be_bytes()),
                None => self.encode_key(key, &mut encoded_keys.bytes)?,
            }
            encoded_keys.finish_string(start);
        }
        Ok(visit(encoded_keys.texts()))
    }
}

#[inline]
fn find_hash_tag(key: &[u8], open_delimiter: u8, close_delimiter: u8) -> Option<Range<usize>> {
    let start = key.iter().position(|&byte| byte == open_delimiter)? + 1;
    let len = key[start..].iter().position(|&byte| byte == close_delimiter)?;
    (len > 0).then_some(start..start + len)
}

fn find_first_value(header: &[u8]) -> Range<usize> {
    let mut is_quoted = false;
    let mut end = 0;
    while end < header.len() {
        match header[end] {
            b',' if !is_quoted => break,
            b'"' => is_quoted = !is_quoted,
            b'\\' if is_quoted => end += 1,
            _ => {}
        }
        end += 1;
    }
    let value = header[..end.min(header.len())].trim_ascii_end();
    value.len() - value.trim_ascii_start().len()..value.len()
}

fn find_domain(host: &[u8]) -> Option<Range<usize>> {
    let end = memrchr(b'.', host).filter(|&dot_offset| dot_offset > 0)?;
    let start = memrchr(b'.', &host[..end - 1]).map_or(0, |dot_offset| dot_offset + 1);
    Some(start..end)
}

fn parse_uuid(text: &str) -> Option<u128> {
    let digits = text.replace('-', "");
    let is_hex = digits.len() == 32 && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
    u128::from_str_radix(&digits, 16).ok().filter(|_| is_hex)
}

#[cfg(test)]
mod tests {
    use super::{KeyPart, UriPart};

    fn extract_part(part: KeyPart, key: &str) -> String {
        part.with_part(key.as_bytes(), |bytes| String::from_utf8_lossy(bytes).into()).unwrap()
    }

    #[test]
    fn uri_truncation_rules_apply_in_order() {
        let default_rules =
            UriPart { path_only: false, max_len: None, keep_query: false, max_depth: None };
        let depth_two = KeyPart::Uri(UriPart { max_depth: Some(2), ..default_rules });
        assert_eq!(extract_part(depth_two, "/a/b/c"), "/a/b");
        assert_eq!(extract_part(depth_two, "/a//c"), "/a/");
        assert_eq!(extract_part(depth_two, "http://host/a"), "http://host");
        let path_with_query =
            UriPart { path_only: true, max_len: Some(5), keep_query: true, ..default_rules };
        assert_eq!(extract_part(KeyPart::Uri(path_with_query), "https://host/a?b=cd"), "/a?b=");
    }

    #[test]
    fn quoted_comma_does_not_end_header_value() {
        assert_eq!(extract_part(KeyPart::FirstValue, r#""a,b" , c"#), r#""a,b""#);
        assert_eq!(extract_part(KeyPart::FirstValue, r#""a\",b",c"#), r#""a\",b""#);
    }
}
