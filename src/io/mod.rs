//! Files to plain values and back, a module for each format.

mod dicom;
mod history;
mod input;
mod interfile;
mod matrix_market;
mod nifti;
mod npy;
mod npz;
mod number;
mod output;
mod picture;
mod raw;
mod study;
mod table;
mod tiff;
mod triplets;
mod volume;

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use ndarray::{ArrayD, ArrayViewD, Dimension};
use sprs::CsMatI;

pub use dicom::Source;
pub(crate) use history::HISTORY_FORMATS;
pub use history::write_history;
pub use input::{InMemory, Input};
pub use interfile::write_scan;
pub use output::{Output, Outputs};
pub(crate) use picture::{decode_picture, write_png};
pub(crate) use study::parse_template;
pub use study::{
    Acquisition, Corrected, Direction, Format, Scanner, Stated, Window, read_acquisition,
};
pub use volume::{Coordinates, Description, VOLUME_FORMATS, Volume, read_volume, write_volume};
pub(crate) use volume::{DicomSeries, is_image};

use crate::error::{Error, Result, ensure, fail};
use table::Table;
pub(crate) use {history::write_table, table::Columns};

/// The extensions that [`write_array`] knows.
pub const ARRAY_FORMATS: &[&str] = &["npy", "tif", "tiff", "png"];
/// The extensions that [`write_matrix`] knows.
pub const MATRIX_FORMATS: &[&str] = &["mtx", "npz"];

/// The number type of a file that is written.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize, serde::Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    /// Single precision
    F32,
    /// Double precision (CPU only)
    F64,
}

/// In lower case, without the dot.
pub(crate) fn extension(path: &Path) -> String {
    let last = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    if last == "gz" && extension(&path.with_extension("")) == "nii" {
        "nii.gz".into()
    } else {
        last
    }
}

/// Opens a file and parses it, given its length. Any error names the file.
fn read_with<T>(path: &Path, parse: impl FnOnce(BufReader<File>, u64) -> Result<T>) -> Result<T> {
    let read = || {
        let metadata = std::fs::metadata(path)?;
        ensure!(metadata.is_file(), Input, "it is not a regular file");
        ensure!(metadata.len() > 0, Input, "the file is empty");
        parse(BufReader::with_capacity(1 << 16, File::open(path)?), metadata.len())
    };
    read().map_err(|error: Error| error.in_file(path))
}

/// Reads an array of finite numbers from `.npy`, TIFF or a text table, by the file's extension.
pub fn read_array(path: &Path) -> Result<ArrayD<f64>> {
    require_finite(read_numbers(path, false)?).map_err(|error| error.in_file(path))
}

/// As [`read_array`], for a file that holds a single row or column.
pub fn read_list(path: &Path) -> Result<Vec<f64>> {
    let array = require_finite(read_numbers(path, true)?).map_err(|error| error.in_file(path))?;
    ensure!(
        array.shape().contains(&array.len()),
        Input,
        "{}: expected one row or column of numbers, but found {:?}; if commas mark decimals here, use points",
        path.display(),
        array.shape()
    );
    Ok(array.into_iter().collect())
}

fn read_numbers(path: &Path, is_list: bool) -> Result<ArrayD<f64>> {
    read_with(path, |file, len| {
        let array = match extension(path).as_str() {
            "npy" => npy::read(file, len)?,
            "tif" | "tiff" => tiff::read(file, len)?,
            "csv" | "tsv" | "txt" | "dat" => {
                Table::read(file, len)?.into_array(is_list)?.into_dyn()
            }
            _ => fail!(
                Input,
                "unknown format: arrays are read from .npy, .tif, .csv, .tsv, .txt and .dat; SPECT and PET from DICOM, or an Interfile header such as .hs"
            ),
        };
        ensure!(!array.is_empty(), Input, "the array is empty: its shape is {:?}", array.shape());
        Ok(array)
    })
}

