//! Sexton and Swensen's statistical models. Each does its work per observation on a backend.

mod bivariate;
mod censored;
mod gamma;
mod hmm;
pub mod paper;
mod regression;
mod standard;

pub use bivariate::Bivariate;
pub use censored::Censored;
pub use gamma::Gamma;
pub use hmm::Hmm;
pub use regression::{Design, Regression};
pub use standard::{Standardised, Units, best_start};

use crate::backend::{Backend, Real};

const LN_TAU: f64 = 1.837_877_066_409_345_6;

fn upload<B: Backend>(
    backend: &B,
    values: impl IntoIterator<Item = f64>,
) -> crate::Result<B::Array> {
    backend.upload(values.into_iter().map(B::Real::of).collect())
}

fn read<B: Backend>(backend: &B, array: &B::Array) -> crate::Result<Vec<f64>> {
    Ok(backend.read(array)?.into_iter().map(Real::wide).collect())
}
