//! Gathers a file's matrix entries, checking each, into compressed rows.

use sprs::{CsMatI, TriMatI};

use crate::error::{Result, ensure};
use crate::memory;

/// The most rows, and the most columns, of a user's matrix.
const MAX_SIDE: usize = 1 << 28;

/// Fails unless a matrix has the rows that are expected, and is within the limit.
pub(super) fn require_shape(
    [rows, columns]: [usize; 2],
    expected_rows: Option<usize>,
) -> Result<()> {
    let expected_rows = expected_rows.unwrap_or(rows);
    ensure!(
        rows == expected_rows,
        Input,
        "the matrix is {rows} by {columns}, but there are {expected_rows} counts: it needs a row for each"
    );
    ensure!(
        rows <= MAX_SIDE && (1..=MAX_SIDE).contains(&columns),
        Input,
        "the matrix is {rows} by {columns}: the limit is 1 to 2^28 each way"
    );
    Ok(())
}

pub(super) struct Triplets(TriMatI<f64, u32>);

impl Triplets {
    /// `entries` is how many will come, already checked against the file's length.
    pub fn new([rows, columns]: [usize; 2], entries: usize) -> Result<Self> {
        memory::require(entries as f64 * 48.0, "the matrix")?;
        Ok(Self(TriMatI::with_capacity((rows, columns), entries)))
    }

    /// Indices count from 0.
    pub fn push(&mut self, row: usize, column: usize, weight: f64) -> Result<()> {
        let (rows, columns) = self.0.shape();
        ensure!(
            row < rows && column < columns,
            Input,
            "an entry lies outside the {rows} by {columns} matrix"
        );
        self.0.add_triplet(row, column, weight);
        Ok(())
    }

    /// Entries in the same place add up.
    pub fn into_matrix(self) -> CsMatI<f64, u32, usize> {
        self.0.to_csr()
    }
}
