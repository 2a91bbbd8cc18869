//! The dimensions that identify the rows of a result, with their values and display text.

use foldhash::HashSet;

use super::schema::{Cell, Value};
use crate::app::unit::Unit;
use crate::lab::change::{Amount, Change};
use crate::lab::keys::{KeyCount, Popularity};
use crate::lab::study::{Case, SchemeId};
use crate::util::format::format_count;
pub(crate) use crate::util::grouping::group_items;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dimension {
    Scheme,
    Spec,
    Vnodes,
    Hash,
    Nodes,
    Change,
    Keys,
    Popularity,
    Node,
    Zone,
    From,
    To,
    KeySet,
    KeyBytes,
    Step,
    CacheSize,
}

impl Dimension {
    /// Returns the dimension's column name.
    pub fn name(self) -> &'static str {
        let names = [
            "scheme",
            "spec",
            "vnodes",
            "hash",
            "nodes",
            "change",
            "keys",
            "popularity",
            "node",
            "zone",
            "from",
            "to",
            "key_set",
            "key_bytes",
            "step",
            "cache_size",
        ];
        names[self as usize]
    }
}

/// The value of one dimension for a row.
#[derive(Clone, Debug)]
pub struct Coordinate {
    pub dimension: Dimension,
    pub cell: Cell,
    /// The display text; empty if `dimension` does not apply to the row.
    pub display_text: String,
}

/// The values of all dimensions for a row.
#[derive(Clone, Debug)]
pub struct Coordinates(Vec<Coordinate>);

impl Coordinates {
    /// Creates coordinates whose display text is each cell's `Display` output.
    pub fn from_cells(cells: impl IntoIterator<Item = (Dimension, Cell)>) -> Self {
        let to_coordinate = |(dimension, cell): (_, Cell)| Coordinate {
            dimension,
            display_text: cell.to_string(),
            cell,
        };
        Self(cells.into_iter().map(to_coordinate).collect())
    }

    pub fn from_scheme(scheme: &SchemeId) -> Self {
        let new_coordinate =
            |dimension, cell, display_text| Coordinate { dimension, cell, display_text };
        // `hash` and `vnodes` are separate dimensions, so the scheme's display text omits them.
        let base_spec = scheme.spec.clone().without("hash").without("vnodes");
        // Prefer the `hash` option, since a system may use a different name for the hash function.
        let hash = scheme.spec.option("hash").unwrap_or(&scheme.hash);
        Self(vec![
            new_coordinate(Dimension::Scheme, scheme.spec.name.to_cell(), base_spec.to_string()),
            new_coordinate(
                Dimension::Spec,
                scheme.spec.to_string().to_cell(),
                scheme.spec.to_string(),
            ),
            new_coordinate(
                Dimension::Vnodes,
                scheme.vnodes.to_cell(),
                scheme.vnodes.map(format_vnodes).unwrap_or_default(),
            ),
            new_coordinate(Dimension::Hash, scheme.hash.to_cell(), hash.trim().into()),
        ])
    }

    pub fn from_case(case: &Case) -> Self {
        let Case { scheme, nodes, change, keys } = case;
        let new_coordinate =
            |dimension, cell, display_text| Coordinate { dimension, cell, display_text };
        let mut coordinates = Self::from_scheme(scheme);
        coordinates.0.extend([
            new_coordinate(Dimension::Nodes, nodes.to_cell(), format_count(*nodes as f64, "node")),
            new_coordinate(Dimension::Change, change.to_cell(), format_change(*change)),
            new_coordinate(Dimension::Keys, keys.keys.to_cell(), format_key_count(keys.keys)),
            new_coordinate(
                Dimension::Popularity,
                keys.popularity.to_cell(),
                keys.popularity.map(format_popularity).unwrap_or_default(),
            ),
        ]);
        coordinates
    }

    fn find_coordinate(&self, dimension: Dimension) -> Option<&Coordinate> {
        self.0.iter().find(|coordinate| coordinate.dimension == dimension)
    }

