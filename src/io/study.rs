//! Scans that carry their own geometry, whatever their format.

use std::io::Read;
use std::path::{Path, PathBuf};

use ndarray::Array3;

use super::dicom::{self, Source};
use super::{extension, interfile};
use crate::error::{Error, Result, fail};
use crate::geometry::{PatientAxes, PetScanner, SpectCamera};

/// A format that has a header with a geometry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub enum Format {
    /// Interfile 3.3, or STIR's dialect of it.
    Interfile,
    /// A file, or a folder with a series.
    #[serde(rename = "DICOM")]
    Dicom,
    /// NIfTI-1.
    #[serde(rename = "NIfTI")]
    Nifti,
}

impl Format {
    /// Interfile and DICOM have no fixed extension, so their first bytes decide.
    pub fn of(path: &Path) -> Option<Self> {
        let mut start = Vec::new();
        if path.is_file() {
            std::fs::File::open(path).and_then(|file| file.take(1024).read_to_end(&mut start)).ok();
        }
        match extension(path).as_str() {
            "nii" | "nii.gz" => Some(Self::Nifti),
            _ if path.is_dir() || start.get(128..132) == Some(b"DICM") => Some(Self::Dicom),
            "dcm" | "ima" => Some(Self::Dicom),
            "hs" | "hv" | "h33" => Some(Self::Interfile),
            "csv" | "tsv" | "npy" | "tif" | "tiff" => None,
            _ if dicom::is_dicom(&start) => Some(Self::Dicom),
            _ => encoding_rs::UTF_8
                .decode(&start)
                .0
                .to_lowercase()
                .contains("interfile")
                .then_some(Self::Interfile),
        }
    }
}

/// The other files that reading `path` would read.
pub(super) fn companions(path: &Path) -> Vec<PathBuf> {
    match Format::of(path) {
        Some(Format::Interfile) => {
            interfile::Header::read(path).map_or_default(|header| header.companions())
        }
        Some(Format::Dicom) if path.is_dir() => dicom::files(path).unwrap_or_default(),
        _ => Vec::new(),
    }
}

/// The sense of a camera's rotation, as seen from the feet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    /// Clockwise: the angle falls
    Cw,
    /// Anticlockwise: the angle rises
    #[value(alias = "cc")]
    Ccw,
}

impl Direction {
    /// The sign of the step between views, from what was stated or else from a header's word.
    pub(crate) fn sign(stated: Option<Self>, word: Option<&str>) -> Result<f64> {
        match (stated, word.unwrap_or_default().to_lowercase().as_str()) {
            (Some(Self::Cw), _) | (None, "cw") => Ok(-1.0),
            (Some(Self::Ccw), _) | (None, "ccw" | "cc") => Ok(1.0),
            _ => fail!(
                Input,
                "it gives no direction of rotation, and the wrong one would mirror the image: add --direction cw or ccw"
            ),
        }
    }
}

/// What the user says of a SPECT scan. It overrules the file.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stated {
    /// Of the rotation.
    pub direction: Option<Direction>,
    /// Of a circular orbit.
    pub radius_mm: Option<f64>,
    /// Of the first head's first view.
    pub start_deg: Option<f64>,
    /// Of each head.
    pub arc_deg: Option<f64>,
    /// Take DICOM frames to be the usual way round.
    pub ignores_orientation: bool,
}

/// What made a scan.
#[derive(Clone, Debug, PartialEq)]
pub enum Scanner {
    /// A gamma camera.
    Spect(SpectCamera),
    /// A ring of detectors.
    Pet(PetScanner),
}

