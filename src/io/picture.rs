//! Ordinary pictures, through `image`.

use std::io::{BufRead, Seek, Write};

use image::{DynamicImage, ImageBuffer, ImageDecoder, ImageError, ImageFormat, ImageReader, Luma};
use ndarray::{Array2, ArrayD, ArrayView3};

use crate::error::{Error, Result};
use crate::memory;

impl From<ImageError> for Error {
    fn from(cause: ImageError) -> Self {
        match cause {
            ImageError::IoError(cause) => cause.into(),
            ImageError::Decoding(cause) => Self::input(format!("the picture is damaged ({cause})")),
            other => Self::input(other),
        }
    }
}

/// `[row, column]` brightness from 0 to 1, the way up that a viewer shows. Transparent is 0.
pub(crate) fn decode_picture(source: impl BufRead + Seek) -> Result<ArrayD<f64>> {
    let mut decoder = ImageReader::new(source).with_guessed_format()?.into_decoder()?;
    let (width, height) = decoder.dimensions();
    memory::require(f64::from(width) * f64::from(height) * 32.0, "the picture")?;
    let orientation = decoder.orientation()?;
    let mut picture = DynamicImage::from_decoder(decoder)?;
    picture.apply_orientation(orientation);
    let picture = picture.into_rgba32f();
    let brightness = |(row, column): (usize, usize)| {
        let [red, green, blue, alpha] =
            picture.get_pixel(column as u32, row as u32).0.map(f64::from);
        // The weights of ITU-R BT.709.
        alpha * (0.2126 * red + 0.7152 * green + 0.0722 * blue)
    };
    Ok(Array2::from_shape_fn((picture.height() as usize, picture.width() as usize), brightness)
        .into_dyn())
}

/// A 16-bit grey PNG, white at the largest value. The slices of a stack are laid out in rows.
pub(super) fn write_grey(sink: impl Write + Seek, slices: ArrayView3<f64>) -> Result<()> {
    let (count, rows, columns) = slices.dim();
    let across = (count as f64).sqrt().ceil() as usize;
    let white = slices.fold(f64::MIN_POSITIVE, |white, &value| white.max(value));
    let picture = ImageBuffer::from_fn(
        (across * columns) as u32,
        (count.div_ceil(across) * rows) as u32,
        |x, y| {
            let (x, y) = (x as usize, y as usize);
            let value = slices
                .get([y / rows * across + x / columns, y % rows, x % columns])
                .unwrap_or(&0.0);
            Luma([(value / white * f64::from(u16::MAX)).round() as u16])
        },
    );
    write_png(sink, &picture.into())
}

pub(crate) fn write_png(mut sink: impl Write + Seek, picture: &DynamicImage) -> Result<()> {
    Ok(picture.write_to(&mut sink, ImageFormat::Png)?)
}
