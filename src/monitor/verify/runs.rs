//! Checks along whole runs.

use super::{Verifier, worse};
use crate::Result;
use crate::backend::Real;
use crate::em::dense::Vector;
use crate::em::{self, Algorithm, Observer, Stop};
use crate::monitor::{Claim, Figure, History, Verdict};

/// Steps of a run that could not reach its asymptote anyway.
const SHORT_RUN: usize = 300;
/// Where the standard scan's ratio is held against `α + κε`.
const SECOND_ORDER_STEP: usize = 10_000;

/// What is measured of one iterate.
#[derive(Clone, Copy)]
struct Point {
    norm: f64,
    /// The largest error less the smallest.
    oscillation: f64,
    /// The error's part along the slowest direction.
    along: f64,
    /// `L(θ*) − L(θ)`.
    shortfall: f64,
    divergence: f64,
    /// `Σ s·θ`.
    counts: f64,
}

/// The course of the update from one start.
pub struct Run {
    points: Vec<Point>,
    /// Some of its iterates, by number: ever fewer as it goes on, and the last.
    pub images: Vec<(usize, Vector)>,
    /// Below this norm, rounding spoils a ratio.
    noise: f64,
    best_value: f64,
}

impl Run {
    /// `‖e⁺‖ / ‖e‖` for the step from this iterate.
    fn ratio(&self, iterate: usize) -> f64 {
        self.points[iterate + 1].norm / self.points[iterate].norm
    }

    /// The run as a table.
    pub fn history(&self) -> History {
        let (mut history, points) = (History::default(), || self.points.iter());
        let norm = |point: &Point| Figure::above(point.norm, self.noise);
        let ratios = points()
            .skip(1)
            .enumerate()
            .map(|(before, point)| norm(point).map(|_| self.ratio(before)));
        history.add(
            "log_likelihood",
            points().map(|point| Figure::Known(self.best_value - point.shortfall)),
        );
        history.add("log_norm", points().map(norm));
        history.add("log_norm_ratio", [Figure::Absent].into_iter().chain(ratios));
        history.add(
            "divergence",
            points().map(|point| Figure::above(point.divergence, self.noise.powi(2))),
        );
        history
    }
}

struct Iterate<'a, 'v> {
    verifier: &'a mut Verifier<'v>,
    image: Vector,
}

impl Algorithm for Iterate<'_, '_> {
    fn step(&mut self) -> Result<()> {
        (self.verifier.step)(&self.image).map(|next| self.image = next)
    }
}

struct Recorder {
    run: Run,
    best_means: Vector,
    /// The norm at which to stop.
    goal: f64,
}

impl Observer<Iterate<'_, '_>> for Recorder {
    fn observe(
        &mut self,
        Iterate { verifier, image }: &mut Iterate,
        iteration: usize,
    ) -> Result<()> {
        let (objective, best, error) =
            (verifier.objective, &verifier.limit.image, verifier.error(image));
        // A background acts as one more pixel, whose error is always zero.
        let outer = if objective.has_background() { 0.0 } else { f64::NAN };
        let supported =
            || error.iter().zip(best).filter(|(_, best)| **best > 0.0).map(|(&error, _)| error);
        let divergences =
            best.zip_map(image, |best, pixel| f64::divergence(best, pixel.max(f64::VANISHING)));
        self.run.points.push(Point {
            norm: verifier.norm(&error),
            oscillation: supported().fold(outer, f64::max) - supported().fold(outer, f64::min),
            along: verifier
                .limit
                .slowest
                .as_ref()
                .map_or(0.0, |slowest| verifier.dot(slowest, &error)),
            shortfall: -objective.gain(best, &self.best_means, &(&*image - best))?,
            divergence: divergences.dot(&objective.sensitivity),
            counts: image.dot(&objective.sensitivity),
        });
        if em::is_milestone(iteration) {
            self.run.images.push((iteration, image.clone()));
        }
        Ok(())
    }

    fn review(&mut self, _: &mut Iterate, iteration: usize) -> Result<Option<Stop>> {
        let has_arrived = self.run.points[iteration].norm < self.goal && iteration > 1;
        Ok(has_arrived.then_some(Stop::Tolerance))
    }
}

