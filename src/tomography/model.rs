//! The Poisson model of one scan, on a backend: `counts ~ Poisson(factors · P·image + background)`.

use ndarray::parallel::prelude::*;
use ndarray::{Array3, ArrayView3, Axis, Zip};

use super::bins::Data;

use super::prior::{Potential, Prior};
use crate::backend::{Backend, Combine, Real};
use crate::error::{Result, ensure};
use crate::projector::Projector;

/// What was measured, and what is known of it. Each array is `[view, slice, bin]`.
#[derive(Clone, Copy)]
pub struct Measurement<'a> {
    /// The counts. Corrected data may be negative.
    pub counts: ArrayView3<'a, f64>,
    /// Attenuation and efficiency. Bins with a factor of 0 are left out.
    pub factors: Option<ArrayView3<'a, f64>>,
    /// Expected randoms and scatter.
    pub background: Option<ArrayView3<'a, f64>>,
}

impl<'a> Measurement<'a> {
    /// Counts, with no factors and no background.
    pub fn of(counts: ArrayView3<'a, f64>) -> Self {
        Self { counts, factors: None, background: None }
    }

    fn factor(&self, bin: [usize; 3]) -> f64 {
        self.factors.as_ref().map_or(1.0, |factors| factors[bin])
    }

    fn additive(&self, bin: [usize; 3]) -> f64 {
        self.background.as_ref().map_or(0.0, |background| background[bin])
    }

    pub(super) fn validate(&self, shape: [usize; 3]) -> Result<()> {
        for (name, array, lowest) in [
            ("counts", Some(self.counts), f64::MIN),
            ("factors", self.factors, 0.0),
            ("background", self.background, 0.0),
        ] {
            let Some(array) = array else { continue };
            ensure!(
                array.shape() == shape,
                Input,
                "the {name} have the shape {:?}, not {shape:?}",
                array.shape()
            );
            let valid =
                array.fold(true, |valid, value| valid & (lowest..=f64::MAX).contains(value));
            ensure!(
                valid,
                Input,
                "the {name} hold a value that is {}",
                if lowest < 0.0 { "not finite" } else { "negative or not finite" }
            );
        }
        Ok(())
    }

    /// For each slice, what must be added so that no measured count is negative.
    fn shifts(&self) -> Vec<f64> {
        let shift = |slice| {
            let counts = self.counts.index_axis(Axis(1), slice);
            match &self.factors {
                Some(factors) => Zip::from(counts).and(factors.index_axis(Axis(1), slice)).fold(
                    0.0,
                    |shift, &count, &factor| {
                        if factor > 0.0 { shift.at_least(-count) } else { shift }
                    },
                ),
                None => counts.fold(0.0, |shift, &count| shift.at_least(-count)),
            }
        };
        (0..self.counts.dim().1).into_par_iter().map(shift).collect()
    }
}

/// A scan and its projector, ready for any algorithm.
pub struct Model<'a, B: Backend> {
    pub(crate) projector: &'a dyn Projector<B>,
    pub(crate) data: Vec<Data<B::Array>>,
    /// `Pᵀ·factors`.
    pub(crate) sensitivity: B::Array,
    /// The same for each subset, if there are several.
    pub(crate) subset_sensitivities: Vec<B::Array>,
    /// In the device's unit.
    pub(crate) prior: Option<Prior>,
    /// On the device, counts and images are in this unit. It is a power of two near the largest
    /// count, so the data's scale changes no rounding and comes nowhere near overflow.
    pub(crate) unit: f64,
    /// `Σ (Y ln Y − Y)`: the log-likelihood of a perfect fit.
    pub(crate) saturated: f64,
    /// The counts that are modelled in each slice, with its shift.
    slice_counts: Vec<f64>,
    shifts: Vec<f64>,
    left_out: f64,
}

