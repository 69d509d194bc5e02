//! `recon ecm`: Sexton and Swensen's models on a user's data, and their simulations.

mod data;
mod fitting;

use std::path::PathBuf;

pub use fitting::Estimates;

use super::record::{RecordOptions, write_text};
use super::{BackendChoice, ComputeOptions, Feedback, refuse};
use crate::em::ecm::Cycle;
use crate::error::{Result, ensure, fail};
use crate::io::Input;
use crate::io::{Outputs, Precision};
use crate::report::{self, Chart};
use crate::statistics::paper;

/// A model to fit, or a simulation to run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Subject {
    /// Multivariate normal regression with missing values
    #[default]
    Regression,
    /// Two censored normal samples with a common mean
    Bivariate,
    /// An AR(1) series whose level follows a hidden two-state chain
    Hmm,
    /// A censored gamma sample
    Gamma,
    /// Simulate the paper's Table 1
    Table1,
    /// Simulate the paper's Figure 1
    Figure1,
}

/// Options of `recon ecm`.
#[derive(Clone, Debug, Default, clap::Args, serde::Serialize)]
pub struct Options {
    /// The model
    #[arg(value_enum, ignore_case = true)]
    pub model: Subject,
    /// A table with a header: CSV, or as a spreadsheet saves text
    #[arg(value_name = "DATA")]
    pub data: Option<Input>,
    /// How to iterate [default: the fastest for the model]
    #[arg(long, value_enum, ignore_case = true)]
    pub algorithm: Option<Cycle>,
    /// The parameters to start from, in the order that they are printed
    #[arg(long, value_name = "A,B,…", value_delimiter = ',', allow_hyphen_values = true)]
    pub start: Vec<f64>,
    /// A run that needs more iterations is an error [default: 10000]
    #[arg(long, value_name = "N")]
    pub iterations: Option<usize>,
    /// For hmm: estimate only mu2 and phi, with the constants of the paper's Example 2
    #[arg(long)]
    pub paper: bool,
    /// Also check Hero and Fessler's Theorem 1 on this model's EM
    #[arg(long)]
    pub verify: bool,
    /// For hmm, the smoothed state probabilities (.csv); for figure1, the figure (.svg)
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Which columns hold the data.
    #[command(flatten)]
    pub columns: ColumnOptions,
    /// For `table1` and `figure1`.
    #[command(flatten)]
    pub simulation: SimulationOptions,
    /// What to write of the run.
    #[command(flatten)]
    pub record: RecordOptions,
    /// Where to run. The CPU computes in `f64` unless `f32` is asked for.
    #[command(flatten)]
    pub compute: ComputeOptions,
}

/// Options that name a table's columns.
#[derive(Clone, Debug, Default, clap::Args, serde::Serialize)]
#[command(next_help_heading = "Columns")]
pub struct ColumnOptions {
    /// The values; for regression, a column for each response [default: y, or y1,y2]
    #[arg(long, value_name = "A,B,…", value_delimiter = ',')]
    pub response: Vec<String>,
    /// For regression [default: x1,x2,… in the long layout, and none in the wide]
    #[arg(long, value_name = "X,Z,…", value_delimiter = ',')]
    pub covariates: Vec<String>,
    /// For regression in the long layout: the unit that a row belongs to [default: unit]
    #[arg(long, value_name = "COLUMN")]
    pub unit: Option<String>,
    /// For regression in the long layout: which component a row holds [default: component]
    #[arg(long, value_name = "COLUMN")]
    pub component: Option<String>,
    /// 1 or true where a value is censored; or `none` [default: censored, or censored1,censored2]
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    pub censored: Vec<String>,
    /// 1 or true where a value is not censored, as in R
    #[arg(long, value_name = "COLUMN", value_delimiter = ',')]
    pub event: Vec<String>,
}

/// Options of the paper's simulations.
#[derive(Clone, Debug, Default, clap::Args, serde::Serialize)]
#[command(next_help_heading = "Simulation")]
pub struct SimulationOptions {
    /// The seed [default: 0]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Samples for each figure [default: 300]
    #[arg(long, value_name = "N")]
    pub replicates: Option<usize>,
    /// For table1: the censoring point. The paper says 1, but its rates fit 5 [default: 5]
    #[arg(long, value_name = "C")]
    pub censor_at: Option<f64>,
}

