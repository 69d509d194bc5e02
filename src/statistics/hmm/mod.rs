//! Example 2: an autoregression whose level is set by a hidden Markov chain of two states,
//! `yⱼ − μ(sⱼ) = φ·(yⱼ₋₁ − μ(sⱼ₋₁)) + εⱼ`, given the first value.

mod kernels;
mod surrogate;

use std::cell::RefCell;
use std::ops::Range;

use super::standard::{Standardised, Units, centre_and_scale};
use super::{LN_TAU, read, upload};
use crate::backend::{Backend, Real};
use crate::em::dense::Vector;
use crate::em::ecm::{Cycle, Expansion, Model};
use crate::error::{Result, ensure};
use kernels::{CHUNK, Chain, LANES, Smooth, Transfer, place};
use surrogate::Statistics;

/// The hidden Markov model. Its parameters are μ₁, μ₂, φ, σ², and the chances p₁₁ and p₂₂ of staying
/// in each state; the first state follows the chain's stationary law.
///
/// The paper's form has only μ₂ and φ. It fixes μ₁ = 0, σ² = 1, both chances at ½, and the first
/// state as 1.
pub struct Hmm<B: Backend> {
    backend: B,
    is_papers: bool,
    steps: usize,
    chunk: usize,
    series: B::Array,
    /// The chunks' transfer matrices, and the smoothed probabilities.
    workspace: RefCell<[B::Array; 2]>,
    /// The series' mean, standard deviation and correlation at lag 1.
    summary: [f64; 3],
    units: Units,
}

impl<B: Backend> Hmm<B> {
    /// The model of a series with no gaps.
    pub fn new(backend: &B, series: &[f64], is_papers: bool) -> Result<Self> {
        let least = if is_papers { 4 } else { 10 };
        ensure!(
            series.len() >= least,
            Input,
            "too few rows: the model needs at least {least} values, and there are {}",
            series.len()
        );
        let (mean, deviation) = centre_and_scale(series.iter().copied())?;
        let steps = series.len() - 1;
        let correlation =
            series.array_windows().map(|[now, next]| (now - mean) * (next - mean)).sum::<f64>()
                / series.len() as f64
                / deviation.powi(2);
        let (centre, scale) = if is_papers { (0.0, 1.0) } else { (mean, deviation) };
        let all = [
            ("mu1", centre, scale),
            ("mu2", centre, scale),
            ("phi", 0.0, 1.0),
            ("variance", 0.0, scale * scale),
            ("p11", 0.0, 1.0),
            ("p22", 0.0, 1.0),
        ];

        let chunk = steps.div_ceil(LANES).min(CHUNK);
        let chunks = steps.div_ceil(chunk).next_multiple_of(LANES);
        let value = |index: usize| {
            let (row, lane) = (index / LANES, index % LANES);
            (series[((row / (chunk + 1) * LANES + lane) * chunk + row % (chunk + 1)).min(steps)]
                - centre)
                / scale
        };
        Ok(Self {
            backend: backend.clone(),
            is_papers,
            steps,
            chunk,
            series: upload(backend, (0..chunks * (chunk + 1)).map(value))?,
            workspace: RefCell::new([
                backend.zeros(5 * chunks)?,
                backend.zeros(2 * chunks * chunk)?,
            ]),
            summary: [(mean - centre) / scale, deviation / scale, correlation],
            units: Units::diagonal(
                if is_papers { &all[1..3] } else { &all },
                steps as f64 * scale.ln(),
            ),
        })
    }

    fn all(&self, parameters: &Vector) -> [f64; 6] {
        match self.is_papers {
            true => [0.0, parameters[0], parameters[1], 1.0, 0.5, 0.5],
            false => std::array::from_fn(|index| parameters[index]),
        }
    }

    /// The probabilities of both states at each value, given the whole series.
    pub fn smoothed(&self, parameters: &Vector) -> Result<Vec<[f64; 2]>> {
        let first = self.expect(parameters)?.0.first;
        let states = read(&self.backend, &self.workspace.borrow()[1])?;
        let at = |step: usize| {
            [0, 1].map(|state| {
                states[place(step / self.chunk, step % self.chunk * 2 + state, 2 * self.chunk)]
            })
        };
        Ok([first].into_iter().chain((0..self.steps).map(at)).collect())
    }
}

/// A row times a 2 × 2 matrix.
fn advance([first, second]: [f64; 2], [a, b, c, d]: [f64; 4]) -> [f64; 2] {
    [first * a + second * c, first * b + second * d]
}

fn normalised([a, b]: [f64; 2]) -> [f64; 2] {
    [a / (a + b), b / (a + b)]
}

