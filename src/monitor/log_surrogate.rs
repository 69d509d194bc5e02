//! ML-EM's function Q, in the logarithms of the pixels.

use super::newton::spread;
use super::objective::{Expectation, Objective};
use super::theorem1::Surrogate;
use crate::Result;
use crate::em::dense::{Matrix, Vector};

/// `Q(x, x̄) = Σ (N(x̄)·x − s·eˣ)`, where x is `ln θ` on a support and N the counts that the E-step
/// gives each pixel.
pub struct LogSurrogate<'a> {
    objective: &'a Objective<'a>,
    support: Vec<usize>,
}

/// The E-step at θ̄.
pub struct Given {
    image: Vector,
    at: Expectation,
}

impl<'a> LogSurrogate<'a> {
    /// The support is where `image` is positive. The other pixels stay zero.
    pub fn new(objective: &'a Objective<'a>, image: &Vector) -> Self {
        Self { objective, support: (0..image.len()).filter(|&pixel| image[pixel] > 0.0).collect() }
    }

    /// The entries of a whole image that are on the support.
    pub fn restrict(&self, values: &Vector) -> Vector {
        values.select_rows(&self.support)
    }

    /// x from θ.
    pub fn point(&self, image: &Vector) -> Vector {
        self.restrict(image).map(f64::ln)
    }

    /// θ from x.
    pub fn image(&self, point: &Vector) -> Vector {
        self.widen(&point.map(f64::exp))
    }

    fn widen(&self, values: &Vector) -> Vector {
        spread(values, &self.support, Vector::zeros(self.objective.sensitivity.len()))
    }

    fn shared_counts(&self, given: &Given) -> Vector {
        self.restrict(&given.image.component_mul(&given.at.back))
    }
}

impl Surrogate for LogSurrogate<'_> {
    type Given = Given;
    const COUPLING_IGNORES_POINT: bool = true;

    fn given(&self, previous: &Vector) -> Result<Given> {
        let image = self.image(previous);
        Ok(Given { at: self.objective.expect(&image)?, image })
    }

    fn maximiser(&self, given: &Given) -> Result<Vector> {
        Ok(self
            .shared_counts(given)
            .zip_map(&self.restrict(&self.objective.sensitivity), |counts, seen| {
                (counts / seen).ln()
            }))
    }

    fn shortfall(&self, given: &Given, best: &Vector, point: &Vector) -> f64 {
        self.shared_counts(given).dot(&(point - best).map(|change| change.exp_m1() - change))
    }

    fn curvature(&self, _: &Given, point: &Vector, directions: &Matrix) -> Result<Matrix> {
        let diagonal =
            self.restrict(&self.objective.sensitivity).component_mul(&point.map(f64::exp));
        Ok(directions.map_with_location(|row, _, value| diagonal[row] * value))
    }

    fn coupling(&self, given: &Given, _: &Vector, directions: &Matrix) -> Result<Matrix> {
        let mut product = directions.clone();
        for mut column in product.column_iter_mut() {
            let change = self.widen(&column.clone_owned()).component_mul(&given.image);
            let curved =
                self.objective.hessian_times(&given.at, &change)?.component_mul(&given.image);
            column.copy_from(&self.restrict(&(change.component_mul(&given.at.back) - curved)));
        }
        Ok(product)
    }
}
