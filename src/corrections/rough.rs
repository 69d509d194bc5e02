//! A rough image of where a study's counts come from, made from a small copy of its scan.

use nalgebra::Vector3;
use ndarray::{Array3, Axis};
use rayon::prelude::*;

use super::bins::Noise;
use crate::Result;
use crate::backend::Cpu;
use crate::geometry::{ParallelBeam, VoxelGrid};
use crate::projector::{Pet, Projector, Spect, System};
use crate::tomography::{Measurement, Model, Reconstruction};

/// The most voxels across the copy and along it, and the sectors that its views are gathered into.
const SIDE: usize = 48;
const SLICES: usize = 32;
const SECTORS: usize = 48;
const ITERATIONS: usize = 16;
/// PET's lines are taken as level, which blurs steeper ones than this too much along the axis.
const STEEPEST: f64 = 0.1;

/// A scan as a stack of parallel beams: where each of its indices lies.
struct Lines {
    /// θ of [`ParallelBeam`], and where the axis falls in mm, for each view.
    views: Vec<(f64, f64)>,
    /// The image's slice that each slice of the data faces, if it is used.
    slices: Vec<Option<f64>>,
    /// The edges of the bins, in mm.
    edges_mm: Vec<f64>,
}

impl Lines {
    fn of_spect(Spect { camera, .. }: &Spect) -> Self {
        let edge = |bin: usize| (bin as f64 - 0.5 * camera.bins as f64) * camera.bin_mm;
        Self {
            views: camera
                .views
                .iter()
                .map(|view| (view.angle_deg + 180.0, view.offset_mm))
                .collect(),
            slices: (0..camera.rows).map(|row| Some(row as f64)).collect(),
            edges_mm: (0..=camera.bins).map(edge).collect(),
        }
    }

    fn of_pet(Pet { scanner, .. }: &Pet) -> Self {
        let tilt = |obliqueness: f64| {
            obliqueness.abs() * scanner.ring_spacing_mm / (2.0 * scanner.radius_mm)
        };
        let tilts = scanner.segments.iter().map(|segment| tilt(segment.obliqueness()));
        let steepest = tilts.fold(f64::INFINITY, f64::min).max(STEEPEST);
        let planes = scanner.sinogram_places().map(|(segment, place)| {
            (tilt(segment.obliqueness()) <= steepest).then_some(scanner.rings as f64 - 1.0 + place)
        });
        Self {
            views: (0..scanner.views).map(|view| (-scanner.angle_deg(view), 0.0)).collect(),
            slices: planes.collect(),
            edges_mm: (0..=scanner.bins).map(|bin| scanner.edge_mm(bin)).collect(),
        }
    }
}

/// A small copy of a study's scan, as a stack of parallel beams, and the image that it gives.
pub(super) struct Rough {
    /// With no correction for attenuation.
    pub image: Array3<f64>,
    /// Coarse voxels that cover the study's.
    pub grid: VoxelGrid,
    pub projector: Box<dyn Projector<Cpu<f32>>>,
    /// Each is `[view, slice, bin]`. The background has been taken from the counts.
    pub net_counts: Array3<f64>,
    pub variances: Array3<f64>,
    pub factors: Array3<f64>,
}

