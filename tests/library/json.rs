//! Accessors for the command's JSON output. An unknown table or column name panics.

use serde_json::Value;

#[derive(Clone, Debug, PartialEq)]
pub struct JsonResult(pub Value);

#[derive(Clone, Debug, PartialEq)]
pub struct JsonTable<'a>(Vec<JsonRow<'a>>);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct JsonRow<'a>(&'a Value);

impl JsonResult {
    /// Returns the table `name`. `before-nodes` is the path `/before/nodes`, and a single-row
    /// `summary` is the top-level object.
    #[track_caller]
    pub fn get(&self, name: &str) -> JsonTable<'_> {
        match self.0.pointer(&format!("/{}", name.replace('-', "/"))) {
            Some(Value::Array(rows)) => JsonTable(rows.iter().map(JsonRow).collect()),
            Some(record) => JsonTable(vec![JsonRow(record)]),
            None if name == "summary" => JsonTable(vec![JsonRow(&self.0)]),
            None => panic!("table `{name}` not found"),
        }
    }

    pub fn get_strings(&self, name: &str) -> impl Iterator<Item = String> {
        self.get(name).rows().map(|row| row.0.as_str().unwrap().to_owned())
    }
}

impl<'a> JsonTable<'a> {
    pub fn rows(self) -> std::vec::IntoIter<JsonRow<'a>> {
        self.0.into_iter()
    }

    pub fn first(&self) -> JsonRow<'a> {
        self.0[0]
    }
}

impl<'a> JsonRow<'a> {
    #[track_caller]
    pub fn get(self, column: &str) -> &'a Value {
        self.0.get(column).unwrap_or_else(|| panic!("column `{column}` not found"))
    }

    #[track_caller]
    pub fn get_number(self, column: &str) -> Option<f64> {
        self.get(column).as_f64()
    }

    #[track_caller]
    pub fn get_text(self, column: &str) -> &'a str {
        self.get(column).as_str().unwrap_or_default()
    }
}
