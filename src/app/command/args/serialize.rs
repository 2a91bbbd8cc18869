//! Serialization of flag values as the text that their parsers accept.

use crate::hashing::cluster::{Capacity, Edit};
use crate::hashing::hash::Hash;
use crate::hashing::scheme::Spec;
use crate::hashing::template::Template;
use crate::lab::change::Change;
use crate::lab::keys::{KeyCount, KeyFormat, LogField, Popularity};
use crate::lab::study::{Order, Step};

/// Implements `Serialize` through `Display`, for types whose `FromStr` parses that output.
macro_rules! serialize_as_text {
    ($($type:ty),+) => {$(
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }
    )+};
}
pub(crate) use serialize_as_text;

serialize_as_text!(
    Capacity, Change, Edit, Hash, KeyCount, KeyFormat, LogField, Order, Popularity, Spec, Step,
    Template
);
