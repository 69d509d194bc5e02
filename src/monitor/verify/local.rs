//! Checks that take single steps near θ*, and so suit a problem of any size.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{Verifier, worse};
use crate::Result;
use crate::em::dense::{Matrix, Vector, differences};
use crate::monitor::{Claim, Verdict};

impl Verifier<'_> {
    /// Seeded errors on the support, of up to 1 in each pixel.
    pub(super) fn random_errors<const N: usize>(&self) -> [Vector; N] {
        let mut random = ChaCha8Rng::seed_from_u64(0);
        [(); N].map(|()| {
            self.limit.image.map(|best| f64::from(best > 0.0) * random.random_range(-1.0..1.0))
        })
    }

    /// The step of a central difference, and the error to expect of it.
    pub(super) fn differencing(&self) -> (f64, f64) {
        let coarseness = (self.round_off / f64::EPSILON).cbrt();
        (1e-5 * coarseness, 1e-9 * coarseness * coarseness)
    }

    pub(super) fn check_fixed_point(&mut self) -> Result<Claim> {
        let moved = self
            .step_error(&(&self.weights * 0.0))?
            .iter()
            .map(|change| change.abs())
            .fold(0.0, worse);
        let rising = self.limit.slowest_zero.map_or(0.0, |(_, factor)| factor - 1.0);
        let limit = (200.0 * self.round_off).max(1e-9);
        Ok(Claim::new("fixed_point", "θ* is a fixed point and a maximum").at_most(
            "largest change",
            worse(moved, rising),
            limit,
        ))
    }

    /// One step from either side of θ* along the slowest direction. Also returns the ratio.
    pub(super) fn check_probe(&mut self) -> Result<(Claim, Option<f64>)> {
        let claim = match self.limit.rate.applicable {
            true => {
                Claim::new("probe", "Theorem 2: one step along the slowest direction has r = α")
            }
            false => {
                Claim::new("probe", "On the support, the slowest direction shrinks as predicted")
            }
        };
        let (Some(slowest), gap) = (&self.limit.slowest, self.limit.slowest_gap) else {
            return Ok((claim.undecided(Verdict::OutOfReach, "the rate is not known"), None));
        };
        // An error of at most m in any pixel changes r by up to about 2m(1 − α) + m².
        let limit = if self.round_off > f64::EPSILON { 0.1 } else { 1e-3 };
        let largest = f64::min(limit / 5.0, (limit * gap / 10.0).sqrt());
        let size = (largest / slowest.amax()).min(0.1 * limit * self.unit_norm());
        let noise = self.ratio_noise(size) / gap;
        if noise > 0.5 {
            return Ok((
                claim.undecided(Verdict::OutOfReach, "1 − α is too small for this precision"),
                None,
            ));
        }
        let mut ratio = |sign: f64| {
            self.step_error(&(slowest * (sign * size))).map(|next| self.norm(&next) / size)
        };
        let ratios = [ratio(1.0)?, ratio(-1.0)?];
        let deviation =
            ratios.into_iter().map(|ratio| (1.0 - ratio - gap).abs() / gap).fold(0.0, worse);
        Ok((
            claim.at_most("|r − α|/(1 − α)", deviation, limit + noise),
            Some(0.5 * (ratios[0] + ratios[1])),
        ))
    }

    /// The rate that takes over where θ* has zeros.
    pub(super) fn check_zero(&mut self) -> Result<Option<Claim>> {
        let Some((pixel, expected)) = self.limit.slowest_zero else { return Ok(None) };
        let mut image = self.limit.image.clone();
        image[pixel] = 1e-15 * self.weights.max() / self.objective.sensitivity[pixel];
        let factor = (self.step)(&image)?[pixel] / image[pixel];
        let claim = Claim::new("zero", "A vanishing pixel shrinks by its multiplier at θ*");
        let holds = (factor - expected).abs() <= (200.0 * self.round_off).max(1e-8);
        Ok(Some(
            claim.showing(factor, format!("{factor:.7}, predicted {expected:.7}")).holds_if(holds),
        ))
    }

    /// The ratio tends to α in every norm, so only this check says anything of the weights.
    pub(super) fn check_weights(&mut self) -> Result<Claim> {
        let ([a, b], (step, limit)) = (self.random_errors(), self.differencing());
        let steps = Matrix::from_columns(&[&a * step, &b * step]);
        let changes = differences(|error| self.step_error(error), &(&a * 0.0), &steps)? / step;
        let asymmetry =
            self.dot(&a, &changes.column(1).into()) - self.dot(&b, &changes.column(0).into());
        let claim = Claim::new("weights", "The update is self-adjoint under the norm's weights");
        Ok(claim.at_most("asymmetry", asymmetry.abs() / (self.norm(&a) * self.norm(&b)), limit))
    }
}
