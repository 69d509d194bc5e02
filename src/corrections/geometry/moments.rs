//! A small copy of a sinogram, and how far it is from the projections of any image.
//!
//! The copy holds the first few moments of each view. For the projections of any image at all, the
//! moment of order k about the axis is a sum of the harmonics k, k − 2, … of the view's angle
//! (Helgason and Ludwig's conditions). So the best fit of the model is a small least-squares problem,
//! and what that leaves is the misfit. Unlike a coarse sinogram, moments keep a fine detector's precision.

use nalgebra::{DMatrix, DVector};
use ndarray::{ArrayView2, Axis};

use super::end_levels;
use crate::corrections::{angular_order, quantile};

/// The highest order. Higher ones add mostly noise.
const ORDERS: usize = 3;

pub(super) struct Moments {
    /// The views that have enough counts to have moments.
    views: Vec<usize>,
    /// For each of those, the means of u, u² and u³ over its counts, with `u = (bin − origin) / width`.
    powers: Vec<[f64; ORDERS]>,
    /// The mean and the standard deviation of all the counts' bins.
    origin_bin: f64,
    width_bins: f64,
}

/// A mean square that noise does not explain, in bins².
#[derive(Clone, Copy, Default)]
pub(super) struct Misfit {
    value: f64,
    /// How far noise could have moved it.
    doubt: f64,
}

impl Misfit {
    pub fn least(self) -> f64 {
        (self.value - self.doubt).max(0.0)
    }

    pub fn likely(self) -> f64 {
        self.value.max(0.0)
    }

    pub fn most(self) -> f64 {
        // Bins sample a body only so well.
        self.likely() + self.doubt + 1e-4
    }
}

impl Moments {
    pub fn of(sinogram: ArrayView2<f64>) -> Option<Self> {
        let mut profile = sinogram.mean_axis(Axis(0))?;
        // A uniform background would draw every moment toward the detector's own.
        let [left, right] = end_levels(profile.view());
        let baseline = left.min(right);
        profile.mapv_inplace(|value| (value - baseline).max(0.0));
        let mean_of = |power: &dyn Fn(f64) -> f64| {
            profile.iter().zip(0..).map(|(weight, bin)| weight * power(f64::from(bin))).sum::<f64>()
                / profile.sum()
        };
        let origin_bin = mean_of(&|bin| bin);
        let width_bins = mean_of(&|bin| (bin - origin_bin).powi(2)).sqrt().max(1.0);

        let sums = Vec::from_iter(sinogram.outer_iter().map(|view| {
            let mut sums = [0.0; ORDERS + 1];
            for (value, bin) in view.iter().zip(0..) {
                let u = (f64::from(bin) - origin_bin) / width_bins;
                let mut term = value - baseline;
                for sum in &mut sums {
                    *sum += term;
                    term *= u;
                }
            }
            sums
        }));
        // Each view is divided by its total, so that decay and attenuation change it less.
        let least_total = 0.1 * quantile(sums.iter().map(|sums| sums[0]).collect(), 0.75);
        let views = Vec::from_iter((0..sums.len()).filter(|&view| sums[view][0] > least_total));
        let normalised = |&view: &usize| {
            let [total, powers @ ..] = sums[view];
            powers.map(|sum| sum / total)
        };
        let powers = Vec::from_iter(views.iter().map(normalised));
        let is_sound =
            least_total > 0.0 && powers.as_flattened().iter().all(|power| power.is_finite());
        (is_sound && views.len() >= 12).then_some(Self { views, powers, origin_bin, width_bins })
    }

    /// The misfit with these angles and this axis, or else with the axis that suits them best.
    pub fn misfit(&self, angles_deg: &[f64], centre_bin: Option<f64>) -> Misfit {
        let angles_deg = Vec::from_iter(self.views.iter().map(|&view| angles_deg[view]));
        let series = |term: &dyn Fn([f64; ORDERS]) -> f64| {
            DVector::from_iterator(
                self.powers.len(),
                self.powers.iter().map(|&powers| term(powers)),
            )
        };
        let harmonics: [_; ORDERS] =
            std::array::from_fn(|index| Harmonics::new(&angles_deg, index + 1));
        let axis = centre_bin.map_or_else(
            || {
                let constant = harmonics[0].residual(series(&|_| 1.0));
                constant.dot(&series(&|[first, ..]| first)) / (constant.norm_squared() + 1e-9)
            },
            |centre_bin| (centre_bin - self.origin_bin) / self.width_bins,
        );

        // Hermite's polynomials about the axis. They are nearly independent, and equally noisy.
        let polynomials: [&dyn Fn([f64; ORDERS]) -> f64; ORDERS] = [
            &|[u, ..]| u - axis,
            &|[u, u2, _]| (u2 - 2.0 * axis * u) / 2f64.sqrt(),
            &|[u, u2, u3]| {
                (u3 - 3.0 * axis * u2 + 3.0 * (axis * axis - 1.0) * u - axis.powi(3) + 3.0 * axis)
                    / 6f64.sqrt()
            },
        ];
        let by_angle = angular_order(&angles_deg);
        let mut misfit = Misfit::default();
        for (harmonics, polynomial) in harmonics.iter().zip(polynomials) {
            let residual = harmonics.residual(series(polynomial)) * self.width_bins;
            let views = residual.len() as f64;
            // Noise changes from view to view and a misfit does not, in the file's order or the angles'.
            let jitter = |order: &[usize]| {
                let steps =
                    order.array_windows().map(|&[a, b]| (residual[a] - residual[b]).powi(2));
                0.5 * steps.sum::<f64>() / views
            };
            let noise = jitter(&by_angle).min(jitter(&Vec::from_iter(0..residual.len())));
            misfit.value += residual.norm_squared() / views - noise;
            misfit.doubt = misfit.doubt.hypot(2.0 * noise / views.sqrt());
        }
        misfit
    }
}

/// The harmonics `order`, `order − 2`, … of some angles, made orthonormal.
pub(super) struct Harmonics(DMatrix<f64>);

impl Harmonics {
    pub fn new(angles_deg: &[f64], order: usize) -> Self {
        let mut basis: Vec<DVector<f64>> = Vec::new();
        for harmonic in (order % 2..=order).step_by(2) {
            for wave in [f64::cos, f64::sin] {
                let values =
                    angles_deg.iter().map(|angle| wave(harmonic as f64 * angle.to_radians()));
                let mut column = DVector::from_iterator(angles_deg.len(), values);
                for earlier in &basis {
                    column -= earlier * earlier.dot(&column);
                }
                basis.extend(column.try_normalize(1e-6));
            }
        }
        Self(DMatrix::from_columns(&basis))
    }

    /// What is left of a value for each view, once these harmonics are fitted to it.
    pub fn residual(&self, values: DVector<f64>) -> DVector<f64> {
        &values - &self.0 * self.0.tr_mul(&values)
    }
}
