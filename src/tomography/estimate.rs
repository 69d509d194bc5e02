//! An image, with its projection and E-step computed when they are first needed.
//!
//! An algorithm and its observers ask for the same things, so observing adds no projection.

use super::kernels::{Combine, Misfit, Ratio};
use super::model::Model;
use crate::Result;
use crate::backend::{Backend, Real};

/// How much has been computed from the present image.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Known {
    Image,
    Projections,
    Back,
}

pub(crate) struct Estimate<'a, B: Backend> {
    pub model: &'a Model<'a, B>,
    pub image: B::Array,
    /// `P·image`, for each subset.
    pub projections: Vec<B::Array>,
    /// `Pᵀ(factors · counts / mean)`. Less the sensitivity, it is the log-likelihood's gradient.
    pub back: B::Array,
    ratios: Vec<B::Array>,
    known: Known,
}

impl<'a, B: Backend> Estimate<'a, B> {
    pub fn new(model: &'a Model<'a, B>, image: B::Array) -> Result<Self> {
        let backend = model.backend();
        let per_subset = || {
            model
                .projector
                .subsets()
                .iter()
                .map(|layout| backend.zeros(layout.values()))
                .collect::<Result<_>>()
        };
        Ok(Self {
            model,
            image,
            projections: per_subset()?,
            back: backend.zeros(model.pixels())?,
            ratios: per_subset()?,
            known: Known::Image,
        })
    }

    /// To be called after every change to `image`.
    pub fn image_changed(&mut self) {
        self.known = Known::Image;
    }

    /// Brings `projections` up to date.
    pub fn project(&mut self) -> Result<()> {
        if self.known < Known::Projections {
            for (subset, projection) in self.projections.iter_mut().enumerate() {
                self.model.projector.forward(subset, &self.image, projection)?;
            }
            self.known = Known::Projections;
        }
        Ok(())
    }

    /// The E-step: brings `projections` and `back` up to date.
    pub fn expect(&mut self) -> Result<()> {
        self.project()?;
        if self.known < Known::Back {
            let (model, backend) = (self.model, self.model.backend());
            for (subset, data) in model.data.iter().enumerate() {
                let (bins, ratio) =
                    (model.projector.subsets()[subset].values(), &mut self.ratios[subset]);
                backend.launch(
                    &Ratio(data.terms()),
                    bins,
                    data.with(&self.projections[subset]),
                    [ratio],
                )?;
                if subset == 0 {
                    model.projector.back(subset, ratio, &mut self.back)?;
                } else {
                    let mut part = backend.zeros(model.pixels())?;
                    model.projector.back(subset, ratio, &mut part)?;
                    backend.launch(&Combine::ADD, model.pixels(), [&part], [&mut self.back])?;
                }
            }
            self.known = Known::Back;
        }
        Ok(())
    }

    /// How many totals [`Self::record_fit`] stores.
    pub fn fit_len(&self) -> usize {
        Misfit::SUMS * self.model.data.len()
    }

    /// Stores, without waiting for them, the totals that [`Fit::from_totals`] takes.
    pub fn record_fit(&mut self, totals: &mut B::Array, first: usize) -> Result<()> {
        self.project()?;
        for (subset, (data, layout)) in
            self.model.data.iter().zip(self.model.projector.subsets()).enumerate()
        {
            let into = (&mut *totals, first + subset * Misfit::SUMS);
            self.model.backend().reduce(
                &Misfit(data.terms()),
                layout.values(),
                data.with(&self.projections[subset]),
                [],
                into,
            )?;
        }
        Ok(())
    }

    pub fn fit(&mut self) -> Result<Fit> {
        let backend = self.model.backend();
        let mut totals = backend.zeros(self.fit_len())?;
        self.record_fit(&mut totals, 0)?;
        Ok(Fit::from_totals(self.model, &backend.read(&totals)?))
    }
}

/// How well an image explains the counts. The fits of separate slices add up.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fit {
    /// `Σ (Y ln ŷ − ŷ)` over the bins with `ŷ > 0`, without the constant `−Σ ln Y!`.
    pub log_likelihood: f64,
    /// Twice the log-likelihood's distance below that of a perfect fit.
    pub deviance: f64,
    /// The counts that the background accounts for: `Σ Y·b/ŷ`.
    pub from_background: f64,
    /// The counts in bins with `ŷ = 0`, whose pixels are all zero and so will stay zero.
    pub unexplained: f64,
}

impl Fit {
    pub(crate) fn from_totals<B: Backend>(model: &Model<B>, totals: &[B::Real]) -> Self {
        let sum = |index| {
            totals.iter().skip(index).step_by(Misfit::SUMS).map(|total| total.wide()).sum::<f64>()
                * model.unit
        };
        let [half_deviance, from_background, unexplained, unexplained_terms] =
            std::array::from_fn(sum);
        let saturated = model.saturated - unexplained_terms - unexplained * model.unit.ln();
        Self {
            log_likelihood: saturated - half_deviance,
            deviance: 2.0 * half_deviance,
            from_background,
            unexplained,
        }
    }
}

impl std::ops::AddAssign for Fit {
    fn add_assign(&mut self, other: Self) {
        self.log_likelihood += other.log_likelihood;
        self.deviance += other.deviance;
        self.from_background += other.from_background;
        self.unexplained += other.unexplained;
    }
}
