//! The syntax of `--hash-values` and `--hash-command`, and of the values that they supply.

use std::fmt;
use std::io::{BufRead, Read};
use std::path::PathBuf;
use std::str::FromStr;

use crate::app::command::args::serialize::serialize_as_text;
use crate::hashing::hash::low_bits_mask;
use crate::util::error::{Error, ErrorContext, Result, bail, invalid};
use crate::util::limits;

/// The maximum number of characters of an invalid value that an error message quotes.
const MAX_QUOTED_CHARS: usize = 40;

/// The `NAME` or `NAME:BITS` of an external hash function.
#[derive(Clone, Debug)]
pub struct Declaration {
    pub name: String,
    pub bits: Option<u32>,
}

/// A value of `--hash-values`.
#[derive(Clone, Debug)]
pub struct HashValuesFile {
    pub declaration: Declaration,
    pub path: PathBuf,
}

/// A value of `--hash-command`.
#[derive(Clone, Debug)]
pub struct HashCommand {
    pub declaration: Declaration,
    command_line: String,
    /// The program, followed by its arguments. Never empty.
    pub words: Vec<String>,
}

/// Splits `NAME[:BITS]=VALUE`. `value_name` is the name of `VALUE` in error messages.
fn split_declaration<'a>(text: &'a str, value_name: &str) -> Result<(Declaration, &'a str)> {
    let (prefix, value) = text.split_once('=').unwrap_or_default();
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let (name, bits) = match prefix.rsplit_once(':') {
        Some((name, digits)) if is_number(digits) => match digits.parse() {
            Ok(bits @ 1..=64) => (name, Some(bits)),
            _ => bail!("BITS must be from 1 to 64, got {digits}"),
        },
        _ => (prefix, None),
    };
    if name.is_empty() || value.is_empty() {
        bail!("`{text}` is not NAME={value_name} or NAME:BITS={value_name}");
    }
    Ok((Declaration { name: name.into(), bits }, value))
}

impl FromStr for HashValuesFile {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (declaration, path) = split_declaration(text, "FILE")?;
        Ok(Self { declaration, path: path.into() })
    }
}

impl FromStr for HashCommand {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (declaration, command_line) = split_declaration(text, "COMMAND")?;
        match shlex::split(command_line) {
            None => bail!("the command `{command_line}` has an unclosed quote or ends in `\\`"),
            Some(words) if words.is_empty() => bail!("`{text}` has no command after `=`"),
            Some(words) => Ok(Self { declaration, command_line: command_line.into(), words }),
        }
    }
}

impl fmt::Display for Declaration {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.name)?;
        self.bits.map_or(Ok(()), |bits| write!(f, ":{bits}"))
    }
}

impl fmt::Display for HashValuesFile {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}={}", self.declaration, self.path.display())
    }
}

impl fmt::Display for HashCommand {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}={}", self.declaration, self.command_line)
    }
}

serialize_as_text!(HashCommand, HashValuesFile);

/// Calls `on_value` with the value on each non-blank line of `input`. Returns an error if a
/// value is wider than `bits` bits.
pub fn read_values(
    input: &mut dyn BufRead,
    bits: Option<u32>,
    on_value: &mut dyn FnMut(u64) -> Result<()>,
) -> Result<()> {
    let mut line = Vec::new();
    for line_number in 1_u64.. {
        line.clear();
        let read_result = input.take(limits::LINE.max + 1).read_until(b'\n', &mut line);
        if read_result.at_line(line_number)? == 0 {
            break;
        }
        limits::LINE.check(line.len() as f64).at_line(line_number)?;
        // Split on `\r`, since a file with classic Mac OS line endings is read as one `line`.
        for text in line.split(|&byte| byte == b'\r').map(<[u8]>::trim_ascii) {
            if !text.is_empty() {
                let value = parse_value(&String::from_utf8_lossy(text), bits);
                value.and_then(&mut *on_value).at_line(line_number)?;
            }
        }
    }
    Ok(())
}

fn parse_value(text: &str, bits: Option<u32>) -> Result<u64> {
    let text = text.strip_circumfix('"', '"').unwrap_or(text);
    let parse_result = match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => text.parse(),
    };
    match (parse_result, bits) {
        (Ok(value), Some(bits)) if value > low_bits_mask(bits) => {
            bail!("the value {text} does not fit in the stated {bits} bits; correct NAME:BITS")
        }
        (Ok(value), _) => Ok(value),
        (Err(_), _) if text.parse::<i64>().is_ok() => {
            bail!("the value is negative ({text}); print the hash as an unsigned number")
        }
        (Err(_), _) => {
            let mut quoted: String = text.chars().take(MAX_QUOTED_CHARS).collect();
            quoted.extend((quoted.len() < text.len()).then_some('…'));
            Err(invalid!(
                "expected one unsigned number of up to 64 bits, in decimal or after 0x, got `{quoted}`"
            ))
        }
    }
}
