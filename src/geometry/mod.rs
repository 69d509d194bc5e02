//! Plain descriptions of scanners and image grids, with units in their names.

mod parallel;
mod pet;
mod shadow;
mod spect;
mod volume;

pub use parallel::{Footprint, Grid, MAX_SIDE, MAX_VIEWS, ParallelBeam, even_angles_deg};
pub(crate) use parallel::{check_views, is_full_circle};
pub use pet::{PetScanner, Segment};
pub(crate) use shadow::{Amount, Trapezoid, View};
pub use spect::{Blur, SpectCamera, SpectView};
pub use volume::{PatientAxes, Placement, VoxelGrid};

/// A Gaussian's full width at half maximum, over its standard deviation.
pub const FWHM_PER_SIGMA: f64 = 2.354_820_045_030_949;

/// The distances between the centres of neighbouring voxels, in any one unit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spacing {
    /// It is `None` if the slices are not known to be neighbours.
    pub slice: Option<f64>,
    /// From one row to the next.
    pub row: f64,
    /// From one column to the next.
    pub column: f64,
}

/// A Gaussian sampled out to 4σ, with a sum of 1.
pub(crate) fn gaussian_taps(sigma: f64) -> Vec<f64> {
    let radius = (4.0 * sigma).round() as i32;
    let taps =
        || (-radius..=radius).map(|tap| (-0.5 * (f64::from(tap) / sigma.max(0.01)).powi(2)).exp());
    let sum: f64 = taps().sum();
    taps().map(|tap| tap / sum).collect()
}
