//! Validates the header of a node table, and the columns that ringlab does not read.

use super::observed_counts::OBSERVED_COLUMN;
use crate::hashing::cluster::Node;
use crate::hashing::scheme::Spec;
use crate::util::error::{Result, bail};
use crate::util::format::format_list;

pub(super) const COLUMNS: [&str; 9] =
    ["name", "address", "weight", "capacity", "zone", "down", "id", "tokens", "slots"];
/// Columns with values such as `up` and `down`, which are read as the `down` column.
pub(super) const STATUS_COLUMNS: [&str; 3] = ["status", "state", "health"];

const UP_STATUSES: [&str; 10] =
    ["up", "ok", "healthy", "online", "active", "alive", "live", "running", "ready", "enabled"];
const DOWN_STATUSES: [&str; 8] =
    ["down", "unhealthy", "offline", "inactive", "dead", "failed", "stopped", "disabled"];

/// Aliases of a `column` that affects placement, without spaces or punctuation.
struct Synonyms {
    column: &'static str,
    names: &'static [&'static str],
}

#[rustfmt::skip]
const SYNONYMS: [Synonyms; 4] = [
    Synonyms { column: "down", names: &[
        "up", "isup", "isdown", "enabled", "disabled", "active", "alive", "healthy", "online",
        "offline", "available", "failed", "drain", "drained", "draining", "maintenance", "backup",
    ] },
    Synonyms { column: "weight", names: &[
        "wt", "vnodes", "virtualnodes", "points", "replicas", "numtokens", "lbweight",
        "serverweight", "nodeweight", "loadbalancingweight",
    ] },
    Synonyms { column: "zone", names: &["rack", "az", "availabilityzone", "failuredomain", "faultdomain"] },
    Synonyms { column: "tokens", names: &["initialtoken", "position", "positions"] },
];

/// Returns whether `status` means that the node is down, or `None` if it is not a known status.
pub(super) fn parse_status(status: &str) -> Option<bool> {
    let is_in = |statuses: &[&str]| statuses.iter().any(|word| status.eq_ignore_ascii_case(word));
    let is_down = is_in(&DOWN_STATUSES);
    (is_down || is_in(&UP_STATUSES)).then_some(is_down)
}

pub(super) fn is_known_column(column_name: &str) -> bool {
    COLUMNS.contains(&column_name)
        || STATUS_COLUMNS.contains(&column_name)
        || column_name == OBSERVED_COLUMN
}

/// Fails on a repeated column, or an unknown one that could affect placement under `scheme`.
/// Appends the other unknown columns to `notes`.
pub(super) fn check_column_names(
    column_names: &[String],
    scheme: Option<&Spec>,
    notes: &mut Vec<String>,
) -> Result<()> {
    let has_column = |column: &str| column_names.iter().any(|name| name == column);
    let uses_zones =
        scheme.is_some_and(|spec| spec.option("replicas").is_some() || spec.name == "spread");
    let mut ignored_columns = Vec::new();
    for (index, column_name) in
        column_names.iter().enumerate().filter(|(_, column_name)| !column_name.is_empty())
    {
        if is_known_column(column_name) {
            if column_names[..index].contains(column_name) {
                bail!("there are two `{column_name}` columns; keep one");
            }
            continue;
        }
        let is_misspelling_of = |column: &&str| {
            let is_similar =
                column_name.starts_with(column) || strsim::osa_distance(column_name, column) == 1;
            is_similar && column.len() > 2 && !has_column(column)
        };
        if let Some(column) = COLUMNS.into_iter().chain([OBSERVED_COLUMN]).find(is_misspelling_of) {
            bail!(
                "the column `{column_name}` looks like `{column}`; correct it, or use a distinct name"
            );
        }
        let bare_name = column_name.replace(|character: char| !character.is_alphanumeric(), "");
        let synonyms = SYNONYMS.iter().find(|synonyms| synonyms.names.contains(&&*bare_name));
        if let Some(&Synonyms { column, .. }) = synonyms
            && !has_column(column)
            && (column != "zone" || uses_zones)
        {
            bail!(
                "the column `{column_name}` could affect placement, but is not read; give its meaning in a `{column}` column, or delete it"
            );
        }
        ignored_columns.push(format!("`{column_name}`"));
    }
    if !ignored_columns.is_empty() {
        notes.push(format!("Ignored columns: {}.", format_list(ignored_columns, 20)));
    }
    Ok(())
}

/// Fails if the `cell` of the unknown column `column_name` could affect the placement of `node`.
/// `has_status` is whether a recognized column specifies the node's down state.
pub(super) fn check_ignored_cell(
    column_name: &str,
    cell: &str,
    node: &Node,
    has_status: bool,
) -> Result<()> {
    if !has_status && parse_status(cell) == Some(true) {
        bail!(
            "the column `{column_name}` has `{cell}`, but is not read; mark the node in a `down` column, or delete that cell"
        );
    }
    if column_name == "port"
        && !cell.is_empty()
        && !node.name.contains(cell)
        && node.address.is_none()
    {
        bail!(
            "the column `port` is not read, and most systems hash the port; write each name as host:port, or delete the column"
        );
    }
    Ok(())
}
