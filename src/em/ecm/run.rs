//! A model's iteration under the one driver, and when it has converged.

use super::{Cycle, Model, Rates};
use crate::em::dense::Vector;
use crate::em::{self, Algorithm, Observer, Stop};
use crate::error::{Result, ensure, fail};

/// A model's parameters, being improved.
pub struct Ecm<'a, M: Model + ?Sized> {
    model: &'a M,
    cycle: Cycle,
    statistics: M::Statistics,
    /// Where it is now.
    pub visit: Visit,
}

/// One iterate.
#[derive(Clone, Debug)]
pub struct Visit {
    /// λ.
    pub parameters: Vector,
    /// The observed log-likelihood.
    pub log_likelihood: f64,
    /// The step that led here, in one observation's standard errors. It is NaN at the start.
    pub step: f64,
}

impl<'a, M: Model + ?Sized> Ecm<'a, M> {
    /// Does the first E-step.
    pub fn new(model: &'a M, cycle: Cycle, start: Vector) -> Result<Self> {
        let (statistics, log_likelihood) = model.expect(&start)?;
        let is_valid = log_likelihood.is_finite() && model.surrogate(&statistics, &start).is_some();
        ensure!(
            is_valid,
            Input,
            "the start is not a valid set of parameters, or is too far from the data"
        );
        Ok(Self {
            model,
            cycle,
            statistics,
            visit: Visit { parameters: start, log_likelihood, step: f64::NAN },
        })
    }
}

impl<M: Model + ?Sized> Algorithm for Ecm<'_, M> {
    fn step(&mut self) -> Result<()> {
        const COLLAPSED: &str = "the run did not converge: the likelihood has no maximum, as when a variance can shrink to zero";
        let parameters = self.cycle.apply(self.model, &self.statistics, &self.visit.parameters);
        let Some(there) = self.model.surrogate(&self.statistics, &parameters) else {
            fail!(Input, "{COLLAPSED}")
        };
        let squares = (&parameters - &self.visit.parameters).map(|change| change * change);
        let step = (squares.dot(&there.hessian.diagonal().abs())
            / self.model.observations() as f64)
            .sqrt();
        let (statistics, log_likelihood) = self.model.expect(&parameters)?;
        ensure!(log_likelihood.is_finite() && step.is_finite(), Input, "{COLLAPSED}");
        (self.statistics, self.visit) = (statistics, Visit { parameters, log_likelihood, step });
        Ok(())
    }
}

/// Keeps every iterate, and stops the run when it has converged.
#[derive(Clone, Debug)]
pub struct Trace {
    /// From the start on.
    pub visits: Vec<Visit>,
    tolerance: f64,
    round_off: f64,
}

impl Trace {
    /// Stops when the steps still to come add up to less than `tolerance`, or turn to noise.
    pub fn new(tolerance: f64, round_off: f64) -> Self {
        Self { visits: Vec::new(), tolerance, round_off }
    }

    /// A step below this may be rounding.
    pub fn noise(&self) -> f64 {
        30.0 * self.round_off
    }

    fn has_converged(&self) -> bool {
        const PATIENCE: usize = 12;
        let [_, .., before, last] = &self.visits[..] else { return false };
        let is_small = last.step < self.round_off.powf(2.0 / 3.0).max(1e-8);
        let (earlier, lately) = self.visits.split_at(self.visits.len().saturating_sub(PATIENCE));
        let has_stalled = is_small
            && earlier.last().is_some_and(|then| lately.iter().all(|now| now.step >= then.step));
        last.step <= self.tolerance * (1.0 - last.step / before.step)
            || last.step <= self.round_off
            || has_stalled
    }

    /// The mean ratio of the last few steps that are well above the noise.
    pub fn observed_rate(&self) -> Option<f64> {
        let clear: Vec<_> = self
            .visits
            .iter()
            .skip(1)
            .map(|visit| visit.step)
            .take_while(|&step| step > 30.0 * self.noise())
            .collect();
        let span = (clear.len() / 2).min(6);
        (span > 0).then(|| {
            (clear[clear.len() - 1] / clear[clear.len() - 1 - span]).powf(1.0 / span as f64)
        })
    }
}

impl<M: Model + ?Sized> Observer<Ecm<'_, M>> for Trace {
    fn observe(&mut self, run: &mut Ecm<M>, _: usize) -> Result<()> {
        self.visits.push(run.visit.clone());
        Ok(())
    }

    fn review(&mut self, _: &mut Ecm<M>, _: usize) -> Result<Option<Stop>> {
        Ok(self.has_converged().then_some(Stop::Tolerance))
    }
}

/// A maximum of the likelihood.
#[derive(Clone, Debug)]
pub struct Fit {
    /// The maximum-likelihood estimate.
    pub estimate: Vector,
    /// There.
    pub log_likelihood: f64,
    /// The rates and the covariance there.
    pub rates: Rates,
    /// The way there.
    pub trace: Trace,
}

/// Iterates to a maximum. A run that does not get there within `iterations` is an error.
pub fn fit<'a, M: Model + ?Sized>(
    model: &'a M,
    cycle: Cycle,
    start: Vector,
    iterations: usize,
    others: &mut [&mut dyn Observer<Ecm<'a, M>>],
) -> Result<Fit> {
    let (mut run, mut trace) =
        (Ecm::new(model, cycle, start)?, Trace::new(1e-11, model.round_off()));
    let mut observers: Vec<&mut dyn Observer<_>> = vec![&mut trace];
    observers.extend(others.iter_mut().map(|other| &mut **other as &mut dyn Observer<_>));
    match em::run(&mut run, iterations, &mut observers)?.stop {
        Stop::Tolerance => {}
        Stop::Interrupted => fail!(Input, "the run was interrupted before it converged"),
        Stop::Iterations => fail!(
            Input,
            "the run did not converge in {iterations} iterations: raise --iterations, or try another --algorithm or --start"
        ),
    }
    let Visit { parameters: estimate, log_likelihood, .. } = run.visit;
    Ok(Fit { rates: Rates::at(model, cycle, &estimate)?, estimate, log_likelihood, trace })
}
