//! The Rust twins of the regression's shaders. Arrays hold one column of `units` after another.

use std::ops::Range;

use fearless_simd::Simd;

use crate::backend::{Kernel, Real, Word, sum_terms};

/// Cuts a task's output where columns end, into `(column, first unit, values)`.
#[inline(always)]
fn by_columns<T>(
    mut first: usize,
    units: usize,
    mut output: &mut [T],
) -> impl Iterator<Item = (usize, usize, &mut [T])> {
    std::iter::from_fn(move || {
        let (column, unit) = (first / units, first % units);
        let values = output.split_off_mut(..output.len().min(units - unit))?;
        first += values.len();
        (!values.is_empty()).then_some((column, unit, values))
    })
}

/// Each response less its regression. A component's covariates start `stride` columns after those
/// of the one before.
#[derive(Clone, Copy)]
pub(super) struct Residual {
    pub units: usize,
    pub covariates: usize,
    pub stride: usize,
}

impl Kernel<3, 1> for Residual {
    const NAME: &'static str = "residual";
    const WGSL: &'static str = include_str!("../../../shaders/residual.wgsl");

    fn uniforms(&self) -> Vec<Word> {
        vec![self.units.into(), self.covariates.into(), self.stride.into()]
    }

    #[inline(always)]
    fn cpu<T: Real, S: Simd>(
        &self,
        _: S,
        items: Range<usize>,
        [responses, covariates, coefficients]: [&[T]; 3],
        [residuals]: [&mut [T]; 1],
        _: &mut [f64],
    ) {
        residuals.copy_from_slice(&responses[items.clone()]);
        for (component, first, residuals) in by_columns(items.start, self.units, residuals) {
            for (c, &coefficient) in
                coefficients[component * self.covariates..][..self.covariates].iter().enumerate()
            {
                for (residual, &covariate) in residuals
                    .iter_mut()
                    .zip(&covariates[(component * self.stride + c) * self.units + first..])
                {
                    *residual -= coefficient * covariate;
                }
            }
        }
    }
}

/// Multiplies each unit's residuals by the matrix that fills in its pattern of missing values.
pub(super) struct Impute {
    pub units: usize,
    pub components: usize,
}

impl Kernel<3, 1> for Impute {
    const NAME: &'static str = "impute";
    const WGSL: &'static str = include_str!("../../../shaders/impute.wgsl");

    fn uniforms(&self) -> Vec<Word> {
        vec![self.units.into(), self.components.into()]
    }

    #[inline(always)]
    fn cpu<T: Real, S: Simd>(
        &self,
        _: S,
        items: Range<usize>,
        [residuals, patterns, fillers]: [&[T]; 3],
        [imputed]: [&mut [T]; 1],
        _: &mut [f64],
    ) {
        imputed.fill(T::zero());
        for (component, mut first, mut imputed) in by_columns(items.start, self.units, imputed) {
            // Units are sorted by pattern, so long runs of them share their weights.
            for run in patterns[first..][..imputed.len()].chunk_by(|a, b| a == b) {
                let sums = imputed.split_off_mut(..run.len()).unwrap_or_default();
                let row = &fillers
                    [(run[0].wide() as usize * self.components + component) * self.components..]
                    [..self.components];
                for (other, &weight) in
                    row.iter().enumerate().filter(|(_, weight)| !weight.is_zero())
                {
                    for (sum, &residual) in
                        sums.iter_mut().zip(&residuals[other * self.units + first..])
                    {
                        *sum += weight * residual;
                    }
                }
                first += run.len();
            }
        }
    }
}

/// `leftᵀ·right`, column by column, for each part of the units in turn.
pub(super) struct Products {
    pub units: usize,
    pub columns: [usize; 2],
    pub part: usize,
}

impl Kernel<2, 1> for Products {
    const NAME: &'static str = "products";
    const WGSL: &'static str = include_str!("../../../shaders/products.wgsl");

    fn uniforms(&self) -> Vec<Word> {
        [self.units, self.columns[0], self.columns[1]].map(Word::from).to_vec()
    }

    fn grain(&self) -> usize {
        (1 << 16) / self.part
    }

    #[inline(always)]
    fn cpu<T: Real, S: Simd>(
        &self,
        _: S,
        items: Range<usize>,
        [left, right]: [&[T]; 2],
        [sums]: [&mut [T]; 1],
        _: &mut [f64],
    ) {
        let [lefts, rights] = self.columns;
        for (i, sum) in items.zip(sums) {
            let first = i / (lefts * rights) * self.part;
            let len = self.part.min(self.units - first);
            let (a, b) = (
                &left[i % lefts * self.units + first..][..len],
                &right[i / lefts % rights * self.units + first..][..len],
            );
            *sum = T::of(
                sum_terms(
                    [a, b],
                    #[inline(always)]
                    |[a, b]| [a * b],
                )[0],
            );
        }
    }
}
