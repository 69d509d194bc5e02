//! Writing a reconstruction's image, during its run or after it.

use std::io::Cursor;
use std::path::{Path, PathBuf};

use ndarray::{Array3, ArrayD};

use super::{Facts, Options};
use crate::io::{self, Output, Outputs, Precision};
use crate::jobs::record::settings;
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
    pub(super) study: Option<Study>,
    pub(super) writer: Writer,
}

impl Reconstructed {
    /// The image, shaped as in its file.
    pub fn image(&self) -> ArrayD<f64> {
        self.image.to_shape(&self.writer.shape[..]).expect("the same voxels").into_owned()
    }

    /// Writes the image as `--output` would.
    pub fn save(&self, path: &Path) -> Result<()> {
        let formats = if self.study.is_some() { io::VOLUME_FORMATS } else { io::ARRAY_FORMATS };
        let output =
            Outputs::new(self.writer.inputs.iter().map(PathBuf::as_path)).claim(path, formats)?;
        self.writer.write(&output, &self.image, self.study.as_ref(), self.facts.iterations)
    }

    /// A picture of the image, as PNG.
    pub fn picture(&self) -> Result<Vec<u8>> {
        let picture = self
            .study
            .as_ref()
            .map_or_else(|| report::middle_slice(&self.image), |study| study.views(&self.image))?;
        let mut png = Cursor::new(Vec::new());
        io::write_png(&mut png, &picture.into()).map(|()| png.into_inner())
    }
}

pub(super) struct Writer {
    inputs: Vec<PathBuf>,
    shape: Vec<usize>,
    precision: Precision,
    settings: serde_json::Map<String, serde_json::Value>,
}

impl Writer {
    pub fn new(options: &Options, shape: &[usize]) -> Self {
        // A file's name may be a patient's, so the settings that are stored only mark it as given.
        const CHOICES: [&str; 7] =
            ["version", "algorithm", "prior", "filter", "direction", "backend", "precision"];
        let mut settings = settings(options);
        let texts = settings.iter_mut().filter(|(name, value)| {
            (value.is_string() || value[0].is_string()) && !CHOICES.contains(&name.as_str())
        });
        texts.for_each(|(_, value)| *value = true.into());
        Self {
            inputs: options.inputs().map(Path::to_owned).collect(),
            shape: shape.to_vec(),
            precision: options.compute.precision.unwrap_or(Precision::F32),
            settings,
        }
    }

    pub fn write(
        &self,
        output: &Output,
        image: &Array3<f64>,
        study: Option<&Study>,
        iterations: usize,
    ) -> Result<()> {
        let Some(study) = study else {
            return io::write_array(
                output,
                image.to_shape(&self.shape[..]).map_err(Error::input)?.view(),
                self.precision,
            );
        };
        if io::extension(output.path()) == "png" {
            return output.write(|file| io::write_png(file, &study.views(image)?.into()));
        }
        let mut settings = self.settings.clone();
        settings.insert("iterations".into(), iterations.into());
        let settings = serde_json::Value::Object(settings).to_string();
        let description = io::Description {
            grid: &study.grid,
            is_pet: study.is_pet,
            unit: study.facts.unit,
            settings: &settings,
            source: study.source.as_ref(),
        };
        io::write_volume(output, image.view(), &description, self.precision)
    }
}
