//! `recon_tomo._native`. A call's options arrive as the command's own arguments, so the two cannot
//! differ, and its arrays are put in place of the files that those name.

mod convert;
mod supervise;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, FromArgMatches};
use numpy::IntoPyArray;
use pyo3::exceptions::{PyMemoryError, PyOSError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::io::{Input, Precision};
use crate::jobs::{self, Caller, Reuse, ecm, info, reconstruct, simulate, verify, with_threads};
use crate::{Error, cli};
use convert::{Values, history_columns, to_array, to_json, to_numpy};
use supervise::{Listeners, supervise};

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Usage(message) | Error::Input(message) => PyValueError::new_err(message),
            Error::File(message) | Error::Device(message) => PyOSError::new_err(message),
            Error::Memory(message) | Error::DeviceMemory(message) => {
                PyMemoryError::new_err(message)
            }
        }
    }
}

fn parse<O: Args + FromArgMatches>(arguments: Vec<OsString>) -> PyResult<O> {
    let command =
        O::augment_args(clap::Command::new("recon")).no_binary_name(true).disable_help_flag(true);
    command
        .try_get_matches_from(arguments)
        .and_then(|matches| O::from_arg_matches(&matches))
        .map_err(|error| {
            let text = error.to_string();
            let cause = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
            Error::input(cause).into()
        })
}

fn reconstruction_options(
    arguments: Vec<OsString>,
    values: &Values,
    caller: Caller,
) -> PyResult<reconstruct::Options> {
    let mut options: reconstruct::Options = parse(arguments)?;
    let reconstruct::Options { scan, start, geometry, model, study, simulation, watch, .. } =
        &mut options;
    let inputs: [&mut Option<Input>; 12] = [
        scan,
        start,
        &mut geometry.angles,
        &mut model.matrix,
        &mut model.factors,
        &mut model.background,
        &mut study.mu,
        &mut study.ct,
        &mut study.normalisation,
        &mut study.additive,
        &mut simulation.phantom,
        &mut watch.reference,
    ];
    values.attach(inputs)?;
    Ok(reconstruct::Options { caller, ..options })
}

/// A backend and projectors that several calls share.
#[pyclass(frozen, from_py_object, name = "Reuse", module = "recon_tomo._native")]
#[derive(Clone, Default)]
struct SharedReuse(Reuse);

#[pymethods]
impl SharedReuse {
    #[new]
    fn new() -> Self {
        Self::default()
    }
}

/// Writes and draws the images of one reconstruction.
#[pyclass(frozen, module = "recon_tomo._native")]
struct Writer(reconstruct::Writer);

#[pymethods]
impl Writer {
    /// From the bytes that `__getnewargs__` gives, which is how it is pickled.
    #[new]
    fn new(state: &[u8]) -> PyResult<Self> {
        Ok(Self(ciborium::from_reader(state).map_err(Error::input)?))
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyBytes>,)> {
        let mut state = Vec::new();
        ciborium::into_writer(&self.0, &mut state).map_err(Error::input)?;
        Ok((PyBytes::new(py, &state),))
    }

    fn save(&self, path: PathBuf, image: &Bound<PyAny>, iterations: usize) -> PyResult<()> {
        let (py, image) = (image.py(), self.0.as_volume(to_array(image)?)?);
        // The global pool would not survive a fork.
        Ok(py.detach(|| with_threads(None, || self.0.save(&path, image.view(), iterations)))?)
    }

    fn picture<'py>(&self, image: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyBytes>> {
        let (py, image) = (image.py(), self.0.as_volume(to_array(image)?)?);
        Ok(PyBytes::new(py, &py.detach(|| with_threads(None, || self.0.picture(image.view())))?))
    }
}

#[pyclass(frozen, module = "recon_tomo._native")]
struct Operator(jobs::Operator);

#[pymethods]
impl Operator {
    #[new]
    fn new(
        py: Python,
        arguments: Vec<OsString>,
        values: Values,
        listeners: Listeners,
        reuse: SharedReuse,
    ) -> PyResult<Self> {
        let options = reconstruction_options(
            arguments,
            &values,
            Caller { reuse: Some(reuse.0), ..Caller::default() },
        )?;
        supervise(py, &listeners, |feedback| jobs::Operator::new(&options, feedback)).map(Self)
    }

    fn facts(&self) -> PyResult<String> {
        let jobs::Operator { image_shape, data_shape, compute, .. } = &self.0;
        to_json(
            &serde_json::json!({ "image_shape": image_shape, "data_shape": data_shape, "precision": compute.precision }),
        )
    }

