//! Example 1b: two normal samples with one mean β and their own variances, censored from above.

use std::ops::Range;

use super::LN_TAU;
use super::censored::{Censored, NormalTail, Tails};
use super::standard::{Standardised, Units, centre_and_scale};
use crate::backend::{Backend, Real};
use crate::em::dense::{Matrix, Vector};
use crate::em::ecm::{Cycle, Expansion, Model};
use crate::error::{Result, ensure};

/// The censored bivariate normal model, with independent components.
pub struct Bivariate<B: Backend> {
    /// Of each component: what was seen, and what was not.
    components: Vec<(Moments, Tails<B>)>,
    units: Units,
}

/// Some values, by their count and their first two sums about a centre.
#[derive(Clone, Copy)]
pub struct Moments {
    count: f64,
    centre: f64,
    sum: f64,
    squares: f64,
}

impl Moments {
    fn about(self, centre: f64) -> Self {
        let shift = self.centre - centre;
        let squares = self.squares + shift * (2.0 * self.sum + self.count * shift);
        Self { centre, sum: self.sum + self.count * shift, squares, ..self }
    }

    fn log_likelihood(self, variance: f64) -> f64 {
        -0.5 * (self.squares / variance + self.count * (LN_TAU + variance.ln()))
    }
}

impl<B: Backend> Bivariate<B> {
    /// The components need not have equally many values.
    pub fn new(backend: &B, samples: &[Censored; 2]) -> Result<Self> {
        for (sample, which) in samples.iter().zip(["first", "second"]) {
            ensure!(
                !sample.observed.is_empty() || sample.censored.is_empty(),
                Input,
                "all values of the {which} component are censored"
            );
            ensure!(
                sample.is_informative(),
                Input,
                "too few rows: the {which} component needs at least 2 different uncensored values"
            );
        }
        let (centre, scale) = centre_and_scale(samples.iter().flat_map(Censored::values))?;
        let standard = |value: &f64| (value - centre) / scale;
        let component = |sample: &Censored| {
            let (seen, count) =
                (|| sample.observed.iter().map(standard), sample.observed.len() as f64);
            let centre = seen().sum::<f64>() / count;
            let moments = Moments {
                count,
                centre,
                sum: 0.0,
                squares: seen().map(|value| (value - centre).powi(2)).sum(),
            };
            let spread = sample.spread() / scale;
            Ok((moments, Tails::new(backend, sample.censored.iter().map(standard), |_| spread)?))
        };
        let seen: usize = samples.iter().map(|sample| sample.observed.len()).sum();
        Ok(Self {
            components: samples.iter().map(component).collect::<Result<_>>()?,
            units: Units::diagonal(
                &[
                    ("beta", centre, scale),
                    ("var1", 0.0, scale * scale),
                    ("var2", 0.0, scale * scale),
                ],
                seen as f64 * scale.ln(),
            ),
        })
    }
}

impl<B: Backend> Model for Bivariate<B> {
    /// The expected moments of each component.
    type Statistics = Vec<Moments>;

    fn expect(&self, parameters: &Vector) -> Result<(Vec<Moments>, f64)> {
        let (mean, mut statistics, mut log_likelihood) = (parameters[0], Vec::new(), 0.0);
        for ((seen, tails), &variance) in self.components.iter().zip(parameters.iter().skip(1)) {
            let (seen, deviation) = (seen.about(mean), variance.sqrt());
            let [hazards, scored_hazards, log_tails] =
                tails.totals(&NormalTail { mean, deviation })?;
            log_likelihood += seen.log_likelihood(variance) + log_tails;
            statistics.push(Moments {
                count: seen.count + tails.count,
                centre: mean,
                sum: seen.sum + deviation * hazards,
                squares: seen.squares + variance * (tails.count + scored_hazards),
            });
        }
        Ok((statistics, log_likelihood))
    }

    fn surrogate(&self, statistics: &Vec<Moments>, parameters: &Vector) -> Option<Expansion> {
        let mut q =
            Expansion { value: 0.0, gradient: Vector::zeros(3), hessian: Matrix::zeros(3, 3) };
        for (moments, own) in statistics.iter().zip(1..) {
            let variance = Some(parameters[own]).filter(|&variance| variance > 0.0)?;
            let moments @ Moments { count, sum, squares, .. } = moments.about(parameters[0]);
            q.value += moments.log_likelihood(variance);
            q.gradient[0] += sum / variance;
            q.gradient[own] = 0.5 * (squares / variance - count) / variance;
            q.hessian[(0, 0)] -= count / variance;
            q.hessian[(own, 0)] = -sum / variance.powi(2);
            q.hessian[(own, own)] = (0.5 * count - squares / variance) / variance.powi(2);
        }
        q.hessian.fill_upper_triangle_with_lower_triangle();
        Some(q)
    }

    fn blocks(&self) -> Vec<Range<usize>> {
        vec![0..1, 1..3]
    }

    fn maximise_block(&self, statistics: &Vec<Moments>, block: usize, parameters: &mut Vector) {
        let [first, second] = [0, 1].map(|component| statistics[component].about(parameters[0]));
        if block == 0 {
            parameters[0] += (first.sum / parameters[1] + second.sum / parameters[2])
                / (first.count / parameters[1] + second.count / parameters[2]);
        } else {
            (parameters[1], parameters[2]) =
                (first.squares / first.count, second.squares / second.count);
        }
    }

    fn observations(&self) -> usize {
        self.components.iter().map(|(seen, tails)| (seen.count + tails.count) as usize).sum()
    }

    fn round_off(&self) -> f64 {
        B::Real::ROUND_OFF
    }
}

impl<B: Backend> Standardised for Bivariate<B> {
    const FASTEST: Cycle = Cycle::Ecm;

    fn units(&self) -> &Units {
        &self.units
    }

    /// If the components' means are far apart, the likelihood has a maximum near each.
    fn starts(&self) -> Vec<Vector> {
        let [first, second] = [0, 1].map(|component| self.components[component].0);
        let variances = |mean: f64| {
            [first, second].map(|seen| (seen.about(mean).squares / seen.count).max(1e-12))
        };
        let are_apart = (first.centre - second.centre).powi(2)
            > variances(first.centre)[0].min(variances(second.centre)[1]);
        let means = if are_apart { vec![first.centre, second.centre] } else { vec![0.0] };
        means
            .into_iter()
            .map(|mean| vec![mean, variances(mean)[0], variances(mean)[1]].into())
            .collect()
    }
}
