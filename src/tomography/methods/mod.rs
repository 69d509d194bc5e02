//! The ways to improve an image.

mod conjugate;
mod svrg;

use super::estimate::Estimate;
use super::kernels::Update;
use super::model::Model;
use super::prior::PenalisedUpdate;
use crate::backend::Backend;
use crate::error::{Result, ensure};
use conjugate::Conjugate;
use svrg::Svrg;

/// Where a voxel stops falling under a scale-free prior, as a share of the largest count. It is far
/// below anything measurable. An exact zero could not answer its neighbours, however faint they are.
const FLOOR: f64 = 1e-20;

/// An iterative method.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Method {
    /// Shepp and Vardi's update, `θ ← θ · Pᵀ(f·Y/ŷ) / Pᵀf`, where Y are the counts, f the factors and
    /// ŷ the mean that θ gives. With subsets it is OSEM; with a prior, De Pierro's monotone update;
    /// and with both, preconditioned SVRG.
    #[default]
    Em,
    /// Green's update, which adds the penalty's gradient to `Pᵀf`. It need not converge.
    OneStepLate,
    /// EM steps made conjugate, with a line search.
    Conjugate,
}

/// A method, with what it keeps between iterations.
pub(super) enum Stepper<B: Backend> {
    Em,
    Subsets,
    Penalised,
    OneStepLate,
    Conjugate(Conjugate<B>),
    Svrg(Svrg<B>),
}

impl<B: Backend> Stepper<B> {
    pub fn new(method: Method, model: &Model<B>) -> Result<Self> {
        let has_subsets = model.data.len() > 1;
        ensure!(method == Method::Em || !has_subsets, Usage, "only EM takes subsets");
        Ok(match (method, model.prior.is_some(), has_subsets) {
            (Method::Conjugate, ..) => Self::Conjugate(Conjugate::new(model)?),
            (_, false, false) => Self::Em,
            (_, false, true) => Self::Subsets,
            (Method::OneStepLate, true, _) => Self::OneStepLate,
            (Method::Em, true, false) => Self::Penalised,
            (Method::Em, true, true) => Self::Svrg(Svrg::new(model)?),
        })
    }

    /// One pass over the data.
    pub fn step(&mut self, estimate: &mut Estimate<B>) -> Result<()> {
        let model = estimate.model;
        let multiply = |estimate: &mut Estimate<B>, divisor: Option<&B::Array>| {
            let inputs = [&estimate.back, divisor.unwrap_or(estimate.penalty.cost(model))];
            model.backend().launch(&Update, model.pixels(), inputs, [&mut estimate.image])?;
            estimate.image_changed();
            Ok(())
        };
        match self {
            Self::Em => estimate.expect().and_then(|()| multiply(estimate, None)),
            Self::Subsets => model.subset_sensitivities.iter().enumerate().try_for_each(
                |(subset, sensitivity)| {
                    estimate.expect_subset(subset, None)?;
                    multiply(estimate, Some(sensitivity))
                },
            ),
            Self::OneStepLate => {
                estimate.expect()?;
                ensure!(
                    estimate.penalty.read(model)?.1 == 0.0,
                    Input,
                    "the one-step-late denominator is not positive: lower --beta, or use --algorithm em or conjugate"
                );
                multiply(estimate, None)
            }
            Self::Penalised => {
                estimate.expect().and_then(|()| penalised_update(estimate, 1.0, 0.0))
            }
            Self::Conjugate(conjugate) => conjugate.step(estimate),
            Self::Svrg(svrg) => svrg.step(estimate),
        }
    }
}

/// The M-step with a prior, from whatever `estimate.back` holds.
fn penalised_update<B: Backend>(
    estimate: &mut Estimate<B>,
    relaxation: f64,
    least_share: f64,
) -> Result<()> {
    let model = estimate.model;
    estimate.penalise()?;
    let update = PenalisedUpdate {
        relaxation,
        least_share: model.prior.map_or(0.0, |prior| prior.least_share()).max(least_share),
        floor: if model.prior.is_some_and(|prior| prior.is_scale_free()) { FLOOR } else { 0.0 },
    };
    let inputs = [&estimate.back, estimate.penalty.cost(model), estimate.penalty.stiffness(model)];
    model.backend().launch(&update, model.pixels(), inputs, [&mut estimate.image])?;
    estimate.image_changed();
    Ok(())
}
