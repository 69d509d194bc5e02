//! A reconstruction as an [`Algorithm`].

use std::ops::RangeInclusive;

use ndarray::{Array3, ArrayView3};

use super::estimate::{Estimate, Fit};
use super::methods::{Method, Stepper};
use super::model::Model;
use crate::backend::{Backend, Real};
use crate::em::Algorithm;
use crate::error::{Result, ensure};

/// An image being improved by a [`Method`]. Each step is one pass over the data.
pub struct Reconstruction<'a, B: Backend> {
    pub(crate) estimate: Estimate<'a, B>,
    stepper: Stepper<B>,
    largest_batch: usize,
}

impl<'a, B: Backend> Reconstruction<'a, B> {
    /// EM, from `start` (`[slice, row, column]`) or else from a flat image.
    pub fn new(model: &'a Model<'a, B>, start: Option<ArrayView3<f64>>) -> Result<Self> {
        Self::with_method(model, start, Method::Em)
    }

    /// As [`Self::new`], with any method.
    pub fn with_method(
        model: &'a Model<'a, B>,
        start: Option<ArrayView3<f64>>,
        method: Method,
    ) -> Result<Self> {
        let flat = model.flat_image()?;
        let image = start.map_or(Ok(flat), |start| model.upload_image(start))?;
        let estimate = Estimate::new(model, image)?;
        model.backend().wait()?;
        Ok(Self {
            estimate,
            stepper: Stepper::new(method, model)?,
            largest_batch: if B::QUEUES { 128 } else { 1 },
        })
    }

    /// Queues no steps, so that a run can stop after any one.
    pub(crate) fn settle_every_step(&mut self) {
        self.largest_batch = 1;
    }

    /// The present image, as `[slice, row, column]`.
    pub fn image(&self) -> Result<Array3<f64>> {
        let image = self.estimate.model.read_image(&self.estimate.image)?;
        ensure!(
            image.iter().all(|value| value.is_finite()),
            Input,
            "the image overflowed {}: rescale the weights, factors or start, or use --precision f64",
            B::Real::NAME
        );
        Ok(image)
    }

    /// One step from another image. Both are in the projector's layout.
    pub fn step_from(&mut self, image: &[f64]) -> Result<Vec<f64>> {
        let (backend, unit) = (self.estimate.model.backend(), self.estimate.model.unit);
        self.estimate.image =
            backend.upload(image.iter().map(|pixel| B::Real::of(pixel / unit)).collect())?;
        self.estimate.image_changed();
        self.step()?;
        Ok(backend
            .read(&self.estimate.image)?
            .into_iter()
            .map(|pixel| pixel.wide() * unit)
            .collect())
    }

    /// How well the present image explains the counts.
    pub fn fit(&mut self) -> Result<Fit> {
        self.estimate.fit()
    }
}

impl<B: Backend> Algorithm for Reconstruction<'_, B> {
    fn step(&mut self) -> Result<()> {
        self.stepper.step(&mut self.estimate)
    }

    fn settle(&mut self) -> Result<()> {
        self.estimate.model.backend().wait()
    }

    fn batch(&self) -> RangeInclusive<usize> {
        1..=self.largest_batch
    }
}
