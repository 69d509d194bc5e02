//! Volumes in a patient's coordinates: x to the left, y to the back and z to the head, in mm.

use nalgebra::{Matrix3, Vector3};
use ndarray::{Array3, Zip};

use super::Spacing;

/// A grid whose columns, rows and slices follow x, y and z.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct VoxelGrid {
    /// `[slice, row, column]`.
    pub shape: [usize; 3],
    /// Along x, y and z.
    pub voxel_mm: Vector3<f64>,
    /// The centre of the first voxel.
    pub origin_mm: Vector3<f64>,
}

impl VoxelGrid {
    /// Square slices about the z axis, with the first at z = 0.
    pub(crate) fn on_axis(slices: usize, side: usize, pixel_mm: f64, slice_mm: f64) -> Self {
        let corner = -0.5 * (side as f64 - 1.0) * pixel_mm;
        Self {
            shape: [slices, side, side],
            voxel_mm: Vector3::new(pixel_mm, pixel_mm, slice_mm),
            origin_mm: Vector3::new(corner, corner, 0.0),
        }
    }

    /// Where an array of this grid's shape lies, if it fills the grid.
    pub fn placement(&self) -> Placement {
        Placement { origin_mm: self.origin_mm, steps_mm: Matrix3::from_diagonal(&self.voxel_mm) }
    }

    /// Where an array of this shape and these voxels lies, if it is centred on the grid.
    pub fn centred(&self, shape: [usize; 3], voxel_mm: Vector3<f64>) -> Placement {
        let half = |shape: [usize; 3], voxel_mm: Vector3<f64>| {
            Vector3::from_fn(|axis, _| 0.5 * (shape[2 - axis] as f64 - 1.0) * voxel_mm[axis])
        };
        let origin_mm = self.origin_mm + half(self.shape, self.voxel_mm) - half(shape, voxel_mm);
        Self { shape, voxel_mm, origin_mm }.placement()
    }

    /// The distances between neighbours.
    pub fn spacing(&self) -> Spacing {
        Spacing { slice: Some(self.voxel_mm.z), row: self.voxel_mm.y, column: self.voxel_mm.x }
    }

    /// How far a voxel's centre is from the middle of its slice.
    pub fn radius_mm(&self, row: usize, column: usize) -> f64 {
        let offset = |index: usize, len: usize| index as f64 - 0.5 * (len as f64 - 1.0);
        f64::hypot(
            offset(column, self.shape[2]) * self.voxel_mm.x,
            offset(row, self.shape[1]) * self.voxel_mm.y,
        )
    }
}

/// How a scanner's x, y and z lie in the patient: each runs with the patient's own, or against it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct PatientAxes {
    /// For x, y and z, whether it runs toward the right, the front and the feet.
    pub reversed: [bool; 3],
}

impl PatientAxes {
    /// The scanner's axes are the patient's.
    pub const SAME: Self = Self { reversed: [false; 3] };

    /// 1 or −1 for each axis.
    pub fn signs(self) -> [f64; 3] {
        self.reversed.map(|is_reversed| if is_reversed { -1.0 } else { 1.0 })
    }

    /// From the scanner's coordinates to the patient's, or back.
    pub fn reflect(self, placement: Placement) -> Placement {
        let mirror = Matrix3::from_diagonal(&self.signs().into());
        Placement { origin_mm: mirror * placement.origin_mm, steps_mm: mirror * placement.steps_mm }
    }
}

/// The voxel `[k, j, i]` of an array is centred on `origin_mm + steps_mm · (i, j, k)`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Placement {
    /// The centre of the first voxel.
    pub origin_mm: Vector3<f64>,
    /// A column for each index, the fastest first.
    pub steps_mm: Matrix3<f64>,
}

impl Placement {
    /// Whether it is finite and spans a volume.
    pub fn is_valid(&self) -> bool {
        let lengths = Vector3::from_fn(|axis, _| self.steps_mm.column(axis).norm());
        self.origin_mm.amax() < 1e9
            && self.origin_mm.sum().is_finite()
            && lengths.iter().all(|length| (1e-4..1e4).contains(length))
            && self.steps_mm.determinant().abs() > 0.1 * lengths.product()
    }

    /// The mean of `values` over each voxel of `grid`, and NaN where they do not reach its centre.
    pub fn resample(&self, values: &Array3<f64>, grid: &VoxelGrid) -> Array3<f64> {
        let inverse = self.steps_mm.try_inverse().unwrap_or_default();
        let (first, steps) = (
            inverse * (grid.origin_mm - self.origin_mm),
            inverse * Matrix3::from_diagonal(&grid.voxel_mm),
        );
        // A finer source is sampled several times along a voxel, so that none of it is skipped.
        let counts =
            [0, 1, 2].map(|axis| (steps.column(axis).norm() - 0.1).ceil().clamp(1.0, 4.0) as usize);
        let offsets: Vec<_> = ndarray::indices(counts)
            .into_iter()
            .map(|(i, j, k)| {
                steps
                    * Vector3::from_fn(|axis, _| {
                        ([i, j, k][axis] as f64 + 0.5) / counts[axis] as f64 - 0.5
                    })
            })
            .collect();
        let last = Vector3::from_fn(|axis, _| values.shape()[2 - axis] as f64 - 1.0);
        let interpolate = |point: Vector3<f64>| {
            let [x, y, z] = [0, 1, 2].map(|axis| {
                let place = point[axis].clamp(0.0, last[axis]);
                (
                    place as usize,
                    (place as usize + 1).min(last[axis] as usize),
                    place - (place as usize) as f64,
                )
            });
            let mix = |(low, high, share): (usize, usize, f64), value: &dyn Fn(usize) -> f64| {
                value(low) * (1.0 - share) + value(high) * share
            };
            mix(z, &|k| mix(y, &|j| values[[k, j, x.0]] * (1.0 - x.2) + values[[k, j, x.1]] * x.2))
        };
        let mut resampled = Array3::zeros(grid.shape);
        Zip::indexed(&mut resampled).par_for_each(|(k, j, i), voxel| {
            let centre = first + steps * Vector3::new(i as f64, j as f64, k as f64);
            let is_inside = centre
                .iter()
                .zip(&last)
                .all(|(place, last)| (-0.501..=last + 0.501).contains(place));
            *voxel = if is_inside {
                offsets.iter().map(|offset| interpolate(centre + offset)).sum::<f64>()
                    / offsets.len() as f64
            } else {
                f64::NAN
            };
        });
        resampled
    }
}
