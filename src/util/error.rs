//! The crate's error type.

use std::error::Error as StdError;
use std::fmt::{self, Display};
use std::io;
use std::sync::Arc;

/// A boxed error or message.
pub(crate) type BoxedError = Box<dyn StdError + Send + Sync>;

/// The error of any ringlab operation. The message states the cause and, if known, the fix.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    source: Option<Arc<dyn StdError + Send + Sync>>,
}

/// The category of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument or the input is invalid.
    Invalid,
    /// The scheme does not support the requested operation. A sweep skips such a combination.
    Unsupported,
    /// An input size exceeds its maximum, such as 1,000,000 nodes per cluster.
    TooLarge,
    /// Reading, writing or mapping memory failed. The source is an [`io::Error`].
    Io,
}

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// Creates an error, for example when a custom scheme rejects a cluster.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), source: None }
    }

    /// Returns the error's category.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Returns whether the kind is [`ErrorKind::Unsupported`].
    pub fn is_unsupported(&self) -> bool {
        self.kind == ErrorKind::Unsupported
    }

    /// Prefixes the message with `location`, such as a file name or an option.
    #[doc(alias = "context")]
    pub fn at(self, location: impl Display) -> Self {
        Self { message: format!("{location}: {}", self.message), ..self }
    }

    /// Returns `cause` if it is an [`Error`], or else a new `Error` with `cause` as its `source`.
    fn from_cause(cause: BoxedError) -> Self {
        // `Read` can only return an `io::Error`, so an `Error` may be wrapped in one.
        let io_error = cause.downcast_ref::<io::Error>();
        let inner_error = io_error.and_then(io::Error::get_ref).unwrap_or(&*cause);
        if let Some(error) = inner_error.downcast_ref::<Self>() {
            return error.clone();
        }
        let kind = if io_error.is_some() { ErrorKind::Io } else { ErrorKind::Invalid };
        Self { kind, message: cause.to_string(), source: Some(cause.into()) }
    }
}

/// Compares `kind` and `message`, and ignores `source`.
impl PartialEq for Error {
    fn eq(&self, other: &Self) -> bool {
        self.kind == other.kind && self.message == other.message
    }
}

impl Eq for Error {}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(self.source.as_deref()?)
    }
}

/// Converts an [unsupported](Error::is_unsupported) error to `Ok(None)`.
pub(crate) fn ignore_unsupported<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.is_unsupported() => Ok(None),
        other => other.map(Some),
    }
}

/// Extends [`Error::at`] to results with any error type.
pub(crate) trait ErrorContext<T>: Sized {
    fn at(self, location: impl Display) -> Result<T>;

    fn at_line(self, line: impl Display) -> Result<T> {
        self.at(format_args!("line {line}"))
    }
}

impl<T, E: Into<BoxedError>> ErrorContext<T> for Result<T, E> {
    fn at(self, location: impl Display) -> Result<T> {
        self.map_err(|error| Error::from_cause(error.into()).at(location))
    }
}

macro_rules! invalid {
    ($($message:tt)*) => {
        $crate::Error::new($crate::ErrorKind::Invalid, format!($($message)*))
    };
}

macro_rules! bail {
    ($($message:tt)*) => { return Err($crate::util::error::invalid!($($message)*)) };
}

macro_rules! unsupported {
    ($($message:tt)*) => {
        return Err($crate::Error::new($crate::ErrorKind::Unsupported, format!($($message)*)))
    };
}

pub(crate) use bail;
pub(crate) use invalid;
pub(crate) use unsupported;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adding_a_location_preserves_kind_and_source() {
        let not_found: io::Result<()> = Err(io::Error::new(io::ErrorKind::NotFound, "gone"));
        let error = not_found.at_line(3).at("nodes.txt").unwrap_err();
        assert_eq!(error.to_string(), "nodes.txt: line 3: gone");
        assert_eq!(error.kind(), ErrorKind::Io);
        let source = error.source().unwrap().downcast_ref::<io::Error>().unwrap();
        assert_eq!(source.kind(), io::ErrorKind::NotFound);

        assert_eq!("x".parse::<u8>().at("count").unwrap_err().kind(), ErrorKind::Invalid);
        for kind in [ErrorKind::Unsupported, ErrorKind::TooLarge] {
            let result: Result<()> = Err(Error::new(kind, "no"));
            assert_eq!(result.clone().at("ring").unwrap_err().kind(), kind);
            assert_eq!(result.map_err(io::Error::other).at("ring").unwrap_err().kind(), kind);
        }
    }
}
