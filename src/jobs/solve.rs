//! Runs one reconstruction on any backend.

use std::time::Instant;

use ndarray::{Array3, ArrayView3};

use super::engine::Task;
use super::{Feedback, Progress, slabs};
use crate::backend::Backend;
use crate::em::{self, Observer, Outcome};
use crate::error::{Error, Result};
use crate::memory;
use crate::projector::{Projector, System};
use crate::tomography::{Fit, Measurement, Model, Reconstruction};

#[derive(Clone, Copy)]
pub(super) struct Problem<'a> {
    pub system: &'a System,
    pub measurement: Measurement<'a>,
    pub start: Option<ArrayView3<'a, f64>>,
    pub iterations: usize,
    pub feedback: &'a dyn Feedback,
}

pub(super) struct Solution {
    pub image: Array3<f64>,
    pub outcome: Outcome,
    pub fit: Fit,
    pub shifts: Vec<f64>,
    /// The counts that are modelled, and those that are left out.
    pub counts: f64,
    pub left_out: f64,
    pub symmetries: usize,
    /// When set-up ended and the first iteration began.
    pub ready: Instant,
}

impl Problem<'_> {
    pub fn slices(&self) -> usize {
        self.measurement.counts.dim().1
    }

    /// Roughly how long one CPU thread would iterate.
    pub fn thread_seconds(&self) -> f64 {
        let lanes = match self.system {
            System::Parallel(_) => 8 * self.slices(),
            System::Matrix(_) => self.slices(),
        };
        let products = 2.0 * self.system.entries() * self.slices() as f64 * self.iterations as f64;
        products / (2e9 * lanes.min(16) as f64)
    }

    /// Reconstructs with a projector that takes all of this problem's slices at once.
    pub fn solve_on<B: Backend>(&self, projector: &dyn Projector<B>) -> Result<Solution> {
        let model = Model::new(projector, self.measurement)?;
        let mut reconstruction = Reconstruction::new(&model, self.start)?;
        let mut progress = Progress { feedback: self.feedback, limit: self.iterations };
        let observers: &mut [&mut dyn Observer<_>] = &mut [&mut progress];

        let ready = Instant::now();
        let outcome = em::run(&mut reconstruction, self.iterations, observers)?;
        Ok(Solution {
            image: reconstruction.image()?,
            outcome,
            fit: reconstruction.fit()?,
            shifts: model.shifts().to_vec(),
            counts: model.counts(),
            left_out: model.left_out(),
            symmetries: projector.symmetries(),
            ready,
        })
    }
}

impl Task for Problem<'_> {
    type Output = Solution;

    fn run<B: Backend>(&self, backend: &B) -> Result<Solution> {
        let [rows, columns] = self.system.image_shape();
        let (voxels, bins) = (
            self.slices() as f64 * rows as f64 * columns as f64,
            self.measurement.counts.len() as f64,
        );
        // The result in f64, and the backend's arrays with their copies in passing.
        let arrays = if B::QUEUES { 2.0 } else { 6.0 };
        memory::require(
            8.0 * voxels + arrays * size_of::<B::Real>() as f64 * (voxels + bins),
            "the reconstruction",
        )?;

        // A card's free memory cannot be asked for, so halve the slab until one fits.
        let mut slab = self.slices();
        loop {
            let projector = self.system.projector(backend, slab)?;
            let solution = if slab == self.slices() {
                self.solve_on(&*projector)
            } else {
                slabs::solve(self, &*projector)
            };
            match solution {
                Err(Error::DeviceMemory(_)) if slab > 1 => slab = slab.div_ceil(2),
                solution => return solution,
            }
        }
    }
}
