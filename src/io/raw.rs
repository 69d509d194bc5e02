//! Plain binary numbers, as Interfile, NIfTI and DICOM hold them.

use std::io::{Read, Write};

use crate::error::{Result, ensure, fail};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Unsigned,
    Signed,
    Float,
}

/// How each number is stored.
#[derive(Clone, Copy)]
pub(super) struct Encoding {
    pub bytes: usize,
    decode: fn(&[u8], &mut [f64]),
}

impl Encoding {
    pub fn new(kind: Kind, bytes: usize, is_big_endian: bool) -> Result<Self> {
        macro_rules! decoder {
            ($type:ty, $from_bytes:ident) => {
                |bytes, values| {
                    values
                        .iter_mut()
                        .zip(bytes.as_chunks().0)
                        .for_each(|(value, &bytes)| *value = <$type>::$from_bytes(bytes) as f64)
                }
            };
            ($type:ty) => {
                if is_big_endian {
                    decoder!($type, from_be_bytes)
                } else {
                    decoder!($type, from_le_bytes)
                }
            };
        }
        let decode: fn(&[u8], &mut [f64]) = match (kind, bytes) {
            (Kind::Unsigned, 1) => decoder!(u8),
            (Kind::Unsigned, 2) => decoder!(u16),
            (Kind::Unsigned, 4) => decoder!(u32),
            (Kind::Unsigned, 8) => decoder!(u64),
            (Kind::Signed, 1) => decoder!(i8),
            (Kind::Signed, 2) => decoder!(i16),
            (Kind::Signed, 4) => decoder!(i32),
            (Kind::Signed, 8) => decoder!(i64),
            (Kind::Float, 4) => decoder!(f32),
            (Kind::Float, 8) => decoder!(f64),
            _ => fail!(Input, "its numbers are {kind:?} of {bytes} bytes, which is no known type"),
        };
        Ok(Self { bytes, decode })
    }

    /// Fills `values` with `slope · number + intercept`, all of which must be finite.
    pub fn read(
        &self,
        source: &mut impl Read,
        values: &mut [f64],
        [slope, intercept]: [f64; 2],
    ) -> Result<()> {
        let mut bytes = vec![0; values.len().min(1 << 14) * self.bytes];
        for values in values.chunks_mut(1 << 14) {
            source.read_exact(&mut bytes[..values.len() * self.bytes])?;
            (self.decode)(&bytes, values);
            values.iter_mut().for_each(|value| *value = slope * *value + intercept);
            ensure!(
                values.iter().all(|value| value.is_finite()),
                Input,
                "it holds a value that is not finite"
            );
        }
        Ok(())
    }
}

/// Writes little-endian `f32`.
pub(super) fn write_floats<'a>(
    sink: &mut impl Write,
    values: impl IntoIterator<Item = &'a f64>,
) -> Result<()> {
    for &value in values {
        ensure!(
            (value as f32).is_finite(),
            Input,
            "a value of {value:e} is outside the range of f32: write .npy with --precision f64"
        );
        sink.write_all(&(value as f32).to_le_bytes())?;
    }
    Ok(())
}
