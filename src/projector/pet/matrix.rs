//! The in-plane matrix: each pixel's mean chord in each bin, placed in the slab that it lies in.

use std::ops::Range;

use super::Pet;
use crate::backend::{Entry, RowBlocks};
use crate::geometry::View;
use crate::geometry::{Footprint, Grid};

/// Rows in a block, about. Their sums should stay in the second-level cache.
const BLOCK_ROWS: usize = 3000;

/// What every view shares. Lengths are in pixels.
pub(super) struct Plane {
    grid: Grid,
    pixel_mm: f64,
    reach: f64,
    edges: Vec<f64>,
    pub slabs: usize,
    /// Of a slab, along the ray.
    pub thickness: f64,
}

impl Plane {
    pub fn new(pet @ Pet { scanner, grid, .. }: &Pet) -> Self {
        let (pixel_mm, side) = (grid.voxel_mm.x, grid.shape[2]);
        let reach = pet.reach_mm() / pixel_mm;
        let extent = reach.min(side as f64 * std::f64::consts::FRAC_1_SQRT_2);
        // The steepest tube climbs half a plane in a slab, which adds little to its own height.
        let steepest =
            scanner.segments.iter().map(|segment| segment.obliqueness().abs()).fold(1e-9, f64::max);
        let thickness = (0.5 * scanner.radius_mm / (steepest * pixel_mm)).max(1.0);
        Self {
            grid: Grid::new(side, side),
            pixel_mm,
            reach,
            edges: (0..=scanner.bins).map(|bin| scanner.edge_mm(bin) / pixel_mm).collect(),
            slabs: 2 * (extent / thickness).round() as usize + 1,
            thickness,
        }
    }

    fn bins(&self) -> usize {
        self.edges.len() - 1
    }

    /// Calls `visit(pixel, bin · slabs + slab, weight)` for these rows of the image and these bins.
    fn each_weight(
        &self,
        angle_deg: f64,
        rows: Range<usize>,
        bins: Range<usize>,
        mut visit: impl FnMut(usize, usize, f64),
    ) {
        let (shadow, side) =
            (View::with(Footprint::Strip, 0.0, 1.0, -angle_deg).shape, self.grid.columns);
        let ((sin, cos), middle) = (angle_deg.to_radians().sin_cos(), 0.5 * (side as f64 - 1.0));
        let mut bin = bins.start;
        for row in rows {
            let y = row as f64 - middle;
            // The columns whose shadow may fall on these bins.
            let [a, b] = [self.edges[bins.start] - 1.0, self.edges[bins.end] + 1.0]
                .map(|s| middle + (s - y * sin) / cos.abs().max(1e-12).copysign(cos));
            let half_chord = (self.reach * self.reach - y * y).max(0.0).sqrt() + 1.0;
            for column in a.min(b).max(middle - half_chord) as usize
                ..side.min(a.max(b).min(middle + half_chord) as usize + 1)
            {
                let x = column as f64 - middle;
                if x * x + y * y > self.reach * self.reach {
                    continue;
                }
                let (s, slab) = (
                    x * cos + y * sin,
                    ((y * cos - x * sin) / self.thickness + 0.5 * self.slabs as f64) as usize,
                );
                let foot = s - 0.5 * shadow.base();
                while bin > bins.start && self.edges[bin] > foot {
                    bin -= 1;
                }
                while bin < bins.end && self.edges[bin + 1] <= foot {
                    bin += 1;
                }
                for bin in (bin..bins.end).take_while(|&bin| self.edges[bin] < foot + shadow.base())
                {
                    let area = shadow.area(self.edges[bin + 1] - foot)
                        - shadow.area(self.edges[bin] - foot);
                    if area > 1e-9 {
                        visit(
                            row * side + column,
                            bin * self.slabs + slab.min(self.slabs - 1),
                            area * self.pixel_mm / (self.edges[bin + 1] - self.edges[bin]),
                        );
                    }
                }
            }
        }
    }
}

/// A batch's matrix, from pixels to cells. It has rows for `room` views, even if there are fewer.
pub(super) struct ByCells<'a> {
    pub plane: &'a Plane,
    pub angles_deg: &'a [f64],
    pub room: usize,
}

impl RowBlocks for ByCells<'_> {
    fn columns(&self) -> usize {
        self.plane.grid.columns.pow(2)
    }

    fn blocks(&self) -> Vec<Range<usize>> {
        let (bins, slabs, step) =
            (self.plane.bins(), self.plane.slabs, BLOCK_ROWS.div_ceil(self.plane.slabs));
        let of_view = |view: usize| {
            (0..bins).step_by(step).map(move |bin| {
                (view * bins + bin) * slabs..(view * bins + bins.min(bin + step)) * slabs
            })
        };
        (0..self.room).flat_map(of_view).collect()
    }

    fn fill(&self, rows: Range<usize>, entries: &mut Vec<Entry>) {
        let (plane, per_view) = (self.plane, self.plane.bins() * self.plane.slabs);
        let (Some(&angle), first) =
            (self.angles_deg.get(rows.start / per_view), rows.start % per_view)
        else {
            return;
        };
        plane.each_weight(
            angle,
            0..plane.grid.rows,
            first / plane.slabs..(first + rows.len()) / plane.slabs,
            |pixel, cell, weight| {
                entries.push(Entry { row: (cell - first) as u32, column: pixel as u32, weight });
            },
        );
    }
}

/// The transpose.
pub(super) struct ByPixels<'a>(pub ByCells<'a>);

impl RowBlocks for ByPixels<'_> {
    fn columns(&self) -> usize {
        self.0.room * self.0.plane.bins() * self.0.plane.slabs
    }

    fn blocks(&self) -> Vec<Range<usize>> {
        let side = self.0.plane.grid.columns;
        let step = (BLOCK_ROWS / side).min(side / 8).max(1);
        (0..side).step_by(step).map(|row| row * side..side.min(row + step) * side).collect()
    }

    fn fill(&self, pixels: Range<usize>, entries: &mut Vec<Entry>) {
        let (plane, side) = (self.0.plane, self.0.plane.grid.columns);
        for (view, &angle) in self.0.angles_deg.iter().enumerate() {
            plane.each_weight(
                angle,
                pixels.start / side..pixels.end / side,
                0..plane.bins(),
                |pixel, cell, weight| {
                    entries.push(Entry {
                        row: (pixel - pixels.start) as u32,
                        column: (view * plane.bins() * plane.slabs + cell) as u32,
                        weight,
                    });
                },
            );
        }
    }
}
