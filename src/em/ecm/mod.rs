//! EM and ECM for statistical models, after Sexton and Swensen, *ECM algorithms that converge at
//! the rate of EM*.
//!
//! Implement [`Model`], and call [`fit`]. `examples/student_t.rs` does so in a page.

mod cycle;
mod rates;
mod run;

use std::ops::Range;

pub use cycle::{Cycle, maximise_along};
pub use rates::Rates;
pub(crate) use rates::difference_steps;
pub use run::{Ecm, Fit, Trace, Visit, fit};

use super::dense::{Matrix, Vector};
use crate::Result;

/// A model with missing data, and parameters λ.
pub trait Model {
    /// What Q needs of an E-step.
    type Statistics;

    /// The E-step at a valid λ. Also returns the observed log-likelihood there.
    fn expect(&self, parameters: &Vector) -> Result<(Self::Statistics, f64)>;

    /// Q, the expected complete log-likelihood, or `None` where λ is not valid.
    fn surrogate(&self, statistics: &Self::Statistics, parameters: &Vector) -> Option<Expansion>;

    /// The parameters that each CM-step changes. They follow each other and cover them all.
    fn blocks(&self) -> Vec<Range<usize>>;

    /// A CM-step: maximises Q over one block. Newton's method does it unless you know better.
    fn maximise_block(&self, statistics: &Self::Statistics, block: usize, parameters: &mut Vector) {
        maximise_along(
            self,
            statistics,
            &axes(parameters.len(), self.blocks()[block].clone()),
            parameters,
        );
    }

    /// About how many observations there are. It sets the scale of steps and tolerances.
    fn observations(&self) -> usize;

    /// The relative rounding error of the E-step.
    fn round_off(&self) -> f64 {
        f64::EPSILON
    }
}

/// Q at one λ, with its derivatives in λ.
#[derive(Clone, Debug)]
pub struct Expansion {
    /// Q, up to a constant.
    pub value: f64,
    /// At the E-step's own λ, this is the observed score.
    pub gradient: Vector,
    /// At the maximum, this is minus the complete-data information.
    pub hessian: Matrix,
}

/// The unit vectors of a block, as columns.
pub fn axes(len: usize, block: Range<usize>) -> Matrix {
    Matrix::from_fn(len, block.len(), |row, column| f64::from(row == block.start + column))
}
