//! A reconstructed tomographic NM image, in its scan's study and frame of reference.

use std::io::Write;

use dicom_core::value::{DataSetSequence, PrimitiveValue};
use dicom_core::{DataDictionary, Tag, VR};
use dicom_dictionary_std::{StandardDataDictionary, tags, uids};
use dicom_object::mem::InMemElement;
use dicom_object::{FileMetaTableBuilder, InMemDicomObject};
use dicom_transfer_syntax_registry::entries::EXPLICIT_VR_LITTLE_ENDIAN;
use ndarray::ArrayView3;

use super::Source;
use super::item::Item;
use crate::io::volume::Description;
use crate::{Error, Result};

/// Copied from the scan. The standard wants these present even if they are empty.
const ALWAYS: [Tag; 20] = [
    tags::PATIENT_NAME,
    tags::PATIENT_ID,
    tags::PATIENT_BIRTH_DATE,
    tags::PATIENT_SEX,
    tags::STUDY_DATE,
    tags::STUDY_TIME,
    tags::STUDY_ID,
    tags::ACCESSION_NUMBER,
    tags::REFERRING_PHYSICIAN_NAME,
    tags::POSITION_REFERENCE_INDICATOR,
    tags::MANUFACTURER,
    tags::COUNTS_ACCUMULATED,
    tags::LATERALITY,
    tags::PATIENT_ORIENTATION_CODE_SEQUENCE,
    tags::PATIENT_GANTRY_RELATIONSHIP_CODE_SEQUENCE,
    tags::RADIOPHARMACEUTICAL_INFORMATION_SEQUENCE,
    tags::ROTATION_INFORMATION_SEQUENCE,
    tags::ENERGY_WINDOW_INFORMATION_SEQUENCE,
    tags::ACQUISITION_CONTEXT_SEQUENCE,
    tags::SERIES_NUMBER,
];
/// Copied if the scan has them.
const IF_PRESENT: [Tag; 11] = [
    tags::SPECIFIC_CHARACTER_SET,
    tags::STUDY_INSTANCE_UID,
    tags::FRAME_OF_REFERENCE_UID,
    tags::ISSUER_OF_PATIENT_ID,
    tags::PATIENT_AGE,
    tags::PATIENT_SIZE,
    tags::PATIENT_WEIGHT,
    tags::STUDY_DESCRIPTION,
    tags::ACQUISITION_DATE,
    tags::ACQUISITION_TIME,
    tags::TYPE_OF_DETECTOR_MOTION,
];

fn representation(tag: Tag) -> VR {
    StandardDataDictionary.by_tag(tag).map_or(VR::UN, |entry| entry.vr.relaxed())
}

fn element(tag: Tag, value: impl Into<PrimitiveValue>) -> InMemElement {
    InMemElement::new(tag, representation(tag), value.into())
}

/// A decimal string has room for 16 characters.
fn decimals(tag: Tag, values: &[f64]) -> InMemElement {
    element(tag, Vec::from_iter(values.iter().map(|value| format!("{value:.8e}"))).join("\\"))
}

fn sequence(tag: Tag, item: impl IntoIterator<Item = InMemElement>) -> InMemElement {
    InMemElement::new(
        tag,
        VR::SQ,
        DataSetSequence::from(vec![InMemDicomObject::from_element_iter(item)]),
    )
}

/// A UID from a random UUID (PS3.5, B.2).
fn new_uid() -> String {
    format!("2.25.{}", uuid::Uuid::new_v4().as_u128())
}

/// Sixteen-bit values and their slope. Each rounding error is carried on, so that sums survive even
/// where a hot spot leaves the rest with few levels.
fn quantise(image: ArrayView3<f64>) -> (Vec<u16>, f64) {
    let largest = image.fold(0.0, |largest: f64, &value| largest.max(value));
    let slope = if largest > 0.0 { largest / 65_534.0 } else { 1.0 };
    let round = |carried: &mut f64, &value: &f64| {
        let level = if value > 0.0 { (value / slope + *carried).round() } else { 0.0 };
        *carried += value.max(0.0) / slope - level;
        Some(level as u16)
    };
    (image.iter().scan(0.0, round).collect(), slope)
}

