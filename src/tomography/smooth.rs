//! The Gaussian post-filter.

use ndarray::{Array3, Axis, Zip};

use crate::geometry::{FWHM_PER_SIGMA, Spacing, gaussian_taps};

/// Smooths `[slice, row, column]` along each axis that has a spacing. The image is mirrored at its
/// edges, so its total is kept.
pub fn smooth(image: &mut Array3<f64>, fwhm: f64, spacing: Spacing) {
    for (axis, spacing) in
        [spacing.slice, Some(spacing.row), Some(spacing.column)].into_iter().enumerate()
    {
        let (Some(spacing), len @ 2..) = (spacing, image.len_of(Axis(axis))) else { continue };
        let taps = ndarray::Array1::from(gaussian_taps(
            (fwhm / FWHM_PER_SIGMA / spacing).min(4.0 * len as f64),
        ));
        let radius = taps.len() / 2;
        Zip::from(image.lanes_mut(Axis(axis))).par_for_each(|mut line| {
            let mirrored = |index: usize| {
                let place = (index + 2 * len - radius % (2 * len)) % (2 * len);
                line[place.min(2 * len - 1 - place)]
            };
            let padded = ndarray::Array1::from_shape_fn(len + 2 * radius, mirrored);
            line.iter_mut()
                .zip(padded.windows(taps.len()))
                .for_each(|(value, window)| *value = window.dot(&taps));
        });
    }
}
