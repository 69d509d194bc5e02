//! The image that EM tends to, and the rate at which it gets there.

use super::lanczos;
use super::newton::{self, spread};
use super::objective::Objective;
use crate::backend::Real;
use crate::em::dense::Vector;
use crate::error::{Result, ensure, fail};

/// An image with a larger residual is no maximiser. One that was saved as `f32` passes.
const STATIONARY: f64 = 1e-5;

/// How fast EM contracts near θ*.
#[derive(Clone, Debug, serde::Serialize)]
pub struct Rate {
    /// Theorem 2's α, on the pixels where θ* is positive. It is 1 if their rank is deficient.
    pub alpha: f64,
    /// `1 − α`, with all its digits.
    pub one_minus_alpha: f64,
    /// The factor by which the error shrinks at each late step. It is α where Theorem 2 applies.
    pub rate: f64,
    /// `1 − rate`, with all its digits.
    pub one_minus_rate: f64,
    /// False if the work ran out, and `alpha` and `rate` are only lower bounds.
    pub resolved: bool,
    /// Whether Theorem 2 applies.
    pub applicable: bool,
    /// Why it does not.
    pub reason: Option<String>,
    /// Pixels that rays see, and where θ* is zero.
    pub zeros: usize,
    /// Whether other images are as likely as θ*.
    pub deficient_rank: bool,
}

/// A maximiser θ*, and EM's behaviour near it.
#[derive(Clone)]
pub struct Limit {
    /// θ*.
    pub image: Vector,
    /// The largest relative change that a step would make to it, if that is only rounding.
    pub residual: f64,
    /// How fast EM approaches it.
    pub rate: Rate,
    /// The direction of `ln θ` that shrinks most slowly on the support, of unit weighted norm.
    pub slowest: Option<Vector>,
    /// The share of that direction that each step removes.
    pub slowest_gap: f64,
    /// The zero of θ* that is approached most slowly, and the factor by which it shrinks.
    pub slowest_zero: Option<(usize, f64)>,
}

impl Limit {
    /// Finds θ*, and its rate. `exact` is a maximiser that is known already.
    pub fn find(
        objective: &Objective,
        exact: Option<Vector>,
        wants_direction: bool,
    ) -> Result<Self> {
        let maximise = |warm_up| {
            let warm =
                (0..warm_up).try_fold(objective.flat()?, |image, _| objective.update(&image))?;
            newton::maximise(objective, warm)
        };
        let Some(image) = exact.map_or_else(|| maximise(50), |exact| Ok(Some(exact)))? else {
            fail!(
                Input,
                "the maximiser was not found within the limit of {} projections: use a smaller problem, or give it as --reference FILE",
                objective.work.limit()
            );
        };
        let limit = Self::at(objective, image, wants_direction)?;
        // Of many maximisers, the one that matters is where a run from the flat start is heading.
        let late = (objective.work.left() / 8).min(5000);
        if limit.rate.deficient_rank
            && late > 500
            && let Some(image) = maximise(late)?
        {
            return Self::at(objective, image, wants_direction);
        }
        Ok(limit)
    }

    /// The rate at a given θ*.
    pub fn at(objective: &Objective, image: Vector, wants_direction: bool) -> Result<Self> {
        let (support, zeros): (Vec<_>, Vec<_>) = (0..image.len())
            .filter(|&pixel| objective.sensitivity[pixel] > 0.0)
            .partition(|&pixel| image[pixel] > 0.0);
        ensure!(
            !support.is_empty(),
            Input,
            "the maximiser is zero everywhere, so there is no rate to find"
        );
        let (at, weights) = (objective.expect(&image)?, objective.weights(&image)?);

        // In ln θ, EM's Jacobian is I − G, once both are scaled by the square root of the weights.
        let scale = image.zip_map(&weights, |pixel, weight| pixel.over(weight.sqrt()));
        let widen = |part: &Vector| spread(part, &support, Vector::zeros(image.len()));
        let operator = |part: &Vector| {
            let curved = objective.hessian_times(&at, &widen(part).component_mul(&scale))?;
            Ok(curved.component_mul(&scale).select_rows(&support))
        };
        let steps = objective.work.left() / if wants_direction { 4 } else { 2 };
        let spectrum =
            lanczos::low_end(support.len(), operator, steps.clamp(20, 50_000), wants_direction)?;

        let shrinkage = objective.zero_shrinkage(&image, &at)?;
        let slowest_zero =
            zeros.iter().map(|&pixel| (pixel, shrinkage[pixel])).max_by(|a, b| a.1.total_cmp(&b.1));
        let zero_gap = slowest_zero.map_or(1.0, |(_, factor)| 1.0 - factor);
        let one_minus_rate = spectrum.smallest.min(if zero_gap < 1e-10 { 0.0 } else { zero_gap });
        let deficient_rank = spectrum.has_null_space || objective.rank_bound() < support.len();
        let residual = objective.residual(&image, &at)?;

        let reasons = [
            (residual > STATIONARY).then(|| {
                format!(
                    "the reference is not a maximiser: an EM step would change it by {residual:.1e}"
                )
            }),
            objective
                .has_penalty()
                .then(|| "there is a prior, so the rate is that of Theorem 1".into()),
            (!zeros.is_empty()).then(|| {
                format!("θ* is zero in {} of {} pixels", zeros.len(), zeros.len() + support.len())
            }),
            (one_minus_rate == 0.0)
                .then(|| "some of them vanish like 1/iteration, at no linear rate".into()),
            deficient_rank.then(|| {
                "the rays that have counts are of deficient rank, so θ* depends on the start".into()
            }),
            (!spectrum.converged && !deficient_rank && zeros.is_empty())
                .then(|| "full rank could not be shown within the limit of work".into()),
        ];
        let reasons: Vec<String> = reasons.into_iter().flatten().collect();
        let one_minus_alpha = if deficient_rank { 0.0 } else { spectrum.smallest };
        Ok(Self {
            rate: Rate {
                alpha: 1.0 - one_minus_alpha,
                one_minus_alpha,
                rate: 1.0 - one_minus_rate,
                one_minus_rate,
                resolved: spectrum.converged || one_minus_rate == 0.0,
                applicable: reasons.is_empty(),
                reason: (!reasons.is_empty()).then(|| reasons.join("; ")),
                zeros: zeros.len(),
                deficient_rank,
            },
            slowest: spectrum.vector.map(|vector| {
                widen(&vector).zip_map(&weights, |part, weight| part.over(weight.sqrt()))
            }),
            slowest_gap: spectrum.smallest,
            residual: residual.min(newton::STALLED_RESIDUAL),
            slowest_zero,
            image,
        })
    }
}
