//! Example 3: a gamma sample, censored from above. The parameters are the scale β and the shape α.

use std::ops::Range;

use special::Gamma as Special;

use super::censored::{Censored, GammaTail, Tails};
use super::standard::{Standardised, Units, centre_and_scale};
use crate::backend::{Backend, Real};
use crate::em::dense::{Matrix, Vector};
use crate::em::ecm::{Cycle, Expansion, Model, axes, maximise_along};
use crate::error::{Result, ensure};

/// The censored gamma model. Its `Ecm` is the paper's ECM(r), `Conjugate` ECM(cd) and `Em` ECM(o).
pub struct Gamma<B: Backend> {
    tails: Tails<B>,
    /// The count, sum and sum of logarithms of the values that were seen.
    seen: [f64; 3],
    /// Of all values, over their squared mean.
    variance: f64,
    units: Units,
}

impl<B: Backend> Gamma<B> {
    /// Every value is positive, and at least two were seen.
    pub fn new(backend: &B, sample: &Censored) -> Result<Self> {
        ensure!(
            sample.values().all(|value| value > 0.0 && value.is_finite()),
            Input,
            "a gamma value must be positive"
        );
        let [observed, censored] = [&sample.observed, &sample.censored].map(Vec::len);
        ensure!(
            observed > 0 || censored == 0,
            Input,
            "all {censored} values are censored, so the likelihood has no maximum"
        );
        ensure!(
            observed > 1,
            Input,
            "too few rows: at least 2 values must be uncensored, not {observed}"
        );
        ensure!(
            sample.is_informative(),
            Input,
            "its uncensored values are all the same, so the likelihood has no maximum"
        );
        let (mean, deviation) = centre_and_scale(sample.values())?;
        let seen = || sample.observed.iter().map(|value| value / mean);
        let spread = sample.spread() / mean;
        Ok(Self {
            tails: Tails::new(
                backend,
                sample.censored.iter().map(|point| point / mean),
                |point| point.min(spread),
            )?,
            seen: [observed as f64, seen().sum(), seen().map(f64::ln).sum()],
            variance: (deviation / mean).powi(2),
            units: Units::diagonal(
                &[("beta (scale)", 0.0, mean), ("alpha (shape)", 0.0, 1.0)],
                observed as f64 * mean.ln(),
            ),
        })
    }
}

/// The log-likelihood of values with this count, sum and sum of logarithms.
fn complete([count, sum, logs]: [f64; 3], scale: f64, shape: f64) -> f64 {
    (shape - 1.0) * logs - sum / scale - count * (shape * scale.ln() + Special::ln_gamma(shape).0)
}

impl<B: Backend> Model for Gamma<B> {
    /// The count, and the expected sum and sum of logarithms.
    type Statistics = [f64; 3];

    fn expect(&self, parameters: &Vector) -> Result<([f64; 3], f64)> {
        let (scale, shape, hidden) = (parameters[0], parameters[1], self.tails.count);
        let [excess, logs, log_tails] = self.tails.totals(&GammaTail { scale, shape })?;
        let statistics = [
            self.seen[0] + hidden,
            self.seen[1] + scale * (hidden * shape + excess),
            self.seen[2] + hidden * (scale * shape).ln() + logs,
        ];
        let log_tails =
            log_tails + hidden * (shape * shape.ln() - shape - Special::ln_gamma(shape).0);
        Ok((statistics, complete(self.seen, scale, shape) + log_tails))
    }

    fn surrogate(
        &self,
        statistics @ &[count, sum, logs]: &[f64; 3],
        parameters: &Vector,
    ) -> Option<Expansion> {
        let (scale, shape) = (parameters[0], parameters[1]);
        (scale > 0.0 && shape > 0.0).then(|| {
            let in_scale = (count * shape - 2.0 * sum / scale) / scale.powi(2);
            Expansion {
                value: complete(*statistics, scale, shape),
                gradient: vec![
                    (sum / scale - count * shape) / scale,
                    logs - count * (scale.ln() + shape.digamma()),
                ]
                .into(),
                hessian: Matrix::from_row_slice(
                    2,
                    2,
                    &[in_scale, -count / scale, -count / scale, -count * shape.trigamma()],
                ),
            }
        })
    }

    fn blocks(&self) -> Vec<Range<usize>> {
        vec![0..1, 1..2]
    }

    fn maximise_block(&self, statistics: &[f64; 3], block: usize, parameters: &mut Vector) {
        match block {
            0 => parameters[0] = statistics[1] / statistics[0] / parameters[1],
            _ => maximise_along(self, statistics, &axes(2, 1..2), parameters),
        }
    }

    fn observations(&self) -> usize {
        (self.seen[0] + self.tails.count) as usize
    }

    fn round_off(&self) -> f64 {
        B::Real::ROUND_OFF
    }
}

impl<B: Backend> Standardised for Gamma<B> {
    const FASTEST: Cycle = Cycle::Em;

    fn units(&self) -> &Units {
        &self.units
    }

    fn starts(&self) -> Vec<Vector> {
        vec![vec![self.variance, 1.0 / self.variance].into()]
    }
}
