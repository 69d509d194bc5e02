//! Sparse matrices as SciPy's `save_npz` writes them: a zip archive of `.npy` arrays.

use std::io::{BufWriter, Read, Seek, Write};

use npyz::WriterBuilder;
use sprs::CsMatI;
use zip::{ZipArchive, ZipWriter, write::SimpleFileOptions};

use super::npy;
use super::triplets::{Triplets, require_shape};
use crate::error::{Error, Result, ensure, fail};

pub(super) fn read(
    source: impl Read + Seek,
    rows: Option<usize>,
) -> Result<CsMatI<f64, u32, usize>> {
    let mut archive = ZipArchive::new(source)
        .map_err(|cause| Error::input(format!("it is cut off, or not a .npz archive ({cause})")))?;
    let format = npy::open(archive.by_name("format.npy").map_err(|_| missing("format"))?)?;
    ensure!(
        format.len() == 1 && format.dtype().num_bytes().is_some_and(|bytes| bytes < 64),
        Input,
        "its `format` is not a short name"
    );
    let format = match format.try_data::<Vec<u8>>() {
        Ok(mut bytes) => {
            String::from_utf8_lossy(&bytes.next().transpose()?.unwrap_or_default()).into_owned()
        }
        Err(text) => text.into_vec::<String>().map_err(|_| missing("format"))?.concat(),
    };

    let &[height, width] = &numbers(&mut archive, "shape", whole)?[..] else {
        fail!(Input, "the matrix does not have two dimensions");
    };
    ensure!(
        ["csr", "csc", "coo"].contains(&format.as_str()),
        Input,
        "the {format:?} format is not read: save the matrix's `.tocsr()`"
    );
    require_shape([height, width], rows)?;
    let weights = numbers(&mut archive, "data", Some)?;
    let mut indices = |name| -> Result<Vec<u32>> {
        let indices = numbers(&mut archive, name, |index| {
            Some(index as u32).filter(|&whole| f64::from(whole) == index)
        })?;
        ensure!(indices.len() == weights.len(), Input, "its indices and its data differ in length");
        Ok(indices)
    };
    let (row_of, column_of, weights) = if format == "coo" {
        (indices("row")?, indices("col")?, weights)
    } else {
        let (inner, starts) = (indices("indices")?, numbers(&mut archive, "indptr", whole)?);
        let is_by_rows = format == "csr";
        ensure!(
            starts.len() == 1 + if is_by_rows { height } else { width }
                && (starts[0], starts[starts.len() - 1]) == (0, weights.len())
                && starts.is_sorted(),
            Input,
            "its `indptr` does not rise from 0 to the number of entries, with a step for each row or column"
        );
        let compressed = if is_by_rows { CsMatI::try_new } else { CsMatI::try_new_csc };
        match compressed((height, width), starts, inner, weights) {
            Ok(matrix) => return Ok(matrix.into_csr()),
            // SciPy also allows entries out of order, and in the same place twice.
            Err((starts, inner, weights, _)) if is_by_rows => (expand(&starts), inner, weights),
            Err((starts, inner, weights, _)) => (inner, expand(&starts), weights),
        }
    };
    let mut triplets = Triplets::new([height, width], weights.len())?;
    for ((row, column), weight) in row_of.into_iter().zip(column_of).zip(weights) {
        triplets.push(row as usize, column as usize, weight)?;
    }
    Ok(triplets.into_matrix())
}

fn missing(name: &str) -> Error {
    Error::Input(format!("it has no readable `{name}`, so it is not from scipy.sparse.save_npz"))
}

fn numbers<T: Default>(
    archive: &mut ZipArchive<impl Read + Seek>,
    name: &str,
    convert: impl Fn(f64) -> Option<T>,
) -> Result<Vec<T>> {
    let mut entry = archive.by_name(&format!("{name}.npy")).map_err(|_| missing(name))?;
    let len = entry.size();
    let values = npy::Numbers::open(&mut entry, len)?.collect(&mut entry, convert)?;
    // The checksum is compared only at the entry's end.
    std::io::copy(&mut entry.take(1), &mut std::io::sink())?;
    Ok(values)
}

fn whole(number: f64) -> Option<usize> {
    Some(number as usize).filter(|&whole| whole as f64 == number)
}

/// The row (or column) of each entry, from where each row starts.
fn expand(starts: &[usize]) -> Vec<u32> {
    (0..)
        .zip(starts.array_windows())
        .flat_map(|(row, [start, end])| std::iter::repeat_n(row, end - start))
        .collect()
}

/// Writes CSR without compression, which would take far longer than building the matrix.
pub(super) fn write(sink: impl Write + Seek, matrix: &CsMatI<f64, u32, usize>) -> Result<()> {
    let mut archive = ZipWriter::new(sink);
    let options = SimpleFileOptions::default()
        .compression_method(zip::CompressionMethod::Stored)
        .large_file(true);
    let mut entry = |name: &str, fill: &dyn Fn(BufWriter<&mut dyn Write>) -> Result<()>| {
        archive.start_file(format!("{name}.npy"), options).map_err(std::io::Error::from)?;
        fill(BufWriter::with_capacity(1 << 16, &mut archive))
    };
    entry("format", &|sink| {
        let three_bytes = npyz::DType::Plain("|S3".parse().expect("a valid type"));
        let mut writer = npyz::WriteOptions::<[u8]>::new()
            .dtype(three_bytes)
            .shape(&[])
            .writer(sink)
            .begin_nd()?;
        writer.push(b"csr")?;
        Ok(writer.finish()?)
    })?;
    entry("shape", &|sink| npy::write(sink, &[2], [matrix.rows() as i64, matrix.cols() as i64]))?;
    entry("indptr", &|sink| {
        npy::write(
            sink,
            &[matrix.rows() + 1],
            matrix.proper_indptr().iter().map(|&start| start as i64),
        )
    })?;
    entry("indices", &|sink| {
        npy::write(sink, &[matrix.nnz()], matrix.indices().iter().map(|&column| column as i32))
    })?;
    entry("data", &|sink| npy::write(sink, &[matrix.nnz()], matrix.data()))?;
    archive.finish().map(drop).map_err(|cause| std::io::Error::from(cause).into())
}
