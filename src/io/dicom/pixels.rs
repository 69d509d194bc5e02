//! A file's pixels, unpacked and rescaled.

use std::borrow::Cow;
use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

use dicom_dictionary_std::{tags, uids};
use dicom_encoding::TransferSyntaxIndex;
use dicom_encoding::adapters::PixelDataObject;
use dicom_object::DefaultDicomObject;
use dicom_pixeldata::PixelDecoder;
use dicom_transfer_syntax_registry::TransferSyntaxRegistry;
use hayro_jpeg2000::{DecodeSettings, DecoderContext, Image};
use ndarray::{Array3, ArrayViewMut2};

use super::item::Item;
use crate::error::{Error, Result, ensure, fail};
use crate::io::raw::{Encoding, Kind};
use crate::memory;

/// `[frame, row, column]`.
pub(super) fn shape(file: Item) -> Result<[usize; 3]> {
    let ([rows], [columns]) = (file.required(tags::ROWS)?, file.required(tags::COLUMNS)?);
    let frames = file.number(tags::NUMBER_OF_FRAMES)?.unwrap_or(1.0);
    ensure!(rows.min(columns).min(frames) >= 1.0, Input, "it has no frames, rows or columns");
    ensure!(frames <= 1e6, Input, "it claims {frames} frames: the limit is a million");
    Ok([frames, rows, columns].map(|side| side as usize))
}

/// `[frame, row, column]`. Pixels that the file marks as padding take the value `padding`.
pub(super) fn read(object: &DefaultDicomObject, padding: f64) -> Result<Array3<f64>> {
    let file = Item(object);
    let [frames, rows, columns] = shape(file)?;
    ensure!(
        file.number(tags::SAMPLES_PER_PIXEL)?.unwrap_or(1.0) == 1.0,
        Input,
        "it is a colour picture"
    );
    let storage = Storage::of(file)?;
    memory::require(16.0 * frames as f64 * (rows * columns) as f64, "the frames")?;
    let bytes = unpack(object, [frames, rows, columns], storage.encoding.bytes)?;
    let frame_bytes = rows * columns * storage.encoding.bytes;
    ensure!(
        bytes.len() / frame_bytes == frames,
        Input,
        "its frame counts disagree: it should have {frames} frames, and its pixels fill {}",
        bytes.len() / frame_bytes
    );

    let mut pixels = Array3::zeros((frames, rows, columns));
    for (number, (frame, bytes)) in
        pixels.outer_iter_mut().zip(bytes.chunks(frame_bytes)).enumerate()
    {
        storage.decode(bytes, rescaling(file, number)?, padding, frame)?;
    }
    Ok(pixels)
}

/// The bytes of all frames, in this machine's order.
fn unpack(
    object: &DefaultDicomObject,
    shape: [usize; 3],
    sample_bytes: usize,
) -> Result<Cow<'_, [u8]>> {
    let Some(element) = object.get(tags::PIXEL_DATA) else {
        fail!(Input, "it is cut off before its pixels")
    };
    if element.fragments().is_none() {
        return element.to_bytes().map_err(|_| Error::Input("its pixels are damaged".into()));
    }
    let syntax = object.meta().transfer_syntax();
    let is_jpeg_2000 = [uids::JPEG2000_LOSSLESS, uids::JPEG2000].contains(&syntax);
    if let Some(syntax) = TransferSyntaxRegistry.get(syntax).filter(|_| !is_jpeg_2000) {
        ensure!(
            syntax.can_decode_all(),
            Input,
            "its compression ({}) is not supported: export it uncompressed, or run `gdcmconv --raw`",
            syntax.name()
        );
    }
    // Frame by frame, because the decoders distrust a large image that is packed very well.
    let [frames, rows, columns] = shape;
    let frame = |number: u32| {
        if is_jpeg_2000 {
            decode_jpeg_2000(&object.frame_pixel_data(number)?, [rows, columns], sample_bytes)
        } else {
            Some(object.decode_pixel_data_frame(number).ok()?.into_data())
        }
    };
    let decoded = without_panic(|| (0..frames as u32).map(frame).collect::<Option<Vec<_>>>());
    match decoded.flatten() {
        Some(frames) => Ok(frames.concat().into()),
        None => fail!(Input, "its compressed pixels are damaged, or are not the size that it says"),
    }
}

