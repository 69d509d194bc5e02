//! Fitting one model to one table.

use std::path::PathBuf;
use std::time::Instant;

use super::data::Data;
use super::{Options, Subject};
use crate::backend::Backend;
use crate::em::Stop;
use crate::em::dense::{Matrix, Vector, spectral_radius};
use crate::em::ecm::{self, Cycle, Trace};
use crate::error::{Result, ensure};
use crate::io::Input;
use crate::io::{self, Output, Outputs, Precision};
use crate::jobs::engine::Task;
use crate::jobs::record::{settings_section, without_folders};
use crate::jobs::{Compute, Feedback, Progress, describe};
use crate::monitor::{self, Claim, Figure, History};
use crate::report::{Page, Section};
use crate::statistics::{Bivariate, Design, Gamma, Hmm, Regression, Standardised, best_start};

/// A fitted model. Each matrix is a list of rows, and a Jacobian is `J[i][j] = ∂newᵢ/∂oldⱼ`.
#[derive(Debug, serde::Serialize)]
pub struct Estimates {
    /// Which model.
    pub model: Subject,
    /// The model as a formula.
    pub formula: String,
    /// Where it ran.
    #[serde(flatten)]
    pub compute: Compute,
    /// The values that were seen.
    pub observed: usize,
    /// Those that were censored or, in a regression, missing.
    pub unobserved: usize,
    /// The algorithm that ran.
    pub algorithm: Cycle,
    /// Iterations done.
    pub iterations: usize,
    /// Why no more were.
    pub stop: Stop,
    /// Wall time of the fit and its standard errors.
    pub seconds: f64,
    /// The names.
    pub parameters: Vec<String>,
    /// The maximum-likelihood estimate.
    pub estimate: Vec<f64>,
    /// By SEM, or by SECM for `ecm`.
    pub standard_errors: Vec<f64>,
    /// With all its constants.
    pub log_likelihood: f64,
    /// Of the algorithm that ran.
    pub rate: f64,
    /// The mean ratio of its last steps.
    pub observed_rate: Option<f64>,
    /// EM's rate, which is also that of `conjugate`.
    pub rate_em: f64,
    /// ECM's rate.
    pub rate_ecm: f64,
    /// The rate of CM cycles on a fixed Q.
    pub rate_cm: f64,
    /// How far the blocks are from orthogonal, from 0 to 1.
    pub block_cosine: f64,
    /// Of the estimate.
    pub covariance: Vec<Vec<f64>>,
    /// The complete-data information.
    pub info_complete: Vec<Vec<f64>>,
    /// The observed information.
    pub info_observed: Vec<Vec<f64>>,
    /// EM's rate matrix.
    pub jacobian_em: Vec<Vec<f64>>,
    /// That of a CM cycle.
    pub jacobian_cm: Vec<Vec<f64>>,
    /// ECM's.
    pub jacobian_ecm: Vec<Vec<f64>>,
    /// Those of Theorem 1, if they were asked for.
    pub checks: Vec<Claim>,
    /// Every iterate.
    #[serde(skip)]
    pub history: History,
    /// The files that were written.
    #[serde(serialize_with = "crate::jobs::lossy_paths")]
    pub outputs: Vec<PathBuf>,
}

pub(super) fn run(options: &Options, path: &Input, feedback: &dyn Feedback) -> Result<Estimates> {
    let mut outputs = Outputs::new([path.as_path()]);
    let states = outputs.claim_if_named(&options.output, &["csv"])?;
    let records = options.record.claim(&mut outputs)?;
    let data = options.columns.load(options.model, path)?;
    // The CPU's f64 is quick enough that a GPU is used only on request.
    let engine = options.compute.open(0.0, Precision::F64, feedback)?;
    let job = Job { options, data, states, compute: engine.describe(), feedback };
    let facts = engine.run(&job).map_err(|error| error.in_file(path))?;
    records.write(&[("", &facts.history)], Some((facts.rate, "rate")), || {
        let mut sections = vec![
            Section { heading: "Estimates", has_header: true, rows: describe::estimates(&facts) },
            Section { heading: "Run", has_header: false, rows: describe::model_fit(&facts) },
            settings_section(options),
        ];
        sections.extend(options.verify.then(|| Section {
            heading: "Checks",
            has_header: true,
            rows: describe::claims(&facts.checks),
        }));
        Page { title: format!("Fit of {}", without_folders(path)), sections, ..Page::default() }
    })?;
    Ok(Estimates { outputs: outputs.paths(), ..facts })
}

struct Job<'a> {
    options: &'a Options,
    data: Data,
    states: Option<Output>,
    compute: Compute,
    feedback: &'a dyn Feedback,
}

impl Task for Job<'_> {
    type Output = Estimates;

    fn run<B: Backend>(&self, backend: &B) -> Result<Estimates> {
        match &self.data {
            Data::Regression(design) => {
                self.fit(&Regression::new(backend, design.clone())?, regression_formula(design))
            }
            Data::Bivariate(samples) => self.fit(
                &Bivariate::new(backend, samples)?,
                "independent N(beta, var1) and N(beta, var2), censored from above".into(),
            ),
            Data::Gamma(sample) => self.fit(
                &Gamma::new(backend, sample)?,
                "gamma with scale beta and shape alpha, censored from above".into(),
            ),
            Data::Hmm(series) => self.fit_series(&Hmm::new(backend, series, self.options.paper)?),
        }
    }
}

