//! Runs one reconstruction on any backend.

use std::sync::Arc;
use std::time::Instant;

use ndarray::{Array3, ArrayView3};

use super::engine::Task;
use super::{Feedback, Progress, Reuse, Silent, slabs};
use crate::backend::Backend;
use crate::em::{self, Observer, Outcome, Stop};
use crate::error::{Error, Result, ensure, fail};
use crate::geometry::Footprint;
use crate::monitor::{Goals, Sample, Tracker};
use crate::projector::{Projector, System};
use crate::tomography::{self, Filter, Fit, Measurement, Method, Model, Prior, Reconstruction};
use crate::{memory, report};

/// The share of the body that OSEM may zero for good.
const MOST_STARVED: f64 = 0.01;

/// Takes the image after some iteration.
pub(super) type Keep<'a> = &'a dyn Fn(usize, Array3<f64>) -> Result<()>;

#[derive(Clone, Copy)]
pub(super) struct Problem<'a> {
    pub system: &'a System,
    pub measurement: Measurement<'a>,
    pub method: Method,
    pub subsets: usize,
    pub prior: Option<Prior>,
    pub start: Option<ArrayView3<'a, f64>>,
    /// Without a start, what the flat image is multiplied by.
    pub start_weights: Option<ArrayView3<'a, f64>>,
    pub iterations: usize,
    /// What to measure each iterate against. Without it, nothing is measured.
    pub goals: Option<Goals<'a>>,
    /// Whether to keep some iterates to show.
    pub keeps_milestones: bool,
    /// What to give the image to, and after every how many iterations.
    pub keep: Option<(usize, Keep<'a>)>,
    pub reuse: Option<&'a Reuse>,
    pub feedback: &'a dyn Feedback,
}

pub(super) struct Solution {
    pub image: Array3<f64>,
    pub outcome: Outcome,
    pub fit: Option<Fit>,
    /// One for each iterate, if there were goals.
    pub samples: Vec<Sample>,
    pub milestones: Vec<(usize, Array3<f64>)>,
    pub model: ModelFacts,
    /// If subsets zeroed too much of the body, that share. The run then ended after one pass.
    pub starved: Option<f64>,
    /// When set-up ended and the first iteration began.
    pub ready: Instant,
}

/// What the [`Model`] made of the scan.
#[derive(Default)]
pub(super) struct ModelFacts {
    pub shifts: Vec<f64>,
    pub counts: f64,
    pub left_out: f64,
    pub prior: Option<Prior>,
    pub symmetries: usize,
}

/// Takes the images that a problem wants kept.
struct Images<'a, 'p>(&'a Problem<'p>, Vec<(usize, Array3<f64>)>);

impl<B: Backend> Observer<Reconstruction<'_, B>> for Images<'_, '_> {
    fn observe(&mut self, run: &mut Reconstruction<B>, iteration: usize) -> Result<()> {
        if self.0.keeps_milestones && em::is_milestone(iteration) {
            self.1.push((iteration, run.image()?));
        }
        self.0.offer(iteration, || run.image())
    }
}

/// OSEM does its harm in the first pass, so it is checked then.
struct Starvation<'a, 'p> {
    problem: &'a Problem<'p>,
    share: Option<f64>,
}

impl<B: Backend> Observer<Reconstruction<'_, B>> for Starvation<'_, '_> {
    fn review(&mut self, run: &mut Reconstruction<B>, iteration: usize) -> Result<Option<Stop>> {
        let Problem { subsets, prior, start, .. } = *self.problem;
        if iteration == 1 && subsets > 1 && prior.is_none() {
            self.share = run.starved_share(start, MOST_STARVED)?;
        }
        Ok(self.share.map(|_| Stop::Interrupted))
    }
}

impl<'a> Problem<'a> {
    /// Plain ML-EM from a flat start, with nothing measured or said.
    pub fn new(system: &'a System, measurement: Measurement<'a>, iterations: usize) -> Self {
        Self {
            system,
            measurement,
            method: Method::Em,
            subsets: 1,
            prior: None,
            start: None,
            start_weights: None,
            iterations,
            goals: None,
            keeps_milestones: false,
            keep: None,
            reuse: None,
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
            _ => self.slices(),
        };
        let products = 2.0 * self.system.entries() * self.slices() as f64 * self.iterations as f64;
        products / (2e9 * lanes.min(16) as f64)
    }

    /// Hands over the image after this iteration, if it is wanted.
    pub fn offer(
        &self,
        iteration: usize,
        image: impl FnOnce() -> Result<Array3<f64>>,
    ) -> Result<()> {
        let due = self.keep.filter(|&(every, _)| iteration > 0 && iteration.is_multiple_of(every));
        due.map_or(Ok(()), |(_, keep)| keep(iteration, image()?))
    }