pub(in crate::io) fn write(
    file: impl Write,
    image: ArrayView3<f64>,
    Description { grid, patient_axes, unit, settings, source, .. }: &Description,
) -> Result<()> {
    let (empty, ([slices, rows, columns], (levels, slope))) =
        (InMemDicomObject::new_empty(), (grid.shape.map(|side| side as u16), quantise(image)));
    let scan = source.map_or(&empty, |source| &source.0);
    let mut object = InMemDicomObject::from_element_iter(
        ALWAYS.map(|tag| InMemElement::empty(tag, representation(tag))),
    );
    object.extend([
        element(tags::STUDY_INSTANCE_UID, new_uid()),
        element(tags::FRAME_OF_REFERENCE_UID, new_uid()),
    ]);
    let is_filled = |element: &&InMemElement| {
        element.to_str().is_ok_and(|text| !text.is_empty()) || element.items().is_some()
    };
    object.extend(
        ALWAYS
            .iter()
            .chain(&IF_PRESENT)
            .filter_map(|&tag| scan.get(tag).filter(is_filled).cloned()),
    );

    // A reconstructed image may list only one rotation (PS3.3, C.8.4.8).
    keep_item(&mut object, tags::ROTATION_INFORMATION_SEQUENCE, 0);

    let (code, meaning) =
        if *unit == "Bq/mL" { ("Bq/ml", "Becquerels/milliliter") } else { ("{counts}", "Counts") };
    let mapping = [
        element(tags::LUT_LABEL, "recon"),
        element(tags::LUT_EXPLANATION, *unit),
        sequence(
            tags::MEASUREMENT_UNITS_CODE_SEQUENCE,
            [
                element(tags::CODE_VALUE, code),
                element(tags::CODING_SCHEME_DESIGNATOR, "UCUM"),
                element(tags::CODE_MEANING, meaning),
            ],
        ),
        InMemElement::new(
            tags::REAL_WORLD_VALUE_FIRST_VALUE_MAPPED,
            VR::US,
            PrimitiveValue::from(0u16),
        ),
        InMemElement::new(
            tags::REAL_WORLD_VALUE_LAST_VALUE_MAPPED,
            VR::US,
            PrimitiveValue::from(u16::MAX),
        ),
        element(tags::REAL_WORLD_VALUE_INTERCEPT, 0.0),
        element(tags::REAL_WORLD_VALUE_SLOPE, slope),
    ];
    let (position, orientation, slice_sign) = match patient_axes {
        Some(axes) => {
            let [x, y, z] = axes.signs();
            let origin_mm = axes.reflect(grid.placement()).origin_mm;
            // The spacing is counted along the cross product of the rows and the columns.
            (origin_mm.as_slice().to_vec(), vec![x, 0.0, 0.0, 0.0, y, 0.0], x * y * z)
        }
        // The standard lets both be empty, and a viewer then labels no sides.
        None => (Vec::new(), Vec::new(), 1.0),
    };
    let detector = [
        element(tags::COLLIMATOR_TYPE, if source.is_some() { "PARA" } else { "" }),
        element(tags::FOCAL_DISTANCE, ""),
        decimals(tags::IMAGE_POSITION_PATIENT, &position),
        decimals(tags::IMAGE_ORIENTATION_PATIENT, &orientation),
    ];
    let own = [
        element(tags::IMAGE_TYPE, "ORIGINAL\\PRIMARY\\RECON TOMO\\EMISSION"),
        element(tags::SOP_CLASS_UID, uids::NUCLEAR_MEDICINE_IMAGE_STORAGE),
        element(tags::SOP_INSTANCE_UID, new_uid()),
        element(tags::SERIES_INSTANCE_UID, new_uid()),
        element(tags::MODALITY, "NM"),
        element(tags::SERIES_DESCRIPTION, "recon (research use only)"),
        element(tags::SOFTWARE_VERSIONS, concat!("recon ", env!("CARGO_PKG_VERSION"))),
        element(tags::IMAGE_COMMENTS, format!("unit: {unit}; settings: {settings}")),
        element(tags::INSTANCE_NUMBER, "1"),
        element(tags::SAMPLES_PER_PIXEL, 1u16),
        element(tags::PHOTOMETRIC_INTERPRETATION, "MONOCHROME2"),
        element(tags::NUMBER_OF_FRAMES, slices.to_string()),
        element(tags::FRAME_INCREMENT_POINTER, tags::SLICE_VECTOR),
        element(tags::SLICE_VECTOR, PrimitiveValue::U16((1..=slices).collect())),
        element(tags::NUMBER_OF_SLICES, slices),
        element(tags::ROWS, rows),
        element(tags::COLUMNS, columns),
        decimals(tags::PIXEL_SPACING, &[grid.voxel_mm.y, grid.voxel_mm.x]),
        decimals(tags::SLICE_THICKNESS, &[grid.voxel_mm.z]),
        decimals(tags::SPACING_BETWEEN_SLICES, &[slice_sign * grid.voxel_mm.z]),
        element(tags::BITS_ALLOCATED, 16u16),
        element(tags::BITS_STORED, 16u16),
        element(tags::HIGH_BIT, 15u16),
        element(tags::PIXEL_REPRESENTATION, 0u16),
        element(tags::RESCALE_INTERCEPT, "0"),
        decimals(tags::RESCALE_SLOPE, &[slope]),
        sequence(tags::REAL_WORLD_VALUE_MAPPING_SEQUENCE, mapping),
        element(tags::NUMBER_OF_ENERGY_WINDOWS, 1u16),
        element(tags::NUMBER_OF_DETECTORS, 1u16),
        element(tags::NUMBER_OF_ROTATIONS, 1u16),
        sequence(tags::DETECTOR_INFORMATION_SEQUENCE, detector),
        InMemElement::new(tags::PIXEL_DATA, VR::OW, PrimitiveValue::U16(levels.into())),
    ];
    object.extend(own);
    let failed = || Error::File("the DICOM file could not be written".into());
    let meta = FileMetaTableBuilder::new()
        .transfer_syntax(uids::EXPLICIT_VR_LITTLE_ENDIAN)
        .media_storage_sop_class_uid(uids::NUCLEAR_MEDICINE_IMAGE_STORAGE);
    object.with_meta(meta).map_err(|_| failed())?.write_all(file).map_err(|_| failed())
}

