//! SPECT's scatter, from the energy windows beside the photopeak.
//!
//! A narrow window has few counts, which a large weight multiplies. The likelihood takes the estimate
//! for exact, so its noise raises the image: by about `variance / mean²` in each bin. Scatter is smooth,
//! so the estimate is smoothed, by just enough to remove that bias.

use ndarray::{Array3, ArrayView3, Axis, Zip};

use super::bins::Noise;
use super::{angular_order, coverage_deg};
use crate::geometry::{FWHM_PER_SIGMA, Spacing, SpectCamera, gaussian_taps};
use crate::tomography;

/// The bias that is left, as a share of the photopeak's counts.
const MOST_BIAS: f64 = 0.004;
/// Scatter has detail on about this scale, so smoothing further would add more bias than it removes.
const WIDEST_FWHM_MM: f64 = 50.0;
/// The side of the blocks of bins in which a mean is estimated.
const BLOCK: usize = 4;

/// A window's `[view, row, bin]`, and what they are multiplied by.
#[derive(Clone, Copy)]
pub struct SideWindow<'a> {
    /// Its counts.
    pub counts: ArrayView3<'a, f64>,
    /// `K · the peak's width / its own`.
    pub weight: f64,
}

/// The weighted sum of one or more windows, unsmoothed.
pub fn from_windows(sides: &[SideWindow]) -> Array3<f64> {
    let mut scatter = Array3::zeros(sides[0].counts.dim());
    sides.iter().for_each(|side| scatter.scaled_add(side.weight, &side.counts));
    scatter.mapv_into(|value: f64| value.max(0.0))
}

/// The distances between neighbouring views, rows and bins. Views are as far apart as a point halfway
/// out moves between them.
fn spacing(camera: &SpectCamera, angles_deg: &[f64]) -> Spacing {
    let step = coverage_deg(angles_deg).to_radians() / angles_deg.len() as f64;
    let slice = Some(0.25 * camera.bins as f64 * camera.bin_mm * step).filter(|&arc| arc > 0.0);
    Spacing { slice, row: camera.row_mm, column: camera.bin_mm }
}

/// The narrowest Gaussian, over views, rows and bins, that leaves the image unbiased. It may be 0.
pub fn unbiased_fwhm_mm(camera: &SpectCamera, peak: ArrayView3<f64>, sides: &[SideWindow]) -> f64 {
    let angles_deg = camera.angles_deg();
    let order = angular_order(&angles_deg);
    let count_size = |side: &SideWindow| {
        let noise = Noise::of(side.counts, &order);
        let are_counts = noise.least_step == 1.0;
        if are_counts { 1.0 } else { noise.count_size }
    };
    let count_sizes = Vec::from_iter(sides.iter().map(count_size));

    // For each block, its scatter and the counts that its noise would add to the image.
    let (views, rows, bins) = peak.dim();
    let mut blocks = Vec::new();
    for (view, row, bin) in ndarray::indices((views, rows.div_ceil(BLOCK), bins.div_ceil(BLOCK))) {
        let lines = |block: usize, len: usize| block * BLOCK..len.min((block + 1) * BLOCK);
        let place = ndarray::s![view, lines(row, rows), lines(bin, bins)];
        let (mut scatter, mut variance) = (0.0, 0.0);
        for (side, count_size) in sides.iter().zip(&count_sizes) {
            let counts = side.counts.slice(place).sum().max(0.0);
            scatter += side.weight * counts;
            variance += side.weight.powi(2) * count_size * counts;
        }
        let block = peak.slice(place);
        if scatter > 0.0 {
            blocks.push((scatter, block.len() as f64 * variance / block.sum().max(scatter)));
        }
    }

    let Spacing { slice, row, column } = spacing(camera, &angles_deg);
    let allowed = MOST_BIAS * peak.sum();
    let is_enough = |&fwhm_mm: &f64| {
        let kept = |step: f64| {
            let sigma = (fwhm_mm / FWHM_PER_SIGMA / step).min(1000.0);
            gaussian_taps(sigma).iter().map(|tap| tap * tap).sum::<f64>()
        };
        let noise = slice.map_or(1.0, kept) * kept(row) * kept(column);
        blocks.iter().map(|(scatter, bias)| (noise * bias).min(*scatter)).sum::<f64>() <= allowed
    };
    (0..WIDEST_FWHM_MM as u32).step_by(2).map(f64::from).find(is_enough).unwrap_or(WIDEST_FWHM_MM)
}

/// Smooths an estimate within each frame, and if `across_views` from view to view too. `exposure` is 0
/// in bins that are no measurements, and elsewhere in proportion to each view's duration.
pub fn smooth(
    scatter: Array3<f64>,
    exposure: Option<&Array3<f64>>,
    camera: &SpectCamera,
    fwhm_mm: f64,
    across_views: bool,
) -> Array3<f64> {
    let angles_deg = camera.angles_deg();
    let order = angular_order(&angles_deg);
    let mut spacing = spacing(camera, &angles_deg);
    spacing.slice = spacing.slice.filter(|_| across_views);
    let smoothed = |array: &Array3<f64>| {
        let mut by_angle = array.select(Axis(0), &order);
        tomography::smooth(&mut by_angle, fwhm_mm, spacing);
        let mut restored = Array3::zeros(array.dim());
        for (frame, &view) in by_angle.outer_iter().zip(&order) {
            restored.index_axis_mut(Axis(0), view).assign(&frame);
        }
        restored
    };
    let Some(exposure) = exposure else { return smoothed(&scatter) };
    let measured = Zip::from(&scatter)
        .and(exposure)
        .map_collect(|&counts, &own| if own > 0.0 { counts } else { 0.0 });
    Zip::from(&smoothed(&measured))
        .and(&smoothed(exposure))
        .and(exposure)
        .map_collect(|counts, around, &own| if own > 0.0 { counts / around * own } else { 0.0 })
}
