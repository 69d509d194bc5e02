//! DICOM, through `dicom-object`. No message here repeats a free-text value of a file.

mod projections;
mod series;
mod write;

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use dicom_core::{DataDictionary, DataElementHeader, Tag};
use dicom_dictionary_std::{StandardDataDictionary, tags, uids};
use dicom_encoding::{Codec, TransferSyntaxIndex};
use dicom_object::{DefaultDicomObject, FileMetaTable, InMemDicomObject};
use dicom_parser::dataset::{DataSetReader, DataToken};
use dicom_transfer_syntax_registry::TransferSyntaxRegistry;
use ndarray::Array3;

pub(super) use projections::read_acquisition;
pub(super) use series::read_volume;
pub(super) use write::write;

use super::raw::{Encoding, Kind};
use crate::error::{Error, Result, ensure};
use crate::memory;

/// A scan's attributes, without its pixels. It has no `Debug`, so that it cannot reach a log.
pub struct Source(InMemDicomObject);

impl Source {
    /// The name of the scan's coordinates.
    pub fn frame_of_reference(&self) -> Option<String> {
        Item(&self.0).word(tags::FRAME_OF_REFERENCE_UID)
    }
}

/// The files in a folder, in the order of their names, but for hidden ones.
pub(super) fn files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths: Vec<_> = std::fs::read_dir(folder)?
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| {
            path.is_file()
                && !path.file_name().unwrap_or_default().as_encoded_bytes().starts_with(b".")
        })
        .collect();
    paths.sort();
    Ok(paths)
}

/// Whether an element claims to be longer than its file. The parser would allocate all of that.
fn overruns(path: &Path, file_len: u64) -> Option<bool> {
    let mut file = BufReader::new(File::open(path).ok()?);
    file.seek_relative(128).ok()?;
    let syntax = TransferSyntaxRegistry
        .get(FileMetaTable::from_reader(&mut file).ok()?.transfer_syntax())?;
    let tokens = DataSetReader::new_with_ts(file, syntax)
        .ok()
        .filter(|_| !matches!(syntax.codec(), Codec::Dataset(_)))?;
    Some(tokens.map_while(Result::ok).any(|token| match token {
        DataToken::ElementHeader(DataElementHeader { len, .. }) | DataToken::ItemStart { len } => {
            len.get().is_some_and(|len| u64::from(len) > file_len)
        }
        _ => false,
    }))
}

fn open(path: &Path) -> Result<DefaultDicomObject> {
    let metadata = std::fs::metadata(path)?;
    ensure!(metadata.is_file(), Input, "it is not a single file");
    memory::require(2.0 * metadata.len() as f64, "the file")?;
    ensure!(
        overruns(path, metadata.len()) != Some(true),
        Input,
        "it is cut off: an element is longer than the file"
    );
    let object = dicom_object::open_file(path).map_err(|_| {
        Error::Input("it is cut off, damaged, or not DICOM in a known transfer syntax".into())
    })?;
    #[allow(deprecated, reason = "old cameras still write big-endian files")]
    let plain = [
        uids::IMPLICIT_VR_LITTLE_ENDIAN,
        uids::EXPLICIT_VR_LITTLE_ENDIAN,
        uids::DEFLATED_EXPLICIT_VR_LITTLE_ENDIAN,
        uids::EXPLICIT_VR_BIG_ENDIAN,
    ];
    let syntax = object.meta().transfer_syntax();
    ensure!(
        plain.contains(&syntax),
        Input,
        "its compression ({syntax}) is not supported: export it uncompressed, or run `gdcmconv --raw`"
    );
    Ok(object)
}

pub(super) fn is_image(path: &Path) -> bool {
    open(path).is_ok_and(|object| {
        Item(&object).word(tags::MODALITY).as_deref() != Some("NM")
            || Item(&object).words(tags::IMAGE_TYPE).iter().any(|kind| kind == "RECON TOMO")
    })
}

fn name(tag: Tag) -> &'static str {
    StandardDataDictionary.by_tag(tag).map_or("attribute", |entry| entry.alias)
}

/// A data set, or an item of a sequence. An empty attribute counts as missing.
#[derive(Clone, Copy)]
struct Item<'a>(&'a InMemDicomObject);

impl<'a> Item<'a> {
    fn words(self, tag: Tag) -> Vec<String> {
        let text = self.0.get(tag).and_then(|element| element.to_str().ok()).unwrap_or_default();
        text.split('\\').map(|word| word.trim_matches([' ', '\0']).to_owned()).collect()
    }