impl<B: Backend> Model for Hmm<B> {
    type Statistics = Statistics;

    fn expect(&self, parameters: &Vector) -> Result<(Statistics, f64)> {
        let at @ [low, high, phi, variance, p11, p22] = self.all(parameters);
        let chain = Chain {
            steps: self.steps,
            chunk: self.chunk,
            levels: [low, high],
            phi,
            variance,
            transitions: [p11, 1.0 - p11, 1.0 - p22, p22],
        };
        let (backend, chunks) =
            (&self.backend, self.steps.div_ceil(self.chunk).next_multiple_of(LANES));
        let [transfers, states] = &mut *self.workspace.borrow_mut();
        backend.launch(&Transfer(chain), chunks, [&self.series], [&mut *transfers])?;

        let transfers = read(backend, transfers)?;
        let matrix = |chunk| [0, 1, 2, 3].map(|entry| transfers[place(chunk, entry, 5)]);
        let prior = if self.is_papers { [1.0, 0.0] } else { normalised([1.0 - p22, 1.0 - p11]) };
        let (mut forward, mut backward, mut ends) = (prior, [0.5; 2], vec![0.0; 4 * chunks]);
        let mut log_likelihood = -0.5 * self.steps as f64 * (LN_TAU + variance.ln());
        for (chunk, mirrored) in (0..chunks).zip((0..chunks).rev()) {
            for state in 0..2 {
                ends[place(chunk, state, 4)] = forward[state];
                ends[place(mirrored, 2 + state, 4)] = backward[state];
            }
            let (next, [a, b, c, d]) = (advance(forward, matrix(chunk)), matrix(mirrored));
            log_likelihood += (next[0] + next[1]).ln() + transfers[place(chunk, 4, 5)];
            (forward, backward) = (normalised(next), normalised(advance(backward, [a, c, b, d])));
        }

        let totals = backend.totals(
            &Smooth(chain),
            chunks,
            [&self.series, &upload(backend, ends)?],
            [states],
        )?;
        Ok((
            Statistics {
                at,
                totals,
                first: normalised([prior[0] * backward[0], prior[1] * backward[1]]),
            },
            log_likelihood,
        ))
    }

    fn surrogate(&self, statistics: &Statistics, parameters: &Vector) -> Option<Expansion> {
        let q = surrogate::expand(statistics, self.all(parameters))?;
        Some(match self.is_papers {
            true => Expansion {
                gradient: q.gradient.rows(1, 2).into(),
                hessian: q.hessian.view((1, 1), (2, 2)).into(),
                ..q
            },
            false => q,
        })
    }

    fn blocks(&self) -> Vec<Range<usize>> {
        if self.is_papers { vec![0..1, 1..2] } else { vec![0..2, 2..3, 3..4, 4..6] }
    }

    fn observations(&self) -> usize {
        self.steps
    }

    fn round_off(&self) -> f64 {
        B::Real::ROUND_OFF
    }
}

impl<B: Backend> Standardised for Hmm<B> {
    const FASTEST: Cycle = Cycle::Em;

    fn units(&self) -> &Units {
        &self.units
    }

    fn starts(&self) -> Vec<Vector> {
        let [mean, deviation, correlation] = self.summary;
        if self.is_papers {
            return [2.0 * mean, 2.0 * deviation, -2.0 * deviation]
                .into_iter()
                .flat_map(|level| [vec![level, 0.0].into(), vec![level, correlation].into()])
                .collect();
        }
        // The chain or the autoregression may carry the memory, and either state may be rare.
        let innovation = (1.0 - correlation * correlation).max(1e-6);
        let jump = innovation.sqrt();
        [
            [-0.7, 0.7, 0.0, 0.5, 0.9, 0.9],
            [-jump, jump, correlation, 0.5 * innovation, 0.9, 0.9],
            [-0.6 * jump, 0.6 * jump, correlation, 0.5 * innovation, 0.5, 0.5],
            [-2.0 * jump, 0.2 * jump, correlation, 0.6 * innovation, 0.5, 0.95],
            [-0.2 * jump, 2.0 * jump, correlation, 0.6 * innovation, 0.95, 0.5],
            [-0.7, 0.7, -0.5 * correlation, 0.5, 0.2, 0.2],
        ]
        .map(|start| start.to_vec().into())
        .to_vec()
    }

    /// State 1 is the lower.
    fn relabel(&self, start: Vector, end: &Vector) -> Vector {
        if !self.is_papers && end[0] > end[1] {
            start.select_rows(&[1, 0, 2, 3, 5, 4])
        } else {
            start
        }
    }
}
