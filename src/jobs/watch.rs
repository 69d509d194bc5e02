//! What a reconstruction is measured against, and what that showed.

use ndarray::Array3;

use super::Feedback;
use super::scan::Scan;
use crate::backend::{Cpu, Real};
use crate::error::{Result, ensure};
use crate::io::Input;
use crate::io::Precision;
use crate::monitor::{self, History, Limit, Objective, Rate, Row, Work};
use crate::report::convergence::Prediction;
use crate::tomography::{Model, Potential, Prior};

/// Options that measure a reconstruction's convergence.
#[derive(Clone, Debug, Default, clap::Args, serde::Serialize)]
#[command(next_help_heading = "Convergence")]
pub struct WatchOptions {
    /// Stop when the certified distance to the maximum is below T times the counts
    #[arg(long, value_name = "T", allow_negative_numbers = true)]
    pub tolerance: Option<f64>,
    /// Track the distance to this maximiser, and its rate; `auto` computes it first
    #[arg(long, value_name = "FILE|auto")]
    pub reference: Option<Input>,
}

/// How a monitored run ended.
#[derive(Debug, serde::Serialize)]
pub struct Convergence {
    /// The figures of the final image.
    pub last: Row,
    /// For a phantom, the least error of any iterate.
    pub least_error: Option<f64>,
    /// The iteration that had it.
    pub least_error_iteration: Option<usize>,
}

impl Convergence {
    pub(super) fn of(history: &History) -> Option<Self> {
        let least = history.points("error").into_iter().min_by(|a, b| a.1.total_cmp(&b.1));
        Some(Self {
            last: history.rows().next_back()?,
            least_error: least.map(|least| least.1),
            least_error_iteration: least.map(|least| least.0 as usize),
        })
    }
}

/// The line that a rate predicts, unless it is not known or there is none.
pub(super) fn prediction(rate: &Rate) -> Prediction {
    (rate.resolved && rate.rate < 1.0)
        .then_some((rate.rate, if rate.applicable { "α" } else { "rate" }))
}

impl WatchOptions {
    pub(super) fn reference_file(&self) -> Option<&Input> {
        self.reference.as_ref().filter(|path| !path.as_os_str().eq_ignore_ascii_case("auto"))
    }

    pub(super) fn validate(&self, precision: Option<Precision>) -> Result<()> {
        let (round_off, advice) = match precision {
            Some(Precision::F64) => (f64::ROUND_OFF, ""),
            _ => (f32::ROUND_OFF, ", or use --precision f64"),
        };
        let least = monitor::smallest_tolerance(round_off);
        ensure!(
            self.tolerance.is_none_or(|tolerance| tolerance >= least),
            Usage,
            "--tolerance is below what this precision can certify: make it at least {least:.0e}{advice}"
        );
        Ok(())
    }

    /// θ* and its rate, if they were asked for or come for free. `exact` is the phantom of a
    /// noise-free scan, which is a maximiser; `has_floor` says that it is positive.
    pub(super) fn reference(
        &self,
        scan: &Scan,
        prior: Option<Prior>,
        exact: Option<&Array3<f64>>,
        has_floor: bool,
        feedback: &dyn Feedback,
    ) -> Result<Option<(Array3<f64>, Option<Rate>)>> {
        if self.reference.is_none() && !(has_floor && exact.is_some()) {
            return Ok(None);
        }
        let given = self.reference_file().map(|path| scan.read_image(path)).transpose()?;
        if prior.is_some_and(|prior| prior.potential != Potential::Quadratic) {
            ensure!(
                given.is_some(),
                Usage,
                "--reference auto takes no prior but the quadratic one: give the maximiser as a FILE"
            );
            return Ok(given.map(|image| (image, None)));
        }
        let operations = if self.reference.is_some() { Work::FULL } else { Work::FULL / 100.0 };
        let projector = scan.system.projector(&Cpu::<f64>::new(), scan.slices())?;
        let cost = scan.projection_cost(projector.symmetries());
        let work = Work::new(operations, cost);
        if self.reference.is_some() && cost > 1e6 {
            feedback.remark(&format!(
                "finding the maximiser and its rate first, in at most {} projections",
                work.limit()
            ));
        }
        let model = Model::new(&*projector, scan.measurement())?.with_prior(prior)?;
        let objective = Objective::new(&model, work)?;
        let limit = match given
            .as_ref()
            .or(exact)
            .map(|image| objective.flatten(image.view()))
            .transpose()?
        {
            Some(image) => Limit::at(&objective, image, false)?,
            None => Limit::find(&objective, None, false)?,
        };
        Ok(Some((objective.unflatten(&limit.image), Some(limit.rate))))
    }
}
