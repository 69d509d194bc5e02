//! Text tables as people save them: any usual separator, decimal commas, titles, comments, empty
//! rows, and labels that pandas or R added.

mod columns;

pub(crate) use columns::Columns;

use std::cell::OnceCell;
use std::io::Read;
use std::ops::Range;

use ndarray::{Array2, ArrayView1};

use super::number::{self, Reading};
use crate::error::{Error, Result, ensure, fail};
use crate::memory;

/// Headings that mark a first column as labels rather than data.
const LABEL_HEADINGS: [&str; 10] =
    ["", "index", "id", "row", "view", "bin", "detector", "angle", "theta", "unnamed: 0"];

/// In fewer rows, even steps could be chance.
const FEWEST_LABELS: usize = 8;

/// A file's text, with every line ended by `\n`.
pub(super) fn read_text(mut source: impl Read, len: u64) -> Result<String> {
    memory::require(8.0 * len as f64, "the file")?;
    let mut bytes = Vec::with_capacity(len as usize);
    source.read_to_end(&mut bytes)?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    Ok(if text.contains('\r') {
        text.replace("\r\n", "\n").replace('\r', "\n")
    } else {
        text.into()
    })
}

struct Row {
    line: usize,
    /// Without the empty cells at its end. It is never empty.
    cells: Range<usize>,
}

/// The rows of a file that hold anything, as text.
pub(super) struct Table {
    source: String,
    separator: u8,
    cells: csv::StringRecord,
    rows: Vec<Row>,
    decimal_mark: OnceCell<Option<char>>,
}

impl Table {
    pub fn read(source: impl Read, len: u64) -> Result<Self> {
        let source = read_text(source, len)?;
        let separator = find_separator(&source);
        Self::split(source, separator)
    }

    fn split(source: String, separator: u8) -> Result<Self> {
        let mut reader = csv::ReaderBuilder::new()
            .has_headers(false)
            .flexible(true)
            .delimiter(separator)
            .from_reader(source.as_bytes());
        let (mut cells, mut rows, mut record) =
            (csv::StringRecord::new(), Vec::new(), csv::StringRecord::new());
        loop {
            // The reader's position is before the empty lines that it is about to skip.
            let position = reader.position();
            let line = position.line() as usize
                + source
                    .bytes()
                    .skip(position.byte() as usize)
                    .take_while(|&byte| byte == b'\n')
                    .count();
            if !reader.read_record(&mut record).map_err(Error::input)? {
                return Ok(Self { source, separator, cells, rows, decimal_mark: OnceCell::new() });
            }
            let first = cells.len();
            let mut end = first;
            for cell in
                record.iter().map(str::trim).filter(|cell| separator != b' ' || !cell.is_empty())
            {
                cells.push_field(cell);
                end = if cell.is_empty() { end } else { cells.len() };
            }
            if end > first && !is_comment(&cells[first]) {
                rows.push(Row { line, cells: first..end });
            }
        }
    }

    fn cell(&self, row: &Row, column: usize) -> &str {
        if column < row.cells.len() { &self.cells[row.cells.start + column] } else { "" }
    }

