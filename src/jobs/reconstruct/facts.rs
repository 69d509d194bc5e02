//! What is reported of a reconstruction.

use std::path::PathBuf;

use crate::em::Stop;
use crate::jobs::{Compute, Convergence, Feedback, StudyFacts};
use crate::monitor::Rate;
use crate::report;

/// What `--json` prints of a reconstruction.
#[derive(Debug, serde::Serialize)]
pub struct Facts {
    /// Where it ran.
    #[serde(flatten)]
    pub compute: Compute,
    /// The image's shape.
    pub shape: Vec<usize>,
    /// The name of the algorithm.
    pub algorithm: &'static str,
    /// Updates in each iteration.
    pub subsets: usize,
    /// Iterations done.
    pub iterations: usize,
    /// Why no more were.
    pub stop: Stop,
    /// With a tolerance, whether the run came within it.
    pub tolerance_met: Option<bool>,
    /// From the scan being in memory to the first iteration: opening the device, and the matrix.
    pub setup_seconds: f64,
    /// Wall time, with the device finished.
    pub seconds_per_iteration: f64,
    /// Of the final image before any smoothing: `Σ (Y ln ŷ − ŷ)`. Filtered back projection has none.
    pub log_likelihood: Option<f64>,
    /// Of the same image.
    pub deviance: Option<f64>,
    /// The log-likelihood less the penalty.
    pub objective: Option<f64>,
    /// For Huber's prior, the difference at which it turns linear.
    pub delta: Option<f64>,
    /// The sum of the counts that are modelled, with their shifts.
    pub counts: f64,
    /// The share of all counts that the image cannot explain, and that the fit leaves out.
    pub left_out_share: f64,
    /// How many bins were left out as no measurements.
    pub faulty_bins: usize,
    /// What was added to each slice's counts and background to lift its negative values.
    pub shifts: Vec<f64>,
    /// The bin of the axis of rotation, for a parallel beam or SPECT.
    pub centre: Option<f64>,
    /// How many symmetries share each weight.
    pub symmetries: usize,
    /// For a phantom, `‖image − truth‖ / ‖truth‖`.
    pub error: Option<f64>,
    /// For a phantom, what it was multiplied by to give the counts.
    pub phantom_scale: Option<f64>,
    /// For SPECT and PET.
    #[serde(flatten)]
    pub study: Option<StudyFacts>,
    /// The last figures of a run that was monitored.
    pub convergence: Option<Convergence>,
    /// With a reference, how fast EM approaches it.
    #[serde(flatten)]
    pub rate: Option<Rate>,
    /// The files that were written.
    #[serde(serialize_with = "crate::jobs::lossy_paths")]
    pub outputs: Vec<PathBuf>,
}

impl Facts {
    pub(super) fn remark(&self, feedback: &dyn Feedback) {
        let shifted = self.shifts.iter().filter(|&&shift| shift > 0.0).count();
        if shifted > 0 {
            let largest = self.shifts.iter().copied().fold(0.0, f64::max);
            let amount = match self.shifts.len() {
                1 => report::three_digits(largest),
                slices => format!(
                    "up to {} in {shifted} of {slices} slices",
                    report::three_digits(largest)
                ),
            };
            feedback.remark(&format!(
                "the data go below zero, so counts and background were both shifted by {amount}"
            ));
        }
        if self.tolerance_met == Some(false) && self.stop == Stop::Iterations {
            feedback.remark(&format!(
                "the tolerance was not met in {} iterations: allow more, or use --algorithm conjugate",
                self.iterations
            ));
        }
        if self.counts == 0.0 {
            feedback.remark("the scan has no counts");
        }
        if self.left_out_share > 1e-5 {
            feedback.remark(&format!(
                "{} of the counts are on rays that meet no active pixel, and were left out",
                report::percent(self.left_out_share)
            ));
        }
    }
}
