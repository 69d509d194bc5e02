//! What every algorithm is: a step, one driver that loops and stops, and observers.

mod driver;

pub use driver::{Algorithm, Observer, Outcome, Stop, run};
