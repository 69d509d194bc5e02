//! Runs one reconstruction on any backend.

use std::time::Instant;

use ndarray::{Array3, ArrayView3};

use super::engine::Task;
use super::{Feedback, Progress, Silent, slabs};
use crate::backend::Backend;
use crate::em::{self, Observer, Outcome};
use crate::error::{Error, Result};
use crate::memory;
use crate::monitor::{Goals, Sample, Tracker};
use crate::projector::{Projector, System};
use crate::tomography::{Fit, Measurement, Model, Reconstruction};

#[derive(Clone, Copy)]
pub(super) struct Problem<'a> {
    pub system: &'a System,
    pub measurement: Measurement<'a>,
    pub start: Option<ArrayView3<'a, f64>>,
    pub iterations: usize,
    /// What to measure each iterate against. Without it, nothing is measured.
    pub goals: Option<Goals<'a>>,
    /// Whether to keep some iterates to show.
    pub keeps_milestones: bool,
    pub feedback: &'a dyn Feedback,
}

pub(super) struct Solution {
    pub image: Array3<f64>,
    pub outcome: Outcome,
    pub fit: Fit,
    /// One for each iterate, if there were goals.
    pub samples: Vec<Sample>,
    pub milestones: Vec<(usize, Array3<f64>)>,
    pub shifts: Vec<f64>,
    /// The counts that are modelled, and those that are left out.
    pub counts: f64,
    pub left_out: f64,
    pub symmetries: usize,
    /// When set-up ended and the first iteration began.
    pub ready: Instant,
}

struct Milestones(Vec<(usize, Array3<f64>)>);

impl<B: Backend> Observer<Reconstruction<'_, B>> for Milestones {
    fn observe(&mut self, run: &mut Reconstruction<B>, iteration: usize) -> Result<()> {
        if em::is_milestone(iteration) {
            self.0.push((iteration, run.image()?));
        }
        Ok(())
    }
}

impl<'a> Problem<'a> {
    /// Plain ML-EM from a flat start, with nothing measured or said.
    pub fn new(system: &'a System, measurement: Measurement<'a>, iterations: usize) -> Self {
        Self {
            system,
            measurement,
            start: None,
            iterations,
            goals: None,
            keeps_milestones: false,
            feedback: &Silent,
        }
    }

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
        let mut tracker =
            self.goals.map(|goals| Tracker::new(&reconstruction, goals)).transpose()?;
        let mut milestones = Milestones(Vec::new());
        let mut observers: Vec<&mut dyn Observer<_>> = Vec::new();
        observers.extend(tracker.as_mut().map(|tracker| tracker as &mut dyn Observer<_>));
        observers.extend(self.keeps_milestones.then_some(&mut milestones as &mut dyn Observer<_>));
        observers.push(&mut progress);
        let ready = Instant::now();
        let outcome = em::run(&mut reconstruction, self.iterations, &mut observers)?;
        Ok(Solution {
            image: reconstruction.image()?,
            outcome,
            fit: reconstruction.fit()?,
            samples: tracker.map_or(Ok(Vec::new()), |tracker| tracker.finish(&model))?,
            milestones: milestones.0,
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
