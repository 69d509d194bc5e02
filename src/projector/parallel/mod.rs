//! The parallel-beam system matrix, stored folded by whatever symmetry the scan has.

mod folded;
mod symmetry;
mod wedge;

use std::sync::Arc;

use rayon::prelude::*;
use sprs::CsMatI;

use super::packed::{Plan, Source, best_width, stored_bytes};
use super::subsets::deal;
use crate::backend::Backend;
use crate::error::{Result, ensure};
use crate::geometry::{Footprint, ParallelBeam, View};
use crate::memory;
use folded::Folded;
use symmetry::{GROUPS, StoredViews, Symmetry, normalise, orbit};
use wedge::{Wedge, covered_pixels, stored_share};

/// What an entry costs to build and keep, in the units of [`best_width`].
const STORAGE_COST: f64 = 1.0;
/// What each symmetric copy of a bin costs to fold and unfold.
const FOLDING_COST: f64 = 0.7;

/// About how many non-zeros one view has.
fn entries_per_view(beam: &ParallelBeam) -> f64 {
    let radius = beam.reach_bins() / beam.grid.pixel_bins;
    let [rows, columns] =
        [beam.grid.rows, beam.grid.columns].map(|side| (side as f64).min(2.0 * radius));
    let pixels = (rows * columns).min(std::f64::consts::PI * radius * radius);
    let mean_shadow = 4.0 / std::f64::consts::PI * beam.grid.pixel_bins;
    pixels * (mean_shadow + f64::from(beam.footprint == Footprint::Strip))
}

pub(super) fn entries(beam: &ParallelBeam) -> f64 {
    entries_per_view(beam) * beam.angles_deg.len() as f64
}

/// Unions of orbits, under the largest group that shares the views out evenly enough.
pub(super) fn subsets(beam: &ParallelBeam, count: usize) -> Vec<Vec<usize>> {
    let views: Vec<_> = (0..beam.angles_deg.len()).collect();
    let orbits = |group: &[Symmetry]| {
        let stored = StoredViews::new(beam, &views, group);
        let firsts = stored.aliases.chunks(group.len()).map(orbit);
        let mut order: Vec<_> = firsts.zip(0..).collect();
        order.sort_unstable();
        order
            .chunk_by(|a, b| a.0 == b.0)
            .map(|orbit| orbit.iter().map(|member| member.1).collect())
            .collect::<Vec<Vec<usize>>>()
    };
    let is_even = |subsets: &Vec<Vec<usize>>| {
        subsets
            .iter()
            .all(|subset| (views.len()..=3 * views.len()).contains(&(2 * count * subset.len())))
    };
    // The group that saves most has the fewest orbits.
    let mut candidates = GROUPS.map(orbits);
    candidates.sort_by_key(Vec::len);
    let singly = || deal(orbits(GROUPS[GROUPS.len() - 1]).concat().into_iter().map(Some), count);
    candidates.into_iter().map(|orbits| deal(orbits, count)).find(is_even).unwrap_or_else(singly)
}

/// One way to fold a scan.
struct Candidate {
    group: &'static [Symmetry],
    stored: Vec<StoredViews>,
    entries: f64,
    width: usize,
    cost: f64,
}

impl Candidate {
    fn new(
        beam: &ParallelBeam,
        subsets: &[Vec<usize>],
        slices: usize,
        group: &'static [Symmetry],
    ) -> Self {
        let stored: Vec<_> =
            subsets.iter().map(|views| StoredViews::new(beam, views, group)).collect();
        let views: usize = stored.iter().map(|stored| stored.angles_deg.len()).sum();
        let entries = entries_per_view(beam) * stored_share(beam, group) * views as f64;
        let (width, entry_cost) = best_width(slices, group.len());
        let copied_bins = group.len() * beam.angles_deg.len() * beam.bins;
        let cost = entries * entry_cost + FOLDING_COST * copied_bins as f64 * slices as f64;
        Self { group, stored, entries, width, cost }
    }
}

