//! Plots any result column against any dimension, as specified by `[[chart]]` tables.

mod body_builder;
mod datum;
mod layout;
mod outliers;
mod spec;

pub use datum::Datum;
pub use layout::Plot;
pub use spec::ChartSpec;
pub(super) use spec::parse_value;