    fn word(self, tag: Tag) -> Option<String> {
        self.words(tag).into_iter().next().filter(|word| !word.is_empty())
    }

    fn numbers(self, tag: Tag) -> Result<Vec<f64>> {
        let words = self.words(tag).into_iter().filter(|word| !word.is_empty());
        let numbers: Option<Vec<f64>> =
            words.map(|word| word.parse().ok().filter(|value: &f64| value.is_finite())).collect();
        numbers.ok_or_else(|| Error::Input(format!("its {} is not a number", name(tag))))
    }

    fn array<const N: usize>(self, tag: Tag) -> Result<Option<[f64; N]>> {
        let numbers = self.numbers(tag)?;
        ensure!(
            numbers.is_empty() || numbers.len() == N,
            Input,
            "its {} has {} values, not {N}",
            name(tag),
            numbers.len()
        );
        Ok(numbers.try_into().ok())
    }

    fn number(self, tag: Tag) -> Result<Option<f64>> {
        Ok(self.array(tag)?.map(|[value]| value))
    }

    fn required<const N: usize>(self, tag: Tag) -> Result<[f64; N]> {
        self.array(tag)?.ok_or_else(|| Error::Input(format!("it has no {}", name(tag))))
    }

    fn items(self, tag: Tag) -> Vec<Item<'a>> {
        self.0
            .get(tag)
            .and_then(|element| element.items())
            .unwrap_or_default()
            .iter()
            .map(Item)
            .collect()
    }

    /// `[frame, row, column]`, rescaled.
    fn pixels(self) -> Result<Array3<f64>> {
        let ([rows], [columns], [bits]) = (
            self.required(tags::ROWS)?,
            self.required(tags::COLUMNS)?,
            self.required(tags::BITS_ALLOCATED)?,
        );
        let frames = self.number(tags::NUMBER_OF_FRAMES)?.unwrap_or(1.0);
        ensure!(
            self.number(tags::SAMPLES_PER_PIXEL)?.unwrap_or(1.0) == 1.0,
            Input,
            "it is a colour picture"
        );
        let bytes = self
            .0
            .get(tags::PIXEL_DATA)
            .and_then(|element| element.to_bytes().ok())
            .unwrap_or_default();
        let kind = if self.number(tags::PIXEL_REPRESENTATION)? == Some(1.0) {
            Kind::Signed
        } else {
            Kind::Unsigned
        };
        // The parser has already put words in this machine's order.
        let encoding = Encoding::new(kind, bits as usize / 8, cfg!(target_endian = "big"))?;
        let held = (bytes.len() as f64 / (rows * columns * encoding.bytes as f64)).floor();
        ensure!(
            rows.min(columns) >= 1.0 && frames >= 1.0 && held == frames,
            Input,
            "its frame counts disagree: it should have {frames} frames, and its pixels fill {held}"
        );
        memory::require(16.0 * frames * rows * columns, "the frames")?;

        let mapping =
            self.items(tags::REAL_WORLD_VALUE_MAPPING_SEQUENCE).first().copied().unwrap_or(self);
        let slope = self
            .number(tags::RESCALE_SLOPE)?
            .or(mapping.number(tags::REAL_WORLD_VALUE_SLOPE)?)
            .unwrap_or(1.0);
        let intercept = self
            .number(tags::RESCALE_INTERCEPT)?
            .or(mapping.number(tags::REAL_WORLD_VALUE_INTERCEPT)?)
            .unwrap_or(0.0);
        let mut pixels = Array3::zeros([frames, rows, columns].map(|side| side as usize));
        encoding.read(&mut &bytes[..], pixels.as_slice_mut().unwrap_or_default(), [1.0, 0.0])?;
        // Bits above those that are stored may hold anything.
        let range = self.number(tags::BITS_STORED)?.unwrap_or(bits).clamp(1.0, bits).exp2();
        let lowest = if kind == Kind::Signed { -0.5 * range } else { 0.0 };
        let stored = |value: f64| {
            if (lowest..lowest + range).contains(&value) {
                value
            } else {
                (value - lowest).rem_euclid(range) + lowest
            }
        };
        ensure!(
            (slope.abs() * range + intercept.abs()).is_finite(),
            Input,
            "its rescaling overflows"
        );
        Ok(pixels.mapv_into(|value| slope * stored(value) + intercept))
    }
}
