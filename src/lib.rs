//! Emission tomography reconstruction by ML-EM, as WGSL shaders on any GPU or as vectorised code on
//! the CPU.
//!
//! [`jobs`] does what the `recon` command does, from files to files. Beneath it, the same run is:
//!
//! ```
//! use recon::backend::Cpu;
//! use recon::geometry::{ParallelBeam, even_angles_deg};
//! use recon::projector::System;
//! use recon::tomography::{Measurement, Model, Reconstruction};
//!
//! let beam = ParallelBeam::new(even_angles_deg(48, 180.0, 0.0, false), 33);
//! let projector = System::Parallel(beam).projector(&Cpu::<f32>::new(), 1)?;
//!
//! let mut source = ndarray::Array3::zeros([1, 33, 33]);
//! source[[0, 10, 20]] = 100.0;
//! let counts = projector.project(source.view())?;
//!
//! let model = Model::new(&*projector, Measurement::of(counts.view()))?;
//! let mut reconstruction = Reconstruction::new(&model, None)?;
//! recon::em::run(&mut reconstruction, 200, &mut [])?;
//! assert!(reconstruction.image()?[[0, 10, 20]] > 95.0);
//! # Ok::<(), recon::Error>(())
//! ```

#![warn(missing_docs)]

pub mod backend;
pub mod cli;
pub mod corrections;
pub mod em;
mod error;
pub mod geometry;
pub mod io;
pub mod jobs;
mod memory;
pub mod monitor;
pub mod phantom;
pub mod projector;
#[cfg(feature = "python")]
mod python;
mod report;
pub mod statistics;
pub mod tomography;

pub use error::{Error, Result};