/// What `recon ecm` found.
#[derive(Debug, serde::Serialize)]
#[serde(untagged)]
pub enum Facts {
    /// A model was fitted.
    Estimates(Box<Estimates>),
    /// Table 1 was simulated.
    Table {
        /// Values above it were censored.
        censor_at: f64,
        /// One for each shape.
        columns: Vec<paper::Column>,
    },
    /// Figure 1 was simulated.
    Figure {
        /// Two for each model.
        traces: Vec<paper::Trace>,
        /// The figure's file.
        #[serde(serialize_with = "super::lossy_paths")]
        outputs: Vec<PathBuf>,
    },
}

/// Fits a model, or runs a simulation.
pub fn run(options: &Options, feedback: &dyn Feedback) -> Result<Facts> {
    let Options { model, simulation, .. } = options;
    let specific = [
        ("--paper", options.paper && *model != Subject::Hmm),
        ("--output", options.output.is_some() && !matches!(model, Subject::Hmm | Subject::Figure1)),
        ("--censor-at", simulation.censor_at.is_some() && *model != Subject::Table1),
    ];
    refuse(&specific, "this model")?;
    options.compute.with_threads(|| {
        if matches!(model, Subject::Table1 | Subject::Figure1) {
            return simulate(options);
        }
        refuse(
            &[
                ("--seed", simulation.seed.is_some()),
                ("--replicates", simulation.replicates.is_some()),
            ],
            "fitting a model",
        )?;
        let Some(path) = &options.data else {
            fail!(Usage, "give the table to fit, as in: recon ecm gamma DATA.csv")
        };
        Ok(Facts::Estimates(Box::new(fitting::run(options, path, feedback)?)))
    })
}

fn simulate(options: &Options) -> Result<Facts> {
    let Options { record, compute, simulation, .. } = options;
    let for_fitting = [
        ("DATA", options.data.is_some()),
        ("--algorithm", options.algorithm.is_some()),
        ("--start", !options.start.is_empty()),
        ("--iterations", options.iterations.is_some()),
        ("--verify", options.verify),
        ("--history", record.history.is_some()),
        ("--report", record.report.is_some()),
        ("--plot", record.plot.is_some()),
        ("--backend gpu", compute.backend == BackendChoice::Gpu || compute.device.is_some()),
        ("--precision f32", compute.precision == Some(Precision::F32)),
    ];
    refuse(&[&for_fitting[..], &options.columns.given()].concat(), "the paper's simulations")?;
    let (seed, replicates, censor_at) = (
        simulation.seed.unwrap_or(0),
        simulation.replicates.unwrap_or(300),
        simulation.censor_at.unwrap_or(5.0),
    );
    ensure!(
        (1..=1_000_000).contains(&replicates),
        Usage,
        "--replicates must be from 1 to a million"
    );
    ensure!(censor_at > 0.0, Usage, "--censor-at must be positive");
    if options.model == Subject::Table1 {
        return Ok(Facts::Table {
            censor_at,
            columns: paper::table1(seed, replicates, censor_at)?,
        });
    }

    let mut outputs = Outputs::new([]);
    let output = match &options.output {
        Some(path) => outputs.claim(path, &["svg"])?,
        None => outputs.claim_unused("figure1".as_ref(), "svg")?,
    };
    let traces = paper::figure1(seed, replicates)?;
    let panel = |(index, title): (usize, &str)| {
        traces[index / 2 * 2..][..2].iter().fold(
            Chart::new(title).against("sample size"),
            |chart, trace| {
                let values =
                    if index.is_multiple_of(2) { &trace.differences } else { &trace.ecm_rates };
                chart.line(
                    trace.label,
                    trace
                        .sizes
                        .iter()
                        .map(|&size| size as f64)
                        .zip(values.iter().copied())
                        .collect(),
                )
            },
        )
    };
    let titles = [
        "(a) Censored normal: |ECM − EM| rate",
        "(b) Censored normal: ECM rate",
        "(c) Hidden Markov: |ECM − EM| rate",
        "(d) Hidden Markov: ECM rate",
    ];
    write_text(&output, &report::svg(&Vec::from_iter(titles.into_iter().enumerate().map(panel)))?)?;
    Ok(Facts::Figure { traces, outputs: outputs.paths() })
}
