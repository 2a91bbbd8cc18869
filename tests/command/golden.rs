//! Compares the machine-readable output with that of release 0.1.0, recorded in `tests/golden`.
//!
//! A later release may append CSV columns, add JSON fields, tables and rows of `list`, and reword
//! prose. Every other recorded value must be unchanged.

use std::fs;
use std::mem::discriminant;

use serde_json::Value;

use crate::support::{TestDirectory, resolve_project_path};

/// Fields and columns of which only the presence and the JSON type are compared.
const PROSE_FIELDS: &[&str] = &[
    "advice",
    "breaches",
    "caveats",
    "cheaper",
    "findings",
    "key_reason",
    "log_fit",
    "meaning",
    "notes",
    "obstacle",
    "point_reason",
    "reason",
    "remarks",
    "shortfall",
];

struct GoldenCase {
    name: String,
    arguments: String,
    exit_code: i32,
}

impl GoldenCase {
    fn is_list(&self) -> bool {
        self.arguments == "list"
    }

    fn is_prose(&self, field: &str) -> bool {
        PROSE_FIELDS.contains(&field) || (self.is_list() && field == "summary")
    }

    /// Runs the case with `flags` appended, asserts the recorded exit code, and returns stdout.
    fn run_with_flags(&self, directory: &TestDirectory, flags: &str) -> String {
        let output = directory.run_command(&format!("{} {flags}", self.arguments));
        assert_eq!(
            output.exit_code, self.exit_code,
            "{}: exit code with {flags}: {}",
            self.name, output.stderr
        );
        output.stdout
    }

    /// Returns the first incompatible difference between `expected` and `actual`, with its `path`.
    fn compare_json(&self, path: &str, expected: &Value, actual: &Value) -> Result<(), String> {
        match (expected, actual) {
            (Value::Object(expected), Value::Object(actual)) => {
                let mut remaining_fields = actual.iter();
                for (field, expected) in expected {
                    let path = format!("{path}.{field}");
                    let (_, actual) = remaining_fields
                        .find(|(name, _)| *name == field)
                        .ok_or_else(|| format!("{path}: field is missing or out of order"))?;
                    if !self.is_prose(field) {
                        self.compare_json(&path, expected, actual)?;
                    } else if discriminant(expected) != discriminant(actual) {
                        return Err(format!(
                            "{path}: expected the JSON type of {expected}, got {actual}"
                        ));
                    }
                }
                Ok(())
            }
            (Value::Array(expected), Value::Array(actual)) if self.is_list() => {
                let mut remaining_rows = actual.iter();
                for (index, expected) in expected.iter().enumerate() {
                    if !remaining_rows.any(|row| self.compare_json(path, expected, row).is_ok()) {
                        return Err(format!(
                            "{path}[{index}]: row is missing, changed or out of order: {expected}"
                        ));
                    }
                }
                Ok(())
            }
            (Value::Array(expected), Value::Array(actual)) => {
                if expected.len() != actual.len() {
                    return Err(format!(
                        "{path}: expected {} elements, got {}",
                        expected.len(),
                        actual.len()
                    ));
                }
                for (index, (expected, actual)) in expected.iter().zip(actual).enumerate() {
                    self.compare_json(&format!("{path}[{index}]"), expected, actual)?;
                }
                Ok(())
            }
            _ if expected == actual => Ok(()),
            _ => Err(format!("{path}: expected {expected}, got {actual}")),
        }
    }
}

fn read_golden_file(file_name: &str) -> String {
    fs::read_to_string(resolve_project_path("tests/golden").join(file_name))
        .unwrap_or_else(|error| panic!("cannot read tests/golden/{file_name}: {error}"))
}

/// Parses a file of `name: value` lines.
fn read_entries(file_name: &str) -> Vec<(String, String)> {
    let text = read_golden_file(file_name);
    let entries =
        text.lines().map(|line| line.split_once(": ").expect("each line is `name: value`"));
    entries.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

fn read_cases() -> Vec<GoldenCase> {
    let exit_codes = read_entries("exit-codes.txt");
    let build_case = |(name, arguments): (String, String)| {
        let (_, exit_code) = exit_codes
            .iter()
            .find(|(case_name, _)| *case_name == name)
            .unwrap_or_else(|| panic!("{name}: no entry in exit-codes.txt"));
        GoldenCase { name, arguments, exit_code: exit_code.parse().unwrap() }
    };
    read_entries("cases.txt").into_iter().map(build_case).collect()
}

fn create_input_directory() -> TestDirectory {
    let directory = TestDirectory::new();
    directory.copy_directory(&resolve_project_path("tests/golden/inputs"), "");
    directory.copy_directory(&resolve_project_path("tests/logs"), "logs");
    directory.copy_directory(&resolve_project_path("tests/configs"), "configs");
    directory
}

/// Returns the header of `text`, and its rows as a JSON array of objects with string values.
fn parse_csv(text: &str) -> (Vec<String>, Value) {
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let header: Vec<String> = reader.headers().unwrap().iter().map(str::to_owned).collect();
    let rows = reader
        .records()
        .map(|record| header.iter().map(String::as_str).zip(&record.unwrap()).collect::<Value>())
        .collect();
    (header, rows)
}

fn compare_headers(path: &str, expected: &[String], actual: &[String]) -> Result<(), String> {
    if actual.starts_with(expected) {
        Ok(())
    } else {
        Err(format!("{path}: expected a header starting with {expected:?}, got {actual:?}"))
    }
}

/// Runs `compare_case` on every golden case, and panics with all the errors that it returns.
#[track_caller]
fn assert_cases_match(compare_case: impl Fn(&GoldenCase, &TestDirectory) -> Result<(), String>) {
    let directory = create_input_directory();
    let differences: Vec<_> =
        read_cases().iter().filter_map(|case| compare_case(case, &directory).err()).collect();
    assert!(
        differences.is_empty(),
        "output differs from tests/golden:\n{}",
        differences.join("\n")
    );
}

#[test]
fn json_output_keeps_released_fields_and_values() {
    assert_cases_match(|case, directory| {
        let file_name = format!("{}.json", case.name);
        let expected = serde_json::from_str(&read_golden_file(&file_name)).unwrap();
        let actual = serde_json::from_str(&case.run_with_flags(directory, "--json"))
            .map_err(|error| format!("{file_name}: stdout is not JSON: {error}"))?;
        case.compare_json(&format!("{file_name}: $"), &expected, &actual)
    });
}

#[test]
fn csv_output_keeps_released_columns_and_values() {
    assert_cases_match(|case, directory| {
        let file_name = format!("{}.csv", case.name);
        let (expected_header, expected_rows) = parse_csv(&read_golden_file(&file_name));
        let (actual_header, actual_rows) = parse_csv(&case.run_with_flags(directory, "--csv"));
        compare_headers(&file_name, &expected_header, &actual_header)?;
        case.compare_json(&format!("{file_name}: rows"), &expected_rows, &actual_rows)
    });
}

#[test]
fn output_directories_keep_released_csv_files_and_columns() {
    let headers = read_entries("headers.txt");
    assert_cases_match(|case, directory| {
        let prefix = format!("{}/", case.name);
        let files: Vec<_> = headers.iter().filter(|(path, _)| path.starts_with(&prefix)).collect();
        if !files.is_empty() {
            case.run_with_flags(directory, &format!("--out {}", case.name));
        }
        files.into_iter().try_for_each(|(path, header)| {
            let text = fs::read_to_string(directory.resolve_path(path))
                .map_err(|error| format!("{path}: {error}"))?;
            compare_headers(path, &parse_csv(header).0, &parse_csv(&text).0)
        })
    });
}