impl Job<'_> {
    fn fit_series<B: Backend>(&self, model: &Hmm<B>) -> Result<Estimates> {
        let constants =
            if self.options.paper { "; mu1 = 0, variance = 1, p11 = p22 = ½" } else { "" };
        let facts = self.fit(
            model,
            format!("y[t] − mu(s[t]) = phi·(y[t−1] − mu(s[t−1])) + N(0, variance){constants}"),
        )?;
        for (name, _) in facts
            .parameters
            .iter()
            .zip(&facts.estimate)
            .skip(4)
            .filter(|(_, chance)| **chance < 1e-6)
        {
            self.feedback.remark(&format!(
                "{name} is 0, on the edge of its range, where its standard error means nothing"
            ));
        }
        if let Some(output) = &self.states {
            let smoothed =
                model.smoothed(&model.units().standardise(&facts.estimate.clone().into()))?;
            let rows =
                smoothed.into_iter().map(|pair| pair.map(|chance| format!("{chance:?}")).to_vec());
            io::write_table(output, ["state1", "state2"], rows)?;
        }
        Ok(facts)
    }

    fn fit<M: Standardised>(&self, model: &M, formula: String) -> Result<Estimates> {
        let (options, units, started) = (self.options, model.units(), Instant::now());
        let (algorithm, limit) =
            (options.algorithm.unwrap_or(M::FASTEST), options.iterations.unwrap_or(10_000));
        let mut progress = Progress { feedback: self.feedback, limit };
        let start = if options.start.is_empty() {
            best_start(model, &mut progress)?
        } else {
            let is_whole = options.start.len() == units.names.len()
                && options.start.iter().all(|value| value.is_finite());
            ensure!(
                is_whole,
                Usage,
                "--start needs {} finite values: {}",
                units.names.len(),
                units.names.join(", ")
            );
            units.standardise(&Vector::from(options.start.clone()))
        };
        let fit = ecm::fit(model, algorithm, start, limit, &mut [&mut progress])?;
        let seconds = started.elapsed().as_secs_f64();
        let checks = if options.verify { monitor::check_model(model, &fit)? } else { Vec::new() };
        // The standardised matrices are the better conditioned.
        let [rate, rate_em, rate_ecm] =
            [algorithm, Cycle::Em, Cycle::Ecm].map(|cycle| fit.rates.rate(cycle));
        let rate_cm = spectral_radius(&fit.rates.cm);

        let (fit, [observed, unobserved]) = (units.restore_fit(fit), self.data.counts());
        let rows =
            |matrix: &Matrix| matrix.row_iter().map(|row| row.iter().copied().collect()).collect();
        Ok(Estimates {
            model: options.model,
            formula,
            compute: self.compute.clone(),
            observed,
            unobserved,
            algorithm,
            iterations: fit.trace.visits.len() - 1,
            stop: Stop::Tolerance,
            seconds,
            parameters: units.names.clone(),
            estimate: fit.estimate.data.as_vec().clone(),
            standard_errors: fit.rates.standard_errors().data.into(),
            log_likelihood: fit.log_likelihood,
            rate,
            observed_rate: fit.trace.observed_rate(),
            rate_em,
            rate_ecm,
            rate_cm,
            block_cosine: fit.rates.block_cosine,
            covariance: rows(&fit.rates.covariance),
            info_complete: rows(&fit.rates.complete_information),
            info_observed: rows(&fit.rates.observed_information),
            jacobian_em: rows(&fit.rates.em),
            jacobian_cm: rows(&fit.rates.cm),
            jacobian_ecm: rows(&fit.rates.ecm),
            checks,
            history: tabulate(&fit.trace, &units.names),
            outputs: Vec::new(),
        })
    }
}

fn regression_formula(design: &Design) -> String {
    let (responses, covariates) = (design.response_names.join(", "), &design.covariate_names);
    if design.shares_coefficients {
        let terms: Vec<_> = covariates
            .iter()
            .zip(1..)
            .map(|(name, number)| format!("beta{number}·{name}"))
            .collect();
        format!("({responses}) ~ N({}, sigma), with shared coefficients", terms.join(" + "))
    } else {
        format!(
            "({responses}) ~ N({}, sigma), with coefficients for each response",
            covariates.join(" + ")
        )
    }
}

fn tabulate(trace: &Trace, names: &[String]) -> History {
    let (mut history, visits) = (History::default(), || trace.visits.iter());
    let ratio = |pair: &[ecm::Visit]| match pair[0].step.is_nan() {
        true => Figure::Absent,
        false => Figure::above(pair[0].step.min(pair[1].step), 30.0 * trace.noise())
            .map(|_| pair[1].step / pair[0].step),
    };
    history.add("log_likelihood", visits().map(|visit| Figure::Known(visit.log_likelihood)));
    history.add("step", visits().map(|visit| Figure::above(visit.step, trace.noise())));
    history
        .add("step_ratio", [Figure::Absent].into_iter().chain(trace.visits.windows(2).map(ratio)));
    for (index, name) in names.iter().enumerate() {
        history.add(name, visits().map(|visit| Figure::Known(visit.parameters[index])));
    }
    history
}
