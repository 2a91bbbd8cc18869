//! A system-independent description of the request attribute that a config hashes.

pub use crate::lab::keys::LogField;

/// The hash key source: the request attribute that a config hashes.
#[doc(alias = "HashKeySource")]
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hashed {
    /// Canonical name of the attribute, comparable across systems: `$request_uri`, `$remote_addr`,
    /// `header x-user`, `url_param user`, `cookie id`.
    pub source: String,
    /// The attribute in the config's syntax, for use in messages.
    #[doc(alias = "config_text")]
    pub written: String,
    /// The access log field that contains the attribute, or `None` if it is not logged.
    pub log_field: Option<LogField>,
}

impl Hashed {
    pub(super) fn new(source: impl Into<String>) -> Self {
        let source = source.into();
        Self { written: source.clone(), source, log_field: None }
    }

    pub(super) fn from_request_target() -> Self {
        Self { log_field: Some(LogField::Target), ..Self::new("$request_uri") }
    }

    pub(super) fn from_client_address() -> Self {
        Self { log_field: Some(LogField::Client), ..Self::new("$remote_addr") }
    }

    pub(super) fn from_header(name: &str) -> Self {
        Self::new(format!("header {}", name.to_lowercase()))
    }

    pub(super) fn from_query_parameter(name: &str) -> Self {
        Self::new(format!("url_param {name}"))
    }

    pub(super) fn from_cookie(name: &str) -> Self {
        Self::new(format!("cookie {name}"))
    }

    pub(super) fn with_config_text(self, config_text: &str) -> Self {
        Self { written: config_text.into(), ..self }
    }
}
