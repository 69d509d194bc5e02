//! From a file's bytes to its data set: with or without a preamble, in any transfer syntax.

use std::cell::Cell;
use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use dicom_core::header::SequenceItemHeader;
use dicom_core::{DataElementHeader, Length, Tag, VR};
use dicom_dictionary_std::{tags, uids};
use dicom_encoding::decode::{self, DecodeFrom};
use dicom_encoding::text::SpecificCharacterSet;
use dicom_encoding::transfer_syntax::DynDecoder;
use dicom_encoding::{Codec, TransferSyntax, TransferSyntaxIndex};
use dicom_object::{DefaultDicomObject, FileMetaTable, FileMetaTableBuilder, InMemDicomObject};
use dicom_parser::StatefulDecoder;
use dicom_transfer_syntax_registry::TransferSyntaxRegistry;

use crate::error::{Error, Result, ensure, fail};
use crate::memory;

const PREAMBLE: usize = 128;
const MAGIC: &[u8] = b"DICM";
/// Deflate cannot shrink data by more than this.
const BEST_DEFLATION: f64 = 1032.0;
/// Real files nest fewer than ten sequences, and the parser recurses into each.
const MAX_NESTING: usize = 64;

/// How much of a file to read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Extent {
    Attributes,
    Whole,
}

/// How a file begins.
enum Start {
    /// The file meta group is at this offset.
    Meta(usize),
    /// A bare data set, as older archives store it, in this transfer syntax.
    Bare(&'static str),
}

impl Start {
    fn of(bytes: &[u8]) -> Option<Self> {
        for offset in [PREAMBLE, 0] {
            if bytes.get(offset..offset + MAGIC.len()) == Some(MAGIC) {
                return Some(Self::Meta(offset + MAGIC.len()));
            }
        }
        // Every image begins with a short element that comes early in group 2 or group 8.
        match *bytes.first_chunk::<8>()? {
            [2, 0, 0, 0, b'U', b'L', 4, 0] => Some(Self::Meta(0)),
            [8, 0, 0..=0x16, 0, b'A'..=b'Z', b'A'..=b'Z', _, 0] => {
                Some(Self::Bare(uids::EXPLICIT_VR_LITTLE_ENDIAN))
            }
            [8, 0, 0..=0x16, 0, _, 0, 0, 0] => Some(Self::Bare(uids::IMPLICIT_VR_LITTLE_ENDIAN)),
            _ => None,
        }
    }
}

/// Whether these are the first bytes of a DICOM file.
pub(in crate::io) fn is_dicom(start: &[u8]) -> bool {
    Start::of(start).is_some()
}

fn damaged<E>(_: E) -> Error {
    // The parser's own words may quote the file, and so the patient.
    Error::Input("it is cut off, damaged, or not DICOM".into())
}

pub(super) fn open(path: &Path, extent: Extent) -> Result<DefaultDicomObject> {
    let metadata = std::fs::metadata(path)?;
    ensure!(metadata.is_file(), Input, "it is not a single file");
    let mut file = BufReader::new(File::open(path)?);
    let mut start = Vec::new();
    (&mut file).take((PREAMBLE + MAGIC.len()) as u64).read_to_end(&mut start)?;
    let meta = match Start::of(&start).ok_or_else(|| damaged(()))? {
        Start::Meta(offset) => {
            file.seek(SeekFrom::Start(offset as u64))?;
            FileMetaTable::from_reader(MAGIC.chain(&mut file)).map_err(damaged)?
        }
        Start::Bare(syntax) => {
            file.rewind()?;
            FileMetaTableBuilder::new().transfer_syntax(syntax).build().map_err(damaged)?
        }
    };
    let Some(syntax) = TransferSyntaxRegistry.get(meta.transfer_syntax()) else {
        fail!(Input, "its transfer syntax is not one of the standard's")
    };

    let mut longest = metadata.len() as f64;
    let mut source: Box<dyn Read> = Box::new(file);
    if let Codec::Dataset(Some(deflate)) = syntax.codec() {
        source = deflate.adapt_reader(source);
        longest *= BEST_DEFLATION;
    }
    Ok(read_data_set(source, syntax, longest, extent)?.with_exact_meta(meta))
}

/// The items of a sequence that arrived as plain bytes, as a private one does in implicit VR.
pub(super) fn parse_sequence(bytes: &[u8]) -> Result<Vec<InMemDicomObject>> {
    // Under the tag of any known sequence, the parser takes the bytes for items.
    let tag = tags::CONTENT_SEQUENCE;
    let header =
        [&tag.0.to_le_bytes()[..], &tag.1.to_le_bytes(), &(bytes.len() as u32).to_le_bytes()]
            .concat();
    let source = header.as_slice().chain(bytes);
    let object = read_data_set(source, implicit_vr(), bytes.len() as f64, Extent::Whole)?;
    Ok(object.get(tag).and_then(|element| element.items()).unwrap_or_default().to_vec())
}

fn implicit_vr() -> &'static TransferSyntax {
    TransferSyntaxRegistry.get(uids::IMPLICIT_VR_LITTLE_ENDIAN).expect("DICOM's default")
}

