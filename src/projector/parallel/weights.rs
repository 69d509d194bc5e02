//! The weights of one pixel in one view.
//!
//! Seen along a ray, a square pixel is a trapezoid: chord length against distance from its centre.
//! A `line` weight is the trapezoid's height at a bin's centre, and a `strip` weight its area over
//! the bin.

use crate::geometry::{Footprint, ParallelBeam};

/// Overlaps below this, in bin widths, are rounding error where a corner touches an edge.
const SLIVER: f64 = 1e-11;

pub(in crate::projector) struct View {
    footprint: Footprint,
    centre_bin: f64,
    /// Bins moved for each half pixel along x and y.
    step: [f64; 2],
    /// From the trapezoid's centre to its foot.
    pub half_base: f64,
    /// The width of each sloping side, and its reciprocal. Both are 0 when rays follow the grid.
    slope_width: f64,
    per_slope_width: f64,
    height: f64,
}

impl View {
    pub fn new(beam: &ParallelBeam, angle_deg: f64) -> Self {
        Self::with(beam.footprint, beam.centre_bin, beam.grid.pixel_bins, angle_deg)
    }

    /// `side` is that of a pixel, in bin widths.
    pub fn with(footprint: Footprint, centre_bin: f64, side: f64, angle_deg: f64) -> Self {
        let (sin, cos) = angle_deg.to_radians().sin_cos();
        let [cos, sin] = [cos, sin].map(|value| if value.abs() < SLIVER { 0.0 } else { value });
        let (long, short) = (cos.abs().max(sin.abs()), cos.abs().min(sin.abs()));
        Self {
            footprint,
            centre_bin,
            step: [0.5 * side * cos, 0.5 * side * sin],
            half_base: 0.5 * side * (long + short),
            slope_width: side * short,
            per_slope_width: if short > 0.0 { 1.0 / (side * short) } else { 0.0 },
            height: side / long,
        }
    }

    /// Where the centre of the pixel at `position` (in half pixels) falls, in bins.
    #[inline]
    fn landing(&self, [x, y]: [i32; 2]) -> f64 {
        self.centre_bin + f64::from(x) * self.step[0] + f64::from(y) * self.step[1]
    }

    /// The first and last bin that the pixel may touch.
    #[inline]
    pub fn bins(&self, position: [i32; 2]) -> (i32, i32) {
        let reach = match self.footprint {
            Footprint::Strip => self.half_base + 0.5 - SLIVER,
            // Enough to outlast the rounding below, so that a ray along an edge is found.
            Footprint::Line => self.half_base + 1e-9,
        };
        // Truncation is `floor` for positive numbers, and needs no call on any processor.
        let floor = |bin: f64| (bin + 131_072.0) as i32 - 131_072;
        let landing = self.landing(position);
        (floor(landing - reach) + 1, floor(landing + reach))
    }

    /// Calls `visit(bin, weight)` for each bin of `window` in which the pixel has weight.
    #[inline]
    pub fn each_weight(
        &self,
        position: [i32; 2],
        window: &std::ops::Range<i32>,
        mut visit: impl FnMut(i32, f64),
    ) {
        let (first, last) = self.bins(position);
        let bins = first.max(window.start)..(last + 1).min(window.end);
        let landing = self.landing(position);
        let mut below = self.area_below(f64::from(bins.start) - 0.5 - landing);
        for bin in bins {
            let offset = f64::from(bin) - landing;
            let weight = match self.footprint {
                Footprint::Strip => {
                    let above = self.area_below(offset + 0.5);
                    above - std::mem::replace(&mut below, above)
                }
                Footprint::Line => self.chord(offset),
            };
            if weight > SLIVER * self.height {
                visit(bin, weight);
            }
        }
    }

    #[inline]
    fn chord(&self, offset: f64) -> f64 {
        let inside = self.half_base - offset.abs();
        if self.slope_width > 0.0 {
            self.height * (inside * self.per_slope_width).clamp(0.0, 1.0)
        } else if inside.abs() < 2.0 * SLIVER {
            // A ray along an edge is shared by the pixels on either side.
            0.5 * self.height
        } else {
            self.height * f64::from(inside > 0.0)
        }
    }

    /// The trapezoid's area from its centre up to `offset`, signed.
    #[inline]
    pub fn area_below(&self, offset: f64) -> f64 {
        let half_top = self.half_base - self.slope_width;
        let distance = if offset.abs() < self.half_base { offset.abs() } else { self.half_base };
        let down_slope = if distance > half_top { distance - half_top } else { 0.0 };
        (self.height * (distance - 0.5 * down_slope * down_slope * self.per_slope_width))
            .copysign(offset)
    }
}
