//! Checks of both theorems that a wrong program would fail.
//!
//! None asserts that the ratio r of successive errors stays below α. That is false: once the error
//! is ε times the slowest direction, `r = α + κε + O(ε²)`, and the start decides the sign of ε.

mod examples;
mod local;
mod recursion;
mod runs;

pub use examples::{Example, standard_beam, standard_phantom};
pub use runs::Run;

use super::{Claim, Limit, Objective, Verdict};
use crate::Result;
use crate::em::dense::Vector;

/// The update under test: from one image to the next.
pub type Step<'a> = &'a mut dyn FnMut(&Vector) -> Result<Vector>;

/// A problem, its limit, and the update that is said to lead there.
pub struct Verifier<'a> {
    /// The problem.
    pub objective: &'a Objective<'a>,
    /// θ* and its rate.
    pub limit: &'a Limit,
    /// The weights of the log norm.
    pub weights: Vector,
    /// The update.
    pub step: Step<'a>,
    /// That of the update's arithmetic.
    pub round_off: f64,
    /// The most steps that a run may take.
    pub steps: usize,
    /// Whether this is the standard scan, of which more is known than the theorems say.
    pub is_standard: bool,
}

/// What a [`Verifier`] found.
pub struct Verification {
    /// Each claim, with its verdict.
    pub claims: Vec<Claim>,
    /// From the flat start, and from its mirror image about θ*.
    pub runs: Vec<Run>,
    /// The ratio of successive errors at the end of the first run, if that reached its asymptote.
    pub run_ratio: Option<f64>,
    /// The ratio over one step from the slowest direction.
    pub probe_ratio: Option<f64>,
}

impl Verifier<'_> {
    /// Runs every check.
    pub fn verify(&mut self) -> Result<Verification> {
        let flat = self.objective.flat()?;
        let mirror = self
            .limit
            .image
            .zip_map(&flat, |best, flat| if best > 0.0 { best * best / flat } else { flat });
        let runs = vec![self.run(flat)?, self.run(mirror)?];
        let (asymptote, run_ratio) = self.check_asymptote(&runs);
        let (probe, probe_ratio) = self.check_probe()?;

        let mut claims = vec![self.check_fixed_point()?];
        claims.extend(self.check_runs(&runs));
        claims.extend([asymptote, probe]);
        claims.extend(self.check_standard_runs(&runs)?);
        claims.extend(self.check_zero()?);
        claims.push(self.check_weights()?);
        claims.extend(self.check_theorem1()?);
        Ok(Verification { claims, runs, run_ratio, probe_ratio })
    }

    /// `ln θ − ln θ*` on the support, and 0 elsewhere.
    pub fn error(&self, image: &Vector) -> Vector {
        image.zip_map(
            &self.limit.image,
            |pixel, best| if best > 0.0 { (pixel / best).ln() } else { 0.0 },
        )
    }

    /// The error after one step from the image that has this error.
    pub fn step_error(&mut self, error: &Vector) -> Result<Vector> {
        let next = (self.step)(&self.limit.image.zip_map(error, |best, error| best * error.exp()))?;
        Ok(self.error(&next))
    }

    fn dot(&self, a: &Vector, b: &Vector) -> f64 {
        a.iter().zip(b).zip(&self.weights).map(|((a, b), weight)| a * b * weight).sum()
    }

    /// The weighted norm.
    pub fn norm(&self, error: &Vector) -> f64 {
        self.dot(error, error).sqrt()
    }

    /// The norm of an error of 1 in every pixel.
    fn unit_norm(&self) -> f64 {
        self.weights.sum().sqrt()
    }

    /// How much rounding, in the update and in θ*, can change the ratio of errors of this norm.
    fn ratio_noise(&self, norm: f64) -> f64 {
        (5.0 * self.round_off + self.limit.residual) * self.unit_norm() / norm
    }

    /// A claim that needs Theorem 2's premises, if they do not hold.
    fn without_premises(&self, claim: &Claim) -> Option<Claim> {
        let rate = &self.limit.rate;
        let (verdict, why) = match () {
            () if self.objective.has_penalty() => (Verdict::DoesNotApply, "there is a prior"),
            () if rate.zeros > 0 => (Verdict::DoesNotApply, "θ* has zeros"),
            () if rate.deficient_rank => (Verdict::DoesNotApply, "the rank is deficient"),
            () if !rate.resolved => (Verdict::OutOfReach, "α is not known"),
            () => return None,
        };
        Some(claim.clone().undecided(verdict, why))
    }
}

/// The larger, or NaN if either is: a check must not lose sight of one.
fn worse(a: f64, b: f64) -> f64 {
    if a > b || a.is_nan() { a } else { b }
}