    /// Reconstructs with a projector that takes all of this problem's slices at once.
    pub fn solve_on<B: Backend>(&self, projector: &dyn Projector<B>) -> Result<Solution> {
        let model = Model::new(projector, self.measurement)?.with_prior(self.prior)?;
        let shaped = match self.start_weights.filter(|_| self.start.is_none()) {
            Some(weights) => Some(Reconstruction::new(&model, None)?.image()? * weights),
            None => None,
        };
        let start = shaped
            .as_ref()
            .map(|shaped| shaped.view())
            .or(self.start.as_ref().map(|own| own.view()));
        let mut run = Reconstruction::with_method(&model, start, self.method)?;
        if self.feedback.wants_iterates() {
            run.settle_every_step();
        }
        let mut tracker = self.goals.map(|goals| Tracker::new(&run, goals)).transpose()?;
        let (mut images, mut check) =
            (Images(self, Vec::new()), Starvation { problem: self, share: None });
        let mut progress = Progress { feedback: self.feedback, limit: self.iterations };
        let mut observers: Vec<&mut dyn Observer<_>> =
            Vec::from_iter(tracker.as_mut().map(|tracker| tracker as _));
        observers.extend([&mut images as &mut dyn Observer<_>, &mut check, &mut progress]);
        let ready = Instant::now();
        let outcome = em::run(&mut run, self.iterations, &mut observers)?;
        Ok(Solution {
            image: run.image()?,
            outcome,
            fit: Some(run.fit()?),
            samples: tracker.map_or(Ok(Vec::new()), |tracker| tracker.finish(&model))?,
            milestones: images.1,
            starved: check.share,
            model: ModelFacts {
                shifts: model.shifts().to_vec(),
                counts: model.counts(),
                left_out: model.left_out(),
                prior: model.prior(),
                symmetries: projector.symmetries(),
            },
            ready,
        })
    }

    fn projector<B: Backend>(&self, backend: &B, slices: usize) -> Result<Arc<dyn Projector<B>>> {
        self.reuse.cloned().unwrap_or_default().projector(
            backend,
            self.system,
            slices,
            self.subsets,
        )
    }

    fn solve<B: Backend>(&self, backend: &B) -> Result<Solution> {
        let [rows, columns] = self.system.image_shape();
        let (voxels, bins) = (
            self.system.image_slices(self.slices()) as f64 * rows as f64 * columns as f64,
            self.measurement.counts.len() as f64,
        );
        // The result in f64, and the backend's arrays with their copies in passing.
        let values = if B::QUEUES {
            2.0 * (voxels + bins)
        } else {
            (6.0 + self.subsets as f64) * voxels + 4.0 * bins
        };
        memory::require(8.0 * voxels + size_of::<B::Real>() as f64 * values, "the reconstruction")?;

        // Only ML-EM and OSEM of a stack treat each slice alone and keep nothing but the image.
        let can_split =
            self.method == Method::Em && self.prior.is_none() && self.system.reach_mm().is_none();
        // A card's free memory cannot be asked for, so halve the slab until one fits.
        let mut slab = self.slices();
        loop {
            let projector = self.projector(backend, slab)?;
            let solution = if slab == self.slices() {
                self.solve_on(&*projector)
            } else {
                slabs::solve(self, &*projector)
            };
            match solution {
                Err(Error::DeviceMemory(_)) if slab > 1 && can_split => slab = slab.div_ceil(2),
                solution => return solution,
            }
        }
    }
}

impl Task for Problem<'_> {
    type Output = Solution;

    fn run<B: Backend>(&self, backend: &B) -> Result<Solution> {
        self.system.subsets(self.subsets)?;
        let solution = self.solve(backend)?;
        let Some(share) = solution.starved else { return Ok(solution) };
        let mut fewer = Problem {
            start: self.start,
            subsets: self.subsets / 2,
            ..Problem::new(self.system, self.measurement, 1)
        };
        while fewer.subsets > 1 && fewer.solve(backend)?.starved.is_some() {
            fewer.subsets /= 2;
        }
        fail!(
            Input,
            "the counts are too sparse for {} subsets, which zero {} of the body for good: use --subsets {}",
            self.subsets,
            report::percent(share),
            fewer.subsets
        )
    }
}

/// Filtered back projection of a problem's scan.
pub(super) struct Fbp<'a, 'p> {
    pub problem: &'a Problem<'p>,
    pub filter: Filter,
}

impl Task for Fbp<'_, '_> {
    type Output = Solution;

    fn run<B: Backend>(&self, backend: &B) -> Result<Solution> {
        let Problem { system, measurement, .. } = *self.problem;
        let System::Parallel(beam) = system else {
            fail!(Usage, "--algorithm fbp needs a parallel-beam sinogram")
        };
        ensure!(
            beam.footprint == Footprint::Strip,
            Usage,
            "--projector line does not go with --algorithm fbp: its lines would show in the image"
        );
        let (projector, ready) =
            (self.problem.projector(backend, self.problem.slices())?, Instant::now());
        let values = projector.image_layout().values() + measurement.counts.len();
        memory::require(24.0 * values as f64, "the reconstruction")?;
        Ok(Solution {
            image: tomography::filtered_back_projection(
                &*projector,
                beam,
                measurement,
                self.filter,
            )?,
            outcome: Outcome {
                iterations: 1,
                stop: Stop::Iterations,
                seconds: ready.elapsed().as_secs_f64(),
            },
            fit: None,
            samples: Vec::new(),
            milestones: Vec::new(),
            starved: None,
            model: ModelFacts {
                counts: measurement.counts.sum(),
                symmetries: projector.symmetries(),
                ..ModelFacts::default()
            },
            ready,
        })
    }
}