/// Cuts a sequence down to one of its items, if it has that one.
fn keep_item(object: &mut InMemDicomObject, tag: Tag, index: usize) {
    let kept = Item(object).items(tag).nth(index).map(|item| item.0.clone());
    object.extend(kept.map(|item| sequence(tag, item)));
}

impl Source {
    /// Forgets every energy window but the one that is reconstructed, counting from 0.
    pub(crate) fn keep_window(&mut self, window: usize) {
        keep_item(&mut self.0, tags::ENERGY_WINDOW_INFORMATION_SEQUENCE, window);
    }
}

/// Only the attributes that an image copies are kept, as a data set in explicit VR.
impl serde::Serialize for Source {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let copied = ALWAYS.iter().chain(&IF_PRESENT).filter_map(|&tag| self.0.get(tag).cloned());
        let mut bytes = Vec::new();
        InMemDicomObject::from_element_iter(copied)
            .write_dataset_with_ts(&mut bytes, &EXPLICIT_VR_LITTLE_ENDIAN.erased())
            .map_err(|_| serde::ser::Error::custom("the scan's attributes cannot be written"))?;
        bytes.serialize(serializer)
    }
}

impl<'de> serde::Deserialize<'de> for Source {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = Vec::<u8>::deserialize(deserializer)?;
        InMemDicomObject::read_dataset_with_ts(&bytes[..], &EXPLICIT_VR_LITTLE_ENDIAN.erased())
            .map(Self)
            .map_err(|_| serde::de::Error::custom("the scan's attributes are damaged"))
    }
}
