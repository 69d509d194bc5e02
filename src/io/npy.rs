//! NumPy's `.npy`.

use std::io::{Read, Write};

use ndarray::{ArrayD, ArrayViewD, IxDyn, ShapeBuilder};
use npyz::{AutoSerialize, DType, Endianness, NpyFile, Order, TypeChar, WriterBuilder};

use super::Precision;
use super::raw::{Encoding, Kind};
use crate::error::{Error, Result, ensure, fail};
use crate::memory;

/// Reads any real type, order and endianness from a source of `len` bytes.
pub(super) fn read(mut source: impl Read, len: u64) -> Result<ArrayD<f64>> {
    let numbers = Numbers::open(&mut source, len)?;
    let shape = IxDyn(&numbers.shape).set_f(numbers.is_fortran);
    ArrayD::from_shape_vec(shape, numbers.collect(source, Some)?).map_err(Error::input)
}

/// What a header says of the numbers that follow it.
pub(super) struct Numbers {
    shape: Vec<usize>,
    is_fortran: bool,
    encoding: Encoding,
}

impl Numbers {
    pub fn open(source: impl Read, len: u64) -> Result<Self> {
        let file = open(source)?;
        let DType::Plain(dtype) = file.dtype() else {
            fail!(Input, "it holds records, not plain numbers");
        };
        let kind = match (dtype.type_char(), dtype.size_field()) {
            (TypeChar::Float, 2) => Kind::Half,
            (TypeChar::Float, 4 | 8) => Kind::Float,
            (TypeChar::Int, _) => Kind::Signed,
            (TypeChar::Uint | TypeChar::Bool, _) => Kind::Unsigned,
            (TypeChar::Float, _) => {
                fail!(Input, "its type, {dtype}, differs between platforms: save it as float64")
            }
            _ => fail!(Input, "its type, {dtype}, is not a real number"),
        };
        let encoding = Encoding::new(
            kind,
            dtype.size_field() as usize,
            dtype.endianness() == Endianness::Big,
        )?;
        let promised = file.shape().iter().map(|&side| side as f64).product::<f64>();
        let bytes = promised * encoding.bytes as f64;
        ensure!(
            bytes <= len as f64,
            Input,
            "the file is cut off: its header promises {} for the shape {:?}, but it has {}",
            memory::readable(bytes),
            file.shape(),
            memory::readable(len as f64)
        );
        memory::require(promised * 8.0, "the array")?;
        let shape = file.shape().iter().map(|&side| side as usize).collect();
        Ok(Self { shape, is_fortran: file.order() == Order::Fortran, encoding })
    }

    /// Reads them in the file's order. `convert` gives `None` for a number that is no valid index.
    pub fn collect<T: Default>(
        &self,
        mut source: impl Read,
        convert: impl Fn(f64) -> Option<T>,
    ) -> Result<Vec<T>> {
        let len = self.shape.iter().fold(1usize, |len, &side| len.saturating_mul(side));
        let mut values = Vec::with_capacity(len);
        self.encoding.stream(&mut source, len, |numbers| {
            let is_valid =
                numbers.iter().fold(true, |all, &number| all & convert(number).is_some());
            ensure!(is_valid, Input, "an index is negative, too large or not whole");
            values.extend(numbers.iter().map(|&number| convert(number).unwrap_or_default()));
            Ok(())
        })?;
        Ok(values)
    }
}

/// Reads the header.
pub(super) fn open<R: Read>(source: R) -> Result<NpyFile<R>> {
    NpyFile::new(source).map_err(|cause| match cause.kind() {
        std::io::ErrorKind::InvalidData => {
            Error::input(format!("not a valid .npy header ({:.120})", cause.to_string()))
        }
        _ => cause.into(),
    })
}

pub(super) fn write_array(
    sink: impl Write,
    array: ArrayViewD<f64>,
    precision: Precision,
) -> Result<()> {
    let array = array.as_standard_layout();
    let values = array.as_slice().expect("the standard layout").iter().copied();
    match precision {
        Precision::F32 => write(sink, array.shape(), values.map(|value| value as f32)),
        Precision::F64 => write(sink, array.shape(), values),
    }
}

pub(super) fn write<T: AutoSerialize>(
    sink: impl Write,
    shape: &[usize],
    values: impl IntoIterator<Item = T>,
) -> Result<()> {
    let shape: Vec<_> = shape.iter().map(|&side| side as u64).collect();
    let mut writer =
        npyz::WriteOptions::new().default_dtype().shape(&shape).writer(sink).begin_nd()?;
    writer.extend(values)?;
    Ok(writer.finish()?)
}
