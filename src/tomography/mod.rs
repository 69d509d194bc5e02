//! The reconstruction algorithms, each written once for every projector and backend.

mod bins;
mod estimate;
mod fbp;
mod fill;
mod kernels;
mod methods;
mod model;
mod prior;
mod reconstruction;
mod smooth;
mod starvation;

pub use estimate::Fit;
pub(crate) use estimate::PenaltyTerms;
pub use fbp::{Filter, filtered_back_projection};
pub(crate) use fill::divide_and_fill;
pub use methods::Method;
pub use model::{Measurement, Model};
pub(crate) use prior::surrogate_maximum;
pub use prior::{Potential, Prior};
pub use reconstruction::Reconstruction;
pub use smooth::smooth;
