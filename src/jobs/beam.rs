//! The options that describe a parallel-beam scan.

use std::str::FromStr;

use ndarray::{Array3, ArrayD, Axis};

use crate::error::{Error, Result, ensure, fail};
use crate::geometry::{Footprint, Grid, ParallelBeam, even_angles_deg};
use crate::io::Input;

/// The order of a sinogram file's axes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum AxisOrder {
    /// (view, bin) or (view, slice, bin), as in ASTRA and TomoPy
    #[default]
    ViewsFirst,
    /// (bin, view) or (bin, slice, view)
    BinsFirst,
    /// (slice, view, bin): a pile of sinograms
    SlicesFirst,
    /// What scikit-image's `radon` returns: bins first, with its own centre
    Skimage,
}

impl AxisOrder {
    /// The file's axes that are the view, the slice and the bin. Each order is its own inverse.
    fn axes(self) -> [usize; 3] {
        match self {
            Self::ViewsFirst => [0, 1, 2],
            Self::BinsFirst | Self::Skimage => [2, 1, 0],
            Self::SlicesFirst => [1, 0, 2],
        }
    }

    /// A file's array as `[view, slice, bin]`.
    pub(super) fn standardise(self, mut array: ArrayD<f64>) -> Result<Array3<f64>> {
        if array.ndim() == 2 {
            array.insert_axis_inplace(Axis(self.axes()[1]));
        }
        let shape = array.shape().to_vec();
        let array: Array3<f64> = array.into_dimensionality().map_err(|_| {
            Error::Input(format!(
                "a sinogram has two dimensions, or three for a stack, but its shape is {shape:?}"
            ))
        })?;
        Ok(array.permuted_axes(self.axes()))
    }

    /// The inverse of [`Self::standardise`].
    pub(super) fn restore(self, sinogram: Array3<f64>, is_stack: bool) -> ArrayD<f64> {
        let array = sinogram.permuted_axes(self.axes()).into_dyn();
        if is_stack { array } else { array.remove_axis(Axis(self.axes()[1])) }
    }
}

/// Where the axis of rotation falls on the detector.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Centre {
    /// Find it in the data.
    Auto,
    /// On this bin, counting from 0.
    #[serde(untagged)]
    Bin(f64),
}

impl FromStr for Centre {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.eq_ignore_ascii_case("auto") {
            return Ok(Self::Auto);
        }
        text.parse().map(Self::Bin).map_err(|_| "expected a bin, such as 127.5, or auto")
    }
}

/// The `[rows, columns]` of an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Size(pub [usize; 2]);

impl FromStr for Size {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (rows, columns) = text.split_once(['x', 'X', '×', ',']).unwrap_or((text, text));
        match [rows, columns].map(|side| side.trim().parse()) {
            [Ok(rows @ 1..), Ok(columns @ 1..)] => Ok(Self([rows, columns])),
            _ => Err("expected N or ROWSxCOLUMNS, such as 128 or 96x128"),
        }
    }
}

/// Options that give a parallel-beam geometry.
#[derive(Clone, Debug, Default, clap::Args, serde::Serialize)]
#[command(next_help_heading = "Geometry")]
pub struct BeamOptions {
    /// The views are evenly spread over this arc; a negative arc turns the other way
    #[arg(long, value_name = "DEG", allow_negative_numbers = true)]
    pub arc: Option<f64>,
    /// The angle of the arc's first view [default: 0]
    #[arg(long, value_name = "DEG", allow_negative_numbers = true)]
    pub start_angle: Option<f64>,
    /// The last view is at the end of the arc, as in TomoPy, not one step short of it
    #[arg(long)]
    pub endpoint: bool,
    /// A list with the angle of each view
    #[arg(long, value_name = "FILE")]
    pub angles: Option<Input>,
    /// The angles, arc and start angle are in radians
    #[arg(long)]
    pub radians: bool,
    /// They are in degrees, although they span less than 6.3
    #[arg(long)]
    pub degrees: bool,
    /// The bin that the axis falls on, counting from 0 [default: the detector's centre]
    #[arg(long, alias = "center", value_name = "BIN|auto", allow_negative_numbers = true)]
    pub centre: Option<Centre>,
    /// Pixels along each side of the image [default: the number of bins]
    #[arg(long, value_name = "N|ROWSxCOLUMNS")]
    pub size: Option<Size>,
    /// The side of a pixel, in bin widths [default: 1], or in mm for SPECT and PET
    #[arg(long, value_name = "WIDTH", allow_negative_numbers = true)]
    pub pixel_size: Option<f64>,
    /// What a bin measures [default: strip]
    #[arg(long, value_enum, ignore_case = true)]
    pub projector: Option<Footprint>,
    /// The order of the sinogram's axes [default: views-first]
    #[arg(long, value_enum, ignore_case = true)]
    pub layout: Option<AxisOrder>,
}

