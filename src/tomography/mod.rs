//! The reconstruction algorithms, each written once for every projector and backend.

pub mod attenuation;
mod bins;
pub mod consistency;
mod detector;
mod estimate;
mod fbp;
mod kernels;
mod methods;
mod model;
mod prior;
mod reconstruction;
mod smooth;

pub(crate) use detector::active_area;
pub use estimate::Fit;
pub(crate) use estimate::PenaltyTerms;
pub use fbp::{Filter, filtered_back_projection};
pub use methods::Method;
pub use model::{Measurement, Model};
pub(crate) use prior::surrogate_maximum;
pub use prior::{Potential, Prior};
pub use reconstruction::Reconstruction;
pub use smooth::smooth;