/// Folds by the cheapest group. Any group is correct: one that the scan lacks only stores views
/// that it does not measure, so a scan that is nearly symmetric keeps most of the gain.
pub(super) fn plan<B: Backend>(
    beam: &ParallelBeam,
    subsets: &mut [Vec<usize>],
    slices: usize,
    matrix_bytes: f64,
) -> Result<Plan> {
    beam.validate()?;
    let [x, y] = beam.grid.position(0);
    let keeps_grid = |group: &&[Symmetry]| {
        (x - y) % 2 == 0 || !group.iter().any(|symmetry| symmetry.swaps_axes())
    };
    let mut candidates: Vec<_> = GROUPS
        .into_iter()
        .filter(keeps_grid)
        .map(|group| Candidate::new(beam, subsets, slices, group))
        .collect();
    let mut cheapest = |entry_cost: f64| {
        let cost = |candidate: &Candidate| candidate.cost + entry_cost * candidate.entries;
        candidates.sort_by(|a, b| cost(a).total_cmp(&cost(b)));
        stored_bytes::<B>(candidates[0].entries)
    };
    // A CPU works out the usual weights faster than it can read them.
    let is_stored = (B::QUEUES || !beam.has_usual_weights()) && {
        let bytes = cheapest(STORAGE_COST);
        bytes <= matrix_bytes && memory::fits(2.0 * bytes)
    };
    if !is_stored {
        cheapest(0.0);
    }
    let best = candidates.swap_remove(0);

    let stored_views: usize = best.stored.iter().map(|stored| stored.angles_deg.len()).sum();
    let pixels = (beam.grid.rows * beam.grid.columns) as f64;
    // A computed matrix has rays past the detector's ends, wherever a pixel's shadow falls.
    let overhang = if is_stored { 0.0 } else { 8.0 * (1.0 + beam.grid.pixel_bins) };
    let rays = stored_views as f64 * (2.0 * beam.reach_bins() + overhang);
    let folded = (rays * best.group.len() as f64 + pixels) * best.width as f64;
    ensure!(rays < f64::from(u32::MAX / 8), Input, "the scan has too many rays for one slice");
    memory::require(48.0 * pixels + folded * size_of::<B::Real>() as f64, "the projector")?;

    let wedge = Arc::new(Wedge::new(beam, best.group));
    ensure!(
        !wedge.quads.is_empty(),
        Usage,
        "no pixel's centre is within the detector's reach: lower --pixel-size"
    );
    let fold = |(views, stored): (&mut Vec<usize>, StoredViews)| {
        let stored = stored.by_orbits(views, best.group.len());
        Box::new(Folded::new(beam, &stored, best.group, wedge.clone(), is_stored))
            as Box<dyn Source>
    };
    let gain = (best.group.len() * beam.angles_deg.len()) as f64 / stored_views as f64;
    Ok(Plan {
        width: best.width,
        symmetries: gain.round() as usize,
        subsets: subsets.par_iter_mut().zip(best.stored).map(fold).collect(),
    })
}

/// The whole matrix, built without any symmetry.
pub(super) fn unfolded(beam: &ParallelBeam) -> Result<CsMatI<f64, u32, usize>> {
    beam.validate()?;
    let pixel_count = beam.grid.rows * beam.grid.columns;
    memory::require(entries(beam) * 16.0 + pixel_count as f64 * 16.0, "the unfolded matrix")?;
    let pixels: Vec<_> =
        covered_pixels(beam).map(|pixel| (pixel as u32, beam.grid.position(pixel))).collect();
    let rays_of = |&angle: &f64| {
        let view = View::new(beam, normalise(angle));
        let mut rays = vec![Vec::new(); beam.bins];
        for &(pixel, position) in &pixels {
            view.each_weight(position, &(0..beam.bins as i32), |bin, weight| {
                rays[bin as usize].push((pixel, weight))
            });
        }
        rays
    };
    let (mut starts, mut entries) = (vec![0], (Vec::new(), Vec::new()));
    for angles in beam.angles_deg.chunks(4 * rayon::current_num_threads()) {
        for ray in angles.par_iter().flat_map_iter(rays_of).collect::<Vec<_>>() {
            entries.extend(ray);
            starts.push(entries.0.len());
        }
    }
    Ok(CsMatI::new((starts.len() - 1, pixel_count), starts, entries.0, entries.1))
}
