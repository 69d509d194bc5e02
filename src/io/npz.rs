//! Sparse matrices as SciPy's `save_npz` writes them: a zip archive of `.npy` arrays.

use std::io::{BufReader, BufWriter, Read, Seek, Write};

use npyz::WriterBuilder;
use sprs::CsMatI;
use zip::{ZipArchive, ZipWriter, write::SimpleFileOptions};

use super::npy;
use super::triplets::Triplets;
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
        Err(text) => text.into_vec::<String>()?.concat(),
    };

    let mut numbers = |name: &str| -> Result<Vec<f64>> {
        let entry = archive.by_name(&format!("{name}.npy")).map_err(|_| missing(name))?;
        let len = entry.size();
        let mut entry = BufReader::with_capacity(1 << 16, entry);
        let values = npy::read(&mut entry, len)?.into_iter().collect();
        // The checksum is compared only at the entry's end.
        std::io::copy(&mut entry.take(1), &mut std::io::sink())?;
        Ok(values)
    };
    let &[height, width] = &indices(numbers("shape")?)?[..] else {
        fail!(Input, "the matrix does not have two dimensions");
    };
    ensure!(
        ["csr", "csc", "coo"].contains(&format.as_str()),
        Input,
        "the {format:?} format is not read: save the matrix's `.tocsr()`"
    );
    let weights = numbers("data")?;
    let mut triplets = Triplets::new([height, width], rows, weights.len())?;
    let (row_of, column_of) = match format.as_str() {
        "coo" => (indices(numbers("row")?)?, indices(numbers("col")?)?),
        "csr" => {
            (expand(&indices(numbers("indptr")?)?, weights.len())?, indices(numbers("indices")?)?)
        }
        _ => (indices(numbers("indices")?)?, expand(&indices(numbers("indptr")?)?, weights.len())?),
    };
    ensure!(
        row_of.len() == weights.len() && column_of.len() == weights.len(),
        Input,
        "its indices and its data differ in length"
    );
    for ((row, column), weight) in row_of.into_iter().zip(column_of).zip(weights) {
        triplets.push(row, column, weight)?;
    }
    Ok(triplets.into_matrix())
}

fn missing(name: &str) -> Error {
    Error::Input(format!("it has no readable `{name}`, so it is not from scipy.sparse.save_npz"))
}

fn indices(values: Vec<f64>) -> Result<Vec<usize>> {
    ensure!(
        values.iter().all(|&value| value >= 0.0 && value == value as usize as f64),
        Input,
        "an index is negative or not whole"
    );
    Ok(values.into_iter().map(|value| value as usize).collect())
}

/// The row (or column) of each entry, from where each row starts.
fn expand(starts: &[usize], entries: usize) -> Result<Vec<usize>> {
    ensure!(
        starts.first() == Some(&0) && starts.last() == Some(&entries) && starts.is_sorted(),
        Input,
        "its `indptr` does not rise from 0 to the number of entries"
    );
    Ok(starts
        .windows(2)
        .enumerate()
        .flat_map(|(row, ends)| std::iter::repeat_n(row, ends[1] - ends[0]))
        .collect())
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