/// There is none for a system that is no study.
pub(super) fn reconstruct(
    system: &System,
    scan: Measurement,
    grid: &VoxelGrid,
) -> Result<Option<Rough>> {
    let (lines, least_planes) = match system {
        System::Spect(spect) => (Lines::of_spect(spect), 1),
        // With a span of 1, direct sinograms lie in every other plane.
        System::Pet(pet) => (Lines::of_pet(pet), 2),
        System::Parallel(_) | System::Matrix(_) => return Ok(None),
    };
    let width_mm = 2.0 * system.reach_mm().unwrap_or_default();
    let side = SIDE.min((width_mm / grid.voxel_mm.x).round() as usize).max(1);
    let pixel_mm = width_mm / side as f64;
    let merged = ((pixel_mm / grid.voxel_mm.z) as usize)
        .max(grid.shape[0].div_ceil(SLICES))
        .max(least_planes);
    let shape = [grid.shape[0].div_ceil(merged), side, side];
    let voxel_mm = Vector3::new(pixel_mm, pixel_mm, merged as f64 * grid.voxel_mm.z);
    let mut origin_mm = grid.centred(shape, voxel_mm).origin_mm;
    origin_mm.z = grid.origin_mm.z + 0.5 * (merged - 1) as f64 * grid.voxel_mm.z;
    let coarse = VoxelGrid { shape, voxel_mm, origin_mm };

    let mut sectors = vec![Vec::new(); SECTORS];
    for (view, (angle, _)) in lines.views.iter().enumerate() {
        sectors[(angle.rem_euclid(360.0) / 360.0 * SECTORS as f64) as usize % SECTORS].push(view);
    }
    sectors.retain(|views| !views.is_empty());
    let mean_angle = |views: &Vec<usize>| {
        views.iter().map(|&view| lines.views[view].0.rem_euclid(360.0)).sum::<f64>()
            / views.len() as f64
    };
    let beam = ParallelBeam::new(sectors.iter().map(mean_angle).collect(), side);

    // The counts, the factors and the background of each coarse bin.
    let mut sums = Array3::from_elem((sectors.len(), shape[0], side), [0.0; 3]);
    sums.axis_iter_mut(Axis(0)).into_par_iter().zip(&sectors).for_each(|(mut sums, views)| {
        for &view in views {
            let place =
                |edge_mm: f64| (edge_mm - lines.views[view].1) / pixel_mm + 0.5 * side as f64;
            let shares = shares(&Vec::from_iter(lines.edges_mm.iter().copied().map(place)), side);
            for (slice, plane) in lines.slices.iter().enumerate() {
                let Some(plane) = plane else { continue };
                let mut row = sums.row_mut((*plane as usize / merged).min(shape[0] - 1));
                for &(bin, coarse_bin, share) in &shares {
                    let at = [view, slice, bin];
                    let factor = scan.factors.as_ref().map_or(1.0, |factors| factors[at]);
                    let background =
                        scan.background.as_ref().map_or(0.0, |background| background[at]);
                    if factor > 0.0 {
                        let terms = [scan.counts[at], factor, background];
                        row[coarse_bin]
                            .iter_mut()
                            .zip(terms)
                            .for_each(|(sum, term)| *sum += share * term);
                    }
                }
            }
        }
    });
    let [counts, factors, background] = [0, 1, 2].map(|term| sums.map(|sums| sums[term].max(0.0)));
    let factors =
        &factors / factors.fold(f64::MIN_POSITIVE, |largest, &factor| largest.max(factor));

    let projector = System::Parallel(beam).projector(&Cpu::<f32>::new(), shape[0])?;
    let small = Measurement {
        counts: counts.view(),
        factors: Some(factors.view()),
        background: scan.background.map(|_| background.view()),
    };
    let image = {
        let model = Model::new(&*projector, small)?;
        let mut run = Reconstruction::new(&model, None)?;
        crate::em::run(&mut run, ITERATIONS, &mut [])?;
        run.image()?
    };
    let variances = &counts * Noise::of(counts.view(), &[]).count_size;
    Ok(Some(Rough {
        image,
        grid: coarse,
        projector,
        net_counts: counts - background,
        variances,
        factors,
    }))
}

/// Each fine bin, a coarse bin that it overlaps, and its share in that. `edges` are in coarse bins.
fn shares(edges: &[f64], coarse_bins: usize) -> Vec<(usize, usize, f64)> {
    let mut shares = Vec::new();
    for (bin, &[low, high]) in edges.array_windows().enumerate() {
        for coarse in low as usize..(high.ceil() as usize).min(coarse_bins) {
            let overlap = high.min(coarse as f64 + 1.0) - low.max(coarse as f64);
            shares.push((bin, coarse, overlap / (high - low)));
        }
    }
    shares
}
