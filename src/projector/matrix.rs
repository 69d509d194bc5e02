//! A user's own system matrix.

use std::ops::Range;
use std::sync::Arc;

use sprs::CsMatI;

use super::packed::{Matrix, Plan, Source, best_width, stored_bytes};
use crate::backend::{Backend, Direction, Entry, RowBlocks};
use crate::error::{Result, ensure, fail};
use crate::memory;

/// A sparse matrix of finite weights, none negative, with a column for each pixel.
#[derive(Debug, PartialEq)]
pub struct UserMatrix {
    rows: CsMatI<f64, u32, usize>,
    image_shape: [usize; 2],
}

impl UserMatrix {
    /// Checks the weights. The columns are the pixels of `image_shape`, row by row.
    pub fn new(matrix: CsMatI<f64, u32, usize>, image_shape: [usize; 2]) -> Result<Self> {
        let [height, width] = image_shape;
        ensure!(
            height.checked_mul(width) == Some(matrix.cols()),
            Input,
            "the matrix has {} columns, which --size {height}x{width} does not match",
            matrix.cols()
        );
        let is_valid = |weight: &f64| (0.0..=f64::MAX).contains(weight);
        if !matrix.data().iter().fold(true, |all, weight| all & is_valid(weight))
            && let Some((&weight, (row, column))) =
                matrix.iter().find(|(weight, _)| !is_valid(weight))
        {
            let fault = if weight < 0.0 { "negative" } else { "not finite" };
            fail!(
                Input,
                "the entry in row {row}, column {column} (counting from 0) is {fault}: {weight}"
            );
        }
        ensure!(
            matrix.data().iter().any(|&weight| weight > 0.0),
            Input,
            "the matrix has no positive entry"
        );
        Ok(Self { rows: matrix.into_csr(), image_shape })
    }

    /// The matrix, stored by rows.
    pub fn rows(&self) -> &CsMatI<f64, u32, usize> {
        &self.rows
    }

    /// `[row, column]` of the image.
    pub fn image_shape(&self) -> [usize; 2] {
        self.image_shape
    }
}

pub(super) fn plan<B: Backend>(
    matrix: &Arc<UserMatrix>,
    subsets: &[Vec<usize>],
    frames: usize,
) -> Result<Plan> {
    let entries = matrix.rows.nnz() as f64;
    memory::require(1.5 * stored_bytes::<B>(entries), "the system matrix")?;
    let source = |rows: &Vec<usize>| {
        Box::new(Subset { matrix: matrix.clone(), rows: rows.clone() }) as Box<dyn Source>
    };
    Ok(Plan {
        width: best_width(frames, 1).0,
        symmetries: 1,
        subsets: subsets.iter().map(source).collect(),
    })
}

struct Subset {
    matrix: Arc<UserMatrix>,
    rows: Vec<usize>,
}

impl Subset {
    /// The columns and weights of one of its rows.
    fn row(&self, row: usize) -> (&[u32], &[f64]) {
        let matrix = &self.matrix.rows;
        let entries = matrix.indptr().outer_inds_sz(self.rows[row]);
        (&matrix.indices()[entries.clone()], &matrix.data()[entries])
    }
}

impl Source for Subset {
    fn matrix(&self, direction: Direction) -> Matrix<'_> {
        let rows: Box<dyn RowBlocks> = match direction {
            Direction::Forward => Box::new(ByRows(self)),
            Direction::Back => Box::new(ByColumns::new(self)),
        };
        Matrix::Stored(rows, None)
    }
}

/// Large blocks reuse staged columns best, but there must be enough to share among threads.
fn block_size(rows: usize) -> usize {
    (rows / 32).clamp(64, 4096).next_power_of_two()
}

fn blocks(rows: usize) -> Vec<Range<usize>> {
    let size = block_size(rows);
    (0..rows).step_by(size).map(|first| first..rows.min(first + size)).collect()
}

struct ByRows<'a>(&'a Subset);

impl RowBlocks for ByRows<'_> {
    fn columns(&self) -> usize {
        self.0.matrix.rows.cols()
    }

    fn blocks(&self) -> Vec<Range<usize>> {
        blocks(self.0.rows.len())
    }

    fn fill(&self, rows: Range<usize>, entries: &mut Vec<Entry>) {
        for (row, (columns, weights)) in (0..).zip(rows.map(|row| self.0.row(row))) {
            let positive = columns.iter().zip(weights).filter(|&(_, &weight)| weight > 0.0);
            entries.extend(positive.map(|(&column, &weight)| Entry { row, column, weight }));
        }
    }
}

/// The transpose, read from the rows with no copy of them.
struct ByColumns<'a> {
    subset: &'a Subset,
    /// For each block of columns, the rows that reach it, each with the place of its first entry there.
    starts: Vec<Vec<[u32; 2]>>,
}

impl<'a> ByColumns<'a> {
    fn new(subset: &'a Subset) -> Self {
        let columns = subset.matrix.rows.cols();
        let shift = block_size(columns).ilog2();
        let mut starts = vec![Vec::new(); columns.div_ceil(1 << shift)];
        for row in 0..subset.rows.len() {
            let mut place = 0;
            for run in subset.row(row).0.chunk_by(|a, b| a >> shift == b >> shift) {
                starts[(run[0] >> shift) as usize].push([row as u32, place]);
                place += run.len() as u32;
            }
        }
        Self { subset, starts }
    }
}

impl RowBlocks for ByColumns<'_> {
    fn columns(&self) -> usize {
        self.subset.rows.len()
    }

    fn blocks(&self) -> Vec<Range<usize>> {
        blocks(self.subset.matrix.rows.cols())
    }

    fn fill(&self, pixels: Range<usize>, entries: &mut Vec<Entry>) {
        for &[ray, first] in &self.starts[pixels.start / block_size(self.subset.matrix.rows.cols())]
        {
            let (columns, weights) = self.subset.row(ray as usize);
            let run = columns.iter().zip(weights).skip(first as usize);
            let positive = run
                .take_while(|&(&pixel, _)| (pixel as usize) < pixels.end)
                .filter(|&(_, &weight)| weight > 0.0);
            entries.extend(positive.map(|(&pixel, &weight)| Entry {
                row: pixel - pixels.start as u32,
                column: ray,
                weight,
            }));
        }
    }
}