    fn texts(&self, row: &Row) -> impl Iterator<Item = &str> + use<'_> {
        row.cells.clone().map(|index| &self.cells[index])
    }

    /// The mark that this file uses for decimals, if its numbers agree on one.
    fn decimal_mark(&self) -> Option<char> {
        *self.decimal_mark.get_or_init(|| {
            let shown = |cell: &str| match number::read(cell) {
                Reading::Number { decimal_mark, .. } => decimal_mark,
                _ => None,
            };
            let first = self.cells.iter().find_map(shown)?;
            // A cell whose only mark is that one cannot disagree, and need not be read.
            let has_others = |cell: &&str| {
                let mut marks = cell.bytes().filter(|byte| b".,".contains(byte));
                marks.next().is_some_and(|mark| char::from(mark) != first) || marks.next().is_some()
            };
            self.cells
                .iter()
                .filter(has_others)
                .filter_map(shown)
                .all(|mark| mark == first)
                .then_some(first)
        })
    }

    fn number(&self, row: &Row, column: usize) -> Result<f64> {
        let cell = self.cell(row, column);
        if let Ok(value) = cell.parse()
            && !number::is_grouped(cell, '.')
        {
            return Ok(value);
        }
        let place = || {
            format!(
                "line {}, column {}: {:?}",
                row.line,
                column + 1,
                cell.chars().take(40).collect::<String>()
            )
        };
        match number::read(cell) {
            Reading::Number { value, .. } => Ok(value),
            Reading::Text => fail!(Input, "{} is not a number", place()),
            Reading::Ambiguous { mark, as_decimal, as_grouped } => {
                // Semicolons are the separator where decimals take a comma.
                let usual = if self.separator == b';' { ',' } else { '.' };
                match self.decimal_mark() {
                    Some(decimal_mark) => {
                        Ok(if mark == decimal_mark { as_decimal } else { as_grouped })
                    }
                    None if mark == usual => Ok(as_decimal),
                    None => fail!(
                        Input,
                        "{} could be {as_decimal} or {as_grouped}: save the file with decimal points, commas between cells and no thousands separators",
                        place()
                    ),
                }
            }
        }
    }

    /// Whether a row above the data is a title or a header. A row of data with a slip in it is not.
    fn is_heading(&self, row: &Row, width: usize) -> bool {
        let is_number = |cell: &&str| number::read(cell) != Reading::Text;
        let filled = self.texts(row).filter(|cell| !cell.is_empty()).count();
        let numbers = self.texts(row).filter(is_number).count();
        let counts_from = |first: usize, skip: usize| {
            self.texts(row).skip(skip).zip(first..).all(|(cell, index)| cell == index.to_string())
        };
        let corner = !is_number(&self.cell(row, 0));
        // pandas numbers its columns from 0. In a short row, that could be data.
        let numbered = if corner {
            width > 1 && (counts_from(0, 1) || counts_from(1, 1))
        } else {
            width > 7 && counts_from(0, 0)
        };
        (numbers < filled && (2 * numbers < filled || row.cells.len() != width))
            || (numbered && row.cells.len() == width && self.rows.len() > 1)
    }

    /// The numbers below any headings, without any column of labels.
    pub fn into_array(self, is_list: bool) -> Result<Array2<f64>> {
        let (array, has_dropped_labels) = self.into_numbers(is_list)?;
        if !is_list && !has_dropped_labels {
            refuse_labels(&array)?;
        }
        Ok(array)
    }

    /// The same, for a table whose first column is known to be data, however regular.
    pub fn into_columns(self) -> Result<Array2<f64>> {
        Ok(self.into_numbers(true)?.0)
    }

    /// The numbers, and whether a heading marked a column before them as labels.
    fn into_numbers(self, is_list: bool) -> Result<(Array2<f64>, bool)> {
        let width = self.rows.last().map_or(0, |row| row.cells.len());
        let (headings, data) = self
            .rows
            .split_at(self.rows.iter().take_while(|row| self.is_heading(row, width)).count());
        ensure!(!data.is_empty(), Input, "it holds no rows of numbers");
        let header = headings.last();

        if self.could_be_decimal_commas(data) {
            let one_heading = header.is_some_and(|header| header.cells.len() == 1);
            let no_two_columns = data.iter().any(|row| {
                row.cells.len() == 1
                    || (self.cell(row, 1).len() > 1 && self.cell(row, 1).starts_with('0'))
            });
            if no_two_columns || (one_heading && is_list) {
                return Self::split(self.source, b';')?.into_numbers(is_list);
            }
            ensure!(
                !one_heading,
                Input,
                "line {} could be two columns, or one number with a decimal comma: use decimal points, or a heading for each column",
                data[0].line
            );
        }

        let margin = data
            .iter()
            .map(|row| self.texts(row).take_while(|cell| cell.is_empty()).count())
            .min()
            .unwrap_or(0);
        let width = data[0].cells.len();
        let is_label = |header: &Row| {
            header.cells.len() == width
                && LABEL_HEADINGS.contains(&self.cell(header, margin).to_lowercase().as_str())
        };
        let first = margin + usize::from(width > margin + 1 && header.is_some_and(is_label));
        let mut values = Vec::with_capacity(self.cells.len());
        for row in data {
            ensure!(
                row.cells.len() == width,
                Input,
                "line {} has {} values, but line {} has {width}",
                row.line,
                row.cells.len(),
                data[0].line
            );
            for column in first..width {
                values.push(self.number(row, column)?);
            }
        }
        let array = Array2::from_shape_vec((data.len(), width - first), values);
        Ok((array.map_err(Error::input)?, first > margin))
    }

    /// Whether what was split at commas could be one column of numbers such as `2,5`.
    fn could_be_decimal_commas(&self, data: &[Row]) -> bool {
        let could_be = |row: &Row| {
            let (whole, fraction) = (self.cell(row, 0), self.cell(row, 1));
            row.cells.len() <= 2
                && whole.parse::<i64>().is_ok()
                && !fraction.contains('.')
                && !fraction.starts_with(['-', '+'])
        };
        self.separator == b','
            && data.iter().any(|row| row.cells.len() == 2)
            && data.iter().all(could_be)
    }
}

/// Fails if the first column climbs or falls in even steps and the second does not. Row numbers and
/// angles do that, and measurements do not.
fn refuse_labels(array: &Array2<f64>) -> Result<()> {
    let (rows, columns) = array.dim();
    if rows < FEWEST_LABELS || columns < 2 {
        return Ok(());
    }
    let is_even = |column: ArrayView1<f64>| {
        let step = (column[rows - 1] - column[0]) / (rows - 1) as f64;
        // Angles may have been rounded to whole degrees.
        let is_near = |(row, value): (usize, &f64)| {
            (value - column[0] - step * row as f64).abs() < 0.5 * step.abs()
        };
        column.iter().enumerate().all(is_near)
    };
    ensure!(
        !is_even(array.column(0)) || is_even(array.column(1)),
        Input,
        "its first column goes evenly from {} to {}, so it looks like labels, not data: delete it, or give it the heading \"index\" or \"angle\" in a row of headings (if it is data, save the table as .npy)",
        array[[0, 0]],
        array[[rows - 1, 0]]
    );
    Ok(())
}

fn is_comment(first_cell: &str) -> bool {
    // A spreadsheet's errors (#N/A, #DIV/0!) are cells, and must not make their row vanish.
    let is_error =
        first_cell == "#N/A" || (first_cell.ends_with(['!', '?']) && !first_cell.contains(' '));
    (first_cell.starts_with(['#', '%']) && !is_error) || first_cell.starts_with("sep=")
}

/// The first of the usual separators that most of the last lines have, outside quotes.
fn find_separator(text: &str) -> u8 {
    let lines: Vec<_> = text
        .lines()
        .rev()
        .filter(|line| !line.trim().is_empty() && !is_comment(line))
        .take(25)
        .collect();
    let has = |line: &str, separator: char| {
        let line = if separator == ' ' { line.trim() } else { line };
        line.split('"').step_by(2).any(|unquoted| unquoted.contains(separator))
    };
    let is_common = |separator: &u8| {
        2 * lines.iter().filter(|line| has(line, char::from(*separator))).count() >= lines.len()
    };
    (*b"\t;|, ").into_iter().find(is_common).unwrap_or(b',')
}
