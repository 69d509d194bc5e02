//! A sparse matrix as a backend receives it: in blocks of rows.

use std::ops::Range;

/// The most values that one matrix entry is applied to at once.
pub const MAX_LANES: usize = 32;

/// One non-zero of a block.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    /// Counted from the block's first row.
    pub row: u32,
    /// Counted from the matrix's first column.
    pub column: u32,
    /// The value.
    pub weight: f64,
}

/// A matrix that yields its rows block by block, so that it never exists unpacked.
///
/// A block has at most 65,536 rows. It is fastest when its rows share most of their columns.
pub trait RowBlocks: Sync {
    /// The number of columns.
    fn columns(&self) -> usize;

    /// The rows of each block. They follow each other from row 0.
    fn blocks(&self) -> Vec<Range<usize>>;

    /// Appends the entries of one of those blocks, in any order.
    fn fill(&self, rows: Range<usize>, entries: &mut Vec<Entry>);
}
