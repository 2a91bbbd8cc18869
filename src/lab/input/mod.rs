//! Input file reading, and parsers for system-independent formats: node lists, tables and YAML.

pub mod file;
pub mod node_list;
pub mod node_table;
pub mod observed_counts;
pub mod preprocess;
pub mod setting;
mod table_columns;
pub mod token_column;
pub mod yaml;
