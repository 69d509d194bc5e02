//! A stack too large for its device, reconstructed a slab of slices at a time.
//!
//! Every slab advances by the same few iterations in turn, so the run can stop between rounds with
//! all its slices equally far on.

use std::ops::{Range, RangeInclusive};
use std::time::Instant;

use ndarray::{Array3, ArrayView3, Axis, CowArray, Ix3, Slice};

use super::Progress;
use super::solve::{Problem, Solution};
use crate::Result;
use crate::backend::Backend;
use crate::em::{self, Algorithm, Observer, Stop};
use crate::monitor::Goals;
use crate::projector::Projector;
use crate::tomography::Measurement;

/// Iterations in a round. Moving a slab on and off costs about as much as a few.
const ROUND: usize = 25;

/// Solves `problem` with a projector that takes only some of its slices.
pub(super) fn solve<B: Backend>(
    problem: &Problem,
    projector: &dyn Projector<B>,
) -> Result<Solution> {
    let mut slabs = Slabs { problem, projector, queued: 0, solution: None };
    // A round of no iterations shows that a slab fits, and packs the matrix.
    slabs.settle()?;
    problem.feedback.remark(&format!(
        "the stack does not fit the GPU's memory, and runs in slabs of {} slices",
        projector.image_shape()[0]
    ));
    let ready = Instant::now();
    let mut progress = Progress { feedback: problem.feedback, limit: problem.iterations };
    let outcome =
        em::run(&mut slabs, problem.iterations, &mut [&mut BetweenRounds, &mut progress])?;
    Ok(Solution { outcome, ready, ..slabs.solution.expect("a round has run") })
}

struct Slabs<'a, 'p, B: Backend> {
    problem: &'a Problem<'p>,
    projector: &'a dyn Projector<B>,
    queued: usize,
    /// The whole stack after the last round.
    solution: Option<Solution>,
}

impl<B: Backend> Slabs<'_, '_, B> {
    fn advance(&self, slices: Range<usize>) -> Result<Solution> {
        let (problem, size) = (self.problem, self.projector.image_shape()[0]);
        let data = |array| cut(array, Axis(1), slices.clone(), size);
        let Measurement { counts, factors, background } = problem.measurement;
        let (counts, factors, background) = (data(counts), factors.map(data), background.map(data));
        let start = self.solution.as_ref().map(|solution| solution.image.view()).or(problem.start);
        let start = start.map(|image| cut(image, Axis(0), slices.clone(), size));
        let measurement = Measurement {
            counts: counts.view(),
            factors: factors.as_ref().map(|array| array.view()),
            background: background.as_ref().map(|array| array.view()),
        };
        let start = start.as_ref().map(|image| image.view());
        let goals = problem.goals.unwrap_or_default();
        let [truth, reference] = [goals.truth, goals.reference]
            .map(|image| image.map(|image| cut(image, Axis(0), slices.clone(), size)));
        let [truth, reference] =
            [&truth, &reference].map(|image| image.as_ref().map(|image| image.view()));
        let goals = problem.goals.map(|_| Goals { truth, reference, tolerance: None });
        Problem {
            start,
            goals,
            subsets: problem.subsets,
            ..Problem::new(problem.system, measurement, self.queued)
        }
        .solve_on(self.projector)
    }
}

impl<B: Backend> Algorithm for Slabs<'_, '_, B> {
    fn step(&mut self) -> Result<()> {
        self.queued += 1;
        Ok(())
    }

    fn settle(&mut self) -> Result<()> {
        let (slices, [size, rows, columns]) = (self.problem.slices(), self.projector.image_shape());
        let mut image = Array3::zeros((slices, rows, columns));
        let mut whole: Option<Solution> = None;
        for first in (0..slices).step_by(size) {
            let range = first..slices.min(first + size);
            let mut part = self.advance(range.clone())?;
            image
                .slice_axis_mut(Axis(0), range.clone().into())
                .assign(&part.image.slice_axis(Axis(0), (..range.len()).into()));
            part.model.shifts.truncate(range.len());
            match &mut whole {
                None => whole = Some(part),
                Some(whole) => {
                    whole.fit.iter_mut().zip(part.fit).for_each(|(sum, fit)| *sum += fit);
                    whole
                        .samples
                        .iter_mut()
                        .zip(part.samples)
                        .for_each(|(sum, sample)| *sum += sample);
                    whole.starved = whole.starved.or(part.starved);
                    whole.model.shifts.extend(part.model.shifts);
                    whole.model.counts += part.model.counts;
                    whole.model.left_out += part.model.left_out;
                }
            }
        }
        // A round's first sample repeats the last of the round before.
        let mut samples = self.solution.take().map_or_default(|earlier| earlier.samples);
        self.solution = whole.map(|whole| {
            samples.extend(whole.samples.iter().skip(usize::from(!samples.is_empty())));
            Solution { image, samples, ..whole }
        });
        self.queued = 0;
        Ok(())
    }

    fn batch(&self) -> RangeInclusive<usize> {
        let round = self.problem.keep.map_or(ROUND, |(every, _)| {
            (1..=ROUND).rev().find(|&round| every.is_multiple_of(round)).unwrap_or(1)
        });
        round..=round
    }
}

struct BetweenRounds;

impl<B: Backend> Observer<Slabs<'_, '_, B>> for BetweenRounds {
    fn review(&mut self, slabs: &mut Slabs<B>, iteration: usize) -> Result<Option<Stop>> {
        slabs.solution.iter().try_for_each(|solution| {
            slabs.problem.offer(iteration, || Ok(solution.image.clone()))
        })?;
        if slabs.solution.as_ref().is_some_and(|solution| solution.starved.is_some()) {
            return Ok(Some(Stop::Interrupted));
        }
        let last = slabs.solution.as_ref().and_then(|solution| solution.samples.last());
        Ok(last.zip(slabs.problem.goals).and_then(|(sample, goals)| sample.stop(goals.tolerance)))
    }
}

/// Some slices of an array, followed by empty ones if there are fewer than `size`.
fn cut(
    array: ArrayView3<'_, f64>,
    axis: Axis,
    slices: Range<usize>,
    size: usize,
) -> CowArray<'_, f64, Ix3> {
    let part = array.slice_axis_move(axis, Slice::from(slices.clone()));
    if slices.len() == size {
        return part.into();
    }
    let mut shape = part.raw_dim();
    shape[axis.index()] = size;
    let mut padded = Array3::zeros(shape);
    padded.slice_axis_mut(axis, Slice::from(..slices.len())).assign(&part);
    padded.into()
}
