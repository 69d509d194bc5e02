//! Which bins are measurements.
//!
//! Whatever the body is, its projections obey a few laws: what one view sees, the next sees nearby;
//! nothing stays in one column but what is on the axis; and no edge is sharper than the blur. A bin
//! that breaks one by far more than noise can is a fault of the detector or the file. A point source
//! obeys them all, and sparse counts prove nothing, so both are kept.

mod columns;
mod frames;
mod noise;
mod padding;
mod wild;

use std::ops::Range;

use ndarray::{Array2, Array3, ArrayView3, Axis, Zip};
use rayon::prelude::*;

pub(super) use noise::Noise;

/// So many counts cannot be missing, or appear, by chance.
const MANY_COUNTS: f64 = 30.0;
/// A bin with less than this share of what it should have is empty, but for strays.
const STRAY_SHARE: f64 = 0.02;

/// Why a bin is no measurement.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// It lies outside the detector, in a frame that is larger.
    Padding = 1,
    /// Its view has no counts, between views that have many.
    EmptyFrame,
    /// Its element of the detector reads nothing, beside elements that read much.
    DeadElement,
    /// Its element reads high in every view.
    HotElement,
    /// Its value is far from anything that the bins around it allow.
    WildValue,
}

impl Fault {
    /// Every kind.
    pub const ALL: [Self; 5] =
        [Self::Padding, Self::EmptyFrame, Self::DeadElement, Self::HotElement, Self::WildValue];
}

/// What is known of the detector that took a scan.
#[derive(Clone, Copy, Debug, Default)]
pub struct Detector<'a> {
    /// The angle of each view. With none, as for a user's matrix, bins have no neighbours.
    pub angles_deg: &'a [f64],
    /// The bin that the axis falls on, if that is known.
    pub axis_bin: Option<f64>,
    /// Whether each view is a frame of a gamma camera, which may have several heads.
    pub is_camera: bool,
    /// The least σ that the model's blur has, in rows and in bins.
    pub blur_sigma: Option<[f64; 2]>,
}

/// The bins of a scan that are no measurements.
pub struct Faults {
    /// For each bin, 0 or its [`Fault`].
    marks: Array3<u8>,
    counts: [usize; Fault::ALL.len()],
    /// The rows and the bins that are not padding throughout.
    pub active_area: [Range<usize>; 2],
}

impl Faults {
    /// Examines `[view, slice, bin]`. Bins whose factor is 0 are already left out, and tell nothing.
    pub fn find(
        counts: ArrayView3<f64>,
        factors: Option<ArrayView3<f64>>,
        detector: &Detector,
    ) -> Self {
        let (views, slices, bins) = counts.dim();
        let order = super::angular_order(detector.angles_deg);
        let mut scan = Scan {
            counts: counts.view(),
            factors: factors.as_ref().map(|factors| factors.view()),
            detector: *detector,
            noise: Noise::of(counts, &order),
            order,
            faults: Self {
                marks: Array3::zeros(counts.dim()),
                counts: Default::default(),
                active_area: [0..slices, 0..bins],
            },
        };
        // Each test is spared what those before it have found.
        wild::mark_negative(&mut scan);
        if detector.angles_deg.len() == views && views >= 8 && bins >= 8 {
            frames::mark_empty(&mut scan);
            columns::mark_hot_and_dead(&mut scan);
            wild::mark_isolated(&mut scan);
            padding::mark(&mut scan);
        }
        scan.faults
    }

    /// How many bins have this fault.
    pub fn count(&self, fault: Fault) -> usize {
        self.counts[fault as usize - 1]
    }

    /// How many have any.
    pub fn total(&self) -> usize {
        self.counts.iter().sum()
    }

    /// Whether `[view, slice, bin]` is one of them.
    pub fn contains(&self, bin: [usize; 3]) -> bool {
        self.marks[bin] != 0
    }

    /// Sets these bins of an array that is shaped as the scan to 0.
    pub fn zero(&self, array: &mut Array3<f64>) {
        Zip::from(array).and(&self.marks).par_for_each(|value, &mark| {
            if mark != 0 {
                *value = 0.0;
            }
        });
    }
}

/// A scan under examination.
struct Scan<'a> {
    counts: ArrayView3<'a, f64>,
    factors: Option<ArrayView3<'a, f64>>,
    detector: Detector<'a>,
    /// The views, by their angles.
    order: Vec<usize>,
    noise: Noise,
    faults: Faults,
}

impl Scan<'_> {
    fn tally(&self, bin: [usize; 3]) -> Tally {
        let exposure = self.factors.as_ref().map_or(1.0, |factors| factors[bin]);
        if exposure > 0.0 && self.faults.marks[bin] == 0 {
            Tally { counts: self.counts[bin], exposure }
        } else {
            Tally::default()
        }
    }

    /// Each element of the detector, `[slice, bin]`, summed over these views.
    fn summed_frame(&self, views: Range<usize>) -> Array2<Tally> {
        let (_, slices, bins) = self.counts.dim();
        let mut frame = Array2::default((slices, bins));
        frame.axis_iter_mut(Axis(0)).into_par_iter().enumerate().for_each(|(slice, mut row)| {
            for view in views.clone() {
                row.iter_mut()
                    .zip(0..)
                    .for_each(|(sum, bin)| *sum += self.tally([view, slice, bin]));
            }
        });
        frame
    }

    /// Marks those of these bins that are still in use.
    fn mark(&mut self, [views, slices, bins]: [Range<usize>; 3], fault: Fault) {
        for view in views {
            for slice in slices.clone() {
                for bin in bins.clone() {
                    if self.tally([view, slice, bin]).is_measured() {
                        self.faults.marks[[view, slice, bin]] = fault as u8;
                        self.faults.counts[fault as usize - 1] += 1;
                    }
                }
            }
        }
    }

    /// [`MANY_COUNTS`], in the data's unit.
    fn many(&self) -> f64 {
        MANY_COUNTS * self.noise.count_size
    }
}

/// The sums of some bins' counts and of their factors.
#[derive(Clone, Copy, Debug, Default)]
struct Tally {
    counts: f64,
    exposure: f64,
}

impl Tally {
    fn is_measured(self) -> bool {
        self.exposure > 0.0
    }

    /// The least and the most that this leads one to expect in `other`. Trues follow the factors, and
    /// a background may not.
    fn expects(self, other: Self) -> [f64; 2] {
        if !self.is_measured() {
            return [0.0; 2];
        }
        let ratio = other.exposure / self.exposure;
        [ratio.min(1.0), ratio.max(1.0)].map(|scale| scale * self.counts.max(0.0))
    }
}

impl std::ops::AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.counts += other.counts;
        self.exposure += other.exposure;
    }
}

impl std::iter::Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        let mut sum = Self::default();
        tallies.for_each(|tally| sum += tally);
        sum
    }
}
