//! Unique short names for the schemes of a sweep.

use crate::app::output::dimension::{Coordinates, Dimension, find_distinguishing_dimensions};
use crate::lab::study::SchemeId;

const MIN_VARIANTS_TO_ABBREVIATE: usize = 4;

pub struct SchemeNames<'a>(Vec<(&'a SchemeId, String)>);

impl<'a> SchemeNames<'a> {
    pub fn new(schemes: &[&'a SchemeId]) -> Self {
        let coordinates: Vec<_> =
            schemes.iter().map(|scheme| Coordinates::from_scheme(scheme)).collect();
        let mut label_dimensions = vec![Dimension::Scheme, Dimension::Vnodes];
        label_dimensions.extend(find_distinguishing_dimensions(
            &Vec::from_iter(&coordinates),
            &label_dimensions,
            &[Dimension::Hash, Dimension::Spec],
        ));
        Self(
            schemes
                .iter()
                .zip(&coordinates)
                .map(|(&scheme, coordinate)| (scheme, coordinate.format_label(&label_dimensions)))
                .collect(),
        )
    }

    /// Returns the name of `scheme` for a table cell, such as "ring, 160 vnodes".
    pub fn get_table_name(&self, scheme: &SchemeId) -> &str {
        self.0.iter().find(|(candidate, _)| *candidate == scheme).map_or("", |(_, name)| name)
    }

    /// Formats the name of `scheme` for a sentence, such as "ring (160 vnodes)". If there are at
    /// least `MIN_VARIANTS_TO_ABBREVIATE` schemes, all with one `spec.name`, omits the parts they
    /// share.
    pub fn format_inline_name(&self, scheme: &SchemeId) -> String {
        let is_single_scheme = self.0.iter().all(|(other, _)| other.spec.name == scheme.spec.name);
        if is_single_scheme && self.0.len() >= MIN_VARIANTS_TO_ABBREVIATE {
            let is_shared = |part: &&str| {
                let mut compound_names = self.0.iter().filter(|(_, name)| name.contains(", "));
                compound_names.all(|(_, name)| name.split(", ").any(|other| other == *part))
            };
            let distinct_parts: Vec<_> =
                self.get_table_name(scheme).split(", ").filter(|part| !is_shared(part)).collect();
            if !distinct_parts.is_empty() {
                return distinct_parts.join(" with ");
            }
        }
        match self.get_table_name(scheme).split_once(", ") {
            Some((name, details)) => format!("{name} ({details})"),
            None => self.get_table_name(scheme).into(),
        }
    }
}
