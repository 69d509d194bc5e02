//! Models work on centred and scaled data, so that `f32` loses nothing that matters.

use crate::em::dense::{Matrix, Vector};
use crate::em::ecm::{Cycle, Ecm, Fit, Model, Trace};
use crate::em::{self, Observer, Stop};
use crate::error::{Result, ensure};

/// A model whose parameters are those of its standardised data.
pub trait Standardised: Model {
    /// The cycle that fits it soonest.
    const FASTEST: Cycle;

    /// The way to the parameters of the data as given.
    fn units(&self) -> &Units;

    /// Where to start. There are several if the likelihood has several maxima.
    fn starts(&self) -> Vec<Vector>;

    /// The start that leads to the same fit as `start`, with the usual labels, given its `end`.
    fn relabel(&self, start: Vector, _end: &Vector) -> Vector {
        start
    }
}

/// `λ = offset + matrix · standardised λ`. It mixes no blocks, so it changes no iterate or rate.
#[derive(Clone, Debug)]
pub struct Units {
    /// Of each parameter.
    pub names: Vec<String>,
    pub(super) offset: Vector,
    /// Upper triangular.
    pub(super) matrix: Matrix,
    /// What standardising added to the log-likelihood.
    pub(super) log_jacobian: f64,
}

impl Units {
    /// From each parameter's name, offset and scale.
    pub(super) fn diagonal(parameters: &[(&str, f64, f64)], log_jacobian: f64) -> Self {
        Self {
            names: parameters.iter().map(|parameter| parameter.0.into()).collect(),
            offset: Vec::from_iter(parameters.iter().map(|parameter| parameter.1)).into(),
            matrix: Matrix::from_diagonal(
                &Vec::from_iter(parameters.iter().map(|parameter| parameter.2)).into(),
            ),
            log_jacobian,
        }
    }

    /// The standardised form of parameters in the data's units.
    pub fn standardise(&self, parameters: &Vector) -> Vector {
        self.matrix.solve_upper_triangular_unchecked(&(parameters - &self.offset))
    }

    /// The inverse of [`Self::standardise`].
    pub fn restore(&self, standardised: &Vector) -> Vector {
        &self.offset + &self.matrix * standardised
    }

    /// A whole fit in the data's units.
    pub fn restore_fit(&self, mut fit: Fit) -> Fit {
        let (there, len) = (&self.matrix, self.names.len());
        let back = there.solve_upper_triangular_unchecked(&Matrix::identity(len, len));
        let rates = &mut fit.rates;
        for jacobian in [&mut rates.em, &mut rates.cm, &mut rates.ecm] {
            *jacobian = there * &*jacobian * &back;
        }
        for information in [&mut rates.complete_information, &mut rates.observed_information] {
            *information = back.tr_mul(information) * &back;
        }
        rates.covariance = there * &rates.covariance * there.transpose();
        for visit in &mut fit.trace.visits {
            visit.parameters = self.restore(&visit.parameters);
            visit.log_likelihood -= self.log_jacobian;
        }
        Fit {
            estimate: self.restore(&fit.estimate),
            log_likelihood: fit.log_likelihood - self.log_jacobian,
            ..fit
        }
    }
}

/// The mean and standard deviation of some values, if they are in a range whose squares are safe.
pub(super) fn centre_and_scale(values: impl Iterator<Item = f64> + Clone) -> Result<(f64, f64)> {
    let count = values.clone().count() as f64;
    let centre = values.clone().sum::<f64>() / count;
    let scale = (values.map(|value| (value - centre).powi(2)).sum::<f64>() / count).sqrt();
    ensure!(scale > 1e-13 * centre.abs(), Input, "all its values are the same");
    ensure!(
        (1e-70..1e70).contains(&scale),
        Input,
        "its values are too large or too small: rescale them"
    );
    Ok((centre, scale))
}

/// Runs from each of the model's starts, roughly, and returns the one that led highest.
pub fn best_start<'a, M: Standardised>(
    model: &'a M,
    progress: &mut dyn Observer<Ecm<'a, M>>,
) -> Result<Vector> {
    let mut starts = model.starts();
    let mut best: Option<(f64, Vector)> = None;
    for start in starts.iter().filter(|_| starts.len() > 1) {
        let mut trace = Trace::new(1e-3 / (model.observations() as f64).sqrt(), model.round_off());
        let mut run = Ecm::new(model, M::FASTEST, start.clone())?;
        let mut laggard =
            Laggard { to_beat: best.as_ref().map_or(f64::MIN, |best| best.0), previous: f64::MIN };
        match em::run(&mut run, SCREENING, &mut [&mut trace, &mut laggard, progress]) {
            Ok(outcome) => ensure!(
                outcome.stop != Stop::Interrupted,
                Input,
                "the run was interrupted before it converged"
            ),
            // A start from which the run collapses is not the one.
            Err(crate::Error::Input(_)) => continue,
            Err(error) => return Err(error),
        }
        if run.visit.log_likelihood > laggard.to_beat {
            best = Some((
                run.visit.log_likelihood,
                model.relabel(start.clone(), &run.visit.parameters),
            ));
        }
    }
    Ok(best.map_or_else(|| starts.swap_remove(0), |best| best.1))
}

/// Iterations that each start gets, at most.
const SCREENING: usize = 300;

/// Ends a trial that, at its present pace, would stay far behind the best so far.
struct Laggard {
    to_beat: f64,
    previous: f64,
}

impl<M: Model> Observer<Ecm<'_, M>> for Laggard {
    fn review(&mut self, run: &mut Ecm<M>, iteration: usize) -> Result<Option<Stop>> {
        let now = run.visit.log_likelihood;
        let rise = now - std::mem::replace(&mut self.previous, now);
        // On a short series a slow trial costs little, and often speeds up.
        let is_hopeless =
            iteration >= 10 && now + 30.0 + (10 * SCREENING) as f64 * rise < self.to_beat;
        Ok(is_hopeless.then_some(Stop::Iterations))
    }
}
