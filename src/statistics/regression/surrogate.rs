//! The regression's Q, `−½·(n·ln|Σ| + tr(Σ⁻¹·S))`, where S sums the residuals' expected squares.

use super::design::triangle;
use crate::em::dense::{Matrix, Vector};
use crate::em::ecm::Expansion;

/// Sums over the units of the expected residuals r at some parameters.
pub struct Statistics {
    pub(super) at: Vector,
    /// `Σ E[r·rᵀ]`.
    pub(super) squares: Matrix,
    /// `Σ E[r]·xᵀ`, where x holds all of a unit's covariates.
    pub(super) with_covariates: Matrix,
}

pub(super) struct Surrogate {
    units: f64,
    components: usize,
    pub coefficients: usize,
    /// A unit's mean is B·x. For each entry of B that is not zero: its coefficient, and its place.
    entries: Vec<(usize, (usize, usize))>,
    /// `Σ x·xᵀ`.
    covariate_squares: Matrix,
}

impl Surrogate {
    pub fn new(
        units: usize,
        components: usize,
        covariates: usize,
        is_shared: bool,
        covariate_squares: Matrix,
    ) -> Self {
        let entry = |index: usize| match is_shared {
            true => (index % covariates, (index / covariates, index)),
            false => (index, (index / covariates, index % covariates)),
        };
        let coefficients = if is_shared { covariates } else { components * covariates };
        Self {
            units: units as f64,
            components,
            coefficients,
            entries: (0..components * covariates).map(entry).collect(),
            covariate_squares,
        }
    }

    /// The length of x.
    pub fn columns(&self) -> usize {
        self.covariate_squares.nrows()
    }

    /// Component by component.
    pub fn each_coefficient(&self) -> impl Iterator<Item = (usize, (usize, usize))> {
        self.entries.iter().copied()
    }

    fn each_covariance(&self) -> impl Iterator<Item = (usize, (usize, usize))> + use<> {
        (self.coefficients..).zip(triangle(self.components))
    }

    pub fn covariance(&self, parameters: &Vector) -> Matrix {
        let mut covariance = Matrix::zeros(self.components, self.components);
        self.each_covariance().for_each(|(index, place)| covariance[place] = parameters[index]);
        covariance.fill_upper_triangle_with_lower_triangle();
        covariance
    }

    /// The two sums of [`Statistics`], about other coefficients.
    fn moved(&self, statistics: &Statistics, parameters: &Vector) -> [Matrix; 2] {
        let mut change = Matrix::zeros(self.components, self.columns());
        self.each_coefficient()
            .for_each(|(index, place)| change[place] = parameters[index] - statistics.at[index]);
        let with_covariates = &statistics.with_covariates - &change * &self.covariate_squares;
        let squares = &statistics.squares
            - &change * statistics.with_covariates.transpose()
            - &with_covariates * change.transpose();
        [squares, with_covariates]
    }

    /// Q's gradient in the coefficients, and minus its Hessian.
    fn normal_equations(&self, precision: &Matrix, with_covariates: &Matrix) -> (Vector, Matrix) {
        let weighted = precision * with_covariates;
        let (mut gradient, mut information) =
            (Vector::zeros(self.coefficients), Matrix::zeros(self.coefficients, self.coefficients));
        for (first, (j, c)) in self.each_coefficient() {
            gradient[first] += weighted[(j, c)];
            for (second, (l, d)) in self.each_coefficient() {
                information[(second, first)] += precision[(l, j)] * self.covariate_squares[(d, c)];
            }
        }
        (gradient, information)
    }

    pub fn maximise_coefficients(&self, statistics: &Statistics, parameters: &mut Vector) {
        let Some(factors) = self.covariance(parameters).cholesky() else { return };
        let (gradient, information) =
            self.normal_equations(&factors.inverse(), &self.moved(statistics, parameters)[1]);
        if let Some(factors) = information.cholesky() {
            parameters.rows_mut(0, self.coefficients).axpy(1.0, &factors.solve(&gradient), 1.0);
        }
    }

    pub fn maximise_covariance(&self, statistics: &Statistics, parameters: &mut Vector) {
        let [squares, _] = self.moved(statistics, parameters);
        self.each_covariance()
            .for_each(|(index, place)| parameters[index] = squares[place] / self.units);
    }

    pub fn expand(&self, statistics: &Statistics, parameters: &Vector) -> Option<Expansion> {
        let covariance = self.covariance(parameters);
        let factors = covariance.clone().cholesky()?;
        // A component that the others explain to the last digits makes Σ singular in all but name.
        (0..self.components)
            .all(|j| factors.l_dirty()[(j, j)].powi(2) > 1e-12 * covariance[(j, j)])
            .then_some(())?;
        let ([squares, with_covariates], w) =
            (self.moved(statistics, parameters), factors.inverse());
        let (slope, information) = self.normal_equations(&w, &with_covariates);
        let (weighted, sandwich) = (&w * with_covariates, &w * &squares * &w);

        let len = parameters.len();
        let (mut gradient, mut hessian) =
            (slope.resize_vertically(len, 0.0), (-information).resize(len, len, 0.0));
        for (first, (a, b)) in self.each_covariance() {
            // Σ's derivative has a 1 at (a, b) and at (b, a), which on the diagonal are one place.
            let share = if a == b { 0.5 } else { 1.0 };
            gradient[first] = share * (sandwich[(a, b)] - self.units * w[(a, b)]);
            for (second, (j, c)) in self.each_coefficient() {
                hessian[(first, second)] -=
                    share * (w[(j, a)] * weighted[(b, c)] + w[(j, b)] * weighted[(a, c)]);
            }
            for (second, (c, d)) in
                self.each_covariance().take_while(|&(second, _)| second <= first)
            {
                let paired = |x: &Matrix, y: &Matrix| x[(a, c)] * y[(b, d)] + x[(a, d)] * y[(b, c)];
                let both = share * if c == d { 0.5 } else { 1.0 };
                hessian[(first, second)] = both
                    * (self.units * paired(&w, &w) - paired(&w, &sandwich) - paired(&sandwich, &w));
            }
        }
        hessian.fill_upper_triangle_with_lower_triangle();
        Some(Expansion {
            value: -0.5 * (self.units * factors.ln_determinant() + w.dot(&squares)),
            gradient,
            hessian,
        })
    }
}
