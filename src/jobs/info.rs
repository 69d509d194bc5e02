//! `recon info`: a file as it is understood.

use std::path::{Path, PathBuf};

use ndarray::ArrayViewD;
use serde::Serialize;

use crate::geometry::{PetScanner, SpectView};
use crate::io::{
    self, Acquisition, DicomSeries, Direction, Format, Input, Scanner, Stated, Volume,
};
use crate::{Error, Result};

/// Options of `recon info`.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Options {
    /// A scan, an image, a folder with a DICOM series, an array or a matrix
    #[arg(value_name = "FILE")]
    pub file: PathBuf,
    /// The direction of rotation [default: the header's]
    #[arg(long, value_enum, ignore_case = true)]
    pub direction: Option<Direction>,
    /// The radius of a circular orbit [default: the header's]
    #[arg(long, value_name = "MM")]
    pub radius: Option<f64>,
    /// The angle of the first view [default: the header's]
    #[arg(long, value_name = "DEG", allow_negative_numbers = true)]
    pub start_angle: Option<f64>,
    /// The arc of each head [default: the header's]
    #[arg(long, value_name = "DEG")]
    pub arc: Option<f64>,
    /// Take DICOM frames as seen from the detector with the head on top, whatever they say
    #[arg(long)]
    pub ignore_orientation: bool,
}

/// What a file holds. Nothing here says whose it is.
#[derive(Debug, Default, Serialize)]
pub struct Facts {
    /// SPECT scan, PET scan, image, array or matrix.
    pub kind: &'static str,
    /// If it has a header with a geometry.
    pub format: Option<Format>,
    /// A scan's is `[view, row or sinogram, bin]`.
    pub shape: Vec<usize>,
    /// Of the image that it is, or that it gives by default, as `[slice, row, column]`.
    pub image_shape: Option<[usize; 3]>,
    /// Of that image, along columns, rows and slices.
    pub voxel_mm: Option<[f64; 3]>,
    /// The centre of that image's first voxel.
    pub origin_mm: Option<[f64; 3]>,
    /// For SPECT.
    pub views: Vec<SpectView>,
    /// For SPECT, the mean time of a view.
    pub view_seconds: Option<f64>,
    /// For PET.
    pub scanner: Option<PetScanner>,
    /// The values of each energy window, or of the whole file.
    pub windows: Vec<Values>,
    /// For a scan, whether the file fixes which sides are the patient's left, back and head.
    pub has_patient_sides: Option<bool>,
    /// The habits of its writer that were applied.
    pub habits: Vec<String>,
    /// What you should know of how it is read.
    pub remarks: Vec<String>,
    /// Why a header's data could not be read.
    pub data_error: Option<String>,
}

/// A summary of some numbers.
#[derive(Debug, Default, Serialize)]
pub struct Values {
    /// For an energy window, if the file gives them.
    pub ranges_kev: Vec<[f64; 2]>,
    /// Their sum.
    pub total: Option<f64>,
    /// The lowest and the highest.
    pub range: Option<[f64; 2]>,
}

impl Values {
    fn of(values: ArrayViewD<f64>) -> Self {
        let range = values
            .fold([f64::MAX, f64::MIN], |[low, high], &value| [low.min(value), high.max(value)]);
        // A map may have NaN outside the body.
        let total = values.fold(0.0, |sum, &value| if value.is_nan() { sum } else { sum + value });
        Self { ranges_kev: Vec::new(), total: Some(total), range: Some(range) }
    }
}

/// Describes a file. A header whose data cannot be read is still described.
pub fn run(options: &Options) -> Result<Facts> {
    super::engine::with_threads(None, || describe(options))
}

fn describe(options: &Options) -> Result<Facts> {
    let (path, format) = (&options.file, Format::of(&options.file));
    if io::is_matrix(path) {
        let matrix = io::read_matrix_of(path, None)?;
        return Ok(Facts {
            kind: "matrix",
            shape: vec![matrix.rows(), matrix.cols()],
            windows: vec![Values::of(ndarray::aview1(matrix.data()).into_dyn())],
            ..Facts::default()
        });
    }
    if format.is_none() {
        let array = io::read_picture(path)?;
        return Ok(Facts {
            kind: "array",
            shape: array.shape().to_vec(),
            windows: vec![Values::of(array.view())],
            ..Facts::default()
        });
    }
    if io::is_image(path) {
        let volume = read_image(path)?;
        return Ok(Facts {
            kind: "image",
            format,
            shape: volume.values.shape().to_vec(),
            image_shape: Some(volume.values.dim().into()),
            voxel_mm: volume.voxel_mm,
            origin_mm: volume.placement.map(|placement| placement.origin_mm.into()),
            windows: vec![Values::of(volume.values.view().into_dyn())],
            habits: volume.habits,
            remarks: volume.remarks,
            ..Facts::default()
        });
    }
    let stated = Stated {
        direction: options.direction,
        radius_mm: options.radius,
        start_deg: options.start_angle,
        arc_deg: options.arc,
        ignores_orientation: options.ignore_orientation,
    };
    let (acquisition, data_error) = match io::read_acquisition(path, &stated, true) {
        Ok(acquisition) => (acquisition, None),
        Err(error) => (io::read_acquisition(path, &stated, false)?, Some(error.to_string())),
    };
    Ok(Facts { format, data_error, ..describe_scan(acquisition)? })
}

/// Of a folder with several series, the likeliest CT is described, and the others are listed.
fn read_image(path: &Path) -> Result<Volume> {
    if !path.is_dir() {
        return Input::from(path).volume_with_nan();
    }
    let read = || {
        let all = DicomSeries::find(path)?;
        let labels = Vec::from_iter(all.iter().map(DicomSeries::label));
        let chosen = DicomSeries::narrow(all, true, None).swap_remove(0);
        let mut volume = chosen.read()?;
        if labels.len() > 1 {
            volume.remarks.push(format!("this is {}, of: {}", chosen.label(), labels.join("; ")));
        }
        Ok(volume)
    };
    read().map_err(|error: Error| error.in_file(path))
}

fn describe_scan(acquisition: Acquisition) -> Result<Facts> {
    let Acquisition { scanner, windows, counts, durations_s, axis_mm, .. } = acquisition;
    let (grid, facts) = match scanner {
        Scanner::Spect(camera) => (
            camera.grid(),
            Facts {
                kind: "SPECT scan",
                shape: vec![camera.views.len(), camera.rows, camera.bins],
                views: camera.views,
                ..Facts::default()
            },
        ),
        Scanner::Pet(scanner) => (
            scanner.grid(None, None)?,
            Facts {
                kind: "PET scan",
                shape: vec![scanner.views, scanner.sinograms(), scanner.bins],
                scanner: Some(scanner),
                ..Facts::default()
            },
        ),
    };
    let values = |(index, window): (usize, io::Window)| Values {
        ranges_kev: window.ranges_kev,
        ..counts.get(index).map(|counts| Values::of(counts.view().into_dyn())).unwrap_or_default()
    };
    Ok(Facts {
        image_shape: Some(grid.shape),
        voxel_mm: Some(grid.voxel_mm.into()),
        origin_mm: Some(std::array::from_fn(|axis| grid.origin_mm[axis] + axis_mm[axis])),
        has_patient_sides: Some(acquisition.patient_axes.is_some()),
        habits: acquisition.habits,
        remarks: acquisition.remarks,
        view_seconds: durations_s
            .map(|durations| durations.iter().sum::<f64>() / durations.len() as f64),
        windows: windows.into_iter().enumerate().map(values).collect(),
        ..facts
    })
}
