//! A table's columns, by the names in its header.

use std::path::Path;

use super::{Row, Table};
use crate::error::{Error, Result, ensure, fail};
use crate::io::number::{self, Reading};

/// Rows that may come before the header.
const TITLE_ROWS: usize = 100;

/// A table with a header. Its errors do not name the file.
pub(crate) struct Columns {
    table: Table,
    header: usize,
}

impl Columns {
    /// The header is the row that has most of the `wanted` names, in any letter case.
    pub fn read(path: &Path, wanted: &[&str]) -> Result<Self> {
        crate::io::read_with(path, |file, len| Self::new(Table::read(file, len)?, wanted))
    }

    pub fn of_text(text: String, wanted: &[&str]) -> Result<Self> {
        Self::new(Table::split(text, b',')?, wanted)
    }

    fn new(table: Table, wanted: &[&str]) -> Result<Self> {
        let score = |&(index, row): &(usize, &Row)| {
            let found = wanted
                .iter()
                .filter(|name| table.texts(row).any(|cell| same_name(cell, name)))
                .count();
            let words = table
                .texts(row)
                .filter(|cell| !cell.is_empty() && number::read(cell) == Reading::Text)
                .count();
            (found, words, std::cmp::Reverse(index))
        };
        let Some((header, names)) =
            table.rows.iter().enumerate().take(TITLE_ROWS).max_by_key(score)
        else {
            fail!(Input, "it holds no rows")
        };
        let (width, data) = (names.cells.len(), &table.rows[header + 1..]);
        let Some(long) = data.iter().find(|row| row.cells.len() > width) else {
            return Ok(Self { table, header });
        };
        // One column has no separator to show, so its decimal commas or spaces were taken for one.
        if width == 1 && matches!(table.separator, b',' | b' ') {
            return Self::new(Table::split(table.source, b';')?, wanted);
        }
        fail!(
            Input,
            "line {} has {} values, but the header on line {} has {width} names",
            long.line,
            long.cells.len(),
            names.line
        )
    }

    fn rows(&self) -> &[Row] {
        &self.table.rows[self.header + 1..]
    }

    /// The names in the header.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.table.texts(&self.table.rows[self.header])
    }

    /// The line of the file that a row is on.
    pub fn line(&self, row: usize) -> usize {
        self.rows()[row].line
    }

    fn find(&self, name: &str) -> Result<usize> {
        let places = |matches: fn(&str, &str) -> bool| {
            Vec::from_iter(
                self.names().zip(0..).filter(|found| matches(found.0, name)).map(|found| found.1),
            )
        };
        match (&places(|a, b| a == b)[..], &places(same_name)[..]) {
            (&[place], _) | (_, &[place]) => Ok(place),
            (_, []) if self.names().all(|cell| number::read(cell) != Reading::Text) => {
                fail!(Input, "it has no column {name:?}, nor any header")
            }
            (_, []) => fail!(
                Input,
                "it has no column {name:?}, only {:?}: --response, --censored, --event and --covariates name other columns",
                Vec::from_iter(self.names().take(30))
            ),
            _ => fail!(Input, "it has more than one column {name:?}"),
        }
    }

    /// A column's cells, with `None` for those that are missing.
    pub fn texts(&self, name: &str) -> Result<Vec<Option<&str>>> {
        let column = self.find(name)?;
        Ok(self
            .rows()
            .iter()
            .map(|row| Some(self.table.cell(row, column)).filter(|cell| !is_missing(cell)))
            .collect())
    }

    /// A column of finite numbers, with NaN for those that are missing.
    pub fn numbers(&self, name: &str) -> Result<Vec<f64>> {
        let column = self.find(name)?;
        let number = |row: &Row| {
            if is_missing(self.table.cell(row, column)) {
                return Ok(f64::NAN);
            }
            let value = self
                .table
                .number(row, column)
                .map_err(|cause| Error::Input(format!("{cause} (in {name:?})")))?;
            ensure!(value.is_finite(), Input, "line {}: {name:?} is not finite", row.line);
            Ok(value)
        };
        self.rows().iter().map(number).collect()
    }

    /// A column of 0 and 1, or of true and false.
    pub fn flags(&self, name: &str) -> Result<Vec<Option<bool>>> {
        let flag = |(row, cell): (usize, &str)| match cell
            .parse()
            .or_else(|_| cell.replace(',', ".").parse::<f64>())
        {
            Ok(value) if value == 0.0 || value == 1.0 => Ok(value == 1.0),
            _ if cell.eq_ignore_ascii_case("true") => Ok(true),
            _ if cell.eq_ignore_ascii_case("false") => Ok(false),
            _ => fail!(
                Input,
                "line {}: {name:?} must be 0 or 1, or true or false, but is {:?}",
                self.line(row),
                cell.chars().take(40).collect::<String>()
            ),
        };
        self.texts(name)?
            .into_iter()
            .enumerate()
            .map(|(row, cell)| cell.map(|cell| flag((row, cell))).transpose())
            .collect()
    }
}

fn same_name(a: &str, b: &str) -> bool {
    a.to_lowercase() == b.to_lowercase()
}

fn is_missing(cell: &str) -> bool {
    ["", "NA", "NaN", "N/A", "#N/A"].iter().any(|missing| cell.eq_ignore_ascii_case(missing))
}
