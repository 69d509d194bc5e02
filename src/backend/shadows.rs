//! A parallel-beam matrix as a backend receives it, when its entries are computed at each use.

use std::ops::Range;

use super::Real;
use crate::geometry::View;

/// Which way a system matrix is applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the image to the data.
    Forward,
    /// The transpose.
    Back,
}

/// The pixels of a quad, in half pixels from its first.
pub(crate) const CORNERS: [[i32; 2]; 4] = [[0, 0], [2, 0], [0, 2], [2, 2]];

/// The bins that are weighed together. They hold the shadow of a quad of bin-wide pixels.
pub(crate) const WINDOW: usize = 4;

/// Square pixels and the views that they cast shadows in: a column for each pixel, and a row for
/// each ray.
pub struct Shadows {
    /// The first pixel of each quad of two by two, in half pixels from the axis.
    pub(crate) quads: Vec<[i32; 2]>,
    /// Each covers every window of every quad, even beyond the detector.
    pub(crate) fans: Vec<Fan>,
    /// As `ParallelBeam::has_usual_weights`.
    pub(crate) is_usual: bool,
}

impl Shadows {
    /// No pixel is farther from the axis along x or y, in half pixels.
    pub(super) fn farthest(&self) -> f64 {
        f64::from(self.quads.as_flattened().iter().map(|half| half.abs() + 2).max().unwrap_or(0))
    }

    /// The rows and columns of the matrix that is applied in this direction.
    pub(super) fn shape(&self, direction: Direction) -> [usize; 2] {
        let rays = self.fans.last().map_or(0, |fan| fan.rays().end);
        let pixels = CORNERS.len() * self.quads.len();
        if direction == Direction::Forward { [rays, pixels] } else { [pixels, rays] }
    }
}

/// Some neighbouring rays of one view.
#[derive(Clone)]
pub(crate) struct Fan {
    pub view: View,
    pub bins: Range<i32>,
    pub first_ray: usize,
}

impl Fan {
    /// The rays that the windows of these quads cover.
    pub fn over(view: View, quads: &[[i32; 2]], first_ray: usize) -> Self {
        let mut fan = Self { view, bins: 0..0, first_ray };
        let lowest = CORNERS[fan.corner_order()[0]];
        let feet =
            quads.iter().map(|&[x, y]| view.foot([x + lowest[0], y + lowest[1]].map(f64::from)));
        let (low, high) =
            feet.fold((f64::MAX, f64::MIN), |(low, high), foot| (low.min(foot), high.max(foot)));
        fan.bins = low.floor() as i32..high.ceil() as i32 + (WINDOW * fan.windows()) as i32;
        fan
    }

    pub fn ray(&self, bin: i32) -> usize {
        self.first_ray + (bin - self.bins.start) as usize
    }

    pub fn rays(&self) -> Range<usize> {
        self.first_ray..self.first_ray + self.bins.len()
    }

    /// Where the foot of the pixel at `offset` from (x, y) falls, counted from the fan's first bin, as
    /// the factors of x, y and 1. Each is split into a coarse and a fine part. The coarse sum is exact
    /// in `T`, so the weights are as accurate in a large image as in a small one.
    pub fn foot_terms<T: Real>(&self, offset: [i32; 2], farthest: f64) -> [[T; 3]; 2] {
        let [x, y] = self.view.step;
        let origin = self.view.foot(offset.map(f64::from)) - f64::from(self.bins.start);
        let largest = origin.abs() + (x.abs() + y.abs()) * farthest + 1.0;
        let quantum = largest.log2().ceil().exp2() * T::ROUND_OFF;
        let coarse = |term: f64| (term / quantum).round() * quantum;
        [
            [x, y, origin].map(|term| T::of(coarse(term))),
            [x, y, origin].map(|term| T::of(term - coarse(term))),
        ]
    }

    /// How many windows a quad's shadow may need.
    pub fn windows(&self) -> usize {
        ((2.0 * self.view.shape.base() + 1.0) / WINDOW as f64).ceil() as usize
    }

    /// A quad's pixels in the order of their shadows, which start 0, `short`, `long` and
    /// `short + long` from the first.
    pub fn corner_order(&self) -> [usize; 4] {
        let [x, y] = self.view.step;
        let lowest = usize::from(x < 0.0) | usize::from(y < 0.0) << 1;
        if x.abs() < y.abs() { [0, 1, 2, 3] } else { [0, 2, 1, 3] }.map(|corner| corner ^ lowest)
    }
}
