//! The reconstruction algorithms, each written once for every projector and backend.

mod bins;
pub mod consistency;
mod estimate;
mod kernels;
mod model;
mod reconstruction;

pub use estimate::Fit;
pub use model::{Measurement, Model};
pub use reconstruction::Reconstruction;
