//! What is measured of one iterate, and which of it the precision in use can resolve.

use super::history::{Figure, History};
use super::tracker::Goals;
use crate::em::Stop;
use crate::tomography::Fit;

/// A projection and a multiplier are each off by a few round-offs. Anything within this many of
/// zero is noise.
const NOISE: f64 = 10.0;
/// A ratio of two norms needs digits of its own, so it needs larger norms.
const RATIO_NOISE: f64 = 1000.0;

/// The least certified gap, as a share of the counts, that arithmetic with this round-off resolves.
pub(crate) fn smallest_tolerance(round_off: f64) -> f64 {
    0.8 * NOISE * round_off
}

/// Sums over one iterate θ, whose sensitivity is s. Those of separate slices add up.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sample {
    /// How well it explains the counts.
    pub fit: Fit,
    /// The sum of the counts.
    pub counts: f64,
    /// `Σ s·θ`.
    pub weight: f64,
    /// `Σ s·θ·ln²(θ/θ′)`, where θ′ is the iterate before.
    pub squared_step: f64,
    /// An upper bound on how much the objective can still rise.
    pub gap: f64,
    /// `Σ (θ − truth)²`.
    pub squared_error: f64,
    /// `Σ truth²`.
    pub squared_truth: f64,
    /// `Σ s·θ*·ln²(θ/θ*)`, over the pixels where θ* is positive.
    pub squared_norm: f64,
    /// `Σ s·(θ*·ln(θ*/θ) − θ* + θ)`.
    pub divergence: f64,
    /// That of the arithmetic.
    pub round_off: f64,
}

impl std::ops::AddAssign for Sample {
    fn add_assign(&mut self, other: Self) {
        self.fit += other.fit;
        self.counts += other.counts;
        self.weight += other.weight;
        self.squared_step += other.squared_step;
        self.gap += other.gap;
        self.squared_error += other.squared_error;
        self.squared_truth += other.squared_truth;
        self.squared_norm += other.squared_norm;
        self.divergence += other.divergence;
    }
}

impl Sample {
    /// Whether the gap is within a tolerance.
    pub fn stop(&self, tolerance: Option<f64>) -> Option<Stop> {
        tolerance.filter(|tolerance| self.gap <= tolerance * self.counts).map(|_| Stop::Tolerance)
    }

    /// The squared weighted norm of an error of so many round-offs in every pixel.
    fn squared_noise(&self, round_offs: f64) -> f64 {
        self.weight * (round_offs * self.round_off).powi(2)
    }
}

/// The table of a run's samples, with the columns that its goals allow.
pub fn tabulate(samples: &[Sample], goals: &Goals) -> History {
    let mut history = History::default();
    let mut add = |name: &str, figure: &dyn Fn(&Sample, usize) -> Figure| {
        history.add(name, samples.iter().zip(0..).map(|(sample, index)| figure(sample, index)));
    };
    let square = |sample: &Sample, value: f64| Figure::above(value, sample.squared_noise(NOISE));
    let ratio = |index: usize, first: usize, of: fn(&Sample) -> f64| {
        let Some(before) = index.checked_sub(1).filter(|&before| before >= first) else {
            return Figure::Absent;
        };
        let [before, now] = [before, index].map(|index| of(&samples[index]));
        Figure::above(now.min(before), samples[index].squared_noise(RATIO_NOISE))
            .map(|_| (now / before).sqrt())
    };
    add("log_likelihood", &|sample, _| Figure::Known(sample.fit.log_likelihood));
    if samples.iter().any(|sample| sample.fit.penalty > 0.0) {
        add("objective", &|sample, _| Figure::Known(sample.fit.objective()));
    }
    add("deviance", &|sample, _| square(sample, sample.fit.deviance));
    add("step", &|sample, index| match index {
        0 => Figure::Absent,
        _ => square(sample, sample.squared_step).map(f64::sqrt),
    });
    add("step_ratio", &|_, index| ratio(index, 1, |sample| sample.squared_step));
    add("gap", &|sample, _| {
        Figure::above(sample.gap, sample.counts * smallest_tolerance(sample.round_off))
    });
    if goals.truth.is_some() {
        add("error", &|sample, _| {
            Figure::above(
                (sample.squared_error / sample.squared_truth).sqrt(),
                NOISE * sample.round_off,
            )
        });
    }
    if goals.reference.is_some() {
        add("log_norm", &|sample, _| square(sample, sample.squared_norm).map(f64::sqrt));
        add("log_norm_ratio", &|_, index| ratio(index, 0, |sample| sample.squared_norm));
        add("divergence", &|sample, _| square(sample, sample.divergence));
    }
    history
}
