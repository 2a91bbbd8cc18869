//! An output table whose cells are generated lazily, one item at a time.

use std::io;

use super::schema::{Cell, Columns, Value};

/// A callback that receives the cells of one row.
pub type RowCallback<'a> = &'a mut dyn FnMut(&[Cell]) -> io::Result<()>;

pub struct Table<'a> {
    /// The table's name, which is also its file stem.
    pub name: &'static str,
    pub columns: Vec<String>,
    /// Whether the table is a single row that describes the whole result.
    pub is_record: bool,
    pub is_empty: bool,
    pub for_each_row: Box<dyn Fn(RowCallback) -> io::Result<()> + Sync + 'a>,
}

impl<'a> Table<'a> {
    /// Creates a table by calling `write` to append the cells of each item.
    pub fn from_cells<T: Sync>(
        name: &'static str,
        columns: Vec<String>,
        items: &'a [T],
        write: impl Fn(&T, &mut Vec<Cell>) + Sync + 'a,
    ) -> Self {
        let column_count = columns.len();
        let for_each_row = Box::new(move |on_row: RowCallback| {
            let mut cells = Vec::new();
            for item in items {
                cells.clear();
                write(item, &mut cells);
                cells.chunks(column_count).try_for_each(&mut *on_row)?;
            }
            Ok(())
        });
        Self { name, columns, is_record: false, is_empty: items.is_empty(), for_each_row }
    }

    pub fn new<T: Columns + Sync>(name: &'static str, rows: &'a [T]) -> Self {
        Self::from_cells(name, T::names(""), rows, T::write)
    }

    pub fn from_record<T: Columns + Sync>(name: &'static str, row: &'a T) -> Self {
        Self { is_record: true, ..Self::new(name, std::slice::from_ref(row)) }
    }

    /// Creates a single-column table.
    pub fn from_values<T: Value + Sync>(name: &'static str, column: &str, values: &'a [T]) -> Self {
        Self { columns: vec![column.into()], ..Self::new(name, values) }
    }
}

pub fn to_column_names<const N: usize>(columns: [&str; N]) -> Vec<String> {
    columns.map(String::from).into()
}
