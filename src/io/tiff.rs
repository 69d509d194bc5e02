//! Grey TIFF of any number type, with one page or many.

use std::io::{Read, Seek, Write};

use ndarray::{ArrayD, ArrayView3};
use tiff::decoder::{Decoder, DecodingResult, Limits};
use tiff::encoder::{TiffEncoder, TiffKind, colortype};
use tiff::tags::Tag;
use tiff::{ColorType, TiffError};

use super::Precision;
use crate::error::{Error, Result, ensure, fail};
use crate::memory;

/// No compression that TIFF offers shrinks data by more than this.
const BEST_COMPRESSION: f64 = 5000.0;

impl From<TiffError> for Error {
    fn from(cause: TiffError) -> Self {
        match cause {
            TiffError::IoError(cause) => cause.into(),
            other => Self::input(format!("the TIFF is damaged or not supported ({other})")),
        }
    }
}

fn is_number(colour: ColorType) -> bool {
    matches!(colour, ColorType::Gray(8 | 16 | 32 | 64))
}

/// Whether its pixels are colours, or anything else but single numbers.
pub(super) fn is_picture(source: impl Read + Seek) -> Result<bool> {
    Ok(!is_number(Decoder::new(source)?.colortype()?))
}

/// Gives `[row, column]` for one page, and `[page, row, column]` for more.
pub(super) fn read(source: impl Read + Seek, len: u64) -> Result<ArrayD<f64>> {
    let mut limits = Limits::default();
    (limits.decoding_buffer_size, limits.intermediate_buffer_size) = (1 << 31, 1 << 31);
    let mut decoder = Decoder::new(source)?.with_limits(limits);
    let (width, height) = decoder.dimensions()?;
    let description = decoder.get_tag_ascii_string(Tag::ImageDescription).unwrap_or_default();

    let mut pages = 1;
    while decoder.more_images() {
        decoder.next_image()?;
        pages += 1;
        ensure!(
            decoder.dimensions()? == (width, height),
            Input,
            "page {pages} differs in size from the first"
        );
    }
    // ImageJ lists only the first page of a stack of more than 4 GB, and tifffile does on request.
    let description = Description(&description);
    let described = description.pages(width, height).unwrap_or(pages);
    ensure!(
        described <= pages,
        Input,
        "it describes {described} pages but lists {pages}: it is cut off, or needs saving with a directory for each page, as in BigTIFF"
    );
    let [slope, intercept] = description.calibration()?;
    let promised = pages as f64 * f64::from(width) * f64::from(height);
    ensure!(
        promised <= len as f64 * BEST_COMPRESSION,
        Input,
        "the file is cut off: it is too short for {pages} × {height} × {width} values"
    );
    memory::require(promised * 8.0, "the array")?;

    let mut values = Vec::with_capacity(promised as usize);
    for page in 0..pages {
        decoder.seek_to_image(page)?;
        let colour = decoder.colortype()?;
        ensure!(
            is_number(colour),
            Input,
            "its pixels are {colour:?}, not single numbers of 8 to 64 bits"
        );
        let is_inverted = decoder.find_tag_unsigned(Tag::PhotometricInterpretation)? == Some(0u16);
        let mut page = decoder.read_image()?;
        if is_inverted {
            restore_stored(&mut page)?;
        }
        macro_rules! widen {
            ($($kind:ident)*) => {
                match page {
                    DecodingResult::F16(page) => values.extend(page.into_iter().map(f64::from)),
                    DecodingResult::F64(page) => values.extend(page),
                    $(DecodingResult::$kind(page) => values.extend(page.into_iter().map(|value| value as f64)),)*
                }
            };
        }
        widen!(U8 U16 U32 U64 I8 I16 I32 I64 F32);
    }
    if [slope, intercept] != [1.0, 0.0] {
        values.iter_mut().for_each(|value| *value = slope * *value + intercept);
    }
    let shape = [pages, height as usize, width as usize];
    ArrayD::from_shape_vec(&shape[usize::from(pages == 1)..], values).map_err(Error::input)
}

/// "White is zero" is about display, but the decoder turns the numbers over for it.
fn restore_stored(page: &mut DecodingResult) -> Result<()> {
    match page {
        DecodingResult::U8(page) => page.iter_mut().for_each(|value| *value = !*value),
        DecodingResult::U16(page) => page.iter_mut().for_each(|value| *value = !*value),
        DecodingResult::U32(page) => page.iter_mut().for_each(|value| *value = !*value),
        DecodingResult::U64(page) => page.iter_mut().for_each(|value| *value = !*value),
        // It gives 1 − v for a float, which has lost the digits of a small v.
        _ => fail!(
            Input,
            "its floats are marked \"white is zero\", and cannot be read exactly: save it as \"min is black\""
        ),
    }
    Ok(())
}

/// What ImageJ or tifffile left in the first page's description.
struct Description<'a>(&'a str);

impl Description<'_> {
    fn imagej<T: std::str::FromStr>(&self, key: &str) -> Option<T> {
        let value = self.0.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
        value.filter(|_| self.0.starts_with("ImageJ"))?.trim().parse().ok()
    }

    fn pages(&self, width: u32, height: u32) -> Option<usize> {
        self.imagej("images").or_else(|| {
            let description: serde_json::Value = serde_json::from_str(self.0).ok()?;
            let sides = description["shape"].as_array()?.iter().map(|side| side.as_f64());
            Some((sides.product::<Option<f64>>()? / f64::from(width) / f64::from(height)) as usize)
        })
    }

    /// The slope and intercept. ImageJ keeps signed integers as unsigned ones, with such a line.
    fn calibration(&self) -> Result<[f64; 2]> {
        match self.imagej::<i32>("cf") {
            None => Ok([1.0, 0.0]),
            Some(0) => Ok([self.imagej("c1").unwrap_or(1.0), self.imagej("c0").unwrap_or(0.0)]),
            Some(_) => fail!(
                Input,
                "ImageJ has calibrated it by a curve that is not a straight line: save it as 32-bit"
            ),
        }
    }
}

pub(super) fn write(
    sink: impl Write + Seek,
    pages: ArrayView3<f64>,
    precision: Precision,
) -> Result<()> {
    // Plain TIFF, which more programs read, has 32-bit offsets.
    if pages.len() < 1 << 28 {
        write_pages(TiffEncoder::new(sink)?, pages, precision)
    } else {
        write_pages(TiffEncoder::new_big(sink)?, pages, precision)
    }
}

fn write_pages<K: TiffKind>(
    mut encoder: TiffEncoder<impl Write + Seek, K>,
    pages: ArrayView3<f64>,
    precision: Precision,
) -> Result<()> {
    for page in pages.outer_iter() {
        let (width, height, values) =
            (page.ncols() as u32, page.nrows() as u32, page.iter().copied());
        match precision {
            Precision::F32 => encoder.write_image::<colortype::Gray32Float>(
                width,
                height,
                &values.map(|value| value as f32).collect::<Vec<_>>(),
            ),
            Precision::F64 => encoder.write_image::<colortype::Gray64Float>(
                width,
                height,
                &values.collect::<Vec<_>>(),
            ),
        }?;
    }
    Ok(())
}
