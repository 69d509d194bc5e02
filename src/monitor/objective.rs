//! A scan's log-likelihood and its derivatives, on the host in `f64`.

use std::sync::atomic::{AtomicUsize, Ordering};

use ndarray::{Array3, ArrayView3};

use crate::backend::{Cpu, Real};
use crate::em::dense::Vector;
use crate::error::{Result, ensure, fail};
use crate::tomography::{Model, PenaltyTerms, Potential};

/// A limit on the projections that an analysis may do. It is counted, not timed, so that results
/// repeat.
#[derive(Debug)]
pub struct Work {
    limit: usize,
    done: AtomicUsize,
}

impl Work {
    /// Multiply-adds that a full analysis may use: a minute or two.
    pub const FULL: f64 = 3e11;

    /// As many projections as `operations` pay for, at `cost` each.
    pub fn new(operations: f64, cost: f64) -> Self {
        Self {
            limit: (operations / cost.max(operations / 1e6)) as usize,
            done: AtomicUsize::new(0),
        }
    }

    /// The number of projections allowed.
    pub fn limit(&self) -> usize {
        self.limit
    }

    pub(super) fn left(&self) -> usize {
        self.limit.saturating_sub(self.done.load(Ordering::Relaxed))
    }
}

/// `Σ (Y ln ŷ − ŷ)` with `ŷ = factors · Pθ + background`, less any quadratic penalty. Images are flat vectors.
pub struct Objective<'a> {
    model: &'a Model<'a, Cpu<f64>>,
    pub(super) work: Work,
    pub(super) counts: Vector,
    pub(super) background: Vector,
    /// `s = Pᵀ·factors`.
    pub sensitivity: Vector,
    /// The curvature of the penalty's separable surrogate.
    pub(super) stiffness: Vector,
}

/// The E-step at one image.
pub(super) struct Expectation {
    pub means: Vector,
    /// `Pᵀ(factors · Y/ŷ)`.
    pub back: Vector,
    /// `Y/ŷ²`.
    pub curvatures: Vector,
}

impl<'a> Objective<'a> {
    /// The objective of a model that has a single subset, and no prior but the quadratic one.
    pub fn new(model: &'a Model<'a, Cpu<f64>>, work: Work) -> Result<Self> {
        let [data] = &model.data[..] else { fail!(Usage, "the objective takes no subsets") };
        let is_quadratic = model.prior.is_none_or(|prior| prior.potential == Potential::Quadratic);
        ensure!(is_quadratic, Usage, "the objective takes no prior but the quadratic one");
        let mut penalty = PenaltyTerms::new(model)?;
        penalty.evaluate(model, &model.sensitivity)?;
        let in_own_unit = |values: &Vec<f64>| Vector::from(values.clone()) * model.unit;
        Ok(Self {
            stiffness: Vector::from(penalty.stiffness(model).clone())
                * (f64::from(model.prior.is_some()) / model.unit),
            model,
            work,
            counts: in_own_unit(&data.counts),
            background: data
                .background
                .as_ref()
                .map_or(Vector::zeros(data.counts.len()), in_own_unit),
            sensitivity: model.sensitivity.clone().into(),
        })
    }

    /// A `[slice, row, column]` image as a vector, with the pixels that no ray sees at 0.
    pub fn flatten(&self, image: ArrayView3<f64>) -> Result<Vector> {
        Ok(Vector::from(self.model.upload_image(image)?) * self.model.unit)
    }

    /// The inverse of [`Self::flatten`].
    pub fn unflatten(&self, image: &Vector) -> Array3<f64> {
        self.model.projector.image_layout().restore_image(image.as_slice(), 1.0)
    }

    /// The usual start.
    pub fn flat(&self) -> Result<Vector> {
        Ok(Vector::from(self.model.flat_image()?) * self.model.unit)
    }

    fn apply_factors(&self, data: &mut [f64]) {
        self.work.done.fetch_add(1, Ordering::Relaxed);
        let factors = self.model.data[0].factors.iter().flatten();
        data.iter_mut().zip(factors).for_each(|(value, factor)| *value *= factor);
    }

    /// `factors · P·image`.
    pub(super) fn forward(&self, image: &Vector) -> Result<Vector> {
        let mut data = vec![0.0; self.counts.len()];
        self.model.projector.forward(0, image.data.as_vec(), &mut data)?;
        self.apply_factors(&mut data);
        Ok(data.into())
    }

