//! DICOM, through `dicom-object`. No message here repeats a free-text value of a file.

mod file;
mod folder;
mod item;
mod orbit;
mod order;
mod pixels;
mod projections;
mod series;
mod write;
mod writers;

use std::path::Path;

use dicom_dictionary_std::tags;
use dicom_object::InMemDicomObject;

pub(super) use file::is_dicom;
pub(super) use folder::{files, find_series};
pub(super) use projections::read_acquisition;
pub(super) use series::Series;
pub(super) use write::write;

use file::Extent;
use item::Item;

/// A scan's attributes, without its pixels. It has no `Debug`, so that it cannot reach a log.
#[derive(Clone)]
pub struct Source(InMemDicomObject);

impl Source {
    /// The name of the scan's coordinates.
    pub fn frame_of_reference(&self) -> Option<String> {
        Item(&self.0).word(tags::FRAME_OF_REFERENCE_UID)
    }
}

pub(super) fn is_image(path: &Path) -> bool {
    file::open(path, Extent::Attributes).is_ok_and(|object| {
        let file = Item(&object);
        file.word(tags::MODALITY).as_deref() != Some("NM")
            || file.lists(tags::IMAGE_TYPE, "RECON TOMO")
    })
}
