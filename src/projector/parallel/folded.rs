//! A parallel-beam matrix folded by symmetry: every ray against the wedge of stored pixels.
//!
//! For a symmetry g, a ray sees the pixel g·p as the ray g⁻¹·ray sees p. So the wedge's matrix,
//! applied to one copy of the image for each g, holds every term of every ray's sum.

use std::ops::Range;
use std::sync::Arc;

use super::symmetry::{StoredViews, Symmetry, is_reversible};
use super::wedge::Wedge;
use crate::backend::{
    Direction, Entry, Fan, Folding, Gather, Line, RowBlocks, Run, Runs, Shadows, Stride,
};
use crate::geometry::{ParallelBeam, View};
use crate::projector::packed::{Matrix, Source};

/// Pixels in a block of the back projection: a patch of about 16 by 16.
const BLOCK_PIXELS: usize = 256;

pub(super) struct Folded {
    wedge: Arc<Wedge>,
    shadows: Shadows,
    is_stored: bool,
    copies: usize,
    /// From the subset's bins to each stored ray's symmetric copies.
    fold: Arc<Runs>,
    /// Its transpose.
    unfold: Arc<Runs>,
}

impl Folded {
    pub fn new(
        beam: &ParallelBeam,
        stored: &StoredViews,
        group: &[Symmetry],
        wedge: Arc<Wedge>,
        is_stored: bool,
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
            let mut fan = Fan::over(View::new(beam, angle), &wedge.outline, rays);
            if is_stored {
                fan.bins = fan.bins.start.max(lowest)..fan.bins.end.min(highest + 1);
            }
            rays = fan.rays().end;
            fans.push(fan);
        }

        let copies = group.len();
        let line = |outputs| Line { outputs, runs: Vec::new() };
        let mut views: Vec<_> = stored.aliases.chunks(copies).map(|_| line(beam.bins)).collect();
        let mut copied: Vec<_> = fans.iter().map(|fan| line(fan.bins.len() * copies)).collect();
        for (index, alias) in stored.aliases.iter().enumerate() {
            let (view, copy, fan) = (index / copies, index % copies, &fans[alias.stored_view]);
            // Takes a measured bin to a stored one, and back.
            let turn = |bin: i32| if alias.reversed { doubled_centre - bin } else { bin };
            let first = fan.bins.start.max(turn(0).min(turn(last_bin)));
            let len = (first..fan.bins.end.min(turn(0).max(turn(last_bin)) + 1)).len();
            if len > 0 {
                let bins = Stride {
                    first: turn(first) as usize,
                    step: if alias.reversed { -1 } else { 1 },
                };
                let rays = Stride {
                    first: (first - fan.bins.start) as usize * copies + copy,
                    step: copies as isize,
                };
                views[view].runs.push(Run {
                    len,
                    output: bins,
                    input: rays.moved(fan.first_ray * copies),
                });
                copied[alias.stored_view].runs.push(Run {
                    len,
                    output: rays,
                    input: bins.moved(view * beam.bins),
                });
            }
        }
        let is_usual = beam.has_usual_weights();
        Self {
            shadows: Shadows { quads: wedge.quads.clone(), fans, is_usual },
            wedge,
            is_stored,
            copies,
            fold: Arc::new(Runs { inputs: views.len() * beam.bins, lines: copied }),
            unfold: Arc::new(Runs { inputs: rays * copies, lines: views }),
        }
    }
}

impl Source for Folded {
    fn matrix(&self, direction: Direction) -> Matrix<'_> {
        let (before, after) = match direction {
            Direction::Forward => {
                (Gather::Table(self.wedge.fold.clone()), Gather::Runs(self.unfold.clone()))
            }
            Direction::Back => {
                (Gather::Runs(self.fold.clone()), Gather::Table(self.wedge.unfold.clone()))
            }
        };
        let folding = Folding { copies: self.copies, before, after };
        match direction {
            _ if !self.is_stored => Matrix::Computed(&self.shadows, folding),
            Direction::Forward => Matrix::Stored(Box::new(ByRays(self)), Some(folding)),
            Direction::Back => Matrix::Stored(Box::new(ByPixels(self)), Some(folding)),
        }
    }
}

/// The pixels that are there, each with its place in the list.
fn numbered(pixels: &[Option<[i32; 2]>]) -> impl Iterator<Item = (u32, [i32; 2])> {
    (0..).zip(pixels).filter_map(|(place, &pixel)| Some((place, pixel?)))
}

struct ByRays<'a>(&'a Folded);

impl RowBlocks for ByRays<'_> {
    fn columns(&self) -> usize {
        self.0.wedge.pixels.len()
    }

    fn blocks(&self) -> Vec<Range<usize>> {
        let fans = &self.0.shadows.fans;
        // More views reuse each staged pixel better; fewer give more blocks to share among threads.
        let views = (fans.len() / 4)
            .clamp(4, 16)
            .min(fans.len().div_ceil(2))
            .min((1 << 21) / self.columns().max(1));
        let widest = fans.iter().map(|fan| fan.bins.len()).max().unwrap_or(0).max(1);
        let rays = |fans: &[Fan]| fans[0].first_ray..fans[fans.len() - 1].rays().end;
        fans.chunks(views.min((1 << 16) / widest).max(1)).map(rays).collect()
    }

    fn fill(&self, rays: Range<usize>, entries: &mut Vec<Entry>) {
        for fan in self.0.shadows.fans.iter().filter(|fan| rays.contains(&fan.first_ray)) {
            for (column, position) in numbered(&self.0.wedge.pixels) {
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
        self.0.unfold.inputs / self.0.copies
    }

    fn blocks(&self) -> Vec<Range<usize>> {
        let pixels = self.0.wedge.pixels.len();
        (0..pixels)
            .step_by(BLOCK_PIXELS)
            .map(|first| first..pixels.min(first + BLOCK_PIXELS))
            .collect()
    }

    fn fill(&self, pixels: Range<usize>, entries: &mut Vec<Entry>) {
        for fan in &self.0.shadows.fans {
            for (row, position) in numbered(&self.0.wedge.pixels[pixels.clone()]) {
                fan.view.each_weight(position, &fan.bins, |bin, weight| {
                    entries.push(Entry { row, column: fan.ray(bin) as u32, weight });
                });
            }
        }
    }
}