impl<'a, B: Backend> Model<'a, B> {
    /// Moves a scan to the projector's backend.
    ///
    /// Where a slice has negative counts, their minimum is subtracted from its counts and its
    /// background alike (the shifted Poisson model): clipping them would bias the image upward.
    pub fn new(projector: &'a dyn Projector<B>, scan: Measurement) -> Result<Self> {
        scan.validate(projector.data_shape())?;
        let (backend, pixels) = (projector.backend(), projector.image_layout().values());
        let mut shifts = scan.shifts();
        if !projector.has_independent_slices() {
            let largest = shifts.iter().copied().fold(0.0, f64::max);
            shifts.fill(largest);
        }
        let largest = scan.counts.fold(0.0, |largest, count| largest.at_least(count.abs()));
        let unit = if largest.is_normal() { 2f64.powi(largest.log2().floor() as i32) } else { 1.0 };
        let has_background = scan.background.is_some() || shifts.iter().any(|&shift| shift > 0.0);

        let mut model = Self {
            projector,
            data: Vec::new(),
            sensitivity: backend.zeros(pixels)?,
            subset_sensitivities: Vec::new(),
            prior: None,
            unit,
            saturated: 0.0,
            slice_counts: vec![0.0; shifts.len()],
            shifts,
            left_out: 0.0,
        };
        let ones = backend.upload(vec![B::Real::of(1.0); pixels])?;

        for (subset, layout) in projector.subsets().iter().enumerate() {
            let shifted = |value: f64, bin: [usize; 3]| {
                if scan.factor(bin) > 0.0 { (value + model.shifts[bin[1]]) / unit } else { 0.0 }
            };
            let mut counts: Vec<B::Real> = layout.arrange(|bin| shifted(scan.counts[bin], bin));
            let background =
                has_background.then(|| layout.arrange(|bin| shifted(scan.additive(bin), bin)));

            let mut ray_lengths = backend.zeros(layout.values())?;
            projector.forward(subset, &ones, &mut ray_lengths)?;
            model.left_out += leave_out_empty_rays(
                &mut counts,
                &backend.read(&ray_lengths)?,
                background.as_deref(),
            ) * unit;
            model.saturated += layout
                .slice_sums(&counts, |count| saturated_term(count * unit))
                .iter()
                .sum::<f64>();
            for (total, part) in
                model.slice_counts.iter_mut().zip(layout.slice_sums(&counts, |count| count))
            {
                *total += part * unit;
            }

            let factors = backend.upload(layout.arrange(|bin| scan.factor(bin)))?;
            let mut seen = backend.zeros(pixels)?;
            projector.back(subset, &factors, &mut seen)?;
            backend.launch(&Combine::ADD, pixels, [&seen], [&mut model.sensitivity])?;
            model.subset_sensitivities.extend((projector.subsets().len() > 1).then_some(seen));
            model.data.push(Data {
                counts: backend.upload(counts)?,
                factors: scan.factors.map(|_| factors),
                background: background.map(|values| backend.upload(values)).transpose()?,
            });
        }
        Ok(model)
    }

    /// Subtracts a penalty from the log-likelihood. A Huber `delta` of 0 stands for a tenth of the
    /// level of a flat image.
    pub fn with_prior(mut self, prior: Option<Prior>) -> Result<Self> {
        let Some(mut prior) = prior else { return Ok(self) };
        let sensitivities = self.backend().read(&self.sensitivity)?;
        let sensitivity: f64 = sensitivities.iter().map(|value| value.wide()).sum();
        let level = self.counts().over(sensitivity).max(self.unit * 1e-20);
        if prior.potential == (Potential::Huber { delta: 0.0 }) {
            prior.potential = Potential::Huber { delta: 0.1 * level };
        }
        let reach = if matches!(prior.potential, Potential::RelativeDifference { .. }) {
            1.0
        } else {
            level
        };
        ensure!(
            prior.beta * reach * sensitivities.len() as f64 <= 1e9 * sensitivity,
            Usage,
            "--beta {:e} is so strong that the counts would have no say",
            prior.beta
        );
        // With a prior, subsets share the whole sensitivity.
        self.subset_sensitivities.clear();
        self.prior = Some(prior.in_unit(self.unit));
        Ok(self)
    }

    /// The prior in force.
    pub fn prior(&self) -> Option<Prior> {
        self.prior.map(|prior| prior.in_unit(1.0 / self.unit))
    }

    pub(crate) fn image_array(&self) -> Result<B::Array> {
        self.backend().zeros(self.pixels())
    }

