//! Grey TIFF of any number type, with one page or many.

use std::io::{Read, Seek, Write};

use ndarray::{ArrayD, ArrayView3};
use tiff::decoder::{Decoder, DecodingResult, Limits};
use tiff::encoder::{TiffEncoder, TiffKind, colortype};
use tiff::tags::Tag;
use tiff::{ColorType, TiffError};

use super::Precision;
use crate::error::{Error, Result, ensure};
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
    // ImageJ lists only the first page of a stack of more than 4 GB.
    let described = description
        .lines()
        .find_map(|line| line.strip_prefix("images=")?.parse().ok())
        .unwrap_or(pages);
    ensure!(
        described <= pages,
        Input,
        "it describes {described} pages but lists {pages}: it is cut off, or needs saving as BigTIFF"
    );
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
            matches!(colour, ColorType::Gray(8 | 16 | 32 | 64)),
            Input,
            "its pixels are {colour:?}, not single numbers of 8 to 64 bits"
        );
        macro_rules! widen {
            ($($kind:ident)*) => {
                match decoder.read_image()? {
                    DecodingResult::F16(page) => values.extend(page.into_iter().map(f64::from)),
                    DecodingResult::F64(page) => values.extend(page),
                    $(DecodingResult::$kind(page) => values.extend(page.into_iter().map(|value| value as f64)),)*
                }
            };
        }
        widen!(U8 U16 U32 U64 I8 I16 I32 I64 F32);
    }
    let shape = [pages, height as usize, width as usize];
    ArrayD::from_shape_vec(&shape[usize::from(pages == 1)..], values).map_err(Error::input)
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
