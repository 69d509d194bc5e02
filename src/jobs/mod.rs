//! What the commands do: each takes one struct of options, loads, runs, saves, and returns facts.

mod beam;
pub mod bench;
pub(crate) mod describe;
pub mod ecm;
mod engine;
mod evidence;
pub mod info;
mod method;
mod operator;
mod phantom;
pub mod reconstruct;
mod record;
mod reuse;
mod scan;
pub mod simulate;
mod sinogram;
mod slabs;
mod solve;
mod study;
pub mod verify;
mod watch;

use std::ops::ControlFlow;

pub use beam::{AxisOrder, BeamOptions, Centre, Size};
#[cfg(feature = "python")]
pub(crate) use engine::with_threads;
pub use engine::{BackendChoice, Compute, ComputeOptions, Devices};
pub use method::{AlgorithmChoice, MethodOptions, PriorChoice, PriorOptions};
pub use operator::Operator;
pub use record::RecordOptions;
pub use reuse::Reuse;
pub use scan::ScanOptions;
pub use study::{StudyFacts, StudyOptions};
pub use watch::{Convergence, WatchOptions};

/// What a program that calls a reconstruction wants of it, beyond the command's options.
#[derive(Clone, Debug, Default)]
pub struct Caller {
    /// Write no file unless one is named.
    pub takes_result: bool,
    /// Monitor the run.
    pub wants_history: bool,
    /// What to share with other runs.
    pub reuse: Option<Reuse>,
}

/// How a job speaks to whoever waits for it.
pub trait Feedback: Sync {
    /// Something that the user should know, which is not a failure.
    fn remark(&self, _text: &str) {}

    /// Called before the first iteration and between batches. `Break` ends the run there, and its
    /// result is saved.
    fn progress(&self, _done: usize, _limit: usize) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }

    /// Whether to call [`Self::iterate`].
    fn wants_iterates(&self) -> bool {
        false
    }

    /// Takes the image after each iteration of a reconstruction, shaped as in its file.
    fn iterate(&self, _iteration: usize, _image: ndarray::ArrayD<f64>) {}
}

/// Says nothing, and never interrupts.
pub struct Silent;

impl Feedback for Silent {}

/// Passes a run's progress to a [`Feedback`].
struct Progress<'a> {
    feedback: &'a dyn Feedback,
    limit: usize,
}

impl<A: ?Sized> crate::em::Observer<A> for Progress<'_> {
    fn observe(&mut self, _: &mut A, iteration: usize) -> crate::Result<()> {
        if iteration == 0 {
            let _ = self.feedback.progress(0, self.limit);
        }
        Ok(())
    }

    fn review(&mut self, _: &mut A, iteration: usize) -> crate::Result<Option<crate::em::Stop>> {
        let interrupted = self.feedback.progress(iteration, self.limit).is_break();
        Ok((interrupted && iteration < self.limit).then_some(crate::em::Stop::Interrupted))
    }
}

/// Fails, naming both, if any of `options` was given although `other` rules it out.
fn refuse(options: &[(&str, bool)], other: &str) -> crate::Result<()> {
    match options.iter().find(|(_, given)| *given) {
        Some((name, _)) => crate::error::fail!(Usage, "{name} does not go with {other}"),
        None => Ok(()),
    }
}

/// A path in JSON. A name that is not Unicode is still worth reporting.
fn lossy_paths<S: serde::Serializer>(
    paths: &[std::path::PathBuf],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(paths.iter().map(|path| path.to_string_lossy()))
}
