//! Example 1a: multivariate normal regression with missing values. The parameters are the
//! coefficients β, and then the lower triangle of the covariance Σ.

mod design;
mod kernels;
mod surrogate;

use std::cell::RefCell;
use std::ops::Range;

use rayon::prelude::*;

pub use design::Design;

use super::standard::{Standardised, Units};
use super::{LN_TAU, read, upload};
use crate::backend::{Backend, Real};
use crate::em::dense::{Matrix, Vector};
use crate::em::ecm::{Cycle, Expansion, Model};
use crate::{Error, Result, memory};
use design::{root_mean_square, triangle};
use kernels::{Impute, Products, Residual};
use surrogate::{Statistics, Surrogate};

/// The regression model.
pub struct Regression<B: Backend> {
    backend: B,
    residual: Residual,
    responses: B::Array,
    covariates: B::Array,
    /// Which components are observed, and how many units are like that.
    patterns: Vec<(Vec<usize>, f64)>,
    unit_patterns: B::Array,
    /// The residuals, before and after imputation.
    workspace: RefCell<[B::Array; 2]>,
    surrogate: Surrogate,
    start: Vector,
    units: Units,
}

impl<B: Backend> Regression<B> {
    /// Checks that the data determine the model, and moves them to the backend.
    pub fn new(backend: &B, mut design: Design) -> Result<Self> {
        let standard = design.standardise()?;
        let ((units, components), covariates) =
            (design.responses.shape(), design.covariates.ncols());
        let responses = &design.responses;
        // The limit on parameters leaves fewer than 64 components.
        let mask = |unit: usize| {
            (0..components)
                .fold(0u64, |mask, j| mask | u64::from(!responses[(unit, j)].is_nan()) << j)
        };
        let mut order: Vec<_> = (0..units).map(|unit| (mask(unit), unit)).collect();
        order.par_sort_unstable();
        let runs = || order.chunk_by(|a, b| a.0 == b.0);
        let observed = |mask: u64| (0..components).filter(|j| mask >> j & 1 == 1).collect();
        let patterns: Vec<_> = runs().map(|run| (observed(run[0].0), run.len() as f64)).collect();
        memory::require(
            24.0 * (patterns.len() * components * components) as f64,
            "the patterns of missing values",
        )?;

        let sorted = |column: &[f64]| {
            Vec::from_iter(
                order
                    .iter()
                    .map(|&(_, unit)| if column[unit].is_nan() { 0.0 } else { column[unit] }),
            )
        };
        let groups = components / design.sets();
        let covariate_columns = (0..groups * covariates).map(|column| {
            &design.covariates.as_slice()
                [(column % covariates * groups + column / covariates) * units..]
        });
        let covariate_array = upload(backend, covariate_columns.flat_map(sorted))?;
        let residual = Residual {
            units,
            covariates,
            stride: if design.shares_coefficients { covariates } else { 0 },
        };
        let squares = products(backend, units, [(&covariate_array, groups * covariates); 2])?;

        let variances = triangle(components)
            .map(|(a, b)| f64::from(a == b) * root_mean_square(responses.column(a).iter()).powi(2));
        Ok(Self {
            backend: backend.clone(),
            residual,
            responses: upload(backend, responses.as_slice().chunks(units).flat_map(sorted))?,
            covariates: covariate_array,
            unit_patterns: upload(
                backend,
                runs()
                    .zip(0..)
                    .flat_map(|(run, pattern)| run.iter().map(move |_| f64::from(pattern))),
            )?,
            patterns,
            workspace: RefCell::new([
                backend.zeros(units * components)?,
                backend.zeros(units * components)?,
            ]),
            surrogate: Surrogate::new(
                units,
                components,
                covariates,
                design.shares_coefficients,
                squares,
            ),
            start: Vec::from_iter(
                std::iter::repeat_n(0.0, covariates * design.sets()).chain(variances),
            )
            .into(),
            units: standard,
        })
    }
}

