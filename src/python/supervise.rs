//! Runs a job without the interpreter's lock, while its caller's thread hears signals and calls back.

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

use ndarray::ArrayD;
use numpy::IntoPyArray;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::jobs::Feedback;

/// What takes remarks, and what takes each iterate.
#[derive(FromPyObject)]
pub(super) struct Listeners(Py<PyAny>, Option<Py<PyAny>>);

enum Message {
    Remark(String),
    /// The job waits until the sender is dropped.
    Iterate(usize, ArrayD<f64>, Sender<()>),
}

struct Relay<'a> {
    messages: Sender<Message>,
    wants_iterates: bool,
    is_stopped: &'a AtomicBool,
}

impl Feedback for Relay<'_> {
    fn remark(&self, text: &str) {
        self.messages.send(Message::Remark(text.into())).ok();
    }

    fn progress(&self, _: usize, _: usize) -> ControlFlow<()> {
        if self.is_stopped.load(Ordering::Relaxed) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }

    fn wants_iterates(&self) -> bool {
        self.wants_iterates
    }

    fn iterate(&self, iteration: usize, image: ArrayD<f64>) {
        let (seen, wait) = mpsc::channel();
        self.messages.send(Message::Iterate(iteration, image, seen)).ok();
        wait.recv().ok();
    }
}

pub(super) fn supervise<R: Send>(
    py: Python,
    Listeners(remark, callback): &Listeners,
    job: impl FnOnce(&dyn Feedback) -> crate::Result<R> + Send,
) -> PyResult<R> {
    let is_stopped = AtomicBool::new(false);
    let hear = |py: Python, message: Option<Message>| -> PyResult<()> {
        match (message, callback) {
            (Some(Message::Remark(text)), _) => drop(remark.call1(py, (text,))?),
            (Some(Message::Iterate(iteration, image, _seen)), Some(callback)) => {
                let stops = callback
                    .call1(py, (iteration, image.into_pyarray(py)))
                    // Only True stops the run, Python's or NumPy's. A callback may well return
                    // something else by chance, such as the length of what it wrote.
                    .map(|answer| answer.extract::<bool>(py).unwrap_or(false));
                is_stopped.fetch_or(*stops.as_ref().unwrap_or(&true), Ordering::Relaxed);
                stops?;
            }
            _ => {}
        }
        py.check_signals()
    };
    py.detach(|| {
        std::thread::scope(|scope| {
            let (messages, inbox) = mpsc::channel();
            let relay =
                Relay { messages, wants_iterates: callback.is_some(), is_stopped: &is_stopped };
            let worker = scope.spawn(move || job(&relay));
            let mut raised = None;
            loop {
                let message = match inbox.recv_timeout(Duration::from_millis(50)) {
                    Err(RecvTimeoutError::Disconnected) => break,
                    received => received.ok(),
                };
                raised = raised.or_else(|| Python::attach(|py| hear(py, message)).err());
                is_stopped.fetch_or(raised.is_some(), Ordering::Relaxed);
            }
            let result = worker.join().map_err(|_| {
                PyRuntimeError::new_err(
                    "recon failed inside, which is a fault of its own: please report it",
                )
            })?;
            raised.map_or_else(|| Ok(result?), Err)
        })
    })
}
