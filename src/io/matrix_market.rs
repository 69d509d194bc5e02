//! The Matrix Market exchange format: real, integer or pattern; coordinate or array; general or
//! symmetric. `sprs` has a reader, but it hangs or panics on damaged files.

use std::borrow::Cow;
use std::io::{Read, Write};

use rayon::prelude::*;
use sprs::CsMatI;

use super::table::read_text;
use super::triplets::{Triplets, require_shape};
use crate::error::{Error, Result, ensure, fail};

/// Lines that are parsed in one parallel step.
const BATCH: usize = 1 << 15;

struct Banner {
    /// Every value is listed, column by column, without indices.
    dense: bool,
    /// Entries have no value, and are 1.
    pattern: bool,
    /// Only the lower triangle is listed.
    symmetric: bool,
}

impl Banner {
    fn parse(line: &str) -> Result<Self> {
        let line = line.to_lowercase();
        let ["%%matrixmarket", "matrix", storage, field, symmetry] =
            line.split_whitespace().collect::<Vec<_>>()[..]
        else {
            fail!(
                Input,
                "it does not begin with a line such as `%%MatrixMarket matrix coordinate real general`"
            );
        };
        ensure!(
            ["coordinate", "array"].contains(&storage),
            Input,
            "the storage {storage:?} is neither coordinate nor array"
        );
        ensure!(
            ["real", "double", "integer", "unsigned-integer", "pattern"].contains(&field),
            Input,
            "a {field:?} matrix is not a system matrix: it must be real, integer or pattern"
        );
        ensure!(
            ["general", "symmetric"].contains(&symmetry),
            Input,
            "a {symmetry:?} matrix is not a system matrix: it must be general or symmetric"
        );
        let banner = Self {
            dense: storage == "array",
            pattern: field == "pattern",
            symmetric: symmetry == "symmetric",
        };
        ensure!(!(banner.dense && banner.pattern), Input, "an array cannot be a pattern");
        Ok(banner)
    }
}

pub(super) fn read(
    source: impl Read,
    len: u64,
    expected_rows: Option<usize>,
) -> Result<CsMatI<f64, u32, usize>> {
    let text = read_text(source, len)?;
    let mut lines = (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty());
    let banner = Banner::parse(lines.next().unwrap_or_default().1)?;
    let mut lines = lines.filter(|(_, line)| !line.starts_with('%'));

    let Some((number, sizes)) = lines.next() else {
        fail!(Input, "the file is cut off before the matrix's size");
    };
    let sizes: Vec<usize> =
        sizes.split_whitespace().map(str::parse).collect::<Result<_, _>>().unwrap_or_default();
    let (rows, columns, promised) = match (banner.dense, &sizes[..]) {
        (false, &[rows, columns, entries]) => (rows, columns, entries),
        (true, &[rows, columns]) if banner.symmetric => {
            (rows, columns, rows.saturating_mul(rows.saturating_add(1)) / 2)
        }
        (true, &[rows, columns]) => (rows, columns, rows.saturating_mul(columns)),
        _ => fail!(
            Input,
            "line {number}: expected the numbers of rows, columns and (unless an array) entries"
        ),
    };
    ensure!(
        promised <= text.len() / 2,
        Input,
        "the file is cut off: it is too short for the {promised} entries that it promises"
    );
    ensure!(!banner.symmetric || rows == columns, Input, "a symmetric matrix must be square");
    require_shape([rows, columns], expected_rows)?;
    let mut triplets = Triplets::new([rows, columns], promised)?;

    let mut places = (0..columns).flat_map(|column| {
        (if banner.symmetric { column } else { 0 }..rows).map(move |row| (row, column))
    });
    let mut found = 0;
    let batches = std::iter::from_fn(|| {
        let batch: Vec<_> = lines.by_ref().take(BATCH).collect();
        let parse = |&(number, line)| (number, line, parse_entry(line, &banner));
        (!batch.is_empty())
            .then(|| batch.par_iter().with_min_len(1024).map(parse).collect::<Vec<_>>())
    });
    for (number, line, entry) in batches.flatten() {
        found += 1;
        ensure!(
            found <= promised,
            Input,
            "line {number}: more entries than the {promised} that it promises"
        );
        let placed =
            entry.and_then(|(place, weight)| Some((place.or_else(|| places.next())?, weight)));
        let Some(((row, column), weight)) = placed else {
            fail!(
                Input,
                "line {number}: {:?} is not an entry (indices count from 1, and decimals take a point)",
                line.chars().take(60).collect::<String>()
            );
        };
        let at_line = |error| Error::Input(format!("line {number}: {error}"));
        triplets.push(row, column, weight).map_err(at_line)?;
        if banner.symmetric && row != column {
            triplets.push(column, row, weight).map_err(at_line)?;
        }
    }
    ensure!(
        found == promised,
        Input,
        "the file is cut off: it has {found} of the {promised} entries that it promises"
    );
    Ok(triplets.into_matrix())
}

/// Its row and column, unless it is of an array, and its weight.
fn parse_entry(line: &str, banner: &Banner) -> Option<(Option<(usize, usize)>, f64)> {
    let mut words = line.split_ascii_whitespace();
    let mut index = || words.next()?.parse::<usize>().ok()?.checked_sub(1);
    let place = if banner.dense { None } else { Some((index()?, index()?)) };
    let weight = if banner.pattern { 1.0 } else { words.next()?.parse().ok()? };
    words.next().is_none().then_some((place, weight))
}

pub(super) fn write(mut sink: impl Write, matrix: &CsMatI<f64, u32, usize>) -> Result<()> {
    writeln!(sink, "%%MatrixMarket matrix coordinate real general")?;
    writeln!(sink, "{} {} {}", matrix.rows(), matrix.cols(), matrix.nnz())?;
    let matrix =
        &*if matrix.is_csr() { Cow::Borrowed(matrix) } else { Cow::Owned(matrix.to_csr()) };
    let print = |row: usize| {
        let (mut text, mut digits, start) =
            (String::new(), ryu::Buffer::new(), format!("{} ", row + 1));
        for (column, &weight) in matrix.outer_view(row).iter().flat_map(|row| row.iter()) {
            text.extend([
                &start,
                (column + 1).format_into(&mut core::fmt::NumBuffer::new()),
                " ",
                digits.format(weight),
                "\n",
            ]);
        }
        text
    };
    let rows = (32 * BATCH * matrix.rows()).div_ceil(matrix.nnz().max(1)).max(1);
    for first in (0..matrix.rows()).step_by(rows) {
        let texts: Vec<_> =
            (first..matrix.rows().min(first + rows)).into_par_iter().map(print).collect();
        texts.iter().try_for_each(|text| sink.write_all(text.as_bytes()))?;
    }
    Ok(())
}
