//! Whether a stated geometry fits a sinogram, and where its axis is.
//!
//! Noise, attenuation, truncation and motion all leave a misfit, and leave it under any geometry. So a
//! misfit alone proves nothing: a geometry is contradicted only when another fits far better.

mod axis;
mod mirror;
mod moments;
mod outline;
mod shape;

use ndarray::{ArrayView1, ArrayView2};

pub use axis::find_centre;
pub use shape::{looks_bins_first, looks_slices_first, open_beam_level, truncation};

use mirror::Mirror;
use moments::Moments;

/// How many times smaller another set of angles must make the misfit.
const FAR_BETTER_ANGLES: f64 = 5.0;
/// The same for another axis, which must also have been found beyond doubt.
const FAR_BETTER_AXIS: f64 = 4.0;
/// A body that moves during a scan imitates an axis that is off by up to about this many bins.
const LEAST_OFFSET_BINS: f64 = 1.25;
/// A misfit of less than this, in bins, does an image no harm.
const LEAST_MISFIT_BINS: f64 = 0.3;

/// What a sinogram says in place of its stated geometry.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Contradiction {
    /// Other angles fit far better.
    Angles {
        /// Which of those that were tried.
        index: usize,
        /// How many times smaller their misfit is, at least.
        gain: f64,
    },
    /// Another axis does.
    Axis {
        /// The bin that it falls on.
        centre_bin: f64,
        /// How many times smaller its misfit is, at least.
        gain: f64,
    },
}

/// Tries other angles on a `[view, bin]` sinogram, and then another axis unless `centre_bin` is `None`.
pub fn contradiction(
    sinogram: ArrayView2<f64>,
    angles_deg: &[f64],
    other_angles: &[Vec<f64>],
    centre_bin: Option<f64>,
) -> Option<Contradiction> {
    let moments = Moments::of(sinogram);
    let by_angles =
        moments.as_ref().and_then(|moments| better_angles(moments, angles_deg, other_angles));
    by_angles.or_else(|| better_axis(sinogram, moments.as_ref(), angles_deg, centre_bin?))
}

/// Each set of angles gets the axis that suits it best, so that a wrong axis is not blamed on them.
fn better_angles(moments: &Moments, stated: &[f64], others: &[Vec<f64>]) -> Option<Contradiction> {
    let misfit = moments.misfit(stated, None).least();
    if misfit.sqrt() < LEAST_MISFIT_BINS {
        return None;
    }
    let gains = others.iter().map(|angles| misfit / moments.misfit(angles, None).most());
    let (index, gain) = gains.enumerate().max_by(|a, b| a.1.total_cmp(&b.1))?;
    (gain > FAR_BETTER_ANGLES).then_some(Contradiction::Angles { index, gain })
}

fn better_axis(
    sinogram: ArrayView2<f64>,
    moments: Option<&Moments>,
    angles_deg: &[f64],
    stated_bin: f64,
) -> Option<Contradiction> {
    let found = axis::estimate(sinogram, moments, angles_deg)?;
    let offset = (found.centre_bin - stated_bin).abs();
    if offset <= LEAST_OFFSET_BINS + 2.0 * found.doubt {
        return None;
    }
    // Attenuation spoils the moments and truncation the outline, so each witness has its say.
    let by_moments = moments.map(|moments| {
        moments.misfit(angles_deg, Some(stated_bin)).least()
            / moments.misfit(angles_deg, Some(found.centre_bin)).most()
    });
    let by_mirror = Mirror::new(sinogram, angles_deg)
        .filter(Mirror::is_trustworthy)
        .map(|mirror| mirror.mismatch_at(stated_bin) / mirror.mismatch_at(found.centre_bin));
    let by_outline = outline::estimate(sinogram, angles_deg)
        .filter(|_| crate::geometry::is_full_circle(angles_deg))
        .map(|outline| {
            let misfit = |bin: f64| (bin - outline.centre_bin).powi(2) + outline.doubt.powi(2);
            misfit(stated_bin) / misfit(found.centre_bin)
        });
    let gain = [by_moments, by_mirror, by_outline].into_iter().flatten().fold(0.0, f64::max);
    (gain > FAR_BETTER_AXIS).then_some(Contradiction::Axis { centre_bin: found.centre_bin, gain })
}

fn mean(values: ArrayView1<f64>) -> f64 {
    values.mean().unwrap_or(0.0)
}

/// The standard deviation over the mean.
fn variation(values: ArrayView1<f64>) -> f64 {
    values.std(0.0) / mean(values).abs()
}

/// The mean levels at the two ends of the detector, from the mean of the views.
fn end_levels(profile: ArrayView1<f64>) -> [f64; 2] {
    let end = (profile.len() / 100).max(1) as isize;
    [mean(profile.slice(ndarray::s![..end])), mean(profile.slice(ndarray::s![-end..]))]
}
