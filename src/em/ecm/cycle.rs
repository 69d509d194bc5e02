//! What follows an E-step.

use super::{Model, axes};
use crate::em::dense::{Matrix, Vector};

/// How Q is raised after each E-step. None lowers Q or leaves the valid parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Cycle {
    /// Maximise Q over all parameters
    Em,
    /// One CM-step for each of the model's blocks
    Ecm,
    /// One CM-step for each block, along directions that give EM's rate
    Conjugate,
}

impl Cycle {
    /// The parameters that follow these, given their E-step.
    pub fn apply<M: Model + ?Sized>(
        self,
        model: &M,
        statistics: &M::Statistics,
        parameters: &Vector,
    ) -> Vector {
        let (mut next, blocks, len) = (parameters.clone(), model.blocks(), parameters.len());
        for (index, block) in blocks.iter().enumerate() {
            let conjugate = (self == Self::Conjugate && index > 0).then(|| {
                // The earlier directions span the earlier axes, so these are orthogonal to them all.
                let information = -model.surrogate(statistics, &next)?.hessian;
                let earlier = information
                    .view_range(..block.start, ..block.start)
                    .clone_owned()
                    .cholesky()?;
                let mut directions = axes(len, block.clone());
                directions.rows_mut(0, block.start).copy_from(
                    &-earlier.solve(&information.view_range(..block.start, block.clone())),
                );
                Some(directions)
            });
            // Where the information is indefinite it defines no orthogonality, and the axes serve.
            match conjugate.flatten() {
                Some(directions) => maximise_along(model, statistics, &directions, &mut next),
                None => model.maximise_block(statistics, index, &mut next),
            }
        }
        // Further cycles would creep to the same maximum.
        if self == Self::Em {
            maximise_along(model, statistics, &axes(len, 0..len), &mut next);
        }
        next
    }

    /// One whole iteration.
    pub fn map<M: Model + ?Sized>(self, model: &M, parameters: &Vector) -> crate::Result<Vector> {
        Ok(self.apply(model, &model.expect(parameters)?.0, parameters))
    }
}

/// Maximises Q along the columns of `directions`, by Newton's method with a line search.
pub fn maximise_along<M: Model + ?Sized>(
    model: &M,
    statistics: &M::Statistics,
    directions: &Matrix,
    parameters: &mut Vector,
) {
    let Some(mut here) = model.surrogate(statistics, parameters) else { return };
    let size = model.observations() as f64;
    let mut previous_rise = f64::INFINITY;
    for _ in 0..500 {
        let slope = directions.tr_mul(&here.gradient);
        let Some(step) = uphill(-directions.tr_mul(&here.hessian) * directions, &slope) else {
            return;
        };
        let (rise, step) = (slope.dot(&step), directions * step);
        // This close, Q's own rounding hides the rise, and the quadratic is the better guide.
        let is_close = rise < 1e-11 * (size + here.value.abs());
        if is_close && rise >= previous_rise {
            return;
        }
        let attempt = |halvings| {
            let point = &*parameters + &step * 0.5f64.powi(halvings);
            let there = model.surrogate(statistics, &point)?;
            (is_close || there.value > here.value).then_some((point, there))
        };
        let Some(found) = (0..60).find_map(attempt) else { return };
        (*parameters, here) = found;
        if rise < 1e-20 * size {
            return;
        }
        previous_rise = rise;
    }
}

/// Newton's step. Where the curvature is not positive, its diagonal is raised until it is.
fn uphill(curvature: Matrix, slope: &Vector) -> Option<Vector> {
    let diagonal = Matrix::from_diagonal(
        &curvature.diagonal().map(|entry| entry.abs().max(f64::MIN_POSITIVE)),
    );
    let mut raises = [0.0].into_iter().chain((-6..30).map(|power| 3f64.powi(power) * 2.0));
    raises
        .find_map(|raise| (&curvature + &diagonal * raise).cholesky())
        .map(|factors| factors.solve(slope))
}
