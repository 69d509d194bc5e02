//! Where a body that is wider than the detector ends.
//!
//! Such a scan does not fix the image's level: activity inside can be traded for activity outside. ML-EM
//! keeps whatever its start had of that, so a flat start over a large image leaves the body too faint.
//! These weights shape the start to the body. They are never 0, so the data can still overrule them.

use ndarray::{Array2, Array3, ArrayView2, Axis};

use super::attenuation::least_tissue;
use super::quantile;

/// The start's weight outside the body.
const OUTSIDE: f64 = 0.01;
/// The directions in which the body's reach is estimated.
const DIRECTIONS: usize = 24;
/// An end of the detector with less than this share of the highest level cuts nothing off.
const LEAST_CUT: f64 = 0.05;

/// How far a body reaches from the axis in each direction, in bins.
pub struct Outline([f64; DIRECTIONS]);

impl Outline {
    /// From a `[view, bin]` sinogram, if its body goes on beyond the detector.
    pub fn of(sinogram: ArrayView2<f64>, angles_deg: &[f64], centre_bin: f64) -> Option<Self> {
        let bins = sinogram.ncols();
        let highest = sinogram.mean_axis(Axis(0))?.fold(0.0, |most: f64, &level| most.max(level));
        let (below, above) = (centre_bin, bins as f64 - 1.0 - centre_bin);
        let last = below.max(above);
        // Each end of each view looks in one direction, and is listed from the edge inward. An end that
        // is much nearer the axis than the other has nothing to add.
        let mut ends = Vec::new();
        for (view, &angle) in sinogram.outer_iter().zip(angles_deg) {
            let outer = (bins / 6).max(4).min(bins);
            if above > 0.9 * last {
                ends.push((angle, Vec::from_iter(view.iter().rev().take(outer).copied())));
            }
            if below > 0.9 * last {
                ends.push((angle + 180.0, Vec::from_iter(view.iter().take(outer).copied())));
            }
        }
        let reaches: [Option<f64>; DIRECTIONS] = std::array::from_fn(|direction| {
            let is_near = |angle: f64| {
                let apart = (angle - direction_deg(direction) + 180.0).rem_euclid(360.0) - 180.0;
                apart.abs() <= direction_deg(1)
            };
            let near = Vec::from_iter(ends.iter().filter(|end| is_near(end.0)).map(|end| &end.1));
            let mean =
                |bin: usize| near.iter().map(|end| end[bin]).sum::<f64>() / near.len() as f64;
            let profile = Vec::from_iter((0..near.first()?.len()).map(mean));
            (profile[0] > LEAST_CUT * highest).then(|| reach(&profile, last))
        });
        // A hot spot or noise misleads one direction, but not its neighbours too.
        let steady = |direction: usize| {
            let around =
                (0..5).map(|step| reaches[(direction + DIRECTIONS + step - 2) % DIRECTIONS]);
            let cut = Vec::from_iter(around.flatten());
            reaches[direction].map_or(f64::INFINITY, |_| quantile(cut, 0.5))
        };
        reaches.iter().any(Option::is_some).then(|| Self(std::array::from_fn(steady)))
    }

    /// The same outline, turned by 180°.
    pub fn turned_round(mut self) -> Self {
        self.0.rotate_left(DIRECTIONS / 2);
        self
    }

    /// The weights of one slice, whose pixels are `pixel_bins` wide. Bins lie at `x cos θ + y sin θ`,
    /// with y toward the first row.
    pub fn weights(&self, shape: [usize; 2], pixel_bins: f64) -> Array3<f64> {
        let normals: [_; DIRECTIONS] =
            std::array::from_fn(|direction| direction_deg(direction).to_radians().sin_cos());
        let weight = |(row, column)| {
            let [down, x] = from_middle([row, column], shape).map(|pixels| pixels * pixel_bins);
            let is_within =
                |((sin, cos), reach): (&(f64, f64), &f64)| x * cos - down * sin <= *reach;
            if normals.iter().zip(&self.0).all(is_within) { 1.0 } else { OUTSIDE }
        };
        Array2::from_shape_fn(shape, weight).insert_axis(Axis(0))
    }
}

/// The weights from an attenuation map, which shows the body itself. Within `field` voxels of the axis
/// the data need no help.
pub fn weights_from_map(map: &Array3<f64>, field: f64) -> Array3<f64> {
    let (least_tissue, (_, rows, columns)) = (least_tissue(map), map.dim());
    Array3::from_shape_fn(map.dim(), |voxel @ (_, row, column)| {
        let [y, x] = from_middle([row, column], [rows, columns]);
        if map[voxel] > least_tissue || x.hypot(y) <= field { 1.0 } else { OUTSIDE }
    })
}

fn direction_deg(direction: usize) -> f64 {
    360.0 * direction as f64 / DIRECTIONS as f64
}

fn from_middle(pixel: [usize; 2], shape: [usize; 2]) -> [f64; 2] {
    [0, 1].map(|axis| pixel[axis] as f64 - 0.5 * (shape[axis] as f64 - 1.0))
}

/// Where a profile would fall to 0. It is listed inward from `last` bins off the axis. For an ellipse,
/// the square of the chord falls in a straight line with the square of that distance.
fn reach(profile: &[f64], last: f64) -> f64 {
    let point = |(inward, level): (usize, &f64)| {
        nalgebra::Vector2::new((last - inward as f64).powi(2), level.max(0.0).powi(2))
    };
    let points = Vec::from_iter(profile.iter().enumerate().map(point));
    let mean = points.iter().sum::<nalgebra::Vector2<f64>>() / points.len() as f64;
    let moments: nalgebra::Vector2<f64> =
        points.iter().map(|point| (point - mean) * (point.x - mean.x)).sum();
    let slope = moments.y / moments.x;
    if slope < 0.0 { (mean.x - mean.y / slope).sqrt().max(last + 0.5) } else { f64::INFINITY }
}
