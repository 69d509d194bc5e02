//! What a job reads: a file, or a value that a caller already has in memory.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ndarray::ArrayD;
use sprs::CsMatI;

use super::{Columns, Format, Volume};
use crate::error::{Result, ensure, fail};

/// A value that stands in for a file.
#[derive(Debug)]
pub enum InMemory {
    /// For an array, a picture or an image with no coordinates.
    Array(ArrayD<f64>),
    /// For a system matrix.
    Matrix(CsMatI<f64, u32, usize>),
    /// For a table, as comma-separated values.
    Table(String),
}

/// A path, or the name that messages give a value in memory.
#[derive(Clone, Debug)]
pub struct Input {
    path: PathBuf,
    value: Option<Arc<InMemory>>,
}

impl<P: Into<OsString>> From<P> for Input {
    fn from(path: P) -> Self {
        Self { path: path.into().into(), value: None }
    }
}

impl std::ops::Deref for Input {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.path
    }
}

impl serde::Serialize for Input {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.path.to_string_lossy())
    }
}

impl Input {
    /// A value in memory.
    pub fn holding(name: &str, value: InMemory) -> Self {
        Self { path: name.into(), value: Some(Arc::new(value)) }
    }

    /// The path, or the name.
    pub fn as_path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn is_in_memory(&self) -> bool {
        self.value.is_some()
    }

    pub(crate) fn format(&self) -> Option<Format> {
        self.value.is_none().then(|| Format::of(self)).flatten()
    }

    fn array_or(&self, read: impl FnOnce(&Path) -> Result<ArrayD<f64>>) -> Result<ArrayD<f64>> {
        match self.value.as_deref() {
            None => read(self),
            Some(InMemory::Array(array)) => {
                super::require_finite(array.clone()).map_err(|error| error.in_file(self))
            }
            Some(_) => fail!(Usage, "{} must be an array", self.display()),
        }
    }

    pub(crate) fn array(&self) -> Result<ArrayD<f64>> {
        self.array_or(super::read_array)
    }

    pub(crate) fn picture(&self) -> Result<ArrayD<f64>> {
        self.array_or(super::read_picture)
    }

    pub(crate) fn list(&self) -> Result<Vec<f64>> {
        let array =
            self.array_or(|path| Ok(ndarray::Array1::from(super::read_list(path)?).into_dyn()))?;
        ensure!(
            array.shape().contains(&array.len()),
            Input,
            "{}: it must be a list, but its shape is {:?}",
            self.display(),
            array.shape()
        );
        Ok(array.into_iter().collect())
    }

    pub(crate) fn volume(&self) -> Result<Volume> {
        if self.is_in_memory() {
            Volume::of(self.array()?).map_err(|error| error.in_file(self))
        } else {
            super::read_volume(self)
        }
    }

    /// As [`Self::volume`], but it may hold NaN.
    pub(crate) fn volume_with_nan(&self) -> Result<Volume> {
        match self.value.as_deref() {
            Some(InMemory::Array(array)) if !array.is_empty() => {
                Volume::of(array.clone()).map_err(|error| error.in_file(self))
            }
            Some(_) => self.volume(),
            None => super::volume::read_volume_with_nan(self),
        }
    }

    pub(crate) fn matrix(&self, rows: usize) -> Result<CsMatI<f64, u32, usize>> {
        match self.value.as_deref() {
            None => super::read_matrix(self, rows),
            Some(InMemory::Matrix(matrix)) if matrix.rows() == rows => Ok(matrix.clone()),
            Some(_) => fail!(
                Input,
                "{} must be a sparse matrix with a row for each of the {rows} counts",
                self.display()
            ),
        }
    }

    pub(crate) fn columns(&self, wanted: &[&str]) -> Result<Columns> {
        match self.value.as_deref() {
            None => Columns::read(self, wanted),
            Some(InMemory::Table(text)) => {
                Columns::of_text(text.clone(), wanted).map_err(|error| error.in_file(self))
            }
            Some(_) => fail!(Usage, "{} must be a table", self.display()),
        }
    }
}
