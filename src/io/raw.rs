//! Plain binary numbers, as Interfile, NIfTI, DICOM and NumPy hold them.

use std::io::{Read, Write};

use npyz::half::f16;

use crate::error::{Result, ensure, fail};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Unsigned,
    Signed,
    Float,
    Half,
}

/// How each number is stored.
#[derive(Clone, Copy)]
pub(super) struct Encoding {
    pub bytes: usize,
    decode: fn(&[u8], &mut [f64]),
    allows_nan: bool,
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
            (Kind::Half, 2) if is_big_endian => {
                |bytes, values| halves(f16::from_be_bytes, bytes, values)
            }
            (Kind::Half, 2) => |bytes, values| halves(f16::from_le_bytes, bytes, values),
            _ => fail!(Input, "its numbers are {kind:?} of {bytes} bytes, which is no known type"),
        };
        Ok(Self { bytes, decode, allows_nan: false })
    }

    /// The same, but [`Self::read`] lets NaN through.
    pub fn with_nan(self) -> Self {
        Self { allows_nan: true, ..self }
    }

    /// Reads `len` numbers, and hands them over a cacheful at a time.
    pub fn stream(
        &self,
        source: &mut impl Read,
        len: usize,
        mut take: impl FnMut(&[f64]) -> Result<()>,
    ) -> Result<()> {
        let size = len.clamp(1, 1 << 13);
        let (mut bytes, mut values) = (vec![0; size * self.bytes], vec![0.0; size]);
        (0..len).step_by(size).try_for_each(|first| {
            let count = size.min(len - first);
            source.read_exact(&mut bytes[..count * self.bytes])?;
            (self.decode)(&bytes, &mut values[..count]);
            take(&values[..count])
        })
    }

    /// Fills `values` with `slope · number + intercept`, all of which must be finite.
    pub fn read(
        &self,
        source: &mut impl Read,
        mut values: &mut [f64],
        [slope, intercept]: [f64; 2],
    ) -> Result<()> {
        self.stream(source, values.len(), |numbers| {
            let values = values.split_off_mut(..numbers.len()).unwrap_or_default();
            values
                .iter_mut()
                .zip(numbers)
                .for_each(|(value, number)| *value = slope * number + intercept);
            let is_finite = values.iter().fold(true, |all, value| all & value.is_finite());
            let is_allowed = || self.allows_nan && !values.iter().any(|value| value.is_infinite());
            ensure!(is_finite || is_allowed(), Input, "it holds a value that is not finite");
            Ok(())
        })
    }
}

fn halves(from_bytes: fn([u8; 2]) -> f16, bytes: &[u8], values: &mut [f64]) {
    values
        .iter_mut()
        .zip(bytes.as_chunks().0)
        .for_each(|(value, &bytes)| *value = from_bytes(bytes).to_f64());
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
