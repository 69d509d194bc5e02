//! Where makers of cameras depart from the standard, a file for each. Their `Manufacturer` chooses.

mod ge;
mod siemens;

use dicom_dictionary_std::tags;
use nalgebra::Vector3;

use super::item::Item;
use crate::Result;
use crate::io::volume::Volume;

/// What a maker's habits say of a scan. What they leave out is read by the standard.
#[derive(Default)]
pub(super) struct Habits {
    /// Where the axis meets the frames' first row, in the patient's coordinates.
    pub axis_mm: Option<Vector3<f64>>,
    /// What is added to the radius of each view.
    pub radius_offsets_mm: Vec<f64>,
    /// Whether the frames' orientation says nothing of the way that their columns run.
    pub has_nominal_orientation: bool,
    /// Each habit that was found, in words.
    pub applied: Vec<String>,
}

pub(super) fn habits(file: Item) -> Result<Habits> {
    let maker = file.word(tags::MANUFACTURER).unwrap_or_default().to_uppercase();
    match maker.split([' ', '_', ',']).next().unwrap_or_default() {
        "GE" | "GEMS" | "GEHC" => ge::habits(file),
        "SIEMENS" => siemens::habits(file),
        _ => Ok(Habits::default()),
    }
}

/// Brings an image to its true scale.
pub(super) fn mend_volume(file: Item, volume: &mut Volume) -> Result<()> {
    siemens::rescale(file, volume)
}

/// The position that every head has, if they all have the same.
fn shared_position(file: Item) -> Result<Option<Vector3<f64>>> {
    let mut positions = Vec::new();
    for head in file.items(tags::DETECTOR_INFORMATION_SEQUENCE) {
        positions.extend(head.array(tags::IMAGE_POSITION_PATIENT)?.map(Vector3::from));
    }
    let is_shared = |first: &Vector3<f64>| positions.iter().all(|own| (own - first).norm() < 1.0);
    Ok(positions.first().copied().filter(is_shared))
}