/// One frame's samples, as little-endian integers of `sample_bytes`.
fn decode_jpeg_2000(
    stream: &[u8],
    [rows, columns]: [usize; 2],
    sample_bytes: usize,
) -> Option<Vec<u8>> {
    let settings = DecodeSettings { strict: true, ..DecodeSettings::default() };
    let image = Image::new(stream, &settings).ok()?;
    // The decoder computes in f32, which holds whole numbers of up to 24 bits.
    let depth = image.original_bit_depth();
    if [image.height(), image.width()] != [rows as u32, columns as u32]
        || !(1..=24).contains(&depth)
    {
        return None;
    }
    // It shifts signed samples up by half their range, as if they were unsigned. Their sign is the top
    // bit of Ssiz, 42 bytes after the codestream's first marker (ISO 15444-1, A.5.1).
    let start = stream.array_windows().position(|marks| marks == &[0xFF, 0x4F, 0xFF, 0x51])?;
    let shift = if stream.get(start + 42)? & 0x80 != 0 { 1 << (depth - 1) } else { 0 };
    let mut context = DecoderContext::default();
    let decoded = image.decode(&mut context).ok()?;
    let [grey] = decoded.components() else { return None };
    let whole = |sample: &f32| (sample.round() as i64).clamp(0, (1 << depth) - 1) - shift;
    let samples = grey.samples().get(..rows * columns)?.iter().map(whole);
    Some(samples.flat_map(|sample| sample.to_le_bytes().into_iter().take(sample_bytes)).collect())
}

/// The decoders index by the sizes that a damaged stream claims, and may panic. That is bad input,
/// so it must neither end the program nor be printed.
fn without_panic<T>(decode: impl FnOnce() -> T) -> Option<T> {
    thread_local!(static IS_DECODING: Cell<bool> = const { Cell::new(false) });
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |cause| {
            if !IS_DECODING.get() {
                usual(cause);
            }
        }));
    });
    let was_decoding = IS_DECODING.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(decode));
    IS_DECODING.set(was_decoding);
    result.ok()
}

/// The slope and the intercept of one frame.
fn rescaling(file: Item, frame: usize) -> Result<[f64; 2]> {
    let usual = file.of_frame(frame, tags::PIXEL_VALUE_TRANSFORMATION_SEQUENCE);
    let mapping = file.items(tags::REAL_WORLD_VALUE_MAPPING_SEQUENCE).next().unwrap_or(file);
    let slope = usual.number(tags::RESCALE_SLOPE)?;
    let intercept = usual.number(tags::RESCALE_INTERCEPT)?;
    Ok([
        slope.or(mapping.number(tags::REAL_WORLD_VALUE_SLOPE)?).unwrap_or(1.0),
        intercept.or(mapping.number(tags::REAL_WORLD_VALUE_INTERCEPT)?).unwrap_or(0.0),
    ])
}

/// How a pixel's whole number is kept.
struct Storage {
    encoding: Encoding,
    /// The lowest number that the stored bits can hold, and how many they can.
    lowest: f64,
    range: f64,
    /// The two ends of the stored numbers that mark padding (PS3.3, C.7.5.1.1.2).
    padding: Option<[f64; 2]>,
}

impl Storage {
    fn of(file: Item) -> Result<Self> {
        let [bits] = file.required(tags::BITS_ALLOCATED)?;
        let is_signed = file.number(tags::PIXEL_REPRESENTATION)? == Some(1.0);
        let kind = if is_signed { Kind::Signed } else { Kind::Unsigned };
        let encoding = Encoding::new(kind, bits as usize / 8, cfg!(target_endian = "big"))?;
        let range = file.number(tags::BITS_STORED)?.unwrap_or(bits).clamp(1.0, bits).exp2();
        let lowest = if is_signed { -0.5 * range } else { 0.0 };
        let mut storage = Self { encoding, lowest, range, padding: None };
        if let Some(value) = file.number(tags::PIXEL_PADDING_VALUE)? {
            let limit = file.number(tags::PIXEL_PADDING_RANGE_LIMIT)?.unwrap_or(value);
            let [value, limit] = [value, limit].map(|end| storage.stored(end));
            storage.padding = Some([value.min(limit), value.max(limit)]);
        }
        Ok(storage)
    }

    /// Drops the bits above those that are stored, which may hold anything.
    fn stored(&self, value: f64) -> f64 {
        if (self.lowest..self.lowest + self.range).contains(&value) {
            value
        } else {
            (value - self.lowest).rem_euclid(self.range) + self.lowest
        }
    }

    fn decode(
        &self,
        mut bytes: &[u8],
        [slope, intercept]: [f64; 2],
        padding: f64,
        mut frame: ArrayViewMut2<f64>,
    ) -> Result<()> {
        ensure!(
            (slope.abs() * self.range + intercept.abs()).is_finite(),
            Input,
            "its rescaling overflows"
        );
        let values = frame.as_slice_mut().expect("a frame of a new array is contiguous");
        self.encoding.read(&mut bytes, values, [1.0, 0.0])?;
        frame.mapv_inplace(|value| match (self.stored(value), self.padding) {
            (stored, Some([low, high])) if (low..=high).contains(&stored) => padding,
            (stored, _) => slope * stored + intercept,
        });
        Ok(())
    }
}
