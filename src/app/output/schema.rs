//! Converts typed rows to and from cells. A schema maps each field to its column name.

use std::fmt;
use std::sync::Arc;

use crate::lab::change::Change;
use crate::lab::keys::{KeyCount, Popularity};
use crate::util::error::{Result, invalid};

/// One value of a table.
#[derive(Clone, Debug, PartialEq)]
pub enum Cell {
    /// A value that does not apply.
    Empty,
    Number(f64),
    Bool(bool),
    Text(Arc<str>),
    List(Vec<Arc<str>>),
}

impl Cell {
    pub fn text(text: &str) -> Self {
        if text.is_empty() { Self::Empty } else { Self::Text(text.into()) }
    }

    pub fn as_number(&self) -> Option<f64> {
        match self {
            Self::Number(number) => Some(*number),
            _ => None,
        }
    }
}

impl fmt::Display for Cell {
    /// Formats at full precision, without units or digit grouping.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Empty => Ok(()),
            Self::Number(number) if *number != 0.0 && !(1e-20..1e21).contains(&number.abs()) => {
                write!(f, "{number:e}")
            }
            Self::Number(number) => write!(f, "{number}"),
            Self::Bool(value) => write!(f, "{value}"),
            Self::Text(text) => f.write_str(text),
            Self::List(items) => f.write_str(&items.join(", ")),
        }
    }
}

/// A type that is serialized as one cell.
pub trait Value: Sized {
    fn to_cell(&self) -> Cell;
    fn from_text(text: &str) -> Option<Self>;
}

/// A type that is serialized as one or more columns. `field` is its name in the outer schema.
pub trait Columns: Sized {
    fn names(field: &str) -> Vec<String>;
    fn write(&self, cells: &mut Vec<Cell>);
    fn read(field: &str, row: StoredRow) -> Result<Self>;
}

/// Returns the text in a column of one CSV row, or `""` if the file has no such column.
pub type StoredRow<'a> = &'a dyn Fn(&str) -> &'a str;

impl<T: Value> Columns for T {
    fn names(field: &str) -> Vec<String> {
        vec![field.into()]
    }

    fn write(&self, cells: &mut Vec<Cell>) {
        cells.push(self.to_cell());
    }

    fn read(field: &str, row: StoredRow) -> Result<Self> {
        match row(field) {
            "" => {
                Self::from_text("").ok_or_else(|| invalid!("column `{field}` is missing or empty"))
            }
            text => Self::from_text(text)
                .ok_or_else(|| invalid!("column `{field}` has the invalid value `{text}`")),
        }
    }
}

/// Returns the column names of a field. The accessor argument is only for inferring `Field`.
pub fn get_column_names<Row, Field: Columns>(_: fn(&Row) -> &Field, field: &str) -> Vec<String> {
    Field::names(field)
}

/// Declares the row schema of a struct: `"column" => field` for each column, in file order.
///
/// `_ => field` inserts the columns of a nested struct. The fields under `defaults` are stored in
/// other tables. With `prefixed`, column names are `{prefix}_{column}`, where `prefix` is the
/// field's column name in the outer schema.
macro_rules! schema {
    (prefixed $type:ty { $($column:tt => $field:ident,)+ }) => {
        schema!(@impl $type, |prefix, column| format!("{prefix}_{column}"), [$($column $field)+]);
    };
    ($type:ty { $($column:tt => $field:ident,)+ } $(defaults { $($other:ident),+ })?) => {
        schema!(@impl $type, |_, column| String::from(column), [$($column $field)+] $($($other)+)?);
    };
    (@name _) => { "" };
    (@name $column:literal) => { $column };
    (@impl $type:ty, $join:expr, [$($column:tt $field:ident)+] $($other:ident)*) => {
        impl $crate::app::output::schema::Columns for $type {
            fn names(prefix: &str) -> Vec<String> {
                use $crate::app::output::schema::get_column_names;
                [$(get_column_names(|row: &Self| &row.$field, &$join(prefix, schema!(@name $column)))),+]
                    .concat()
            }

            fn write(&self, cells: &mut Vec<$crate::app::output::schema::Cell>) {
                $($crate::app::output::schema::Columns::write(&self.$field, cells);)+
            }

            fn read(prefix: &str, row: $crate::app::output::schema::StoredRow) -> $crate::Result<Self> {
                use $crate::app::output::schema::Columns;
                Ok(Self {
                    $($field: Columns::read(&$join(prefix, schema!(@name $column)), row)?,)+
                    $($other: Default::default(),)*
                })
            }
        }
    };
}
pub(crate) use schema;

/// Implements [`Value`] for an enum, serializing each variant as the given string.
macro_rules! enum_values {
    ($type:ty { $($variant:ident = $word:literal),+ }) => {
        impl $crate::app::output::schema::Value for $type {
            fn to_cell(&self) -> $crate::app::output::schema::Cell {
                $crate::app::output::schema::Cell::text(match self { $(Self::$variant => $word),+ })
            }

            fn from_text(text: &str) -> Option<Self> {
                match text { $($word => Some(Self::$variant),)+ _ => None }
            }
        }
    };
}
pub(crate) use enum_values;

/// Implements [`Value`] for types that are deserialized with `str::parse`.
macro_rules! impl_value_via_parse {
    ($($type:ty),+ => $to_cell:expr) => {$(
        impl Value for $type {
            fn to_cell(&self) -> Cell {
                $to_cell(self)
            }

            fn from_text(text: &str) -> Option<Self> {
                text.parse().ok()
            }
        }
    )+};
}
impl_value_via_parse!(u32, u64, usize => |count: &Self| Cell::Number(*count as f64));
impl_value_via_parse!(bool => |value: &Self| Cell::Bool(*value));
impl_value_via_parse!(String, Change, Popularity => |value: &Self| Cell::text(&value.to_string()));
impl_value_via_parse!(KeyCount => |keys: &Self| match keys {
    Self::Keys(count) => count.to_cell(),
    Self::Exact => Cell::text("exact"),
});

/// NaN represents a missing value, and is serialized as an empty cell.
impl Value for f64 {
    fn to_cell(&self) -> Cell {
        // Adding 0.0 normalizes -0.0 to 0.0.
        if self.is_finite() { Cell::Number(self + 0.0) } else { Cell::Empty }
    }

    fn from_text(text: &str) -> Option<Self> {
        if text.is_empty() {
            return Some(f64::NAN);
        }
        text.parse().ok().filter(|number: &Self| number.is_finite())
    }
}

impl Value for Arc<str> {
    fn to_cell(&self) -> Cell {
        Cell::Text(self.clone())
    }

    fn from_text(text: &str) -> Option<Self> {
        Some(text.into())
    }
}

impl Value for Vec<Arc<str>> {
    fn to_cell(&self) -> Cell {
        Cell::List(self.clone())
    }

    fn from_text(text: &str) -> Option<Self> {
        Some(text.split_terminator(", ").map(Arc::from).collect())
    }
}

impl<T: Value> Value for Option<T> {
    fn to_cell(&self) -> Cell {
        self.as_ref().map_or(Cell::Empty, T::to_cell)
    }

    fn from_text(text: &str) -> Option<Self> {
        if text.is_empty() { Some(None) } else { T::from_text(text).map(Some) }
    }
}

/// A conclusion that can be formatted as a sentence.
pub trait Describe {
    fn describe(&self) -> String;
}

pub fn describe_all(conclusions: &[impl Describe]) -> Vec<String> {
    conclusions.iter().map(Describe::describe).collect()
}