fn read_data_set<S: Read>(
    source: S,
    syntax: &TransferSyntax,
    longest: f64,
    extent: Extent,
) -> Result<InMemDicomObject> {
    let headers = Headers {
        usual: syntax.decoder_for().ok_or_else(|| damaged(()))?,
        implicit: implicit_vr().decoder_for().ok_or_else(|| damaged(()))?,
        longest,
        extent,
        unknown_depth: Cell::new(0),
        open_sequences: Cell::new(0),
        fault: Cell::new(None),
    };
    let characters = SpecificCharacterSet::default();
    let parser = StatefulDecoder::new(source, &headers, syntax.basic_decoder(), characters);
    let object = InMemDicomObject::read_dataset(parser);
    match headers.fault.take() {
        Some(fault) => Err(fault),
        None => object.map_err(damaged),
    }
}

/// Decodes the header of each element for the parser, and does three things that it does not.
///
/// It checks each length before that much is allocated, it stops before pixels that are not wanted,
/// and it reads a sequence of unknown VR in implicit VR, as PS3.5 6.2.2 asks.
struct Headers<S> {
    usual: DynDecoder<S>,
    implicit: DynDecoder<S>,
    /// The most bytes that an element can have.
    longest: f64,
    extent: Extent,
    /// How many sequences of undefined length are open: all of them, and those from the outermost
    /// one of unknown VR inward.
    open_sequences: Cell<usize>,
    unknown_depth: Cell<usize>,
    fault: Cell<Option<Error>>,
}

impl<S: Read> Headers<S> {
    fn decoder(&self) -> &DynDecoder<S> {
        if self.unknown_depth.get() > 0 { &self.implicit } else { &self.usual }
    }

    fn check(&self, length: Length) -> Result<()> {
        let length = f64::from(length.get().unwrap_or(0));
        ensure!(length <= self.longest, Input, "it is cut off: an element is longer than the file");
        ensure!(self.open_sequences.get() <= MAX_NESTING, Input, "its sequences nest too deeply");
        memory::require(2.0 * length, "the file")
    }

    /// What the parser takes for the end of the file.
    fn end<T>(&self) -> decode::Result<T> {
        let decoder = decode::implicit_le::ImplicitVRLittleEndianDecoder::default();
        Err(decode::Decode::decode_header(&decoder, &mut std::io::empty())
            .expect_err("there is nothing to read"))
    }
}

impl<S: Read> DecodeFrom<S> for Headers<S> {
    fn decode_header(&self, source: &mut S) -> decode::Result<(DataElementHeader, usize)> {
        let (header, bytes) = self.decoder().decode_header(source)?;
        // An icon has pixels of its own, and the parser cannot stop inside its sequence.
        let is_last = [tags::ICON_IMAGE_SEQUENCE, tags::PIXEL_DATA].contains(&header.tag);
        if self.extent == Extent::Attributes && is_last && self.open_sequences.get() == 0 {
            return self.end();
        }
        if let Err(fault) = self.check(header.len) {
            self.fault.set(Some(fault));
            return self.end();
        }
        if header.len.is_undefined() {
            self.open_sequences.update(|open| open + 1);
            if header.vr == VR::UN || self.unknown_depth.get() > 0 {
                self.unknown_depth.update(|depth| depth + 1);
            }
        }
        Ok((header, bytes))
    }

    fn decode_item_header(&self, source: &mut S) -> decode::Result<SequenceItemHeader> {
        let header = self.decoder().decode_item_header(source)?;
        match header {
            SequenceItemHeader::Item { len } if let Err(fault) = self.check(len) => {
                self.fault.set(Some(fault));
                return self.end();
            }
            SequenceItemHeader::SequenceDelimiter => {
                self.open_sequences.update(|open| open.saturating_sub(1));
                self.unknown_depth.update(|depth| depth.saturating_sub(1));
            }
            _ => {}
        }
        Ok(header)
    }

    fn decode_tag(&self, source: &mut S) -> decode::Result<Tag> {
        self.decoder().decode_tag(source)
    }
}
