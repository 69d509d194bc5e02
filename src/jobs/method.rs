//! The options that choose an algorithm and a prior.

use super::refuse;
use super::scan::Scan;
use crate::error::{Result, ensure, fail};
use crate::tomography::{Filter, Method, Potential, Prior};

/// How to reconstruct.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum AlgorithmChoice {
    /// ML-EM; OSEM with --subsets; monotone penalised EM with --prior; SVRG with both
    #[default]
    Em,
    /// Conjugate directions: the same limit as em, in far fewer iterations
    Conjugate,
    /// Green's penalised update, which need not converge
    OneStepLate,
    /// Filtered back projection, for a parallel beam
    Fbp,
}

/// Which penalty.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum PriorChoice {
    /// Smooths everywhere
    Quadratic,
    /// Keeps steps larger than --delta
    Huber,
    /// Smooths in proportion to the activity
    RelativeDifference,
}

/// Options that penalise roughness.
#[derive(Clone, Debug, Default, clap::Args, serde::Serialize)]
#[command(next_help_heading = "Algorithm")]
pub struct PriorOptions {
    /// Penalise the differences between neighbouring voxels
    #[arg(long, value_enum, ignore_case = true)]
    pub prior: Option<PriorChoice>,
    /// The prior's strength, as in STIR
    #[arg(long, value_name = "B", allow_negative_numbers = true)]
    pub beta: Option<f64>,
    /// For huber: the difference at which it turns linear [default: a tenth of the flat start]
    #[arg(long, value_name = "D", allow_negative_numbers = true)]
    pub delta: Option<f64>,
    /// For relative-difference: how well edges are kept [default: 2]
    #[arg(long, value_name = "G", allow_negative_numbers = true)]
    pub gamma: Option<f64>,
}

/// Options that say how to reconstruct.
#[derive(Clone, Debug, Default, clap::Args, serde::Serialize)]
#[command(next_help_heading = "Algorithm")]
pub struct MethodOptions {
    /// The algorithm
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub algorithm: AlgorithmChoice,
    /// Update the image after each of so many subsets of the views [default: 1]
    #[arg(long, value_name = "N")]
    pub subsets: Option<usize>,
    /// The prior.
    #[command(flatten)]
    pub penalty: PriorOptions,
    /// For fbp: the window [default: ramp]
    #[arg(long, value_enum, ignore_case = true)]
    pub filter: Option<Filter>,
    /// Smooth the result with a Gaussian: in mm, or in bin widths for a bare array
    #[arg(long, value_name = "FWHM", allow_negative_numbers = true)]
    pub smooth: Option<f64>,
    /// For a bare stack, in bin widths: makes --prior and --smooth act across slices too
    #[arg(long, value_name = "WIDTH", allow_negative_numbers = true)]
    pub slice_spacing: Option<f64>,
}

impl PriorOptions {
    pub(super) fn validate(&self) -> Result<()> {
        let needs = [
            ("--beta", self.beta.is_some() && self.prior.is_none(), "--prior"),
            ("--prior", self.prior.is_some() && self.beta.is_none(), "--beta"),
            (
                "--delta",
                self.delta.is_some() && self.prior != Some(PriorChoice::Huber),
                "--prior huber",
            ),
            (
                "--gamma",
                self.gamma.is_some() && self.prior != Some(PriorChoice::RelativeDifference),
                "--prior relative-difference",
            ),
        ];
        if let Some((option, _, needed)) = needs.into_iter().find(|need| need.1) {
            fail!(Usage, "{option} needs {needed}");
        }
        ensure!(
            self.beta.is_none_or(|beta| beta >= 0.0 && beta.is_finite()),
            Usage,
            "--beta must not be negative"
        );
        ensure!(
            self.delta.is_none_or(|delta| delta > 0.0 && delta.is_finite()),
            Usage,
            "--delta must be positive"
        );
        ensure!(
            self.gamma.is_none_or(|gamma| (0.0..=1e6).contains(&gamma)),
            Usage,
            "--gamma must be from 0 to 1e6"
        );
        Ok(())
    }