impl Scanner {
    /// Whether two headers describe one geometry, allowing for their rounding.
    pub(crate) fn matches(&self, other: &Self) -> bool {
        let parts = |scanner: &Self| match scanner {
            Self::Spect(camera) => {
                let views = camera.views.iter().flat_map(|view| {
                    let (sin, cos) = view.angle_deg.to_radians().sin_cos();
                    // A radius that neither header gives is no difference.
                    [sin, cos, view.radius_mm.min(1e6) / 100.0]
                });
                (
                    Vec::new(),
                    Vec::from_iter(
                        [camera.rows as f64, camera.bins as f64, camera.row_mm, camera.bin_mm]
                            .into_iter()
                            .chain(views),
                    ),
                )
            }
            Self::Pet(pet) => {
                let lengths = [
                    pet.radius_mm / 100.0,
                    pet.ring_spacing_mm,
                    pet.reach_mm() / 100.0,
                    pet.position_mm((pet.bins / 2 + 1) as f64),
                    pet.angle_deg(0),
                ];
                (
                    pet.segments.clone(),
                    [
                        [pet.rings, pet.views, pet.bins].map(|size| size as f64).to_vec(),
                        lengths.to_vec(),
                    ]
                    .concat(),
                )
            }
        };
        let (ours, theirs) = (parts(self), parts(other));
        ours.0 == theirs.0
            && ours.1.len() == theirs.1.len()
            && ours.1.iter().zip(theirs.1).all(|(a, b)| (a - b).abs() < 2e-3)
    }
}

/// A range of photon energies, or several that were counted together.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Window {
    /// Each from low to high. It is empty if the file does not say.
    pub ranges_kev: Vec<[f64; 2]>,
}

impl std::fmt::Display for Window {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match Vec::from_iter(
            self.ranges_kev.iter().map(|[low, high]| format!("{low:.1} to {high:.1}")),
        )
        .join(" and ")
        .as_str()
        {
            "" => write!(out, "unknown energy"),
            ranges => write!(out, "{ranges} keV"),
        }
    }
}

/// What a file says that its values have been corrected for, or have the correction for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Corrected {
    /// Photons that the body absorbed.
    pub attenuation: bool,
    /// Scattered photons.
    pub scatter: bool,
    /// PET's random coincidences.
    pub randoms: bool,
    /// The detectors' efficiencies.
    pub normalisation: bool,
}

/// A SPECT or PET scan.
pub struct Acquisition {
    /// Its geometry.
    pub scanner: Scanner,
    /// There is at least one.
    pub windows: Vec<Window>,
    /// For each window, `[view, row or sinogram, bin]`. It is empty if only the header was read.
    pub counts: Vec<Array3<f64>>,
    /// Of each view.
    pub durations_s: Option<Vec<f64>>,
    /// Where the axis meets the first slice, in the patient's coordinates.
    pub axis_mm: [f64; 3],
    /// How its axes lie in the patient, if the file fixes that.
    pub patient_axes: Option<PatientAxes>,
    /// What must not be corrected again.
    pub corrected: Corrected,
    /// The habits of its writer that were applied, in words.
    pub habits: Vec<String>,
    /// What the user should know of how it was read.
    pub remarks: Vec<String>,
    /// The DICOM file's attributes, which only DICOM output may repeat.
    pub source: Option<Source>,
}

impl Acquisition {
    /// A geometry with no counts, of which nothing else is known.
    pub fn of(scanner: Scanner) -> Self {
        Self {
            scanner,
            windows: vec![Window::default()],
            counts: Vec::new(),
            durations_s: None,
            axis_mm: [0.0; 3],
            patient_axes: None,
            corrected: Corrected::default(),
            habits: Vec::new(),
            remarks: Vec::new(),
            source: None,
        }
    }
}

/// The geometry that the text of an Interfile header gives.
pub(crate) fn parse_template(header: &str, stated: &Stated) -> Result<Acquisition> {
    interfile::Header::parse(header, Path::new(""))?.acquisition(stated, false)
}

/// Reads a scan from DICOM or Interfile. Without counts, Interfile's data file is not opened.
pub fn read_acquisition(path: &Path, stated: &Stated, with_counts: bool) -> Result<Acquisition> {
    match Format::of(path) {
        Some(Format::Interfile) => {
            interfile::Header::read(path).and_then(|header| header.acquisition(stated, with_counts))
        }
        Some(Format::Dicom) => dicom::read_acquisition(path, stated),
        Some(Format::Nifti) => Err(Error::Input("it is an image, not a scan".into())),
        None => std::fs::metadata(path)
            .map_err(Error::from)
            .and(Err(Error::Input("it is neither Interfile nor DICOM".into()))),
    }
    .map_err(|error| error.in_file(path))
}
