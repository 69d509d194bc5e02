//! Images that may carry their own coordinates, whatever their format.

use std::path::Path;

use nalgebra::Vector3;
use ndarray::{Array3, ArrayD, ArrayView3};

use super::dicom::{self, Series, Source};
use super::{Format, Output, Precision, extension, interfile, nifti, read_with, write_array};
use crate::error::{Result, ensure, fail};
use crate::geometry::{PatientAxes, Placement, VoxelGrid};

/// The extensions that [`write_volume`] knows.
pub const VOLUME_FORMATS: &[&str] = &["nii.gz", "nii", "dcm", "hv", "npy", "tif", "tiff", "png"];

/// What an image's coordinates refer to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Coordinates {
    /// The patient, as in DICOM.
    #[default]
    Patient,
    /// Those of a NIfTI or DICOM image that we wrote: the scanner's if no axis is reversed, and
    /// otherwise the patient's.
    Ours,
    /// The scanner, with STIR's habits.
    Stir,
    /// The image is centred on the scan's field.
    Centred,
}

/// An image as its file has it.
#[derive(Default)]
pub struct Volume {
    /// `[slice, row, column]`.
    pub values: Array3<f64>,
    /// Where it is, if the file says.
    pub placement: Option<Placement>,
    /// What that refers to.
    pub coordinates: Coordinates,
    /// Along columns, rows and slices, if the file says.
    pub voxel_mm: Option<[f64; 3]>,
    /// DICOM's name for its coordinates.
    pub frame_of_reference: Option<String>,
    /// For a CT, the tube's voltage if it is known.
    pub ct_kilovolts: Option<f64>,
    /// The habits of its writer that were applied, in words.
    pub habits: Vec<String>,
    /// What the user should know of how it was read.
    pub remarks: Vec<String>,
}

impl Volume {
    pub(super) fn of(array: ArrayD<f64>) -> Result<Self> {
        ensure!(array.ndim() <= 3, Input, "an image has at most three dimensions");
        Ok(Self { values: super::as_pages(array.view()).to_owned(), ..Self::default() })
    }

    /// Where it lies in the coordinates of a scan's `grid`, if the file says.
    pub fn placement_in(
        &self,
        grid: &VoxelGrid,
        patient_axes: Option<PatientAxes>,
        is_pet: bool,
    ) -> Option<Placement> {
        let is_unreversed = |placement: Placement| placement.steps_mm.diagonal().min() > 0.0;
        match self.coordinates {
            Coordinates::Stir => interfile::place_image(self, grid, is_pet),
            Coordinates::Centred => {
                Some(grid.centred(self.values.dim().into(), Vector3::from(self.voxel_mm?)))
            }
            Coordinates::Ours if self.placement.is_some_and(is_unreversed) => self.placement,
            Coordinates::Ours | Coordinates::Patient => {
                Some(patient_axes.unwrap_or(PatientAxes::SAME).reflect(self.placement?))
            }
        }
    }

    /// Whether it has this grid's shape, and its voxels unless the file gives none.
    pub fn is_shaped_as(&self, grid: &VoxelGrid) -> bool {
        let is_alike = |own: [f64; 3]| {
            own.iter().zip(&grid.voxel_mm).all(|(own, ours)| (own / ours - 1.0).abs() < 1e-3)
        };
        self.values.shape() == grid.shape && self.voxel_mm.is_none_or(is_alike)
    }

    fn validated(self) -> Result<Self> {
        let is_size = |size: &f64| (1e-4..1e4).contains(size);
        let is_sized = self.coordinates == Coordinates::Patient
            || self.voxel_mm.is_none_or(|sizes| sizes.map(f64::abs).iter().all(is_size));
        ensure!(
            is_sized && self.placement.is_none_or(|placement| placement.is_valid()),
            Input,
            "its voxels' positions are not finite, or span no volume"
        );
        Ok(self)
    }

    pub(super) fn require_finite(self) -> Result<Self> {
        ensure!(
            self.values.iter().all(|value| value.is_finite()),
            Input,
            "it holds a value that is not finite"
        );
        Ok(self)
    }
}