    /// The transpose of [`Self::forward`].
    pub(super) fn back(&self, mut data: Vector) -> Result<Vector> {
        let mut image = vec![0.0; self.sensitivity.len()];
        self.apply_factors(data.as_mut_slice());
        self.model.projector.back(0, data.data.as_vec(), &mut image)?;
        Ok(image.into())
    }

    pub(super) fn means(&self, image: &Vector) -> Result<Vector> {
        Ok(self.forward(image)? + &self.background)
    }

    pub(super) fn expect(&self, image: &Vector) -> Result<Expectation> {
        let means = self.means(image)?;
        let ratios = self.counts.zip_map(&means, f64::over);
        Ok(Expectation {
            curvatures: ratios.zip_map(&means, f64::over),
            back: self.back(ratios)?,
            means,
        })
    }

    /// What a unit more of each pixel costs. At a maximum `back` equals it on the support.
    pub(super) fn cost(&self, image: &Vector) -> Result<Vector> {
        Ok(self.roughness(image)? + &self.sensitivity)
    }

    /// The penalty's gradient, which is also its Hessian times `image`.
    pub(super) fn roughness(&self, image: &Vector) -> Result<Vector> {
        let Some(prior) = self.model.prior else { return Ok(image * 0.0) };
        // The kernel adds the sensitivity, so the gradient is made far the larger and then scaled back.
        let gain = (1e6 * self.sensitivity.max()).over(prior.beta * image.amax());
        let mut penalty = PenaltyTerms::new(self.model)?;
        penalty.evaluate(self.model, (image * gain).data.as_vec())?;
        Ok((Vector::from(penalty.cost(self.model).clone()) - &self.sensitivity)
            * 1f64.over(gain * self.model.unit))
    }

    pub(super) fn has_penalty(&self) -> bool {
        self.model.prior.is_some()
    }

    /// The factor by which the update shrinks each pixel that is nearly zero.
    pub(super) fn zero_shrinkage(&self, image: &Vector, at: &Expectation) -> Result<Vector> {
        Ok(at.back.zip_map(&self.cost(image)?, f64::over))
    }

    /// The Hessian's rank is at most this. A penalty fills it.
    pub(super) fn rank_bound(&self) -> usize {
        if self.has_penalty() {
            usize::MAX
        } else {
            self.counts.iter().filter(|&&counts| counts > 0.0).count()
        }
    }

    pub(super) fn has_background(&self) -> bool {
        self.model.data[0].background.is_some()
    }

    /// The ML-EM update, which ignores the penalty.
    pub fn update(&self, image: &Vector) -> Result<Vector> {
        Ok(self
            .expect(image)?
            .back
            .zip_zip_map(image, &self.sensitivity, |back, pixel, seen| pixel * back.over(seen)))
    }

    /// Minus the Hessian, times a direction.
    pub(super) fn hessian_times(&self, at: &Expectation, direction: &Vector) -> Result<Vector> {
        Ok(self.back(self.forward(direction)?.component_mul(&at.curvatures))?
            + self.roughness(direction)?)
    }

    /// The weights D of the log norm about an image: the curvature of EM's surrogate in `ln θ`.
    pub fn weights(&self, image: &Vector) -> Result<Vector> {
        Ok((self.cost(image)? + self.stiffness.component_mul(image)).component_mul(image))
    }

    /// The log-likelihood, less the penalty.
    pub fn value(&self, image: &Vector) -> Result<f64> {
        let term =
            |counts: f64, mean: f64| if counts > 0.0 { counts * mean.ln() - mean } else { -mean };
        Ok(self.counts.zip_map(&self.means(image)?, term).sum()
            - 0.5 * self.roughness(image)?.dot(image))
    }

    /// `L(image + change) − L(image)`, without cancellation. It is not finite if counts are left
    /// with no mean.
    pub(super) fn gain(&self, image: &Vector, means: &Vector, change: &Vector) -> Result<f64> {
        let term = |counts: f64, mean: f64, change: f64| match counts > 0.0 {
            true => counts * (change / mean).ln_1p() - change,
            false => -change,
        };
        Ok(self.counts.zip_zip_map(means, &self.forward(change)?, term).sum()
            - self.roughness(change)?.dot(&(image + change * 0.5)))
    }

    /// How far an image is from a maximum: the largest relative gradient that could still raise it.
    pub(super) fn residual(&self, image: &Vector, at: &Expectation) -> Result<f64> {
        let slopes = (&at.back - self.cost(image)?).zip_map(&self.sensitivity, f64::over);
        Ok(slopes
            .zip_map(image, |slope, pixel| if pixel > 0.0 { slope } else { slope.max(0.0) })
            .amax())
    }
}
