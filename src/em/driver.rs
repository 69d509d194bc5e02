//! The one loop that runs every algorithm.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use crate::Result;

/// Batches grow until they take about this long, which keeps Ctrl-C prompt.
const BATCH_TIME: Duration = Duration::from_millis(50);

/// An iterative algorithm. It only steps: [`run`] decides when to stop.
pub trait Algorithm {
    /// Does one iteration, or queues it.
    fn step(&mut self) -> Result<()>;

    /// Returns once every queued step is done.
    fn settle(&mut self) -> Result<()> {
        Ok(())
    }

    /// How many steps are worth queueing before each [`Self::settle`].
    fn batch(&self) -> RangeInclusive<usize> {
        1..=1
    }
}

/// Watches a run, and may end it.
pub trait Observer<A: ?Sized> {
    /// Called at the start (iteration 0) and after every step. It should not wait for a device.
    fn observe(&mut self, _algorithm: &mut A, _iteration: usize) -> Result<()> {
        Ok(())
    }

    /// Called between batches, when all steps so far are done.
    fn review(&mut self, _algorithm: &mut A, _iteration: usize) -> Result<Option<Stop>> {
        Ok(None)
    }
}

/// Why a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    /// It did all the iterations that it was allowed.
    Iterations,
    /// It came within its tolerance of the maximum.
    Tolerance,
    /// The user ended it.
    Interrupted,
}

/// How a run went.
#[derive(Clone, Copy, Debug)]
pub struct Outcome {
    /// Steps done.
    pub iterations: usize,
    /// Why no more were.
    pub stop: Stop,
    /// Wall time of the steps and their observers, with the device finished.
    pub seconds: f64,
}

/// Steps `algorithm` until an observer stops it, or for `iterations` steps.
pub fn run<A: Algorithm + ?Sized>(
    algorithm: &mut A,
    iterations: usize,
    observers: &mut [&mut dyn Observer<A>],
) -> Result<Outcome> {
    let started = Instant::now();
    observers.iter_mut().try_for_each(|observer| observer.observe(algorithm, 0))?;
    let (mut batch, largest_batch) = algorithm.batch().into_inner();
    let (mut done, mut stop) = (0, None);
    while done < iterations && stop.is_none() {
        let batch_started = Instant::now();
        for _ in 0..batch.min(iterations - done) {
            algorithm.step()?;
            done += 1;
            observers.iter_mut().try_for_each(|observer| observer.observe(algorithm, done))?;
        }
        algorithm.settle()?;
        if batch_started.elapsed() < BATCH_TIME / 2 {
            batch = largest_batch.min(2 * batch);
        }
        for observer in observers.iter_mut() {
            stop = stop.or(observer.review(algorithm, done)?);
        }
    }
    Ok(Outcome {
        iterations: done,
        stop: stop.unwrap_or(Stop::Iterations),
        seconds: started.elapsed().as_secs_f64(),
    })
}

/// Picks a few iterates to show: every one at first, then about two for each doubling.
pub(crate) fn is_milestone(iteration: usize) -> bool {
    iteration >> iteration.trailing_zeros().min(63) <= 3
}
