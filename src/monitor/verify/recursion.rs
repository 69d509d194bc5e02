//! Theorem 1 for ML-EM, in the logarithms of the pixels and the weighted norm.

use super::{Verifier, worse};
use crate::Result;
use crate::em::dense::{Vector, jacobian, spectral_radius};
use crate::monitor::theorem1::{Theorem1, root_factor_claim};
use crate::monitor::{Claim, LogSurrogate, Verdict};

/// The most unknowns for which a whole Jacobian is taken, and for which the radius is sampled.
const JACOBIAN_UNKNOWNS: usize = 150;
const SAMPLED_UNKNOWNS: usize = 64;

impl Verifier<'_> {
    pub(super) fn check_theorem1(&mut self) -> Result<Vec<Claim>> {
        let surrogate = LogSurrogate::new(self.objective, &self.limit.image);
        let (fixed, weights) =
            (surrogate.point(&self.limit.image), surrogate.restrict(&self.weights));
        let theorem = Theorem1 { surrogate: &surrogate, fixed: &fixed, weights: &weights };
        let (step, accuracy) = self.differencing();

        let mut start = surrogate.point(&self.objective.flat()?);
        // A flat θ* would leave no error to multiply.
        if (&start - &fixed).amax() < 0.1 {
            start += surrogate.restrict(&self.random_errors::<1>()[0]);
        }
        let limit = (1e3 * self.round_off).max(1e-10) + 100.0 * self.limit.residual;
        let mut map = |point: &Vector| Ok(surrogate.point(&(self.step)(&surrogate.image(point))?));
        let recursion = theorem.check_recursion(&start, &map(&start)?, limit)?;

        let root = if fixed.len() <= JACOBIAN_UNKNOWNS {
            let measured = spectral_radius(&jacobian(map, &fixed, &fixed.map(|_| step))?);
            theorem.check_root_factor(measured, 10.0 * accuracy)?
        } else {
            root_factor_claim()
                .undecided(Verdict::OutOfReach, "it is the rate that the probe checks")
        };

        let certified =
            Claim::new("certified_radius", "Within the certified radius the error falls");
        let sampled = Claim::new("sampled_radius", "Theorem 1: the radius in which ‖A₁⁻¹A₂‖ < 1");
        if let Some(certified) = self.without_premises(&certified) {
            return Ok(vec![recursion, root, certified]);
        }
        let ones = self.limit.image.map(|best| f64::from(best > 0.0));
        let special = [ones].into_iter().chain(self.limit.slowest.clone());
        let directions: Vec<_> =
            special.flat_map(|way| [-&way, way]).chain(self.random_errors::<4>()).collect();
        let certified = self.check_certified_radius(certified, &weights, &directions)?;

        let sampled = if fixed.len() <= SAMPLED_UNKNOWNS {
            let axes = (0..fixed.len())
                .map(|axis| Vector::from_fn(fixed.len(), |i, _| -f64::from(i == axis)));
            let squares = self
                .limit
                .slowest
                .iter()
                .map(|slowest| surrogate.restrict(slowest).map(|v| -v * v));
            let directions: Vec<_> = directions.iter().map(|way| surrogate.restrict(way)).collect();
            let radius = theorem.sampled_radius(
                &directions,
                &Vec::from_iter(squares.chain(axes)),
                self.unit_norm(),
            )?;
            sampled.showing(radius, format!("at most {radius:.3e}"))
        } else {
            sampled.undecided(Verdict::OutOfReach, "sampled only up to 64 unknowns")
        };
        Ok(vec![recursion, root, certified, sampled])
    }

    /// Within `−ln α / √(1/D₁ + 1/D₂)`, for the two smallest weights, `α·exp(osc e)` is below 1.
    fn check_certified_radius(
        &mut self,
        claim: Claim,
        weights: &Vector,
        directions: &[Vector],
    ) -> Result<Claim> {
        let mut sorted: Vec<f64> = weights.iter().copied().collect();
        sorted.sort_by(f64::total_cmp);
        let gap = self.limit.rate.one_minus_alpha.min(1.0 - f64::EPSILON);
        let radius =
            -(-gap).ln_1p() / sorted.iter().take(2).map(|weight| 1.0 / weight).sum::<f64>().sqrt();
        if self.ratio_noise(radius) > 0.5 * gap {
            let measured = format!("radius {radius:.5e}, too small to test");
            return Ok(Claim { verdict: Verdict::OutOfReach, ..claim.showing(radius, measured) });
        }
        let mut largest = 0.0;
        for direction in directions {
            let error = direction * (0.99 * radius / self.norm(direction));
            let next = self.step_error(&error)?;
            largest = worse(largest, self.norm(&next) / self.norm(&error));
        }
        Ok(claim
            .showing(radius, format!("radius {radius:.5e}, largest r {largest:.7}"))
            .holds_if(largest < 1.0))
    }
}