    pub fn cell(&self, dimension: Dimension) -> &Cell {
        self.find_coordinate(dimension).map_or(&Cell::Empty, |coordinate| &coordinate.cell)
    }

    pub fn display_text(&self, dimension: Dimension) -> &str {
        self.find_coordinate(dimension).map_or("", |coordinate| &coordinate.display_text)
    }

    /// Joins the display text of `dimensions` into one label.
    pub fn format_label(&self, dimensions: &[Dimension]) -> String {
        // `Spec` already includes the scheme, vnode count and hash.
        let is_in_spec = |dimension: &&Dimension| {
            matches!(dimension, Dimension::Scheme | Dimension::Vnodes | Dimension::Hash)
        };
        let visible_dimensions = dimensions
            .iter()
            .filter(|dimension| !(is_in_spec(dimension) && dimensions.contains(&Dimension::Spec)));
        let parts = visible_dimensions.map(|&dimension| self.display_text(dimension));
        let label = parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join(", ");
        match label.strip_prefix("ring, 1 vnode") {
            Some(rest) if !rest.starts_with('s') => format!("plain ring{rest}"),
            _ => label,
        }
    }
}

/// Returns the `candidates` that are needed, in addition to `base_dimensions`, to distinguish
/// `rows`.
pub fn find_distinguishing_dimensions(
    rows: &[&Coordinates],
    base_dimensions: &[Dimension],
    candidates: &[Dimension],
) -> Vec<Dimension> {
    let count_groups = |dimensions: &[Dimension]| {
        let build_key = |row: &&Coordinates| {
            dimensions
                .iter()
                .map(|&dimension| row.display_text(dimension).to_owned())
                .collect::<Vec<_>>()
        };
        rows.iter().map(build_key).collect::<HashSet<_>>().len()
    };
    let mut selected_dimensions = base_dimensions.to_vec();
    for &candidate in candidates {
        let previous_group_count = count_groups(&selected_dimensions);
        selected_dimensions.push(candidate);
        if count_groups(&selected_dimensions) == previous_group_count {
            selected_dimensions.pop();
        }
    }
    selected_dimensions.split_off(base_dimensions.len())
}

fn format_vnodes(vnodes: f64) -> String {
    if vnodes.fract() == 0.0 { format_count(vnodes, "vnode") } else { format!("{vnodes} vnodes") }
}

/// Formats `keys`, abbreviating multiples of 100,000 from 1,000,000 up, as in "1.5M keys".
pub fn format_key_count(keys: KeyCount) -> String {
    match keys {
        KeyCount::Keys(count @ 1_000_000..) if count % 100_000 == 0 => {
            format!("{} keys", Unit::Count.format_tick(count as f64))
        }
        KeyCount::Keys(count) => format_count(count as f64, "key"),
        KeyCount::Exact => "exact shares".into(),
    }
}

pub fn format_popularity(popularity: Popularity) -> String {
    match popularity {
        Popularity::Uniform => "equal popularity".into(),
        Popularity::Zipf(exponent) => format!("Zipf {exponent}"),
        Popularity::LogNormal(sigma) => format!("lognormal {sigma}"),
    }
}

pub fn format_change(change: Change) -> String {
    let format_amount = |amount| match amount {
        Amount::Nodes(count) => format_count(count as f64, "node"),
        Amount::Percent(percent) => format!("{percent}% of the nodes"),
    };
    match change {
        Change::Add(Amount::Percent(percent)) => format!("adding {percent}% more nodes"),
        Change::Add(amount) => format!("adding {}", format_amount(amount)),
        Change::Remove(amount) => format!("removing {} at random", format_amount(amount)),
        Change::RemoveLast(amount) => format!("removing the last {}", format_amount(amount)),
        Change::Replace(amount) => format!("replacing {}", format_amount(amount)),
        Change::Reweight(factor) => format!("multiplying one weight by {factor}"),
    }
}
