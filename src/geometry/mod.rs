//! Plain descriptions of scanners and image grids, with units in their names.

mod parallel;

pub use parallel::{Footprint, Grid, MAX_SIDE, MAX_VIEWS, ParallelBeam, even_angles_deg};