impl BeamOptions {
    /// Each option that only a parallel beam has, and whether it was given.
    pub(super) fn given(&self) -> [(&'static str, bool); 10] {
        [
            ("--arc", self.arc.is_some()),
            ("--start-angle", self.start_angle.is_some()),
            ("--endpoint", self.endpoint),
            ("--angles", self.angles.is_some()),
            ("--radians", self.radians),
            ("--degrees", self.degrees),
            ("--centre", self.centre.is_some()),
            ("--pixel-size", self.pixel_size.is_some()),
            ("--projector", self.projector.is_some()),
            ("--layout", self.layout.is_some()),
        ]
    }

    /// The file's angles, or else `views` of them over the arc, which is 180° unless given.
    pub(super) fn angles_deg(&self, views: usize) -> Result<Vec<f64>> {
        ensure!(!(self.radians && self.degrees), Usage, "--radians does not go with --degrees");
        let to_degrees = |angle: f64| if self.radians { angle.to_degrees() } else { angle };
        let could_be_radians =
            |span: f64| span != 0.0 && span.abs() < 6.3 && !self.radians && !self.degrees;
        let Some(path) = &self.angles else {
            crate::geometry::check_views(views)?;
            let (arc, start) =
                (self.arc.map_or(180.0, to_degrees), self.start_angle.map_or(0.0, to_degrees));
            ensure!(
                arc != 0.0 && arc.abs() < 1e6 && start.abs() < 1e6,
                Usage,
                "--arc must not be 0, and it and --start-angle must be under a million degrees"
            );
            ensure!(
                !could_be_radians(arc),
                Usage,
                "--arc {arc} could be in radians: add --radians or --degrees"
            );
            return Ok(even_angles_deg(views, arc, start, self.endpoint));
        };
        super::refuse(&self.given()[..3], "--angles")?;
        let angles = path.list()?;
        let (lowest, highest) = angles
            .iter()
            .fold((f64::MAX, f64::MIN), |(low, high), &angle| (low.min(angle), high.max(angle)));
        if could_be_radians(highest - lowest) {
            fail!(
                Usage,
                "{}: the angles span only {:.2}, so they could be in radians: add --radians or --degrees",
                path.display(),
                highest - lowest
            );
        }
        Ok(angles.into_iter().map(to_degrees).collect())
    }

    /// The grid for an image of this shape.
    pub(super) fn grid(&self, [rows, columns]: [usize; 2]) -> Grid {
        Grid {
            rows,
            columns,
            pixel_bins: self.pixel_size.unwrap_or(1.0),
            axis_on_pixel: self.layout == Some(AxisOrder::Skimage),
        }
    }

    /// The geometry, with the default centre unless a bin was given.
    pub(super) fn beam(
        &self,
        angles_deg: Vec<f64>,
        bins: usize,
        grid: Grid,
    ) -> Result<ParallelBeam> {
        let centre_bin = match self.centre {
            Some(Centre::Bin(bin)) => bin,
            _ if grid.axis_on_pixel => (bins / 2) as f64,
            _ => (bins as f64 - 1.0) / 2.0,
        };
        let beam = ParallelBeam {
            angles_deg,
            bins,
            centre_bin,
            grid,
            footprint: self.projector.unwrap_or_default(),
        };
        beam.validate().map(|()| beam)
    }
}
