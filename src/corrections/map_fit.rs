//! Whether an attenuation map fits the body that the counts come from.
//!
//! Activity lies inside the body. So a rough image, made without the map, is compared with the map's
//! outline. Lungs and metal are inside that outline, and do not matter.

use nalgebra::Vector3;
use ndarray::{Array3, Axis, Zip};

use super::attenuation::least_tissue;
use super::rough::{self, Rough};
use super::{quantile, weighted_median};
use crate::Result;
use crate::geometry::VoxelGrid;
use crate::projector::System;
use crate::tomography::Measurement;

/// The share of the activity that may lie where the map does not reach.
const MOST_UNCOVERED: f64 = 0.03;
/// The share that may lie in the map's air, since scatter and arms that left the CT's field put some there.
const MOST_IN_AIR: f64 = 0.2;
/// The share that moving the map must bring back inside it, for the map to count as misplaced.
const LEAST_RECOVERED: f64 = 0.05;
/// The share of the counts that must be on rays that miss its body, for any of this to be believed.
const LEAST_BESIDE: f64 = 0.005;
/// The share of the activity that must be spread through the body, for that to show its outline.
const LEAST_SPREAD: f64 = 0.2;
/// Breathing and the camera's blur put activity this far outside the outline.
const SLACK_MM: f64 = 12.0;

/// Why a map does not belong to a scan.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Misfit {
    /// It is in the wrong place.
    Misplaced {
        /// The share of the activity that lies outside its body.
        outside: f64,
        /// The move that fits it best, along x, y and z.
        shift_mm: [f64; 3],
    },
    /// This share of the activity lies where it does not reach.
    Uncovered(f64),
    /// This share lies in its air, and no move mends that.
    Outside(f64),
}

/// Where a study's counts come from.
pub struct Activity {
    rough: Rough,
    /// The study's own grid.
    grid: VoxelGrid,
}

impl Activity {
    /// From a SPECT or PET scan whose image has this grid. There is none if it has no counts.
    pub fn of(system: &System, scan: Measurement, grid: &VoxelGrid) -> Result<Option<Self>> {
        if scan.counts.iter().all(|&counts| counts == 0.0) {
            return Ok(None);
        }
        let rough = rough::reconstruct(system, scan, grid)?.filter(|rough| rough.image.sum() > 0.0);
        Ok(rough.map(|rough| Self { rough, grid: *grid }))
    }

    /// Compares a map on the study's grid, which is NaN where it does not reach.
    pub fn misfit(&self, map: &Array3<f64>) -> Result<Option<Misfit>> {
        let cells = self.cells(map);
        let weights = self.above_haze(&cells.near_body) * &cells.in_image;
        let Some(misfit) = self.misfit_of(&weights, &cells)? else { return Ok(None) };
        // A vial beside the patient holds much of the activity in little volume. Where the whole body
        // takes up some tracer, it is that volume which has to fit.
        let inside = || weights.iter().zip(&cells.body).filter(|(_, body)| **body > 0.0);
        let ceiling = 2.0 * quantile(inside().map(|(weight, _)| *weight).collect(), 0.5);
        let spread: f64 = inside().map(|(weight, _)| weight.min(ceiling)).sum();
        if spread <= LEAST_SPREAD * weights.sum() {
            return Ok(Some(misfit));
        }
        self.misfit_of(&weights.mapv(|weight| weight.min(ceiling)), &cells)
    }

    fn slack_mm(&self) -> f64 {
        (SLACK_MM / self.rough.grid.voxel_mm.x).clamp(1.5, 3.0) * self.rough.grid.voxel_mm.x
    }

