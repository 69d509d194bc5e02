//! A phantom in a SPECT camera or a PET scanner.

use ndarray::{Array3, Axis};

use super::Loader;
use crate::error::{Error, Result, ensure, fail};
use crate::geometry::{SpectCamera, SpectView, even_angles_deg};
use crate::io::{self, Acquisition, Direction, Input, Scanner, Volume};
use crate::jobs::phantom::{PhantomOptions, load_phantom};
use crate::jobs::scan::{Scan, require_not_negative};
use crate::jobs::{Size, refuse};
use crate::{memory, phantom};

impl Loader<'_> {
    /// A scan with no counts yet, and the phantom on its grid.
    pub fn stage(&self, path: &Input, simulation: &PhantomOptions) -> Result<(Scan, Array3<f64>)> {
        refuse(&self.options.window_given(), "--phantom")?;
        let mut volume = match path.format() {
            Some(_) => path.volume()?,
            None => Volume {
                values: load_phantom(
                    path,
                    self.geometry.size.filter(|_| simulation.template.is_none()),
                )?
                .0,
                ..Volume::default()
            },
        };
        let acquisition = match &simulation.template {
            Some(template) => {
                refuse(&[("--views", simulation.views.is_some())], "--template")?;
                // The phantom's image must not pass for one of the template's patient.
                let header = match phantom::built_in(template, &phantom::TEMPLATES) {
                    Some(header) => {
                        io::parse_template(header, &self.options.stated(self.geometry)?)
                    }
                    None => self.read(template, false),
                };
                let acquisition = Acquisition { source: None, ..header? };
                let regrids = self.geometry.size.is_some() || self.geometry.pixel_size.is_some();
                refuse(
                    &[(
                        "--size or --pixel-size",
                        regrids && matches!(acquisition.scanner, Scanner::Spect(_)),
                    )],
                    "a SPECT --template",
                )?;
                acquisition
            }
            None => {
                let acquisition =
                    self.camera(&volume, simulation).map_err(|error| error.in_file(path))?;
                // The camera was built round the phantom's middle.
                let middle = volume.placement.map(|placement| {
                    placement.origin_mm
                        + placement.steps_mm
                            * nalgebra::Vector3::from_fn(|axis, _| {
                                0.5 * (volume.values.shape()[2 - axis] - 1) as f64
                            })
                });
                let half_height = 0.5
                    * (volume.values.dim().0 - 1) as f64
                    * self
                        .geometry
                        .pixel_size
                        .or(volume.voxel_mm.map(|size| size[2]))
                        .unwrap_or(0.0);
                Acquisition {
                    axis_mm: middle
                        .map_or([0.0; 3], |middle| [middle.x, middle.y, middle.z - half_height]),
                    ..acquisition
                }
            }
        };
        let scan = self.scan(acquisition, false)?;
        let (study, reach_mm) = (
            scan.study.as_ref().expect("a study"),
            scan.system.reach_mm().unwrap_or(f64::INFINITY),
        );
        let [slices, rows, columns] = study.grid.shape;
        memory::require(24.0 * (slices * rows * columns) as f64, "the phantom")?;
        // A picture fills the field, and is the same in every slice.
        if volume.values.dim().0 == 1 && volume.voxel_mm.is_none() {
            let picture =
                phantom::resample(volume.values.view(), [rows, columns]).remove_axis(Axis(0));
            volume.values = picture.broadcast(study.grid.shape).expect("one slice").to_owned();
        }
        require_not_negative(&volume.values).map_err(|error| error.in_file(path))?;
        let mut truth =
            study.place(volume, [0.0; 3]).map_err(|error: Error| error.in_file(path))?;
        for ((_, row, column), value) in truth.indexed_iter_mut() {
            *value =
                if study.grid.radius_mm(row, column) <= reach_mm { value.max(0.0) } else { 0.0 };
        }
        Ok((scan, truth))
    }

    /// One head on a circle, with a bin for each of the phantom's columns.
    fn camera(&self, volume: &Volume, simulation: &PhantomOptions) -> Result<Acquisition> {
        let ((rows, height, bins), stated) =
            (volume.values.dim(), self.options.stated(self.geometry)?);
        ensure!(
            height == bins && self.geometry.size.is_none_or(|Size(size)| size == [bins; 2]),
            Input,
            "a SPECT phantom's slices must be square"
        );
        let Some([bin_mm, _, row_mm]) =
            self.geometry.pixel_size.map(|size| [size; 3]).or(volume.voxel_mm)
        else {
            fail!(Usage, "SPECT needs the size of a voxel: add --pixel-size MM")
        };
        let sign = Direction::sign(stated.direction, Some("ccw"))?;
        let angles = even_angles_deg(
            simulation.views.unwrap_or(bins),
            sign * stated.arc_deg.unwrap_or(360.0),
            stated.start_deg.unwrap_or(0.0),
            false,
        );
        let view = |angle_deg| SpectView {
            angle_deg,
            radius_mm: stated.radius_mm.unwrap_or_default(),
            offset_mm: 0.0,
        };
        let camera = SpectCamera::new(
            angles.into_iter().map(view).collect(),
            [rows, bins],
            [row_mm, bin_mm],
        );
        camera.validate()?;
        memory::require(32.0 * (camera.views.len() * rows * bins) as f64, "the projections")?;
        Ok(Acquisition::of(Scanner::Spect(camera)))
    }
}
