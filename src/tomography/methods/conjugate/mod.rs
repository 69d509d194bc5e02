//! Conjugate directions: Sexton and Swensen's remedy for a slow EM.
//!
//! The EM step is the gradient scaled by the complete-data information. Successive steps are made
//! conjugate (Polak and Ribière), and the line is searched in data space, which needs no projection.

mod kernels;

use crate::Result;
use crate::backend::{Backend, Combine, Real};
use crate::tomography::estimate::{Estimate, PenaltyTerms};

use crate::tomography::model::Model;
use kernels::{Advance, Bend, DataSlope, LENGTH, PenaltySlope, Precondition, SCALARS, Search};

/// Lengths that each search tries.
const ROUNDS: usize = 4;
/// The projection is updated by sums, and worked out afresh this often.
const REFRESH: usize = 25;
/// When the EM step would gain less than this share of the counts, the bright voxels have settled.
const SETTLED: f64 = 1e-11;
/// The fewest plain steps in which the faint voxels then settle.
const PLAIN_STEPS: usize = 300;

pub(in crate::tomography) struct Conjugate<B: Backend> {
    gradient: B::Array,
    /// The EM step, and later the image at the length being tried.
    scratch: B::Array,
    direction: B::Array,
    projected: B::Array,
    trial_penalty: PenaltyTerms<B>,
    /// The totals of [`Precondition`] and of [`Bend`], the two slopes, and the search's scalars.
    small: [B::Array; 4],
    steps: usize,
    /// Steps of penalised EM that are still to be taken before the next search.
    plain_steps: usize,
}

impl<B: Backend> Conjugate<B> {
    pub fn new(model: &Model<B>) -> Result<Self> {
        let small = || model.backend().zeros(SCALARS);
        Ok(Self {
            gradient: model.image_array()?,
            scratch: model.image_array()?,
            direction: model.image_array()?,
            projected: model.data_arrays()?.remove(0),
            trial_penalty: PenaltyTerms::new(model)?,
            small: [small()?, small()?, small()?, small()?],
            steps: 0,
            plain_steps: 0,
        })
    }

    pub fn step(&mut self, estimate: &mut Estimate<B>) -> Result<()> {
        if self.plain_steps > 0 {
            self.plain_steps -= 1;
            estimate.expect()?;
            return super::penalised_update(estimate, 1.0, 0.0);
        }
        self.search(estimate)?;

        // The search cannot see voxels that are too faint to change the objective, and leaves their
        // ratios in disorder. Penalised EM treats every voxel alike, and puts them right.
        let model = estimate.model;
        if self.steps.is_multiple_of(REFRESH)
            && model.prior.is_some_and(|prior| prior.is_scale_free())
        {
            let [products, _, _, state] = &mut self.small;
            let gain = model.backend().read(products)?[0].wide() * model.unit;
            let is_stalled = model.backend().read(state)?[LENGTH].wide() == 0.0;
            if is_stalled || gain < SETTLED * model.counts() {
                self.plain_steps = PLAIN_STEPS.max(self.steps);
                *state = model.backend().zeros(SCALARS)?;
            }
        }
        Ok(())
    }

    fn search(&mut self, estimate: &mut Estimate<B>) -> Result<()> {
        let (model, backend) = (estimate.model, estimate.model.backend());
        let (pixels, bins, data) =
            (model.pixels(), model.projector.subsets()[0].values(), &model.data[0]);
        let Self {
            gradient,
            scratch,
            direction,
            projected,
            trial_penalty,
            small: [products, bend, slopes, state],
            ..
        } = self;
        estimate.expect()?;
        let (image, penalty) = (&estimate.image, &estimate.penalty);

        let inputs = [
            image,
            &model.sensitivity,
            &estimate.back,
            penalty.cost(model),
            penalty.stiffness(model),
        ];
        backend.reduce(
            &Precondition { has_penalty: model.prior.is_some() },
            pixels,
            inputs,
            [gradient, scratch],
            (products, 0),
        )?;
        backend.reduce(
            &Bend,
            pixels,
            [image, gradient, scratch, products, state],
            [direction],
            (bend, 0),
        )?;
        model.projector.forward(0, direction, projected)?;

        for round in 0..=ROUNDS {
            if round > 0 {
                let [counts, factors, background, projection] = data.with(&estimate.projections[0]);
                backend.reduce(
                    &DataSlope(data.terms()),
                    bins,
                    [counts, factors, background, projection, projected, state],
                    [],
                    (slopes, 0),
                )?;
            }
            if round > 0 && model.prior.is_some() {
                backend.launch(&Combine::COPY, pixels, [image], [scratch])?;
                backend.launch(&Advance, pixels, [direction, state], [scratch])?;
                trial_penalty.evaluate(model, scratch)?;
                backend.reduce(
                    &PenaltySlope,
                    pixels,
                    [direction, trial_penalty.cost(model), &model.sensitivity],
                    [],
                    (slopes, 1),
                )?;
            }
            backend.launch(
                &Search { is_first: round == 0, is_last: round == ROUNDS },
                1,
                [products, bend, slopes],
                [state],
            )?;
        }

        backend.launch(&Advance, pixels, [direction, state], [&mut estimate.image])?;
        estimate.image_changed();
        self.steps += 1;
        if !self.steps.is_multiple_of(REFRESH) {
            backend.launch(&Advance, bins, [projected, state], [&mut estimate.projections[0]])?;
            estimate.projections_updated();
        }
        Ok(())
    }
}