    /// The prior, unless it has no strength. A Huber `delta` that was not given is left at 0, for the
    /// model to choose.
    pub(super) fn prior(&self, scan: &Scan) -> Result<Option<Prior>> {
        let Some((choice, beta)) = self.prior.zip(self.beta).filter(|&(_, beta)| beta > 0.0) else {
            return Ok(None);
        };
        let potential = match choice {
            PriorChoice::Quadratic => Potential::Quadratic,
            PriorChoice::Huber => {
                Potential::Huber { delta: self.delta.unwrap_or(0.0) / scan.image_scale() }
            }
            PriorChoice::RelativeDifference => {
                Potential::RelativeDifference { gamma: self.gamma.unwrap_or(2.0) }
            }
        };
        Ok(Some(Prior { potential, beta, spacing: scan.spacing_for("--prior")? }))
    }
}

impl MethodOptions {
    pub(super) fn validate(&self) -> Result<()> {
        self.penalty.validate()?;
        let (has_subsets, has_prior) =
            (self.subsets.is_some_and(|subsets| subsets != 1), self.penalty.prior.is_some());
        match self.algorithm {
            AlgorithmChoice::Em => {}
            AlgorithmChoice::Conjugate => {
                refuse(&[("--subsets", has_subsets)], "--algorithm conjugate")?
            }
            AlgorithmChoice::OneStepLate => {
                refuse(&[("--subsets", has_subsets)], "--algorithm one-step-late")?;
                ensure!(has_prior, Usage, "--algorithm one-step-late needs --prior");
            }
            AlgorithmChoice::Fbp => {
                refuse(&[("--subsets", has_subsets), ("--prior", has_prior)], "--algorithm fbp")?
            }
        }
        ensure!(
            self.filter.is_none() || self.algorithm == AlgorithmChoice::Fbp,
            Usage,
            "--filter needs --algorithm fbp"
        );
        ensure!(
            self.smooth.is_none_or(|fwhm| fwhm >= 0.0 && fwhm.is_finite()),
            Usage,
            "--smooth must not be negative"
        );
        ensure!(
            self.slice_spacing.is_none_or(|spacing| (1e-3..=1e3).contains(&spacing)),
            Usage,
            "--slice-spacing must be from 0.001 to 1000"
        );
        ensure!(
            self.slice_spacing.is_none() || has_prior || self.smooth.is_some(),
            Usage,
            "--slice-spacing needs --prior or --smooth"
        );
        Ok(())
    }

    /// The iterative method, if it is one.
    pub(super) fn method(&self) -> Option<Method> {
        match self.algorithm {
            AlgorithmChoice::Em => Some(Method::Em),
            AlgorithmChoice::Conjugate => Some(Method::Conjugate),
            AlgorithmChoice::OneStepLate => Some(Method::OneStepLate),
            AlgorithmChoice::Fbp => None,
        }
    }

    /// Whether this is OSEM, which has no limit to converge to.
    pub(super) fn is_osem(&self) -> bool {
        self.subsets.is_some_and(|subsets| subsets > 1)
            && self.penalty.beta.is_none_or(|beta| beta == 0.0)
    }

    /// The name of what runs.
    pub(super) fn name(&self) -> &'static str {
        let has_prior = self.penalty.beta.is_some_and(|beta| beta > 0.0);
        match (self.algorithm, self.subsets.unwrap_or(1), has_prior) {
            (AlgorithmChoice::Fbp, ..) => "filtered back projection",
            (AlgorithmChoice::Conjugate, ..) => "conjugate directions",
            (_, 1, false) => "ML-EM",
            (_, _, false) => "OSEM",
            (AlgorithmChoice::OneStepLate, ..) => "one step late",
            (_, 1, true) => "penalised EM",
            (_, _, true) => "SVRG",
        }
    }
}
