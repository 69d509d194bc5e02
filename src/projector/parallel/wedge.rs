//! The pixels that are stored: one from each orbit of the symmetries.

use std::sync::Arc;

use rayon::prelude::*;

use super::symmetry::Symmetry;
use crate::backend::{CORNERS, Table};
use crate::geometry::ParallelBeam;

pub(super) struct Wedge {
    /// The first pixel of each quad of two by two, in half pixels. They follow a Hilbert curve, so
    /// that any run of them is compact.
    pub quads: Vec<[i32; 2]>,
    /// The pixels of each quad in turn. Those outside the wedge are `None`.
    pub pixels: Vec<Option<[i32; 2]>>,
    /// The two ends of each row of quads, which bound their shadow in any view.
    pub outline: Vec<[i32; 2]>,
    /// From the image to each stored pixel's symmetric copies.
    pub fold: Arc<Table>,
    /// Its transpose.
    pub unfold: Arc<Table>,
}

/// The image's pixels that lie within the detector's reach.
pub(super) fn covered_pixels(beam: &ParallelBeam) -> impl ParallelIterator<Item = usize> {
    let (grid, reach) = (beam.grid, beam.reach_bins());
    (0..grid.rows * grid.columns)
        .into_par_iter()
        .with_min_len(4096)
        .filter(move |&pixel| grid.radius_bins(pixel) <= reach)
}

/// The member of a point's orbit that is stored. Taking the highest makes a compact wedge.
fn representative(position: [i32; 2], group: &[Symmetry]) -> [i32; 2] {
    group
        .iter()
        .map(|symmetry| symmetry.apply(position))
        .max_by_key(|&[x, y]| (y, x))
        .unwrap_or(position)
}

/// About what share of the covered pixels a group stores. It is more than one in `group.len()` on
/// a grid that is not square, where some orbits have members outside the image.
pub(super) fn stored_share(beam: &ParallelBeam, group: &[Symmetry]) -> f64 {
    let diameter = 2.0 * beam.reach_bins() / beam.grid.pixel_bins;
    let [rows, columns] = [beam.grid.rows, beam.grid.columns].map(|side| diameter.min(side as f64));
    let swaps = group.iter().any(|symmetry| symmetry.swaps_axes());
    let spread = if swaps { 2.0 - rows.min(columns) / rows.max(columns) } else { 1.0 };
    spread / group.len() as f64
}

impl Wedge {
    pub fn new(beam: &ParallelBeam, group: &[Symmetry]) -> Self {
        let grid = beam.grid;
        let members =
            |position| group.iter().map(move |symmetry| grid.pixel_at(symmetry.apply(position)));
        // An orbit is listed by the first of its members that the image has.
        let leads =
            |&pixel: &usize| members(grid.position(pixel)).flatten().all(|member| pixel <= member);
        // Each pixel as the y and x of its quad, and its place there.
        let mut places: Vec<_> = covered_pixels(beam)
            .filter(leads)
            .map(|pixel| representative(grid.position(pixel), group))
            .map(|[x, y]| ([y & !2, x & !2], (y & 2 | (x & 2) >> 1) as usize))
            .collect();
        places.par_sort_unstable();
        let mut quads: Vec<_> = places
            .chunk_by(|a, b| a.0 == b.0)
            .map(|quad| ([quad[0].0[1], quad[0].0[0]], quad))
            .collect();
        let outline = quads
            .chunk_by(|a, b| a.0[1] == b.0[1])
            .flat_map(|row| [row[0].0, row[row.len() - 1].0])
            .collect();
        quads.par_sort_by_cached_key(|&(first, _)| hilbert_distance(first));

        let mut pixels = vec![None; CORNERS.len() * quads.len()];
        for (pixels, &([x, y], places)) in pixels.chunks_mut(CORNERS.len()).zip(&quads) {
            for &(_, corner) in places {
                pixels[corner] = Some([x + CORNERS[corner][0], y + CORNERS[corner][1]]);
            }
        }
        let mut sources = vec![Table::NOTHING; pixels.len() * group.len()];
        for (orbit, &position) in sources.chunks_mut(group.len()).zip(&pixels) {
            for (copy, member) in position.into_iter().flat_map(members).enumerate() {
                // A pixel on a mirror line is its own image, and must count once.
                let new = member.map(|pixel| pixel as u32).filter(|pixel| !orbit.contains(pixel));
                orbit[copy] = new.unwrap_or(Table::NOTHING);
            }
        }
        let fold = Table { inputs: grid.rows * grid.columns, terms: 1, sources };
        let quads = quads.into_iter().map(|(first, _)| first).collect();
        Self { quads, pixels, outline, unfold: Arc::new(fold.transposed()), fold: Arc::new(fold) }
    }
}

fn hilbert_distance(position: [i32; 2]) -> u64 {
    const ORDER: u32 = 16;
    let [mut x, mut y] = position.map(|doubled| ((doubled >> 2) + (1 << (ORDER - 1))) as u32);
    let mut distance = 0;
    for level in (0..ORDER).rev() {
        let (right, up) = (x >> level & 1, y >> level & 1);
        distance = distance << 2 | u64::from((3 * right) ^ up);
        if up == 0 {
            (x, y) = if right == 1 { (!y, !x) } else { (y, x) };
        }
    }
    distance
}
