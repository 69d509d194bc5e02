//! Between Python's values and the jobs'.

use std::collections::HashMap;

use ndarray::ArrayD;
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, PyReadonlyArrayDyn};
use pyo3::prelude::*;
use sprs::CsMatI;

use crate::Error;
use crate::io::{InMemory, Input, Precision};
use crate::monitor::History;

/// NumPy's memory is read where it lies, at any strides.
pub(super) fn to_array(array: &Bound<PyAny>) -> PyResult<ArrayD<f64>> {
    let widened = match array.extract::<PyReadonlyArrayDyn<f32>>() {
        Ok(single) => single.as_array().mapv(f64::from),
        Err(_) => array.extract::<PyReadonlyArrayDyn<f64>>()?.as_array().to_owned(),
    };
    // The jobs take arrays in the order that files give them.
    Ok(if widened.is_standard_layout() {
        widened
    } else {
        widened.as_standard_layout().into_owned()
    })
}

pub(super) fn to_numpy(py: Python, array: ArrayD<f64>, precision: Precision) -> Bound<PyAny> {
    match precision {
        Precision::F32 => array.mapv(|value| value as f32).into_pyarray(py).into_any(),
        Precision::F64 => array.into_pyarray(py).into_any(),
    }
}

pub(super) fn to_json(facts: &impl serde::Serialize) -> PyResult<String> {
    Ok(crate::report::json(facts)?)
}

/// What is not known is NaN.
pub(super) fn history_columns<'py>(
    py: Python<'py>,
    history: &History,
) -> Vec<(String, Bound<'py, PyArray1<f64>>)> {
    let rows = history.rows().next_back().map_or(0, |row| row.iteration + 1);
    let column = |name: &str| {
        let mut values = vec![f64::NAN; rows];
        history.points(name).into_iter().for_each(|(row, value)| values[row as usize] = value);
        (name.to_owned(), values.into_pyarray(py))
    };
    history.names().filter(|_| rows > 0).map(column).collect()
}

#[derive(FromPyObject)]
enum Column<'py> {
    Numbers(PyReadonlyArray1<'py, f64>),
    Texts(Vec<String>),
}

#[derive(FromPyObject)]
enum Value<'py> {
    /// The shape, and the arrays of a CSR matrix with sorted columns.
    Matrix(
        (usize, usize),
        PyReadonlyArray1<'py, usize>,
        PyReadonlyArray1<'py, u32>,
        PyReadonlyArray1<'py, f64>,
    ),
    Table(Vec<String>, Vec<Column<'py>>),
}

/// A call's values, by the names that its arguments give them.
#[derive(FromPyObject)]
pub(super) struct Values<'py>(HashMap<String, Bound<'py, PyAny>>);

impl Values<'_> {
    /// Puts each value in place of the input that has its name.
    pub fn attach<const N: usize>(&self, inputs: [&mut Option<Input>; N]) -> PyResult<()> {
        for input in inputs.into_iter().flatten() {
            let Some((name, value)) = input.to_str().and_then(|name| self.0.get_key_value(name))
            else {
                continue;
            };
            let value = match value
                .is_instance_of::<pyo3::types::PyTuple>()
                .then(|| value.extract())
                .transpose()?
            {
                None => InMemory::Array(to_array(value)?),
                Some(Value::Matrix(shape, starts, columns, weights)) => {
                    let matrix = CsMatI::try_new(
                        shape,
                        starts.as_array().to_vec(),
                        columns.as_array().to_vec(),
                        weights.as_array().to_vec(),
                    );
                    InMemory::Matrix(matrix.map_err(|failure| Error::input(failure.3))?)
                }
                Some(Value::Table(names, columns)) => {
                    InMemory::Table(table(&names, &columns).map_err(Error::input)?)
                }
            };
            *input = Input::holding(name, value);
        }
        Ok(())
    }
}

/// The columns are equally long.
fn table(names: &[String], columns: &[Column]) -> Result<String, Box<dyn std::error::Error>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(names)?;
    let cell = |column: &Column, row: usize| match column {
        // With an exponent, no number can be taken for one that groups thousands.
        Column::Numbers(numbers) => numbers.get(row).map(|number| format!("{number:e}")),
        Column::Texts(texts) => texts.get(row).cloned(),
    };
    for cells in (0..).map_while(|row| {
        columns
            .iter()
            .map(|column| cell(column, row))
            .collect::<Option<Vec<_>>>()
            .filter(|cells| !cells.is_empty())
    }) {
        writer.write_record(cells)?;
    }
    Ok(String::from_utf8(writer.into_inner().map_err(|failure| failure.into_error())?)?)
}
