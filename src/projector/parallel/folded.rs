//! A parallel-beam matrix folded by symmetry: every ray against the wedge of stored pixels.
//!
//! For a symmetry g, a ray sees the pixel g·p as the ray g⁻¹·ray sees p. So the wedge's matrix,
//! applied to one copy of the image for each g, holds every term of every ray's sum.

use std::ops::Range;
use std::sync::Arc;

use super::symmetry::{StoredViews, Symmetry, is_reversible};
use super::wedge::Wedge;
use super::weights::View;
use crate::backend::{Entry, Folding, RowBlocks, Table};
use crate::geometry::ParallelBeam;
use crate::projector::packed::{Direction, Source};

/// Pixels in a block of the back projection: a patch of about 16 by 16.
const BLOCK_PIXELS: usize = 256;

/// The rays of one stored view that cross the wedge.
struct Fan {
    view: View,
    bins: Range<i32>,
    first_ray: usize,
}

impl Fan {
    fn ray(&self, bin: i32) -> usize {
        self.first_ray + (bin - self.bins.start) as usize
    }
}

pub(super) struct Folded {
    wedge: Arc<Wedge>,
    fans: Vec<Fan>,
    rays: usize,
    /// From each stored ray's symmetric copies to the subset's bins.
    unfold: Arc<Table>,
}

impl Folded {
    pub fn new(
        beam: &ParallelBeam,
        stored: &StoredViews,
        group: &[Symmetry],
        wedge: Arc<Wedge>,
    ) -> Self {
        let (last_bin, doubled_centre) = (beam.bins as i32 - 1, (2.0 * beam.centre_bin) as i32);
        // Reversed, a detector that is off centre covers bins that it does not have.
        let (lowest, highest) = if is_reversible(beam) {
            ((doubled_centre - last_bin).min(0), doubled_centre.max(last_bin))
        } else {
            (0, last_bin)
        };

        let mut rays = 0;
        let mut fans = Vec::new();
        for &angle in &stored.angles_deg {
            let view = View::new(beam, angle);
            let shadows = wedge.outline.iter().map(|&position| view.bins(position));
            let (first, last) = shadows.fold((highest + 1, lowest - 1), |(first, last), (a, b)| {
                (first.min(a), last.max(b))
            });
            let bins = first.max(lowest)..last.min(highest) + 1;
            let first_ray = rays;
            rays += bins.len();
            fans.push(Fan { view, bins, first_ray });
        }

        let copies = group.len();
        let mut sources = Vec::with_capacity(stored.aliases.len() * beam.bins);
        for aliases in stored.aliases.chunks(copies) {
            for bin in 0..=last_bin {
                sources.extend(aliases.iter().enumerate().map(|(copy, alias)| {
                    let fan = &fans[alias.stored_view];
                    let bin = if alias.reversed { doubled_centre - bin } else { bin };
                    if fan.bins.contains(&bin) {
                        (fan.ray(bin) * copies + copy) as u32
                    } else {
                        Table::NOTHING
                    }
                }));
            }
        }
        Self {
            wedge,
            fans,
            rays,
            unfold: Arc::new(Table { inputs: rays * copies, terms: copies, sources }),
        }
    }
}

impl Source for Folded {
    fn rows(&self, direction: Direction) -> (Box<dyn RowBlocks + '_>, Option<Folding>) {
        let copies = self.unfold.terms;
        let (rows, before, after): (Box<dyn RowBlocks>, _, _) = match direction {
            Direction::Forward => {
                (Box::new(ByRays(self)), self.wedge.fold.clone(), self.unfold.clone())
            }
            Direction::Back => (
                Box::new(ByPixels(self)),
                Arc::new(self.unfold.transposed()),
                self.wedge.unfold.clone(),
            ),
        };
        (rows, Some(Folding { copies, before, after }))
    }
}

struct ByRays<'a>(&'a Folded);

impl RowBlocks for ByRays<'_> {
    fn columns(&self) -> usize {
        self.0.wedge.positions.len()
    }

    fn blocks(&self) -> Vec<Range<usize>> {
        let fans = &self.0.fans;
        // More views reuse each staged pixel better; fewer give more blocks to share among threads.
        let views = (fans.len() / 4)
            .clamp(4, 16)
            .min(fans.len().div_ceil(2))
            .min((1 << 21) / self.columns().max(1));
        let widest = fans.iter().map(|fan| fan.bins.len()).max().unwrap_or(0).max(1);
        let rays = |fans: &[Fan]| {
            fans[0].first_ray
                ..fans[0].first_ray + fans.iter().map(|fan| fan.bins.len()).sum::<usize>()
        };
        fans.chunks(views.min((1 << 16) / widest).max(1)).map(rays).collect()
    }

    fn fill(&self, rays: Range<usize>, entries: &mut Vec<Entry>) {
        for fan in self.0.fans.iter().filter(|fan| rays.contains(&fan.first_ray)) {
            for (column, &position) in (0..).zip(&self.0.wedge.positions) {
                fan.view.each_weight(position, &fan.bins, |bin, weight| {
                    entries.push(Entry { row: (fan.ray(bin) - rays.start) as u32, column, weight });
                });
            }
        }
    }
}

struct ByPixels<'a>(&'a Folded);

impl RowBlocks for ByPixels<'_> {
    fn columns(&self) -> usize {
        self.0.rays
    }

    fn blocks(&self) -> Vec<Range<usize>> {
        let pixels = self.0.wedge.positions.len();
        (0..pixels)
            .step_by(BLOCK_PIXELS)
            .map(|first| first..pixels.min(first + BLOCK_PIXELS))
            .collect()
    }

    fn fill(&self, pixels: Range<usize>, entries: &mut Vec<Entry>) {
        for fan in &self.0.fans {
            for (row, &position) in (0..).zip(&self.0.wedge.positions[pixels.clone()]) {
                fan.view.each_weight(position, &fan.bins, |bin, weight| {
                    entries.push(Entry { row, column: fan.ray(bin) as u32, weight });
                });
            }
        }
    }
}
