//! Signs that an array is not the `[view, slice, bin]` emission sinogram that it was taken for.

use ndarray::{Array1, ArrayView1, ArrayView2, ArrayView3, Axis, s};

use super::{end_levels, mean, variation};
use crate::corrections::quantile;

/// Profiles are averaged down to this many bands, which tames their noise.
const BANDS: usize = 16;

fn bands(profile: ArrayView1<f64>) -> Array1<f64> {
    let edge = |band| band * profile.len() / BANDS;
    (0..BANDS).map(|band| mean(profile.slice(s![edge(band)..edge(band + 1)]))).collect()
}

/// Whether a `[view, bin]` sinogram is really `[bin, view]`: its first and last views are nearly
/// empty, as a detector's ends are, while its bins have steady totals, as views do.
pub fn looks_bins_first(sinogram: ArrayView2<f64>) -> bool {
    if sinogram.nrows().min(sinogram.ncols()) < BANDS {
        return false;
    }
    let (views, bins) = (sinogram.sum_axis(Axis(1)), sinogram.sum_axis(Axis(0)));
    let (view_bands, bin_bands) = (bands(views.view()), bands(bins.view()));
    // A few saturated views would make all the others look empty.
    let peak = view_bands
        .fold(0.0, |peak: f64, &band| peak.max(band))
        .min(2.0 * quantile(views.to_vec(), 0.9));
    let end = (views.len() / 50).max(1) as isize;
    let ends = mean(views.slice(s![..end])).max(mean(views.slice(s![-end..])));
    // With a handful of counts, any pattern can be chance.
    let filled = sinogram.iter().filter(|&&value| value > 0.0).count();
    let (across_views, across_bins) = (variation(view_bands.view()), variation(bin_bands.view()));
    // Attenuation dims some views of a truncated scan too, but it neither empties them nor leaves
    // the detector evenly lit.
    let is_empty_at_ends = ends < 0.03 * peak && across_bins < across_views / 4.0;
    filled >= 200 && (is_empty_at_ends || (ends < 0.4 * peak && across_bins < across_views / 25.0))
}

/// Whether a `[view, slice, bin]` stack is really `[slice, view, bin]`: along its slices the total
/// is steady while the centre of mass swings, and along its views it is the other way about.
pub fn looks_slices_first(stack: ArrayView3<f64>) -> bool {
    let (first, second, bins) = stack.dim();
    if first < 2 || second < BANDS {
        return false;
    }
    let positions = Array1::range(0.0, bins as f64, 1.0);
    let [(first_totals, first_swing), (second_totals, second_swing)] = [1, 0].map(|other| {
        let profiles = stack.sum_axis(Axis(other));
        let totals = profiles.sum_axis(Axis(1));
        let centres = profiles.dot(&positions) / totals.mapv(|total| total.max(f64::MIN_POSITIVE));
        let centre = centres.dot(&totals) / totals.sum();
        let swing = ((centres - centre).pow2().dot(&totals) / totals.sum()).sqrt();
        (variation(totals.view()), swing)
    });
    let unsteady_views = first_totals > 0.1 && second_totals < first_totals / 5.0;
    let frozen_views = second_totals < 0.02 && first_swing < second_swing / 10.0;
    (unsteady_views && second_swing > first_swing.max(0.5) / 2.0 && second_totals < 0.05)
        || (frozen_views && second_swing > 1.0)
}

/// The level of the open beam, if a `[view, bin]` sinogram looks like transmitted intensity: both
/// ends of the detector show one flat level in every view, and an object's shadow lies below it.
pub fn open_beam_level(sinogram: ArrayView2<f64>) -> Option<f64> {
    let (views, bins) = sinogram.dim();
    if views < 2 || bins < 2 * BANDS {
        return None;
    }
    let profile = sinogram.mean_axis(Axis(0))?;
    let end = (bins / 32) as isize;
    let [left, right, inner_left, inner_right] =
        [s![..end], s![-end..], s![end..2 * end], s![-2 * end..-end]]
            .map(|band| mean(profile.slice(band)));
    let level = 0.5 * (left + right);
    let profile_bands = bands(profile.view());
    let depth = level - profile_bands.fold(level, |lowest, &band| lowest.min(band));

    let flat = (left - right).abs() < 0.15 * depth
        && ((left - inner_left).abs()).min((right - inner_right).abs()) < 0.03 * depth;
    let brightest = profile_bands.iter().all(|&band| band < level + 0.1 * depth);
    let ends = sinogram.slice(s![.., ..end]).mean_axis(Axis(1))?
        + sinogram.slice(s![.., -end..]).mean_axis(Axis(1))?;
    let steady = ends.std(0.0) / 2.0 < 0.2 * depth;
    (level > 0.0 && depth > 0.05 * level && flat && brightest && steady).then_some(level)
}

/// The level at the detector's ends as a share of the highest, if a `[view, bin]` sinogram has so much
/// there that its body must go on beyond them. Over a full circle one end is enough to see it all.
pub fn truncation(sinogram: ArrayView2<f64>, is_full_circle: bool) -> Option<f64> {
    let profile = sinogram.mean_axis(Axis(0)).filter(|profile| profile.len() >= BANDS)?;
    let [left, right] = end_levels(profile.view());
    let at_ends = if is_full_circle { left.min(right) } else { left.max(right) };
    let share = at_ends / bands(profile.view()).fold(0.0, |peak: f64, &band| peak.max(band));
    // A disc that just fills the detector has up to about a fifth in the last bin.
    (share > 0.25).then_some(share)
}