/// `leftᵀ·right`, for two arrays with so many columns.
fn products<B: Backend>(
    backend: &B,
    units: usize,
    [left, right]: [(&B::Array, usize); 2],
) -> Result<Matrix> {
    // A GPU wants many threads, and short sums keep f32 accurate. The parts are added in f64.
    let part =
        if B::QUEUES { (units * left.1 * right.1 / (1 << 18)).clamp(64, 2048) } else { 2048 };
    let items = units.div_ceil(part) * left.1 * right.1;
    let mut sums = backend.zeros(items)?;
    backend.launch(
        &Products { units, columns: [left.1, right.1], part },
        items,
        [left.0, right.0],
        [&mut sums],
    )?;
    let parts = Matrix::from_vec(left.1 * right.1, units.div_ceil(part), read(backend, &sums)?);
    Ok(Matrix::from_column_slice(left.1, right.1, parts.column_sum().as_slice()))
}

impl<B: Backend> Model for Regression<B> {
    type Statistics = Statistics;

    fn expect(&self, parameters: &Vector) -> Result<(Statistics, f64)> {
        let (backend, units) = (&self.backend, self.residual.units);
        let covariance = self.surrogate.covariance(parameters);
        let components = covariance.nrows();
        let singular = || Error::Input("the covariance matrix is not positive definite".into());
        let precision = covariance.clone().cholesky().ok_or_else(singular)?.inverse();

        let (mut fillers, mut uncertainty, mut constants) =
            (Vec::new(), Matrix::zeros(components, components), 0.0);
        for (observed, count) in &self.patterns {
            let rows = covariance.select_rows(observed);
            let factors = rows.select_columns(observed).cholesky().ok_or_else(singular)?;
            let weights = factors.solve(&rows);
            uncertainty += (&covariance - rows.tr_mul(&weights)) * *count;
            constants += count * (factors.ln_determinant() + observed.len() as f64 * LN_TAU);
            for (component, weights) in weights.column_iter().enumerate() {
                let row = fillers.len();
                fillers.resize(row + components, 0.0);
                match observed.contains(&component) {
                    true => fillers[row + component] = 1.0,
                    false => observed
                        .iter()
                        .zip(weights)
                        .for_each(|(other, &weight)| fillers[row + other] = weight),
                }
            }
        }

        let [residuals, imputed] = &mut *self.workspace.borrow_mut();
        let coefficients =
            upload(backend, self.surrogate.each_coefficient().map(|(index, _)| parameters[index]))?;
        backend.launch(
            &self.residual,
            units * components,
            [&self.responses, &self.covariates, &coefficients],
            [&mut *residuals],
        )?;
        let inputs = [&*residuals, &self.unit_patterns, &upload(backend, fillers)?];
        backend.launch(
            &Impute { units, components },
            units * components,
            inputs,
            [&mut *imputed],
        )?;
        let squares = products(backend, units, [(imputed, components); 2])?;
        let with_covariates = products(
            backend,
            units,
            [(imputed, components), (&self.covariates, self.surrogate.columns())],
        )?;

        // An imputed residual has the same quadratic form as its observed part alone.
        let log_likelihood = -0.5 * (constants + precision.dot(&squares));
        Ok((
            Statistics { at: parameters.clone(), squares: squares + uncertainty, with_covariates },
            log_likelihood,
        ))
    }

    fn surrogate(&self, statistics: &Statistics, parameters: &Vector) -> Option<Expansion> {
        self.surrogate.expand(statistics, parameters)
    }

    fn blocks(&self) -> Vec<Range<usize>> {
        vec![0..self.surrogate.coefficients, self.surrogate.coefficients..self.start.len()]
    }

    fn maximise_block(&self, statistics: &Statistics, block: usize, parameters: &mut Vector) {
        match block {
            0 => self.surrogate.maximise_coefficients(statistics, parameters),
            _ => self.surrogate.maximise_covariance(statistics, parameters),
        }
    }

    fn observations(&self) -> usize {
        self.residual.units
    }

    fn round_off(&self) -> f64 {
        B::Real::ROUND_OFF
    }
}

impl<B: Backend> Standardised for Regression<B> {
    const FASTEST: Cycle = Cycle::Ecm;

    fn units(&self) -> &Units {
        &self.units
    }

    fn starts(&self) -> Vec<Vector> {
        vec![self.start.clone()]
    }
}
