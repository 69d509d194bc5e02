//! An image, with its projection and E-step computed when they are first needed.
//!
//! An algorithm and its observers ask for the same things, so without subsets observing adds no
//! projection.

use super::kernels::{Misfit, Ratio, Sum};
use super::model::Model;
use super::prior::Penalty;
use crate::Result;
use crate::backend::{Backend, Combine, Real};

/// How much has been computed from the present image.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Known {
    Image,
    Projections,
    Back,
}

/// What the [`Penalty`] kernel gives for some image. Without a prior it holds nothing.
pub(crate) struct PenaltyTerms<B: Backend>(Option<[B::Array; 3]>);

impl<B: Backend> PenaltyTerms<B> {
    pub fn new(model: &Model<B>) -> Result<Self> {
        let arrays = |_| -> Result<_> {
            Ok([
                model.image_array()?,
                model.image_array()?,
                model.backend().zeros(Penalty::TOTALS)?,
            ])
        };
        model.prior.map(arrays).transpose().map(Self)
    }

    pub fn evaluate(&mut self, model: &Model<B>, image: &B::Array) -> Result<()> {
        let Some((prior, [cost, stiffness, totals])) = model.prior.zip(self.0.as_mut()) else {
            return Ok(());
        };
        let penalty = Penalty { prior, layout: model.projector.image_layout() };
        model.backend().reduce(
            &penalty,
            model.pixels(),
            [image, &model.sensitivity],
            [cost, stiffness],
            (totals, 0),
        )
    }

    /// The sensitivity plus the penalty's gradient.
    pub fn cost<'a>(&'a self, model: &'a Model<B>) -> &'a B::Array {
        self.0.as_ref().map_or(&model.sensitivity, |arrays| &arrays[0])
    }

    /// Without a prior, another array stands in, and must not be used.
    pub fn stiffness<'a>(&'a self, model: &'a Model<B>) -> &'a B::Array {
        self.0.as_ref().map_or(&model.sensitivity, |arrays| &arrays[1])
    }

    /// The penalty, and how many positive voxels have no positive cost.
    pub fn read(&self, model: &Model<B>) -> Result<(f64, f64)> {
        let Some([.., totals]) = &self.0 else { return Ok((0.0, 0.0)) };
        model.backend().read(totals).map(|totals| (totals[0].wide(), totals[1].wide()))
    }
}

pub(crate) struct Estimate<'a, B: Backend> {
    pub model: &'a Model<'a, B>,
    pub image: B::Array,
    /// `P·image`, for each subset.
    pub projections: Vec<B::Array>,
    /// `Pᵀ(factors · counts / mean)`. Less the sensitivity, it is the log-likelihood's gradient.
    pub back: B::Array,
    pub ratios: Vec<B::Array>,
    pub penalty: PenaltyTerms<B>,
    /// One subset's part of `back`, once that has been needed.
    part: Option<B::Array>,
    known: Known,
    is_penalised: bool,
}

impl<'a, B: Backend> Estimate<'a, B> {
    pub fn new(model: &'a Model<'a, B>, image: B::Array) -> Result<Self> {
        Ok(Self {
            model,
            image,
            projections: model.data_arrays()?,
            back: model.image_array()?,
            ratios: model.data_arrays()?,
            penalty: PenaltyTerms::new(model)?,
            part: None,
            known: Known::Image,
            is_penalised: false,
        })
    }

    /// To be called after every change to `image`.
    pub fn image_changed(&mut self) {
        (self.known, self.is_penalised) = (Known::Image, false);
    }

    /// To be called when `projections` have been made to follow a change.
    pub fn projections_updated(&mut self) {
        self.known = Known::Projections;
    }