    /// The misfit of a map to the activity in each coarse voxel.
    fn misfit_of(&self, weights: &Array3<f64>, cells: &Cells) -> Result<Option<Misfit>> {
        let Cells { body, near_body, unreached, .. } = cells;
        let total = weights.sum();
        if total <= 0.0 {
            return Ok(None);
        }
        let weights = weights / total;
        let voxels = Vec::from_iter(weights.indexed_iter().filter(|(_, weight)| **weight > 0.0));
        let share_outside = |body: &Array3<f64>, shift: [isize; 3]| {
            let (slices, rows, columns) = body.dim();
            let outside = |&((z, y, x), weight): &((usize, usize, usize), &f64)| {
                // The body is taken to go on beyond the image as it is at the edge.
                let from = |index: usize, step: isize, len: usize| {
                    index.saturating_add_signed(-step).min(len - 1)
                };
                let source = [
                    from(z, shift[2], slices),
                    from(y, shift[1], rows),
                    from(x, shift[0], columns),
                ];
                weight * (1.0 - body[source])
            };
            voxels.iter().map(outside).sum::<f64>()
        };

        let outside = share_outside(near_body, [0; 3]);
        // A slice with nothing but air in it was never filled in.
        let mut uncovered = 0.0;
        for ((weights, unreached), near_body) in
            weights.outer_iter().zip(unreached.outer_iter()).zip(near_body.outer_iter())
        {
            uncovered +=
                if near_body.sum() == 0.0 { weights.sum() } else { (&weights * &unreached).sum() };
        }
        let is_outside = outside > LEAST_RECOVERED && self.has_counts_beside(near_body)?;
        if is_outside {
            let (shift, exact) =
                best_shift(self.rough.grid.shape, |shift| share_outside(body, shift));
            let left = share_outside(near_body, shift);
            let shift_mm = exact.component_mul(&self.rough.grid.voxel_mm);
            let is_mended = outside - left > LEAST_RECOVERED && left < 0.4 * outside;
            if is_mended && shift_mm.norm() > self.slack_mm() {
                return Ok(Some(Misfit::Misplaced { outside, shift_mm: shift_mm.into() }));
            }
        }
        if uncovered > MOST_UNCOVERED {
            return Ok(Some(Misfit::Uncovered(uncovered)));
        }
        Ok((is_outside && outside > MOST_IN_AIR).then_some(Misfit::Outside(outside)))
    }

    /// Whether the rays that miss a body have more counts than an even background gives them. Noise,
    /// randoms and attenuation all put activity outside the body in an image, but not on those rays.
    fn has_counts_beside(&self, body: &Array3<f64>) -> Result<bool> {
        let Rough { projector, net_counts, variances, factors, .. } = &self.rough;
        let bins = net_counts.dim().2;
        // The counts, their variance and the factors of the rays that miss: all, and those at the ends.
        let [mut beside, mut at_ends] = [Vector3::<f64>::zeros(); 2];
        for (ray, &path) in projector.project(body.view())?.indexed_iter() {
            if path < 0.5 {
                let terms = Vector3::new(net_counts[ray], variances[ray], factors[ray]);
                beside += terms;
                if ray.2.min(bins - 1 - ray.2) < bins.div_ceil(16) {
                    at_ends += terms;
                }
            }
        }
        let scale = if at_ends.z > 0.0 { beside.z / at_ends.z } else { 0.0 };
        let excess = beside.x - scale * at_ends.x;
        let noise = (beside.y + scale * scale * at_ends.y).sqrt();
        Ok(excess > (3.0 * noise).max(LEAST_BESIDE * net_counts.sum()))
    }

    /// Gathers a map into the coarse voxels.
    fn cells(&self, map: &Array3<f64>) -> Cells {
        let least_tissue = least_tissue(map);
        let coarse_indices = |axis: usize| {
            let index = |fine: usize| {
                let place_mm = self.grid.origin_mm[axis] + fine as f64 * self.grid.voxel_mm[axis];
                let index = ((place_mm - self.rough.grid.origin_mm[axis])
                    / self.rough.grid.voxel_mm[axis])
                    .round();
                (0.0..self.rough.grid.shape[2 - axis] as f64)
                    .contains(&index)
                    .then_some(index as usize)
            };
            Vec::from_iter((0..self.grid.shape[2 - axis]).map(index))
        };
        let [columns, rows, slices] = [0, 1, 2].map(coarse_indices);
        let [mut body, mut unreached, mut voxels] =
            [(); 3].map(|()| Array3::<f64>::zeros(self.rough.grid.shape));
        for ((z, y, x), &value) in map.indexed_iter() {
            let (Some(z), Some(y), Some(x)) = (slices[z], rows[y], columns[x]) else { continue };
            voxels[[z, y, x]] += 1.0;
            if value > least_tissue {
                body[[z, y, x]] = 1.0;
            } else if value.is_nan() {
                unreached[[z, y, x]] += 1.0;
            }
        }
        let body = filled(&body);
        Cells {
            near_body: self.widened(&body, self.slack_mm()),
            body,
            unreached: unreached / voxels.mapv(|voxels| voxels.max(1.0)),
            in_image: voxels.mapv_into(|voxels| voxels.min(1.0)),
        }
    }

