//! The observer that measures a reconstruction at every iteration.

use ndarray::ArrayView3;

use super::kernels::{Distance, Progress};
use super::sample::Sample;
use crate::Result;
use crate::backend::{Backend, Real};
use crate::em::{Algorithm, Observer, Stop};
use crate::tomography::{Fit, Model, Reconstruction};

/// What a run is measured against. Images are `[slice, row, column]`.
#[derive(Clone, Copy, Default)]
pub struct Goals<'a> {
    /// The image that was scanned.
    pub truth: Option<ArrayView3<'a, f64>>,
    /// The image that the run tends to, θ*.
    pub reference: Option<ArrayView3<'a, f64>>,
    /// Stop when the certified gap is below this many times the counts.
    pub tolerance: Option<f64>,
}

/// Takes a [`Sample`] of each iterate. The sums are done on the run's backend, and are read only
/// between batches. It uses the E-step that the next iteration needs, so without subsets it adds no
/// projection. With them it adds one each way.
pub struct Tracker<B: Backend> {
    samples: Vec<Sample>,
    tolerance: Option<f64>,
    /// The truth and the reference.
    goals: [Option<B::Array>; 2],
    /// `Σ truth²`, and the part of it that no ray sees.
    truth_squares: [f64; 2],
    previous: B::Array,
    totals: B::Array,
    /// Totals for each iterate, and the iterates in `totals` that have not been read.
    stride: usize,
    pending: usize,
}

impl<B: Backend> Tracker<B> {
    /// Prepares to watch `run`.
    pub fn new(run: &Reconstruction<B>, goals: Goals) -> Result<Self> {
        let model = run.estimate.model;
        let upload = |image: Option<_>| image.map(|image| model.upload_image(image)).transpose();
        let images = [upload(goals.truth)?, upload(goals.reference)?];
        let squares = goals.truth.map_or(0.0, |truth| truth.pow2().sum());
        let unseen = match goals.truth.zip(images[0].as_ref()) {
            Some((truth, seen)) => (model.read_image(seen)? - truth).pow2().sum(),
            None => 0.0,
        };
        let stride = Progress::TOTALS + 2 * Distance::TOTALS + run.estimate.fit_len();
        Ok(Self {
            samples: Vec::new(),
            tolerance: goals.tolerance,
            goals: images,
            truth_squares: [squares, unseen],
            previous: model.backend().zeros(model.pixels())?,
            totals: model.backend().zeros(stride * (run.batch().end() + 1))?,
            stride,
            pending: 0,
        })
    }

    /// A sample of each iterate, from the start on.
    pub fn finish(mut self, model: &Model<B>) -> Result<Vec<Sample>> {
        self.collect(model).map(|()| self.samples)
    }

    /// Reads the samples that are still on the device.
    fn collect(&mut self, model: &Model<B>) -> Result<()> {
        let totals = model.backend().read(&self.totals)?;
        for totals in totals.chunks(self.stride).take(std::mem::take(&mut self.pending)) {
            self.samples.push(self.sample(model, totals));
        }
        Ok(())
    }

    fn sample(&self, model: &Model<B>, totals: &[B::Real]) -> Sample {
        const OWN: usize = Progress::TOTALS + 2 * Distance::TOTALS;
        let [step, weight, slack, free_pixels, excess, error, _, _, _, norm, divergence]: [f64;
            OWN] = std::array::from_fn(|index| totals[index].wide());
        let (fit, unit, counts) =
            (Fit::from_totals(model, &totals[OWN..]), model.unit, model.counts());
        // By duality, with γ = 1 + excess: n·ln γ − n + Σ s·θ + Σ Y·b/(γ·ŷ), in terms that each vanish.
        let gap =
            counts * excess.ln_1p() + slack * unit - fit.from_background * excess / (1.0 + excess);
        Sample {
            fit,
            counts,
            weight: weight * unit,
            squared_step: step * unit,
            gap: if free_pixels + fit.unexplained > 0.0 { f64::INFINITY } else { gap },
            squared_error: error * unit * unit + self.truth_squares[1],
            squared_truth: self.truth_squares[0],
            squared_norm: norm * unit,
            divergence: divergence * unit,
            round_off: B::Real::ROUND_OFF,
        }
    }
}

impl<B: Backend> Observer<Reconstruction<'_, B>> for Tracker<B> {
    fn observe(&mut self, run: &mut Reconstruction<B>, _: usize) -> Result<()> {
        let (model, estimate) = (run.estimate.model, &mut run.estimate);
        let (backend, pixels) = (model.backend(), model.pixels());
        estimate.expect()?;
        let mut first = self.pending * self.stride;
        let inputs =
            [&estimate.image, &model.sensitivity, &estimate.back, estimate.penalty.cost(model)];
        backend.reduce(
            &Progress,
            pixels,
            inputs,
            [&mut self.previous],
            (&mut self.totals, first),
        )?;
        first += Progress::TOTALS;
        for goal in &self.goals {
            if let Some(goal) = goal {
                let inputs = [&estimate.image, &model.sensitivity, goal];
                backend.reduce(&Distance, pixels, inputs, [], (&mut self.totals, first))?;
            }
            first += Distance::TOTALS;
        }
        self.pending += 1;
        estimate.record_fit(&mut self.totals, first)
    }

    fn review(&mut self, run: &mut Reconstruction<B>, _: usize) -> Result<Option<Stop>> {
        self.collect(run.estimate.model)?;
        Ok(self.samples.last().and_then(|sample| sample.stop(self.tolerance)))
    }
}
