//! Renders results as text, CSV, JSON, Markdown, HTML and charts. Computes no statistics.

pub mod csv;
pub mod dimension;
mod document;
mod expectation;
mod filter;
mod findings;
pub mod html;
pub mod json;
pub mod labels;
mod layout;
pub mod plot;
mod published;
mod reader;
pub mod schema;
mod selection;
mod summary;
pub mod table;
mod terminal;
mod wrap;

pub use document::{ReportDocument, ReproductionCommand};
pub use expectation::Expectation;
pub(crate) use findings::format_headline;
pub use layout::{Report, ReportLayout};
pub use plot::ChartSpec;
pub use published::{PublishedComparison, PublishedValues};
pub use reader::ResultReader;
pub use summary::{Summary, TextTable};
pub(crate) use terminal::{Emphasis, Terminal};

/// The file name prefix of nondeterministic outputs.
pub const TIMINGS_PREFIX: &str = "timings";
