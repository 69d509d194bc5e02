//! How far a run is from its limit and how fast it contracts, after Hero and Fessler, *Sufficient
//! Conditions for Norm Convergence of the EM Algorithm*.
//!
//! A [`Tracker`] watches a run on its own backend. The rest works on the host in `f64`: the
//! [`Limit`] with its [`Rate`], and the checks of the theorems.

mod claim;
mod history;
mod kernels;
mod lanczos;
mod limit;
mod log_surrogate;
mod model_surrogate;
mod newton;
mod objective;
mod sample;
pub mod theorem1;
mod tracker;
pub mod verify;

pub use claim::{Claim, Verdict};
pub use history::{Figure, History, Row};
pub use limit::{Limit, Rate};
pub use log_surrogate::LogSurrogate;
pub use model_surrogate::check_model;
pub use objective::{Objective, Work};
pub(crate) use sample::smallest_tolerance;
pub use sample::{Sample, tabulate};
pub use tracker::{Goals, Tracker};
