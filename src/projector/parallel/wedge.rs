//! The pixels that are stored: one from each orbit of the symmetries.

use std::sync::Arc;

use rayon::prelude::*;

use super::symmetry::Symmetry;
use crate::backend::Table;
use crate::geometry::ParallelBeam;

pub(super) struct Wedge {
    /// Centres in half pixels, along a Hilbert curve, so that any run of them is compact.
    pub positions: Vec<[i32; 2]>,
    /// The two ends of each row of them, which bound their shadow in any view.
    pub outline: Vec<[i32; 2]>,
    /// From the image to each stored pixel's symmetric copies.
    pub fold: Arc<Table>,
    /// Its transpose.
    pub unfold: Arc<Table>,
}

/// The image's pixels that lie within the detector's reach.
pub(super) fn covered_pixels(beam: &ParallelBeam) -> impl Iterator<Item = usize> {
    let (grid, reach) = (beam.grid, beam.reach_bins());
    (0..grid.rows * grid.columns).filter(move |&pixel| grid.radius_bins(pixel) <= reach)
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
        let mut positions: Vec<_> = covered_pixels(beam)
            .filter(leads)
            .map(|pixel| representative(grid.position(pixel), group))
            .collect();

        positions.par_sort_unstable_by_key(|&[x, y]| (y, x));
        let outline = positions
            .chunk_by(|a, b| a[1] == b[1])
            .flat_map(|row| [row[0], row[row.len() - 1]])
            .collect();
        positions.par_sort_by_cached_key(|&position| hilbert_distance(position));

        let mut sources = Vec::with_capacity(positions.len() * group.len());
        for &position in &positions {
            let orbit = sources.len();
            for member in members(position) {
                // A pixel on a mirror line is its own image, and must count once.
                let new = member
                    .map(|pixel| pixel as u32)
                    .filter(|pixel| !sources[orbit..].contains(pixel));
                sources.push(new.unwrap_or(Table::NOTHING));
            }
        }
        let fold = Table { inputs: grid.rows * grid.columns, terms: 1, sources };
        Self { positions, outline, unfold: Arc::new(fold.transposed()), fold: Arc::new(fold) }
    }
}

fn hilbert_distance(position: [i32; 2]) -> u64 {
    const ORDER: u32 = 16;
    let [mut x, mut y] = position.map(|doubled| ((doubled >> 1) + (1 << (ORDER - 1))) as u32);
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
