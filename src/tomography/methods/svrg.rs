//! Subsets with a prior, by stochastic variance-reduced gradients.
//!
//! At an *anchor* the whole back projection is kept. A subset then stands for all the data only in how
//! its own ratios have changed since, so its error vanishes as the image settles.

use super::penalised_update;
use crate::Result;
use crate::backend::{Backend, Combine, Real};
use crate::tomography::estimate::Estimate;

use crate::tomography::model::Model;

/// An estimated gradient can be far off in a voxel, and must not empty it.
const LEAST_SHARE: f64 = 0.5;

pub(in crate::tomography) struct Svrg<B: Backend> {
    /// At the anchor: each subset's ratios, their back projection, and what is being minimised.
    ratios: Vec<B::Array>,
    back: B::Array,
    loss: f64,
    relaxation: f64,
    passes: usize,
}

impl<B: Backend> Svrg<B> {
    pub fn new(model: &Model<B>) -> Result<Self> {
        Ok(Self {
            ratios: model.data_arrays()?,
            back: model.image_array()?,
            loss: f64::INFINITY,
            relaxation: 1.0,
            passes: 0,
        })
    }

    pub fn step(&mut self, estimate: &mut Estimate<B>) -> Result<()> {
        let (model, backend) = (estimate.model, estimate.model.backend());
        self.passes += 1;
        // The image changes most in the first pass, so the second anchor comes early.
        if self.passes == 1 || self.passes.is_multiple_of(3) {
            estimate.expect()?;
            let fit = estimate.fit()?;
            let loss = 0.5 * fit.deviance + fit.penalty;
            // Steps that are too long for these subsets show as a rise.
            if loss > self.loss * (1.0 + 30.0 * B::Real::ROUND_OFF) {
                self.relaxation /= 2.0;
            }
            self.loss = loss;
            penalised_update(estimate, 1.0, LEAST_SHARE)?;
            std::mem::swap(&mut self.ratios, &mut estimate.ratios);
            std::mem::swap(&mut self.back, &mut estimate.back);
            return Ok(());
        }
        let whole = Combine { keep: self.ratios.len() as f64, gain: 1.0 };
        for (subset, anchored) in self.ratios.iter().enumerate() {
            estimate.expect_subset(subset, Some(anchored))?;
            backend.launch(&whole, model.pixels(), [&self.back], [&mut estimate.back])?;
            penalised_update(estimate, self.relaxation, LEAST_SHARE)?;
        }
        Ok(())
    }
}
