//! Plain descriptions of scanners and image grids, with units in their names.

mod parallel;

pub use parallel::{Footprint, Grid, MAX_SIDE, MAX_VIEWS, ParallelBeam, even_angles_deg};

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
