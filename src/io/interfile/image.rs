//! Images, with x the fastest.

use nalgebra::{Matrix3, Vector3};
use ndarray::{Array3, ArrayView3};

use super::Header;
use super::writers::stir;
use crate::error::{Result, ensure};
use crate::geometry::Placement;
use crate::io::Output;
use crate::io::volume::{Coordinates, Description, Volume};
use crate::report::tidy;

impl Header {
    pub fn volume(&self) -> Result<Volume> {
        let is_scan = self.word("process status") == "acquired"
            || self.word("matrix axis label [1]").starts_with("tangential");
        ensure!(self.is_image() || !is_scan, Input, "it is a scan, not an image");
        let labels = [1, 2, 3].map(|axis| self.word(&format!("matrix axis label [{axis}]")));
        ensure!(
            labels
                .iter()
                .zip(["x", "y", "z"])
                .all(|(label, usual)| label.is_empty() || label == usual),
            Input,
            "its axes are not x, y and z, in that order"
        );
        // Interfile 3.3 counts slices with keys of its own, and spaces them in pixels.
        let slices = self.count_or(
            "matrix size [3]",
            self.count_or("number of slices", self.count_or("total number of images", 0)?)?,
        )?;
        let (columns, rows) = (self.count("matrix size [1]")?, self.count("matrix size [2]")?);
        ensure!(slices.min(rows).min(columns) > 0, Input, "it has no slices, rows or columns");
        let mut data = self.open_data(slices, rows * columns)?;
        let mut values = Array3::zeros((slices, rows, columns));
        data.encoding = data.encoding.with_nan();
        for (plane, scaling) in values.outer_iter_mut().zip(self.scalings(slices)?) {
            data.fill(plane, scaling)?;
        }

        let triple = |key: &str| {
            Ok::<_, crate::Error>([
                self.number(&format!("{key} [1]"))?,
                self.number(&format!("{key} [2]"))?,
                self.number(&format!("{key} [3]"))?,
            ])
        };
        let [x, y, z] = triple("scaling factor (mm/pixel)")?;
        let in_pixels = self
            .number("centre-centre slice separation (pixels)")?
            .or(self.number("slice thickness (pixels)")?);
        let whole = |[x, y, z]: [Option<f64>; 3]| Some([x?, y?, z?]);
        let voxel_mm = whole([x, y, z.or(x.map(|x| x * in_pixels.unwrap_or(1.0)))]);
        let origin_mm = whole(triple("first pixel offset (mm)")?);
        ensure!(
            voxel_mm.is_some() || origin_mm.is_none(),
            Input,
            "it says where its first voxel is, but not how large: it needs a `scaling factor (mm/pixel)` for each axis"
        );
        let placement = voxel_mm.zip(origin_mm).map(|(size, origin)| Placement {
            origin_mm: origin.into(),
            steps_mm: Matrix3::from_diagonal(&Vector3::from(size)),
        });
        Ok(Volume {
            values,
            placement,
            voxel_mm,
            coordinates: if self.habits.is_centred {
                Coordinates::Centred
            } else {
                Coordinates::Stir
            },
            habits: self.habits.applied.clone(),
            remarks: data.remarks,
            ..Volume::default()
        })
    }
}

pub(in crate::io) fn write_image(
    output: &Output,
    image: ArrayView3<f64>,
    Description { grid, patient_axes, unit, settings, is_pet, .. }: &Description,
) -> Result<()> {
    let mut keys = format!(
        "process status := Reconstructed\n; unit: {unit}\n; settings: {settings}\nnumber of dimensions := 3\n"
    );
    if *is_pet {
        keys.insert_str(0, "!PET data type := Image\n");
        keys.extend(patient_axes.and_then(stir::position_keys));
    }
    for (axis, label) in ["x", "y", "z"].into_iter().enumerate() {
        let (number, size) = (axis + 1, grid.shape[2 - axis]);
        let [step, origin] = [grid.voxel_mm[axis], grid.origin_mm[axis]].map(tidy);
        keys += &format!(
            "matrix axis label [{number}] := {label}\n!matrix size [{number}] := {size}\nscaling factor (mm/pixel) [{number}] := {step}\nfirst pixel offset (mm) [{number}] := {origin}\n"
        );
    }
    super::write(output, image, *is_pet, &(keys + "number of time frames := 1\n"))
}