impl Verifier<'_> {
    /// Runs until the error is as small as the arithmetic can follow, or briefly if that is too far.
    pub fn run(&mut self, start: Vector) -> Result<Run> {
        let goal = self.round_off.cbrt().max(1e-5) * self.unit_norm();
        let needed = (self.norm(&self.error(&start)) / goal).ln() / self.limit.rate.one_minus_rate;
        let steps = if needed < self.steps as f64 { self.steps } else { self.steps.min(SHORT_RUN) };
        let run = Run {
            points: Vec::new(),
            images: Vec::new(),
            noise: 1e3 * self.round_off * self.unit_norm(),
            best_value: self.objective.value(&self.limit.image)?,
        };
        let mut recorder =
            Recorder { run, best_means: self.objective.means(&self.limit.image)?, goal };
        let mut iterate = Iterate { verifier: self, image: start };
        let done = em::run(&mut iterate, steps, &mut [&mut recorder])?.iterations;
        recorder.run.images.retain(|image| image.0 < done);
        recorder.run.images.push((done, iterate.image));
        Ok(recorder.run)
    }

    /// What holds at every step.
    pub(super) fn check_runs(&self, runs: &[Run]) -> Vec<Claim> {
        let worst = |of: &dyn Fn(&Point, &Point) -> f64| {
            runs.iter()
                .flat_map(|run| run.points.array_windows())
                .map(|[before, after]| of(before, after))
                .fold(f64::MIN, worse)
        };
        let (counts, rounding) = (self.objective.counts.sum(), 500.0 * self.round_off.max(2e-15));
        let rising = Claim::new("likelihood", "The objective never falls").at_most(
            "worst fall per count",
            worst(&|a, b| b.shortfall - a.shortfall) / counts,
            rounding,
        );

        let conserved = Claim::new("counts", "Every step conserves the counts");
        let conserved = match self.objective.has_background() {
            true => conserved.undecided(Verdict::DoesNotApply, "there is a background"),
            false => conserved.at_most(
                "worst error",
                worst(&|_, b| (b.counts / counts - 1.0).abs()),
                rounding,
            ),
        };

        let lack =
            worst(&|a, b| (a.shortfall - (a.divergence - b.divergence)) / (counts + a.divergence));
        let divergence = Claim::new("divergence", "K falls by at least L(θ*) − L(θ)").at_most(
            "worst lack per count",
            lack,
            rounding,
        );

        if self.objective.has_penalty() {
            return vec![rising];
        }
        let bound = Claim::new("bound", "Theorem 2: r ≤ α·exp(osc e) at every step");
        let bound = self.without_premises(&bound).unwrap_or_else(|| {
            let alpha = self.limit.rate.alpha;
            let excess = worst(&|a, b| {
                b.norm.over(a.norm) - alpha * a.oscillation.exp() - 9.0 * self.ratio_noise(a.norm)
            });
            let steps: usize = runs.iter().map(|run| run.points.len() - 1).sum();
            bound
                .showing(excess, format!("least margin {:.1e} in {steps} steps", -excess))
                .holds_if(excess <= 0.0)
        });
        vec![rising, conserved, divergence, bound]
    }

    /// Whether the ratio tends to α, and the first run's last ratio if it got that far.
    pub(super) fn check_asymptote(&self, runs: &[Run]) -> (Claim, Option<f64>) {
        let claim = Claim::new("asymptote", "Theorem 2: r tends to α");
        if let Some(claim) = self.without_premises(&claim) {
            return (claim, None);
        }
        let (alpha, gap) = (self.limit.rate.alpha, self.limit.rate.one_minus_alpha);
        let ending = |run: &Run| {
            let last = run.points.len().checked_sub(2)?;
            let Point { norm, along, oscillation, .. } = run.points[last];
            // A share of the error in faster directions lowers r by at most that share.
            let doubt = (1.0 - (along / norm).powi(2) + self.ratio_noise(norm)) / gap + oscillation;
            (doubt < 1e-2).then(|| (run.ratio(last), (2.0 * doubt).max(1e-4)))
        };
        let endings: Vec<_> = runs.iter().map(ending).collect();
        let deviations =
            endings.iter().flatten().map(|&(ratio, limit)| ((ratio - alpha).abs() / gap, limit));
        let claim = match deviations.max_by(|a, b| (a.0 / a.1).total_cmp(&(b.0 / b.1))) {
            Some((deviation, limit)) => claim.at_most("|r − α|/(1 − α)", deviation, limit),
            None => claim.undecided(Verdict::OutOfReach, "the one-step probe stands in"),
        };
        (claim, endings[0].map(|ending| ending.0))
    }

    /// κ in `r = α + κε`, where ε is the error's part along `slowest`.
    pub fn second_order(&self, slowest: &Vector) -> Result<f64> {
        let (objective, best) = (self.objective, &self.limit.image);
        let means = objective.means(best)?;
        let moment = |power| -> Result<Vector> {
            Ok(objective
                .forward(&best.zip_map(slowest, |best, v| best * v.powi(power)))?
                .zip_map(&means, f64::over))
        };
        let skew = moment(1)?.zip_zip_map(&moment(2)?, &moment(3)?, |m1, m2, m3| {
            m3 - 3.0 * m1 * m2 + 2.0 * m1.powi(3)
        });
        let cubes = slowest.map(|v| v.powi(3)).dot(&self.weights);
        Ok(0.5 * (skew.dot(&objective.counts) - self.limit.rate.alpha.powi(2) * cubes))
    }

    /// What holds on the standard scan, though not on every one.
    pub(super) fn check_standard_runs(&self, runs: &[Run]) -> Result<Vec<Claim>> {
        let Some(slowest) = self.limit.slowest.as_ref().filter(|_| self.is_standard) else {
            return Ok(Vec::new());
        };
        let ratios =
            runs.iter().flat_map(|run| (1..run.points.len()).map(|next| run.ratio(next - 1)));
        let largest = ratios.fold(0.0, worse);
        let monotone = Claim::new("monotone", "The weighted log error falls at every step")
            .showing(largest, format!("largest r {largest:.7}"))
            .holds_if(largest < 1.0);

        let second_order =
            Claim::new("second_order", "r = α + κε: above α from one start, below from the other");
        if self.round_off > f64::EPSILON
            || runs.iter().any(|run| run.points.len() <= SECOND_ORDER_STEP + 1)
        {
            return Ok(vec![
                monotone,
                second_order.undecided(Verdict::OutOfReach, "it needs 10,000 steps in f64"),
            ]);
        }
        let kappa = self.second_order(slowest)?;
        let miss = |run: &Run| {
            let excess = run.ratio(SECOND_ORDER_STEP) - self.limit.rate.alpha;
            (excess / (kappa * run.points[SECOND_ORDER_STEP].along) - 1.0).abs()
        };
        Ok(vec![
            monotone,
            second_order.at_most("relative error", runs.iter().map(miss).fold(0.0, worse), 0.02),
        ])
    }
}
