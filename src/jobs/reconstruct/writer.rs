//! Writing a reconstruction's image, during its run or after it.

use std::ffi::OsString;
use std::io::Cursor;
use std::path::Path;

use ndarray::{Array3, ArrayD, ArrayView3};

use super::{Facts, Options};
use crate::corrections::attenuation::typical_tissue;
use crate::geometry::{PatientAxes, VoxelGrid};
use crate::io::{self, Output, Outputs, Precision, Source};
use crate::jobs::record::anonymous_settings;
use crate::jobs::scan::Scan;
use crate::jobs::study::Study;
use crate::monitor::History;
use crate::{Error, Result, report};

/// A finished reconstruction.
pub struct Reconstructed {
    /// `[slice, row, column]`.
    pub(super) image: Array3<f64>,
    /// The figures of each iteration. It is empty unless something asked for them.
    pub history: History,
    /// How it was made.
    pub facts: Facts,
    pub(crate) writer: Writer,
}

impl Reconstructed {
    /// The image, shaped as in its file.
    pub fn image(&self) -> ArrayD<f64> {
        self.image.to_shape(&self.writer.shape[..]).expect("the same voxels").into_owned()
    }

    /// Writes the image as `--output` would.
    pub fn save(&self, path: &Path) -> Result<()> {
        self.writer.save(path, self.image.view(), self.facts.iterations)
    }

    /// A picture of the image, as PNG.
    pub fn picture(&self) -> Result<Vec<u8>> {
        self.writer.picture(self.image.view())
    }
}

/// All that it takes to write an image of one scan. It can be sent to another process.
#[derive(serde::Serialize, serde::Deserialize)]
pub(crate) struct Writer {
    /// The files that must never be replaced, from the root.
    inputs: Vec<OsString>,
    shape: Vec<usize>,
    precision: Precision,
    settings: serde_json::Map<String, serde_json::Value>,
    study: Option<Surroundings>,
}

/// What a study's image is stored and shown with.
#[derive(serde::Serialize, serde::Deserialize)]
struct Surroundings {
    is_pet: bool,
    grid: VoxelGrid,
    patient_axes: Option<PatientAxes>,
    unit: String,
    source: Option<Source>,
    /// Where the attenuation map has tissue.
    body: Option<Array3<bool>>,
}

impl Surroundings {
    fn of(study: &Study) -> Self {
        let body = |map: &Array3<f64>| {
            let tissue = typical_tissue(map);
            map.mapv(|mu| mu > 0.5 * tissue)
        };
        Self {
            is_pet: study.is_pet,
            grid: study.grid,
            patient_axes: study.patient_axes,
            unit: study.facts.unit.into(),
            source: study.source.clone(),
            body: study.attenuation.as_ref().map(body),
        }
    }
}

impl Writer {
    pub(super) fn new(options: &Options, scan: &Scan) -> Self {
        let inputs = options.inputs().filter_map(|path| std::path::absolute(path).ok());
        Self {
            inputs: inputs.map(OsString::from).collect(),
            shape: scan.image_shape.clone(),
            precision: options.compute.precision.unwrap_or(Precision::F32),
            settings: anonymous_settings(options),
            study: scan.study.as_ref().map(Surroundings::of),
        }
    }

    /// An image that is shaped as in its file, as `[slice, row, column]`.
    #[cfg(feature = "python")]
    pub fn as_volume(&self, image: ArrayD<f64>) -> Result<Array3<f64>> {
        crate::error::ensure!(
            image.shape() == self.shape,
            Input,
            "the image has the shape {:?}, not {:?}",
            image.shape(),
            self.shape
        );
        let sides = [&[1; 3][self.shape.len()..], &self.shape].concat();
        image.into_shape_with_order([sides[0], sides[1], sides[2]]).map_err(Error::input)
    }

    /// Writes an image in the format that the path's extension names.
    pub fn save(&self, path: &Path, image: ArrayView3<f64>, iterations: usize) -> Result<()> {
        let formats = if self.study.is_some() { io::VOLUME_FORMATS } else { io::ARRAY_FORMATS };
        let output = Outputs::new(self.inputs.iter().map(Path::new)).claim(path, formats)?;
        self.write(&output, image, iterations)
    }

    /// For a study, three slices and a projection.
    pub fn views(&self, image: ArrayView3<f64>) -> Result<Option<image::RgbImage>> {
        let views = |study: &Surroundings| {
            report::views(image, &study.grid, study.body.as_ref(), study.patient_axes)
        };
        self.study.as_ref().map(views).transpose()
    }

    /// A picture of an image, as PNG.
    pub fn picture(&self, image: ArrayView3<f64>) -> Result<Vec<u8>> {
        let picture = self.views(image)?.map_or_else(|| report::middle_slice(image), Ok)?;
        let mut png = Cursor::new(Vec::new());
        io::write_png(&mut png, &picture.into())?;
        Ok(png.into_inner())
    }

    pub fn write(&self, output: &Output, image: ArrayView3<f64>, iterations: usize) -> Result<()> {
        let Some(study) = &self.study else {
            let image = image.to_shape(&self.shape[..]).map_err(Error::input)?;
            return io::write_array(output, image.view(), self.precision);
        };
        if io::extension(output.path()) == "png" {
            let png = self.picture(image)?;
            return output.write(|file| Ok(std::io::Write::write_all(file, &png)?));
        }
        let mut settings = self.settings.clone();
        settings.insert("iterations".into(), iterations.into());
        let description = io::Description {
            grid: &study.grid,
            patient_axes: study.patient_axes,
            is_pet: study.is_pet,
            unit: &study.unit,
            settings: &serde_json::Value::Object(settings).to_string(),
            source: study.source.as_ref(),
        };
        io::write_volume(output, image, &description, self.precision)
    }
}
