//! `ringlab list`: prints the schemes, their options and the hash functions.

use super::output::{OutputFormat, Status};
use crate::app::output::schema::{Cell, Value};
use crate::app::output::table::{Table, to_column_names};
use crate::app::output::{Summary, TextTable};
use crate::catalog::{self, SYSTEMS, TEXTBOOK};
use crate::hashing::hash::Hash;
use crate::hashing::scheme::MinimalDisruption;
use crate::util::error::Result;
use crate::util::format::format_list;
use crate::util::parse::unknown_name_error;

/// One table in the output of `ringlab list`.
struct CatalogSection {
    name: &'static str,
    columns: Vec<String>,
    rows: Vec<Vec<Cell>>,
}

#[derive(clap::Args)]
pub(super) struct ListArgs {
    /// A scheme, system or hash to show, with its options
    name: Option<String>,
    #[command(flatten)]
    format: OutputFormat,
}

impl ListArgs {
    pub fn execute(self) -> Result<Status> {
        let mut sections = build_sections();
        let summary = match &self.name {
            Some(name) => select_entry(&mut sections, name)?,
            None => build_overview(&sections),
        };
        let mut tables = sections.each_ref().map(|section| {
            Table::from_cells(section.name, section.columns.clone(), &section.rows, |row, cells| {
                cells.clone_from(row)
            })
        });
        // `--csv` prints only the first table, so sort empty tables last.
        tables.sort_by_key(|table| table.is_empty);
        self.format.print(&tables, &summary)
    }
}

/// Keeps only the rows of the entry `name` in `sections`, and describes that entry.
fn select_entry(sections: &mut [CatalogSection; 3], name: &str) -> Result<Summary> {
    let [schemes, _, hashes] = &*sections;
    let rows = schemes.rows.iter().chain(&hashes.rows);
    let names: Vec<_> = rows.map(|row| row[0].to_string()).collect();
    if !names.iter().any(|known_name| known_name == name) {
        return Err(unknown_name_error("scheme or hash", name, names.iter().map(String::as_str)));
    }
    for section in sections.iter_mut() {
        section.rows.retain(|row| row[0].to_string() == name);
    }
    let [schemes, options, hashes] = &*sections;
    let mut findings = Vec::new();
    for section in [schemes, hashes] {
        let Some([_, properties @ .., summary]) = section.rows.first().map(Vec::as_slice) else {
            continue;
        };
        findings.push(format!("{name}: {summary}"));
        for (column, value) in section.columns[1..].iter().zip(properties) {
            findings.push(format!("  {:18}  {value}", get_heading(column)));
        }
    }
    let title = format!("Options, written {name}:option=value,option=value");
    Ok(Summary { findings, tables: vec![options.build_table(&title, &options.rows, &["scheme"])] })
}

fn build_overview([schemes, _, hashes]: &[CatalogSection; 3]) -> Summary {
    let (textbook_rows, system_rows) = schemes.rows.split_at(TEXTBOOK.len());
    let entries: Vec<_> = catalog::entries().collect();
    let options = TextTable::with_title("Options, written name:option=value,option=value")
        .add_text_column("name", &entries, |entry| entry.name)
        .add_text_column("options", &entries, |entry| {
            format_list(entry.option_specs.iter().map(|option| option.name), usize::MAX)
        });
    let capabilities = ["kind", "weights", "replicas", "exact", "minimal_moves"];
    let tables = vec![
        schemes.build_table("Textbook schemes", textbook_rows, &capabilities),
        schemes.build_table("Systems", system_rows, &capabilities),
        schemes.build_table("Capabilities", &schemes.rows, &["kind", "summary"]),
        options,
        hashes.build_table("Hashes", &hashes.rows, &[]),
    ];
    let hint = "`ringlab list NAME` shows one entry, with its options' defaults and meanings.";
    Summary { findings: vec![hint.into()], tables }
}

fn build_sections() -> [CatalogSection; 3] {
    let format_bool = |value: bool| if value { "yes" } else { "no" };
    let mut scheme_rows = Vec::new();
    let mut option_rows = Vec::new();
    for (kind, entries) in [("textbook", TEXTBOOK), ("system", SYSTEMS)] {
        for entry in entries {
            let capabilities = entry.capabilities;
            let minimal_moves = match capabilities.minimal_disruption {
                MinimalDisruption::Always => "yes",
                MinimalDisruption::LastNodeOnly => "at the end",
                MinimalDisruption::Never => "no",
            };
            let supports_replicas = format_bool(entry.find_option("replicas").is_some());
            scheme_rows.push(
                [
                    entry.name,
                    kind,
                    format_bool(capabilities.supports_weights),
                    supports_replicas,
                    format_bool(capabilities.has_exact_shares),
                    minimal_moves,
                    entry.summary,
                ]
                .map(Cell::text)
                .into(),
            );
            for option in entry.option_specs {
                option_rows.push(
                    [entry.name, option.name, option.default, option.help].map(Cell::text).into(),
                );
            }
        }
    }
    let build_hash_row = |hash: &Hash| {
        vec![Cell::text(hash.name()), hash.bits().to_cell(), Cell::text(hash.summary())]
    };
    [
        CatalogSection {
            name: "schemes",
            columns: to_column_names([
                "name",
                "kind",
                "weights",
                "replicas",
                "exact",
                "minimal_moves",
                "summary",
            ]),
            rows: scheme_rows,
        },
        CatalogSection {
            name: "options",
            columns: to_column_names(["scheme", "option", "default", "meaning"]),
            rows: option_rows,
        },
        CatalogSection {
            name: "hashes",
            columns: to_column_names(["name", "bits", "summary"]),
            rows: Hash::all().iter().map(build_hash_row).collect(),
        },
    ]
}

fn get_heading(column: &str) -> &str {
    match column {
        "exact" => "exact shares",
        "minimal_moves" => "minimal remapping",
        _ => column,
    }
}

impl CatalogSection {
    fn build_table(&self, title: &str, rows: &[Vec<Cell>], omitted_columns: &[&str]) -> TextTable {
        let mut table = TextTable::with_title(title);
        for (index, name) in self.columns.iter().enumerate() {
            if !omitted_columns.contains(&name.as_str()) {
                table = table.add_text_column(get_heading(name), rows, |row| &row[index]);
            }
        }
        table
    }
}