    /// Brings `penalty` up to date.
    pub fn penalise(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.is_penalised, true) {
            Ok(())
        } else {
            self.penalty.evaluate(self.model, &self.image)
        }
    }

    /// The first subset of this one's size. While subsets are taken one by one, they share its arrays, and the
    /// memory of the others is never touched.
    fn shared(&self, subset: usize) -> usize {
        let subsets = self.model.projector.subsets();
        subsets
            .iter()
            .position(|other| other.lines.len() == subsets[subset].lines.len())
            .unwrap_or(subset)
    }

    /// Where a subset's projection is, once this has made sure that it is there.
    fn project_subset(&mut self, subset: usize) -> Result<usize> {
        if self.known >= Known::Projections {
            return Ok(subset);
        }
        let slot = self.shared(subset);
        self.model
            .projector
            .forward(subset, &self.image, &mut self.projections[slot])
            .map(|()| slot)
    }

    fn find_ratios(&mut self, subset: usize, slot: usize) -> Result<()> {
        let (data, bins) =
            (&self.model.data[subset], self.model.projector.subsets()[subset].values());
        self.model.backend().launch(
            &Ratio(data.terms()),
            bins,
            data.with(&self.projections[slot]),
            [&mut self.ratios[slot]],
        )
    }

    /// Leaves in `back` one subset's part of it, less that of some earlier ratios.
    pub fn expect_subset(&mut self, subset: usize, earlier: Option<&B::Array>) -> Result<()> {
        let projector = self.model.projector;
        let slot = self.project_subset(subset)?;
        self.known = Known::Image;
        self.find_ratios(subset, slot)?;
        if let Some(earlier) = earlier {
            projector.backend().launch(
                &Combine::SUBTRACT,
                projector.subsets()[subset].values(),
                [earlier],
                [&mut self.ratios[slot]],
            )?;
        }
        projector.back(subset, &self.ratios[slot], &mut self.back)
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

    /// The E-step: brings `projections`, `back` and `penalty` up to date.
    pub fn expect(&mut self) -> Result<()> {
        self.project()?;
        self.penalise()?;
        if self.known < Known::Back {
            let model = self.model;
            (0..model.data.len()).try_for_each(|subset| self.find_ratios(subset, subset))?;
            model.projector.back(0, &self.ratios[0], &mut self.back)?;
            for (subset, ratios) in self.ratios.iter().enumerate().skip(1) {
                let part = self.part.take().map_or_else(|| model.image_array(), Ok)?;
                let part = self.part.insert(part);
                model.projector.back(subset, ratios, part)?;
                model.backend().launch(&Combine::ADD, model.pixels(), [part], [&mut self.back])?;
            }
            self.known = Known::Back;
        }
        Ok(())
    }

    /// How many totals [`Self::record_fit`] stores.
    pub fn fit_len(&self) -> usize {
        1 + Misfit::SUMS * self.model.data.len()
    }

    /// Stores, without waiting for them, the totals that [`Fit::from_totals`] takes.
    pub fn record_fit(&mut self, totals: &mut B::Array, first: usize) -> Result<()> {
        self.penalise()?;
        if let Some([.., penalty]) = &self.penalty.0 {
            self.model.backend().reduce(&Sum, 1, [penalty], [], (totals, first))?;
        }
        for (subset, (data, layout)) in
            self.model.data.iter().zip(self.model.projector.subsets()).enumerate()
        {
            let slot = self.project_subset(subset)?;
            let into = (&mut *totals, first + 1 + subset * Misfit::SUMS);
            self.model.backend().reduce(
                &Misfit(data.terms()),
                layout.values(),
                data.with(&self.projections[slot]),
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
    /// The prior's, with its β.
    pub penalty: f64,
    /// The counts that the background accounts for: `Σ Y·b/ŷ`.
    pub from_background: f64,
    /// The counts in bins with `ŷ = 0`, whose pixels are all zero and so will stay zero.
    pub unexplained: f64,
}

impl Fit {
    /// The log-likelihood less the penalty.
    pub fn objective(&self) -> f64 {
        self.log_likelihood - self.penalty
    }

    pub(crate) fn from_totals<B: Backend>(model: &Model<B>, totals: &[B::Real]) -> Self {
        let sum = |index| {
            totals
                .iter()
                .skip(1 + index)
                .step_by(Misfit::SUMS)
                .map(|total| total.wide())
                .sum::<f64>()
                * model.unit
        };
        let [half_deviance, from_background, unexplained, unexplained_terms] =
            std::array::from_fn(sum);
        let saturated = model.saturated - unexplained_terms - unexplained * model.unit.ln();
        Self {
            log_likelihood: saturated - half_deviance,
            deviance: 2.0 * half_deviance,
            penalty: totals[0].wide() * model.unit,
            from_background,
            unexplained,
        }
    }
}

impl std::ops::AddAssign for Fit {
    fn add_assign(&mut self, other: Self) {
        self.log_likelihood += other.log_likelihood;
        self.deviance += other.deviance;
        self.penalty += other.penalty;
        self.from_background += other.from_background;
        self.unexplained += other.unexplained;
    }
}
