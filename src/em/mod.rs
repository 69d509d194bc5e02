//! What every algorithm is: a step, one driver that loops and stops, and observers.

pub mod dense;
mod driver;
pub mod ecm;

pub(crate) use driver::is_milestone;
pub use driver::{Algorithm, Observer, Outcome, Stop, run};
