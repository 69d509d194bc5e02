//! ML-EM's function Q, in the logarithms of the pixels.

use super::newton::spread;
use super::objective::{Expectation, Objective};
use super::theorem1::Surrogate;
use crate::Result;
use crate::em::dense::{Matrix, Vector};
use crate::tomography::surrogate_maximum;

/// `Q(x, x̄) = Σ (N(x̄)·x − s·eˣ)`, where x is `ln θ` on a support and N the counts that the E-step
/// gives each pixel. With a prior, the cost at θ̄ stands for s, and De Pierro's `stiffness·(θ − θ̄)²/2`
/// is subtracted.
pub struct LogSurrogate<'a> {
    objective: &'a Objective<'a>,
    support: Vec<usize>,
}

/// The E-step at θ̄.
pub struct Given {
    image: Vector,
    at: Expectation,
    cost: Vector,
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

    fn coupling_ignores_point(&self) -> bool {
        !self.objective.has_penalty()
    }

    fn given(&self, previous: &Vector) -> Result<Given> {
        let image = self.image(previous);
        Ok(Given { at: self.objective.expect(&image)?, cost: self.objective.cost(&image)?, image })
    }

    fn maximiser(&self, given: &Given) -> Result<Vector> {
        let best = |&pixel: &usize| {
            surrogate_maximum(
                given.image[pixel],
                given.at.back[pixel],
                given.cost[pixel],
                self.objective.stiffness[pixel],
            )
            .ln()
        };
        Ok(Vec::from_iter(self.support.iter().map(best)).into())
    }

    fn shortfall(&self, given: &Given, best: &Vector, point: &Vector) -> f64 {
        self.shared_counts(given).dot(&(point - best).map(|change| change.exp_m1() - change))
            + 0.5
                * self
                    .restrict(&self.objective.stiffness)
                    .dot(&point.zip_map(best, |point, best| (point.exp() - best.exp()).powi(2)))
    }

    fn curvature(&self, given: &Given, point: &Vector, directions: &Matrix) -> Result<Matrix> {
        let image = self.image(point);
        let slope =
            &given.cost + self.objective.stiffness.component_mul(&(&image * 2.0 - &given.image));
        let diagonal = self.restrict(&slope.component_mul(&image));
        Ok(directions.map_with_location(|row, _, value| diagonal[row] * value))
    }

    fn coupling(&self, given: &Given, point: &Vector, directions: &Matrix) -> Result<Matrix> {
        let (mut product, image) = (directions.clone(), self.image(point));
        for mut column in product.column_iter_mut() {
            let change = self.widen(&column.clone_owned()).component_mul(&given.image);
            let curved =
                self.objective.hessian_times(&given.at, &change)?.component_mul(&given.image);
            let stiff = self.objective.stiffness.component_mul(&change).component_mul(&image);
            let rough = self.objective.roughness(&change)?.component_mul(&(&given.image - &image));
            column.copy_from(
                &self.restrict(&(change.component_mul(&given.at.back) - curved + stiff + rough)),
            );
        }
        Ok(product)
    }
}