    /// The voxels that are within a distance of the body along each axis.
    fn widened(&self, body: &Array3<f64>, distance_mm: f64) -> Array3<f64> {
        let mut widened = body.clone();
        for axis in 0..3 {
            let steps = ((distance_mm / self.rough.grid.voxel_mm[2 - axis]) as usize).max(1);
            for mut line in widened.lanes_mut(Axis(axis)) {
                let old = line.to_vec();
                for (index, value) in line.iter_mut().enumerate() {
                    let around =
                        &old[index.saturating_sub(steps)..old.len().min(index + steps + 1)];
                    *value = f64::from(around.contains(&1.0));
                }
            }
        }
        widened
    }

    /// The image, less the haze that unmodelled scatter and randoms spread over the whole field.
    fn above_haze(&self, body: &Array3<f64>) -> Array3<f64> {
        let lit = || self.rough.image.iter().zip(body).filter(|(value, _)| **value > 0.0);
        let in_air = lit().filter(|(_, body)| **body == 0.0).map(|(value, _)| *value).collect();
        // If the map is far too small, most of its air is the body, which is no haze.
        let usual = weighted_median(lit().map(|(value, _)| *value).collect(), |value| value);
        let haze = (2.0 * quantile(in_air, 0.5)).min(0.4 * usual);
        self.rough.image.mapv(|value| (value - haze).max(0.0))
    }
}

/// A map on the coarse grid.
struct Cells {
    /// 1 inside its body's outline.
    body: Array3<f64>,
    /// 1 there, and within the slack around it.
    near_body: Array3<f64>,
    /// The share of each voxel that it does not reach.
    unreached: Array3<f64>,
    /// 1 where the study's image has voxels.
    in_image: Array3<f64>,
}

/// Adds the voxels that have the body on both sides, along their row and along their column.
fn filled(body: &Array3<f64>) -> Array3<f64> {
    let between = |axis: usize| {
        let mut spanned = Array3::zeros(body.dim());
        Zip::from(spanned.lanes_mut(Axis(axis))).and(body.lanes(Axis(axis))).for_each(
            |mut spanned, line| {
                let mut inside = (0..line.len()).filter(|&index| line[index] > 0.0);
                if let Some(first) = inside.next() {
                    spanned
                        .slice_mut(ndarray::s![first..=inside.next_back().unwrap_or(first)])
                        .fill(1.0);
                }
            },
        );
        spanned
    };
    between(1) * between(2)
}

/// The move along x, y and z, in voxels, that leaves least outside: as whole steps, and refined.
fn best_shift(
    [slices, side, _]: [usize; 3],
    outside: impl Fn([isize; 3]) -> f64,
) -> ([isize; 3], Vector3<f64>) {
    // Of moves that fit alike, the shortest is the likeliest.
    let cost = |shift: [isize; 3]| {
        outside(shift) + 1e-3 * shift.iter().map(|step| (step * step) as f64).sum::<f64>().sqrt()
    };
    let cheapest = |shifts: Vec<[isize; 3]>| {
        let costs = shifts.into_iter().map(|shift| (shift, cost(shift)));
        costs.min_by(|a, b| a.1.total_cmp(&b.1)).map_or([0; 3], |(shift, _)| shift)
    };
    let around = |[x, y, z]: [isize; 3], steps: isize, stride: isize| {
        let line = move || (-steps..=steps).map(move |step| step * stride);
        Vec::from_iter(line().flat_map(|dx| line().map(move |dy| [x + dx, y + dy, z])))
    };
    let mut best = cheapest(around(cheapest(around([0; 3], side as isize / 8, 4)), 3, 1));
    // A body that widens always gains a little by a move along the axis, so that must gain much.
    let reach = slices as isize / 2;
    let raised =
        cheapest((-reach..=reach).flat_map(|z| [[best[0], best[1], z], [0, 0, z]]).collect());
    if outside(raised) < 0.5 * outside(best) - 0.02 {
        best = cheapest(around(raised, 2, 1));
    }
    let refined = |axis: usize| {
        let [before, here, after] = [-1, 0, 1].map(|step| {
            let mut shift = best;
            shift[axis] += step;
            outside(shift)
        });
        let vertex = 0.5 * (before - after) / (before - 2.0 * here + after);
        let is_lowest = here < before.min(after) && (axis < 2 || best[2] != 0);
        best[axis] as f64 + if is_lowest { vertex } else { 0.0 }
    };
    (best, Vector3::from_fn(|axis, _| refined(axis)))
}