    fn apply<'py>(&self, array: &Bound<'py, PyAny>, forward: bool) -> PyResult<Bound<'py, PyAny>> {
        let (py, array) = (array.py(), to_array(array)?);
        let result =
            py.detach(|| if forward { self.0.forward(array) } else { self.0.back(array) })?;
        Ok(to_numpy(py, result, self.0.compute.precision))
    }

    /// The shape, and the arrays of a CSR matrix.
    fn matrix<'py>(&self, py: Python<'py>) -> PyResult<impl IntoPyObject<'py> + use<'py>> {
        let matrix = py.detach(|| with_threads(None, || self.0.system.to_matrix()))?;
        let (shape, (starts, columns, weights)) = (matrix.shape(), matrix.into_raw_storage());
        Ok((shape, (weights.into_pyarray(py), columns.into_pyarray(py), starts.into_pyarray(py))))
    }
}

#[pyfunction(name = "reconstruct")]
fn run_reconstruct<'py>(
    py: Python<'py>,
    arguments: Vec<OsString>,
    values: Values,
    listeners: Listeners,
    history: bool,
    reuse: Option<SharedReuse>,
) -> PyResult<impl IntoPyObject<'py> + use<'py>> {
    let caller =
        Caller { takes_result: true, wants_history: history, reuse: reuse.map(|reuse| reuse.0) };
    let options = reconstruction_options(arguments, &values, caller)?;
    let result = supervise(py, &listeners, |feedback| reconstruct::run(&options, feedback))?;
    Ok((
        to_json(&result.facts)?,
        to_numpy(py, result.image(), result.facts.compute.precision),
        history_columns(py, &result.history),
        Writer(result.writer),
    ))
}

#[pyfunction(name = "simulate")]
fn run_simulate<'py>(
    py: Python<'py>,
    arguments: Vec<OsString>,
    values: Values,
    listeners: Listeners,
) -> PyResult<(String, Bound<'py, PyAny>)> {
    let mut options = simulate::Options { caller_takes_result: true, ..parse(arguments)? };
    let simulate::Options { simulation, geometry, study, .. } = &mut options;
    values.attach([
        &mut simulation.phantom,
        &mut geometry.angles,
        &mut study.mu,
        &mut study.ct,
        &mut study.normalisation,
        &mut study.additive,
    ])?;
    let facts = supervise(py, &listeners, |feedback| simulate::run(&options, feedback))?;
    Ok((
        to_json(&facts)?,
        to_numpy(py, facts.sinogram, options.precision.unwrap_or(Precision::F32)),
    ))
}

#[pyfunction(name = "verify")]
fn run_verify(
    py: Python,
    arguments: Vec<OsString>,
    values: Values,
    listeners: Listeners,
) -> PyResult<String> {
    let mut options: verify::Options = parse(arguments)?;
    values.attach([&mut options.scan, &mut options.matrix, &mut options.phantom])?;
    to_json(&supervise(py, &listeners, |feedback| verify::run(&options, feedback))?)
}

#[pyfunction(name = "ecm")]
fn run_ecm<'py>(
    py: Python<'py>,
    arguments: Vec<OsString>,
    values: Values,
    listeners: Listeners,
) -> PyResult<impl IntoPyObject<'py> + use<'py>> {
    let mut options: ecm::Options = parse(arguments)?;
    values.attach([&mut options.data])?;
    let facts = supervise(py, &listeners, |feedback| ecm::run(&options, feedback))?;
    Ok((
        to_json(&facts)?,
        if let ecm::Facts::Estimates(fit) = &facts {
            history_columns(py, &fit.history)
        } else {
            Vec::new()
        },
    ))
}

#[pyfunction(name = "info")]
fn run_info(py: Python, arguments: Vec<OsString>, listeners: Listeners) -> PyResult<String> {
    let options = parse(arguments)?;
    to_json(&supervise(py, &listeners, |_| info::run(&options))?)
}

#[pyfunction]
fn devices(py: Python) -> PyResult<String> {
    to_json(&py.detach(jobs::Devices::find))
}

#[pyfunction]
fn main(py: Python, arguments: Vec<OsString>) -> u8 {
    py.detach(|| cli::main(arguments))
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{
        Operator, SharedReuse, Writer, devices, main, run_ecm, run_info, run_reconstruct,
        run_simulate, run_verify,
    };
}