/// Whether a file with a header holds an image, rather than a scan.
pub(crate) fn is_image(path: &Path) -> bool {
    match Format::of(path) {
        Some(Format::Interfile) => {
            interfile::Header::read(path).is_ok_and(|header| header.is_image())
        }
        Some(Format::Dicom) => path.is_dir() || dicom::is_image(path),
        format => format == Some(Format::Nifti),
    }
}

/// A series in a DICOM file or folder, which is read only if it is wanted.
pub(crate) struct DicomSeries(Series);

impl DicomSeries {
    /// Every series that the file or folder holds.
    pub fn find(path: &Path) -> Result<Vec<Self>> {
        Ok(dicom::find_series(path)?.into_iter().map(Self).collect())
    }

    /// Those that are most likely meant: of a CT or not, in this frame of reference, and transaxial.
    /// A wish that none meets is passed over.
    pub fn narrow(mut all: Vec<Self>, is_ct: bool, frame: Option<&str>) -> Vec<Self> {
        let wishes: [&dyn Fn(&Self) -> bool; 3] = [
            &|series| series.0.is_ct == is_ct,
            &|series| series.0.frame_of_reference.as_deref() == frame,
            &|series| series.0.is_transaxial,
        ];
        for wish in wishes {
            if all.iter().any(wish) {
                all.retain(wish);
            }
        }
        all
    }

    /// What a message calls it.
    pub fn label(&self) -> String {
        self.0.label()
    }

    pub fn read(&self) -> Result<Volume> {
        self.0.read()?.validated()
    }
}

/// Reads an image from Interfile, NIfTI, a DICOM file or series, an array or a picture.
pub fn read_volume(path: &Path) -> Result<Volume> {
    read_volume_with_nan(path)?.require_finite().map_err(|error| error.in_file(path))
}

/// As [`read_volume`], for a map, in which programs that resample leave NaN outside the body.
pub(super) fn read_volume_with_nan(path: &Path) -> Result<Volume> {
    let volume = match Format::of(path) {
        Some(Format::Interfile) => interfile::Header::read(path).and_then(|header| header.volume()),
        Some(Format::Dicom) => read_only_series(path),
        Some(Format::Nifti) => {
            Ok(read_with(path, |file, len| nifti::read(file, len, extension(path) == "nii.gz"))?)
        }
        None => Volume::of(super::read_picture_with_nan(path)?),
    };
    volume.and_then(Volume::validated).map_err(|error| error.in_file(path))
}

fn read_only_series(path: &Path) -> Result<Volume> {
    match &DicomSeries::find(path)?[..] {
        [only] => only.read(),
        several => fail!(
            Input,
            "it holds several series ({}): put the one to use in a folder of its own",
            Vec::from_iter(several.iter().map(DicomSeries::label)).join("; ")
        ),
    }
}

/// What is stored with an image.
pub struct Description<'a> {
    /// Where its voxels are, in the scanner's coordinates.
    pub grid: &'a VoxelGrid,
    /// How those lie in the patient. Without it, the file claims no sides.
    pub patient_axes: Option<PatientAxes>,
    /// PET, rather than SPECT.
    pub is_pet: bool,
    /// Of its values.
    pub unit: &'a str,
    /// How it was made, as one line of JSON with no user's text in it.
    pub settings: &'a str,
    /// The scan that it was made from.
    pub source: Option<&'a Source>,
}

/// Writes `[slice, row, column]`, in the one of [`VOLUME_FORMATS`] that `output` names.
pub fn write_volume(
    output: &Output,
    image: ArrayView3<f64>,
    description: &Description,
    precision: Precision,
) -> Result<()> {
    match extension(output.path()).as_str() {
        format @ ("nii" | "nii.gz") => {
            output.write(|file| nifti::write(file, image, description, format == "nii.gz"))
        }
        "dcm" => output.write(|file| dicom::write(file, image, description)),
        "hv" => interfile::write_image(output, image, description),
        _ => write_array(output, image.into_dyn(), precision),
    }
}
