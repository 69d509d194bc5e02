//! A sparse matrix as a backend receives it: blocks of rows, and tables that fold it.

use std::ops::Range;
use std::sync::Arc;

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

/// Makes a small matrix act as a large one: `output = after(matrix · before(input))`.
///
/// Between the two tables every row and column holds `copies` values side by side.
#[derive(Clone, Debug)]
pub struct Folding {
    /// How many copies of the input share the matrix.
    pub copies: usize,
    /// From the input to `columns × copies` values.
    pub before: Arc<Table>,
    /// From `rows × copies` values to the output.
    pub after: Arc<Table>,
}

/// A gather: each output is the sum of a fixed number of inputs.
#[derive(Debug)]
pub struct Table {
    /// The length of the input.
    pub inputs: usize,
    /// Inputs for each output.
    pub terms: usize,
    /// `terms` indices for each output in turn. [`Table::NOTHING`] stands for zero.
    pub sources: Vec<u32>,
}

impl Table {
    /// The index of no input.
    pub const NOTHING: u32 = u32::MAX;

    /// The length of the output.
    pub fn outputs(&self) -> usize {
        self.sources.len() / self.terms
    }

    /// The gather that is this one's transpose.
    pub fn transposed(&self) -> Self {
        let used =
            || self.sources.iter().enumerate().filter(|&(_, &source)| source != Self::NOTHING);
        let mut uses = vec![0u32; self.inputs];
        used().for_each(|(_, &source)| uses[source as usize] += 1);
        let terms = uses.iter().max().map_or(1, |&most| most.max(1) as usize);
        let mut sources = vec![Self::NOTHING; self.inputs * terms];
        for (position, &source) in used() {
            let left = &mut uses[source as usize];
            *left -= 1;
            sources[source as usize * terms + *left as usize] = position as u32 / self.terms as u32;
        }
        Self { inputs: self.outputs(), terms, sources }
    }
}