/// Reads any picture as its brightness, or an array as [`read_array`] does.
pub fn read_picture(path: &Path) -> Result<ArrayD<f64>> {
    require_finite(read_picture_with_nan(path)?).map_err(|error| error.in_file(path))
}

fn read_picture_with_nan(path: &Path) -> Result<ArrayD<f64>> {
    match extension(path).as_str() {
        "png" | "jpg" | "jpeg" | "bmp" => read_with(path, |file, _| decode_picture(file)),
        "tif" | "tiff" if read_with(path, |file, _| tiff::is_picture(file))? => {
            read_with(path, |file, _| decode_picture(file))
        }
        _ => read_numbers(path, false),
    }
}

fn require_finite(array: ArrayD<f64>) -> Result<ArrayD<f64>> {
    ensure!(!array.is_empty(), Input, "the array is empty: its shape is {:?}", array.shape());
    if !array.fold(true, |finite, value| finite & value.is_finite())
        && let Some((index, value)) = array.indexed_iter().find(|(_, value)| !value.is_finite())
    {
        fail!(Input, "the value at {:?} is not finite: {value}", index.slice());
    }
    Ok(array)
}

/// Reads a sparse matrix with `rows` rows from Matrix Market or SciPy's `.npz`.
///
/// Knowing the rows lets a header that disagrees be refused before anything is allocated for it.
pub fn read_matrix(path: &Path, rows: usize) -> Result<CsMatI<f64, u32, usize>> {
    read_matrix_of(path, Some(rows))
}

pub(crate) fn is_matrix(path: &Path) -> bool {
    ["mtx", "mm", "npz"].contains(&extension(path).as_str())
}

pub(crate) fn read_matrix_of(path: &Path, rows: Option<usize>) -> Result<CsMatI<f64, u32, usize>> {
    read_with(path, |file, len| match extension(path).as_str() {
        "mtx" | "mm" => matrix_market::read(file, len, rows),
        "npz" => npz::read(file, rows),
        _ => fail!(Input, "unknown format: matrices are read from .mtx and .npz"),
    })
}

/// Writes an array of up to three dimensions, in the one of [`ARRAY_FORMATS`] that `output` names.
pub fn write_array(output: &Output, array: ArrayViewD<f64>, precision: Precision) -> Result<()> {
    output.write(|file| {
        let format = extension(output.path());
        let largest = array.fold(0.0, |largest: f64, value| largest.max(value.abs()));
        let fits = precision == Precision::F64
            || format == "png"
            || largest == 0.0
            || (1e-33..f64::from(f32::MAX)).contains(&largest);
        ensure!(
            fits,
            Input,
            "its largest value, {largest:.2e}, is outside the range of f32: use --precision f64"
        );
        match format.as_str() {
            "npy" => npy::write_array(file, array, precision),
            "png" => picture::write_grey(file, as_pages(array)),
            _ => tiff::write(file, as_pages(array), precision),
        }
    })
}

fn as_pages(mut array: ArrayViewD<f64>) -> ndarray::ArrayView3<f64> {
    while array.ndim() < 3 {
        array.insert_axis_inplace(ndarray::Axis(0));
    }
    array.into_dimensionality().expect("at most three dimensions")
}

/// Writes a sparse matrix, in the one of [`MATRIX_FORMATS`] that `output` names.
pub fn write_matrix(output: &Output, matrix: &CsMatI<f64, u32, usize>) -> Result<()> {
    output.write(|file| match extension(output.path()).as_str() {
        "npz" => npz::write(file, matrix),
        _ => matrix_market::write(file, matrix),
    })
}

/// A path without its extension, and that extension.
pub(crate) fn split_name(path: &Path) -> (std::path::PathBuf, String) {
    let format = extension(path);
    (format.split('.').fold(path.to_owned(), |stem, _| stem.with_extension("")), format)
}

/// A name in the working folder for something made from `input`, without an extension.
pub(crate) fn name_after(input: &Path, suffix: &str) -> std::path::PathBuf {
    let mut name = split_name(input).0.file_name().unwrap_or_default().to_owned();
    name.push(suffix);
    name.into()
}
