//! Which voxels lie in which cells of a rotated grid.
//!
//! A voxel is shared among bins by its exact area, and between two planes by its depth. So its weights
//! add up to 1 in every view, and a uniform image projects with no pattern.

use ndarray::Axis;

use super::Spect;
use super::kernels::{IN_AIR, SPOT, Shape};
use crate::backend::Real;
use crate::geometry::{Footprint, Grid, SpectView, View};

/// The plan of a scan, in bin widths.
pub(super) struct Rotation<'a> {
    spect: &'a Spect,
    /// Each column of voxels that emits or attenuates, and whether it does each.
    columns: Vec<(usize, bool, bool)>,
    /// From the axis to the first plane.
    pub extent: f64,
    /// The variance that each level adds across bins.
    pub level_variance: f64,
}

/// The arrays of one batch. See [`super::kernels`].
pub(super) struct Tables<T> {
    pub index: Vec<T>,
    pub entries: Vec<T>,
    pub spots: Vec<T>,
}

impl<'a> Rotation<'a> {
    pub fn new(spect: &'a Spect) -> Self {
        let (camera, grid) = (&spect.camera, Grid::new(spect.camera.side, spect.camera.side));
        let density = spect.attenuation_per_cm.as_ref().map(|map| map.sum_axis(Axis(0)));
        let column = |pixel: usize| {
            let emits = grid.radius_bins(pixel) * camera.bin_mm <= camera.reach_mm();
            let attenuates = density
                .as_ref()
                .is_some_and(|density| density[[pixel / camera.side, pixel % camera.side]] > 0.0);
            (emits || attenuates).then_some((pixel, emits, attenuates))
        };
        let columns: Vec<_> = (0..camera.side.pow(2)).filter_map(column).collect();
        let farthest = columns.iter().map(|column| grid.radius_bins(column.0)).fold(0.0, f64::max);
        // Planes pass through the voxels' centres when the view follows the grid.
        let parity = 0.5 * (camera.side as f64 - 1.0).rem_euclid(2.0);
        Self {
            spect,
            columns,
            extent: (farthest - parity).ceil() + parity,
            level_variance: 0.2 * (camera.row_mm / camera.bin_mm).powi(2).min(1.0),
        }
    }

    pub fn planes(&self) -> usize {
        (2.0 * self.extent) as usize + 2
    }

    /// Level 0 is the detector. Each later one has the planes that take one more blur, rounded down:
    /// sharing a voxel among bins adds back about as much.
    pub fn level(&self, view: &SpectView, plane: usize) -> usize {
        let bin_mm = self.spect.camera.bin_mm;
        let depth_mm = (view.radius_mm + (plane as f64 - self.extent) * bin_mm).max(0.0);
        self.spect.blur.map_or(0, |blur| {
            1 + ((blur.sigma_mm(depth_mm) / bin_mm).powi(2) / self.level_variance).min(1e9) as usize
        })
    }

    /// `views` may be fewer than the shape has room for.
    pub fn tables<T: Real>(&self, shape: &Shape, views: &[usize]) -> Tables<T> {
        let camera = &self.spect.camera;
        let (grid, planes) = (Grid::new(camera.side, camera.side), shape.planes);
        let mut index = vec![T::zero(); shape.views * (shape.levels + 1)];
        let mut spots = vec![[T::zero(); SPOT]; camera.side.pow(2) * shape.views];
        let mut entries = Vec::new();
        for (number, view) in views.iter().map(|&view| &camera.views[view]).enumerate() {
            let levels: Vec<_> = (0..planes).map(|plane| self.level(view, plane)).collect();
            for (level, first) in
                index[number * (shape.levels + 1)..][..=shape.levels].iter_mut().enumerate()
            {
                *first = T::of(levels.partition_point(|&own| own < level) as f64);
            }
            let centre = shape.line_margin as f64
                + 0.5 * (camera.bins as f64 - 1.0)
                + view.offset_mm / camera.bin_mm;
            let strips = View::with(Footprint::Strip, centre, 1.0, view.angle_deg + 180.0);
            let (sin, cos) = view.angle_deg.to_radians().sin_cos();
            for &(pixel, emits, attenuates) in &self.columns {
                let voxel = pixel as f64 + if attenuates { 0.0 } else { IN_AIR };
                let position @ [x, up] = grid.position(pixel);
                let toward = 0.5 * (f64::from(x) * sin - f64::from(up) * cos);
                if toward * camera.bin_mm >= view.radius_mm {
                    continue;
                }
                let depth = ((self.extent - toward) * 1e9).round().max(0.0) / 1e9;
                let (spot, mut bins) = (&mut spots[pixel * shape.views + number], 0);
                strips.each_weight(position, &(1..shape.lines as i32 - 2), |line, weight| {
                    let cell = (number * shape.lines + line as usize) * planes + depth as usize;
                    if emits && bins == 0 {
                        (spot[0], spot[1]) = (T::of(cell as f64), T::of(depth.fract()));
                    }
                    spot[2 + bins] = T::of(if emits { weight } else { 0.0 });
                    bins += 1;
                    let shares = [(cell, 1.0 - depth.fract()), (cell + 1, depth.fract())]
                        .into_iter()
                        .filter(|share| share.1 > 0.0);
                    entries.extend(shares.map(|(cell, share)| {
                        (cell, [voxel, if emits { weight } else { -weight } * share].map(T::of))
                    }));
                });
            }
        }

        let mut starts = vec![0u32; shape.views * shape.lines * planes + 1];
        entries.iter().for_each(|entry| starts[entry.0] += 1);
        (1..starts.len()).for_each(|cell| starts[cell] += starts[cell - 1]);
        let mut sorted = vec![[T::zero(); 2]; entries.len()];
        for (cell, entry) in entries.into_iter().rev() {
            starts[cell] -= 1;
            sorted[starts[cell] as usize] = entry;
        }
        index.extend(starts.into_iter().map(|start| T::of(start.into())));
        Tables { index, entries: sorted.into_flattened(), spots: spots.into_flattened() }
    }
}
