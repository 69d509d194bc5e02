//! Known images to simulate scans of, and the noise of counting.

use std::path::Path;

use ndarray::parallel::prelude::*;
use ndarray::{Array2, Array3, ArrayView3, Axis};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use rand_distr::{Distribution, Poisson};

/// The pictures in `phantoms/`, by name, as PNG. `phantoms/draw.rs` makes them.
pub(crate) const EMBEDDED: [(&str, &[u8]); 3] = [
    ("shepp.png", include_bytes!("../phantoms/shepp.png")),
    ("rods.png", include_bytes!("../phantoms/rods.png")),
    ("torso.png", include_bytes!("../phantoms/torso.png")),
];

/// Replaces each mean by a Poisson draw. The result depends on the seed, not on the threads.
pub fn draw_counts(means: &mut Array3<f64>, seed: u64) {
    means.outer_iter_mut().into_par_iter().enumerate().for_each(|(view, mut means)| {
        let mut generator = ChaCha8Rng::seed_from_u64(seed);
        generator.set_stream(view as u64);
        // `Poisson` refuses a mean of 0, whose only draw is 0.
        means.iter_mut().for_each(|mean| {
            *mean = Poisson::new(*mean).map_or(0.0, |law| law.sample(&mut generator))
        });
    });
}

/// Gives each slice of `[slice, row, column]` a new shape, by averaging over each new pixel's area.
pub(crate) fn resample(volume: ArrayView3<f64>, [rows, columns]: [usize; 2]) -> Array3<f64> {
    let (slices, old_rows, old_columns) = volume.dim();
    let (down, across) = (overlaps(rows, old_rows), overlaps(columns, old_columns));
    let mut resampled = Array3::zeros((slices, rows, columns));
    for (mut new, old) in resampled.axis_iter_mut(Axis(0)).zip(volume.axis_iter(Axis(0))) {
        new.assign(&down.dot(&old).dot(&across.t()));
    }
    resampled
}

/// `[new, old]`: the share of each new cell that each old cell covers.
fn overlaps(new: usize, old: usize) -> Array2<f64> {
    Array2::from_shape_fn((new, old), |(i, j)| {
        ((i + 1) * old).min((j + 1) * new).saturating_sub((i * old).max(j * new)) as f64
            / old as f64
    })
}

/// `‖image − truth‖ / ‖truth‖`.
pub(crate) fn relative_error(image: ArrayView3<f64>, truth: ArrayView3<f64>) -> f64 {
    ((&image - &truth).pow2().sum() / truth.pow2().sum()).sqrt()
}

/// Headers of scanners to simulate.
pub(crate) const TEMPLATES: [(&str, &str); 1] =
    [("ecat953.hs", include_str!("../phantoms/ecat953.hs"))];

/// What is built in under this name, unless a file has it.
pub(crate) fn built_in<T: Copy>(path: &Path, items: &[(&str, T)]) -> Option<T> {
    let named = items.iter().find(|(name, _)| path == Path::new(name));
    named.filter(|_| path.symlink_metadata().is_err()).map(|&(_, item)| item)
}
