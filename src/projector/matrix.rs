//! A user's own system matrix.

use std::ops::Range;
use std::sync::Arc;

use sprs::CsMatI;

use super::packed::{Matrix, Plan, Source, best_width, stored_bytes};
use crate::backend::{Backend, Direction, Entry, RowBlocks};
use crate::error::{Result, ensure};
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
        for (&weight, (row, column)) in &matrix {
            let fault = if weight < 0.0 { "negative" } else { "not finite" };
            ensure!(
                weight >= 0.0 && weight.is_finite(),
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
    memory::require(
        stored_bytes::<B>(entries) + entries * size_of::<(u32, f64)>() as f64,
        "the system matrix",
    )?;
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

impl Source for Subset {
    fn matrix(&self, direction: Direction) -> Matrix<'_> {
        let whole = &self.matrix.rows;
        let mut selection;
        let matrix = if self.rows.len() == whole.rows() {
            whole
        } else {
            selection = CsMatI::empty(sprs::CSR, whole.cols());
            for row in self.rows.iter().filter_map(|&row| whole.outer_view(row)) {
                selection = selection.append_outer_csvec(row);
            }
            &selection
        };
        let oriented = match direction {
            Direction::Forward => matrix.clone(),
            Direction::Back => matrix.to_csc().transpose_into(),
        };
        Matrix::Stored(Box::new(ByRows(oriented)), None)
    }
}

struct ByRows(CsMatI<f64, u32, usize>);

impl RowBlocks for ByRows {
    fn columns(&self) -> usize {
        self.0.cols()
    }

    fn blocks(&self) -> Vec<Range<usize>> {
        // Large blocks reuse staged columns best, but there must be enough to share among threads.
        let (rows, size) = (self.0.rows(), (self.0.rows() / 64).clamp(64, 4096));
        (0..rows).step_by(size).map(|first| first..rows.min(first + size)).collect()
    }

    fn fill(&self, rows: Range<usize>, entries: &mut Vec<Entry>) {
        for (row, weights) in (0..).zip(self.0.slice_outer(rows).outer_iterator()) {
            let positive = weights.iter().filter(|&(_, &weight)| weight > 0.0);
            entries.extend(positive.map(|(column, &weight)| Entry {
                row,
                column: column as u32,
                weight,
            }));
        }
    }
}
