//! What a parallel-beam sinogram says about its own geometry.
//!
//! Every view of one object has the same total, and its centre of mass follows a sinusoid about the
//! axis. Noise, attenuation and truncation all bend those laws, so each test here asks for more
//! evidence than they can fake, and otherwise finds nothing.

mod axis;
mod shape;

pub use axis::{contradicted_centre, find_centre};
pub use shape::{looks_bins_first, looks_slices_first, open_beam_level};

use ndarray::ArrayView1;

fn mean(values: ArrayView1<f64>) -> f64 {
    values.mean().unwrap_or(0.0)
}

/// The standard deviation over the mean.
fn variation(values: ArrayView1<f64>) -> f64 {
    values.std(0.0) / mean(values).abs()
}