    /// One for each subset.
    pub(crate) fn data_arrays(&self) -> Result<Vec<B::Array>> {
        self.projector
            .subsets()
            .iter()
            .map(|layout| self.backend().zeros(layout.values()))
            .collect()
    }

    /// What was added to each slice's counts and background.
    pub fn shifts(&self) -> &[f64] {
        &self.shifts
    }

    /// The sum of the counts that are modelled, with their shifts.
    pub fn counts(&self) -> f64 {
        self.slice_counts.iter().sum()
    }

    /// The sum of the counts that no image could explain: on rays that meet no pixel and have no
    /// background.
    pub fn left_out(&self) -> f64 {
        self.left_out
    }

    pub(crate) fn backend(&self) -> &'a B {
        self.projector.backend()
    }

    /// The length of an image on the device.
    pub(crate) fn pixels(&self) -> usize {
        self.projector.image_layout().values()
    }

    /// An image from the device, as `[slice, row, column]` in the data's own unit.
    pub(crate) fn read_image(&self, image: &B::Array) -> Result<Array3<f64>> {
        Ok(self.projector.image_layout().restore_image(&self.backend().read(image)?, self.unit))
    }

    /// Moves a `[slice, row, column]` image to the device, with the pixels that no ray sees at 0.
    pub(crate) fn upload_image(&self, image: ArrayView3<f64>) -> Result<B::Array> {
        let shape = self.projector.image_shape();
        ensure!(
            image.shape() == shape,
            Input,
            "the image has the shape {:?}, not {shape:?}",
            image.shape()
        );
        ensure!(
            image.iter().all(|&value| value >= 0.0 && value.is_finite()),
            Input,
            "the image holds a value that is negative or not finite"
        );
        let mut values = self.projector.image_layout().arrange_image(image, 1.0 / self.unit);
        self.keep_seen(&mut values)?;
        self.backend().upload(values)
    }

    /// The image that is flat and would give the counts, in each slice if those are independent.
    pub(crate) fn flat_image(&self) -> Result<B::Array> {
        let layout = self.projector.image_layout();
        let sensitivities =
            layout.slice_sums(&self.backend().read(&self.sensitivity)?, |value| value);
        let levels: Vec<_> = match self.projector.has_independent_slices() {
            true => self
                .slice_counts
                .iter()
                .map(|counts| counts / self.unit)
                .zip(sensitivities)
                .collect(),
            false => {
                vec![(self.counts() / self.unit, sensitivities.iter().sum()); sensitivities.len()]
            }
        };
        let lowest = B::Real::VANISHING * 1e10;
        let in_range = |&(counts, sensitivity): &(f64, f64)| {
            counts == 0.0 || (lowest..1.0 / lowest).contains(&(counts / sensitivity))
        };
        ensure!(
            levels.iter().all(in_range),
            Input,
            "the weights, factors or slices differ in scale by more than {} can hold: rescale them, or use --precision f64",
            B::Real::NAME
        );
        let mut values = layout.arrange(|[_, slice, _]| levels[slice].0.over(levels[slice].1));
        self.keep_seen(&mut values)?;
        self.backend().upload(values)
    }

    fn keep_seen(&self, image: &mut [B::Real]) -> Result<()> {
        let zero = B::Real::of(0.0);
        for (pixel, sensitivity) in image.iter_mut().zip(self.backend().read(&self.sensitivity)?) {
            *pixel = if sensitivity > zero { *pixel } else { zero };
        }
        Ok(())
    }
}

/// `y ln y − y`, which is 0 at 0.
fn saturated_term(count: f64) -> f64 {
    count * (count.at_least(f64::MIN_POSITIVE).log_positive() - 1.0)
}

/// Zeroes the counts whose mean is 0 for every image, and returns their sum.
fn leave_out_empty_rays<T: Real>(
    counts: &mut [T],
    ray_lengths: &[T],
    background: Option<&[T]>,
) -> f64 {
    let empty = |&(bin, _): &(usize, &mut T)| {
        ray_lengths[bin].is_zero() && background.is_none_or(|background| background[bin].is_zero())
    };
    counts
        .iter_mut()
        .enumerate()
        .filter(empty)
        .fold(0.0, |sum, (_, count)| sum + std::mem::take(count).wide())
}
