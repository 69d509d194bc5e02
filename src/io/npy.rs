//! NumPy's `.npy`.

use std::io::{Read, Write};

use ndarray::{ArrayD, ArrayViewD, IxDyn, ShapeBuilder};
use npyz::{AutoSerialize, DType, NpyFile, Order, TypeChar, WriterBuilder};

use super::Precision;
use crate::error::{Error, Result, ensure, fail};
use crate::memory;

/// Reads any real type, order and endianness from a source of `len` bytes.
pub(super) fn read(source: impl Read, len: u64) -> Result<ArrayD<f64>> {
    let file = open(source)?;
    let DType::Plain(kind) = file.dtype() else {
        fail!(Input, "it holds records, not plain numbers");
    };
    let promised = file.shape().iter().map(|&side| side as f64).product::<f64>();
    let bytes = promised * kind.size_field() as f64;
    let values = |file: NpyFile<_>| {
        ensure!(
            bytes <= len as f64,
            Input,
            "the file is cut off: its header promises {} for the shape {:?}, but it has {}",
            memory::readable(bytes),
            file.shape(),
            memory::readable(len as f64)
        );
        memory::require(promised * 8.0, "the array")?;
        Ok(file)
    };
    let shape = IxDyn(&file.shape().iter().map(|&side| side as usize).collect::<Vec<_>>())
        .set_f(file.order() == Order::Fortran);
    let values = match (kind.type_char(), kind.size_field()) {
        (TypeChar::Float, 2) => widen(values(file)?, npyz::half::f16::to_f64),
        (TypeChar::Float, 4) => widen(values(file)?, <f64 as From<f32>>::from),
        (TypeChar::Float, 8) => widen(values(file)?, |value: f64| value),
        (TypeChar::Int, 1) => widen(values(file)?, <f64 as From<i8>>::from),
        (TypeChar::Int, 2) => widen(values(file)?, <f64 as From<i16>>::from),
        (TypeChar::Int, 4) => widen(values(file)?, <f64 as From<i32>>::from),
        (TypeChar::Int, 8) => widen(values(file)?, |value: i64| value as f64),
        (TypeChar::Uint, 1) => widen(values(file)?, <f64 as From<u8>>::from),
        (TypeChar::Uint, 2) => widen(values(file)?, <f64 as From<u16>>::from),
        (TypeChar::Uint, 4) => widen(values(file)?, <f64 as From<u32>>::from),
        (TypeChar::Uint, 8) => widen(values(file)?, |value: u64| value as f64),
        (TypeChar::Bool, _) => widen(values(file)?, <f64 as From<bool>>::from),
        (TypeChar::Float, _) => {
            fail!(Input, "its type, {kind}, differs between platforms: save it as float64")
        }
        _ => fail!(Input, "its type, {kind}, is not a real number"),
    }?;
    ArrayD::from_shape_vec(shape, values).map_err(Error::input)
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

fn widen<T: npyz::Deserialize>(
    file: NpyFile<impl Read>,
    wide: impl Fn(T) -> f64,
) -> Result<Vec<f64>> {
    let mut values = Vec::with_capacity(file.len() as usize);
    for value in file.data::<T>().map_err(Error::input)? {
        values.push(wide(value?));
    }
    Ok(values)
}

pub(super) fn write_array(
    sink: impl Write,
    array: ArrayViewD<f64>,
    precision: Precision,
) -> Result<()> {
    let values = array.iter().copied();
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
