//! A matrix that is computed as it is used, times a block of lanes. The twin of `shaders/cast.wgsl`
//! and `shaders/collect.wgsl`.
//!
//! Both directions go quad by quad with the same weights. Forward, each task has its own views.

use std::ops::Range;

use fearless_simd::{Level, Simd};
use rayon::prelude::*;

use super::register::{self, LaneWork, Register};
use super::weigh::{BLOCK, Positions, Weights, Window, may_touch};
use super::{planar, scratch};
use crate::backend::Real;
use crate::backend::shadows::{Direction, Shadows};

/// Views that are applied to a quad while it is in registers.
pub(super) const BATCH: usize = 8;

/// Enough tasks to keep many cores busy. It is fixed, so sums do not depend on the threads.
const TASKS: usize = 64;

/// The fewest blocks for which a forward task repays having rays of its own.
const BLOCKS_PER_PART: usize = 256;

pub(super) struct Cast<T> {
    direction: Direction,
    is_usual: bool,
    blocks: Vec<Positions<T>>,
    sheaves: Vec<Sheaf<T>>,
}

/// Neighbouring views in which a quad's pixels are in the same order.
struct Sheaf<T> {
    rays: Range<usize>,
    corner_order: [usize; 4],
    windows: Vec<Window<T>>,
}

impl<T> Sheaf<T> {
    /// Which of a quad's pixels casts each shadow. The remainder spares later bounds checks.
    #[inline(always)]
    fn order(&self) -> [usize; 4] {
        self.corner_order.map(|corner| corner % 4)
    }
}

impl<T: Real> Cast<T> {
    pub fn new(shadows: &Shadows, direction: Direction) -> Self {
        let positions = |quads: &[[i32; 2]]| {
            [0, 1].map(|axis| {
                std::array::from_fn(|quad| T::of(quads[quad % quads.len()][axis].into()))
            })
        };
        let (mut sheaves, farthest) = (Vec::new(), shadows.farthest());
        for octant in shadows.fans.chunk_by(|a, b| a.corner_order() == b.corner_order()) {
            let size = octant.len().div_ceil(octant.len().div_ceil(BATCH));
            sheaves.extend(octant.chunks(size).map(|fans| {
                Sheaf {
                    rays: fans[0].first_ray..fans[fans.len() - 1].rays().end,
                    corner_order: fans[0].corner_order(),
                    windows: fans
                        .iter()
                        .flat_map(|fan| Window::all(fan, fans[0].first_ray, farthest))
                        .collect(),
                }
            }));
        }
        let blocks = shadows.quads.chunks(BLOCK).map(positions).collect();
        Self { direction, is_usual: shadows.is_usual, blocks, sheaves }
    }

    pub fn multiply(&self, level: Level, lanes: usize, input: &[T], mut output: &mut [T]) {
        let block_values = 4 * BLOCK * lanes;
        let run = |blocks: &[Positions<T>], sheaves: &[Sheaf<T>], arrays: Arrays<'_, T>| match self
            .is_usual
        {
            true => register::run(level, lanes, Task::<T, true> { blocks, sheaves, arrays }),
            false => register::run(level, lanes, Task::<T, false> { blocks, sheaves, arrays }),
        };
        if self.direction == Direction::Back {
            let size = (self.blocks.len() / TASKS).clamp(2, 128 / lanes.max(8));
            let tasks =
                self.blocks.par_chunks(size).zip_eq(output.par_chunks_mut(size * block_values));
            return tasks.with_max_len(1).for_each(|(blocks, pixels)| {
                pixels.fill(T::zero());
                run(blocks, &self.sheaves, Arrays::Back { rays: input, pixels });
            });
        }

        // With few views, the pixels are shared out too, and the parts are added up.
        let parts = (TASKS / self.sheaves.len()).min(self.blocks.len() / BLOCKS_PER_PART).max(1);
        let size = self.blocks.len().div_ceil(parts);
        let shares: Vec<_> = self
            .sheaves
            .iter()
            .map(|sheaf| output.split_off_mut(..sheaf.rays.len() * lanes).unwrap_or_default())
            .collect();
        self.sheaves.par_chunks(1).zip(shares).with_max_len(1).for_each(|(sheaf, rays)| {
            let cast = |part: usize, rays: &mut [T]| {
                rays.fill(T::zero());
                if let Some(blocks) = self.blocks.chunks(size).nth(part) {
                    run(
                        blocks,
                        sheaf,
                        Arrays::Forward { pixels: &input[part * size * block_values..], rays },
                    );
                }
            };
            sum_parts(0..parts, rays, &cast);
        });
    }
}

/// Leaves in `sums` the total of what `fill` writes for each part.
fn sum_parts<T: Real>(
    parts: Range<usize>,
    sums: &mut [T],
    fill: &(impl Fn(usize, &mut [T]) + Sync),
) {
    if parts.len() == 1 {
        return fill(parts.start, sums);
    }
    let middle = parts.start.midpoint(parts.end);
    scratch::with(sums.len(), |rest| {
        rayon::join(
            || sum_parts(parts.start..middle, sums, fill),
            || sum_parts(middle..parts.end, rest, fill),
        );
        sums.iter_mut().zip(rest).for_each(|(sum, part)| *sum += *part);
    });
}

enum Arrays<'a, T> {
    /// `rays` are those of one sheaf.
    Forward {
        pixels: &'a [T],
        rays: &'a mut [T],
    },
    Back {
        rays: &'a [T],
        pixels: &'a mut [T],
    },
}

struct Task<'a, T, const USUAL: bool> {
    blocks: &'a [Positions<T>],
    sheaves: &'a [Sheaf<T>],
    arrays: Arrays<'a, T>,
}

pub(super) type Quad<T, const LANES: usize> = [[T; LANES]; 4];

impl<T: Real, const USUAL: bool> LaneWork<T> for Task<'_, T, USUAL> {
    #[inline(always)]
    fn run<S: Simd, R: Register<T, S>, const LANES: usize>(self, simd: S) {
        if const { LANES <= planar::MOST_LANES } {
            self.by_blocks::<S, LANES>(simd);
        } else {
            self.by_quads::<S, R, LANES>(simd);
        }
    }
}

impl<T: Real, const USUAL: bool> Task<'_, T, USUAL> {
    #[inline(always)]
    fn by_blocks<S: Simd, const LANES: usize>(mut self, simd: S) {
        let mut weights: [Weights<T>; BATCH] = bytemuck::Zeroable::zeroed();
        let spare = &mut [[[[T::zero(); LANES]; 4]; BLOCK]; BATCH];
        for sheaf in self.sheaves {
            let order = sheaf.order();
            for windows in sheaf.windows.chunks(BATCH) {
                for (positions, first) in self.blocks.iter().zip((0..).step_by(BLOCK)) {
                    for (window, weights) in windows.iter().zip(&mut weights) {
                        window.locate(simd, positions, weights);
                    }
                    for (window, weights) in windows.iter().zip(&mut weights) {
                        window.weigh::<S, USUAL>(simd, weights);
                    }
                    let batch = Batch::<T, USUAL> { weights: &weights[..windows.len()], order };
                    match &mut self.arrays {
                        Arrays::Forward { pixels, rays } => {
                            let quads = &pixels.as_chunks().0.as_chunks().0[first..];
                            batch.spread_block(simd, quads, rays.as_chunks_mut().0, spare);
                        }
                        Arrays::Back { rays, pixels } => {
                            let quads = &mut pixels.as_chunks_mut().0.as_chunks_mut().0[first..];
                            batch.collect_block(
                                simd,
                                &rays.as_chunks().0[sheaf.rays.clone()],
                                quads,
                                spare,
                            );
                        }
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn by_quads<S: Simd, R: Register<T, S>, const LANES: usize>(mut self, simd: S) {
        let [mut weights, mut next]: [&mut [Weights<T>; BATCH]; 2] =
            [&mut bytemuck::Zeroable::zeroed(), &mut bytemuck::Zeroable::zeroed()];
        for sheaf in self.sheaves {
            let order = sheaf.order();
            for windows in sheaf.windows.chunks(BATCH) {
                // Each round weighs a block and applies the one before, a little of each in turn,
                // because the two use different parts of the processor.
                for block in 0..=self.blocks.len() {
                    let batch = Batch::<T, USUAL> { weights: &weights[..windows.len()], order };
                    let ahead = if block < self.blocks.len() { windows } else { &[] };
                    for (window, next) in ahead.iter().zip(next.iter_mut()) {
                        window.locate(simd, &self.blocks[block], next);
                    }
                    for (turn, next) in next.iter_mut().enumerate() {
                        if let Some(window) = ahead.get(turn) {
                            window.weigh::<S, USUAL>(simd, next);
                        }
                        for index in turn * (BLOCK / BATCH)..(turn + 1) * (BLOCK / BATCH) {
                            // Before the first block this wraps round, to a quad that is not there.
                            let quad = (block * BLOCK + index).wrapping_sub(BLOCK);
                            match &mut self.arrays {
                                Arrays::Forward { pixels, rays } => {
                                    if let Some(quad) = pixels.as_chunks().0.as_chunks().0.get(quad)
                                    {
                                        batch.spread::<S, R, LANES>(
                                            simd,
                                            index,
                                            quad,
                                            rays.as_chunks_mut().0,
                                        );
                                    }
                                }
                                Arrays::Back { rays, pixels } => {
                                    if let Some(quad) =
                                        pixels.as_chunks_mut().0.as_chunks_mut().0.get_mut(quad)
                                    {
                                        let rays = &rays.as_chunks().0[sheaf.rays.clone()];
                                        batch.collect::<S, R, LANES>(simd, index, rays, quad);
                                    }
                                }
                            }
                        }
                    }
                    std::mem::swap(&mut weights, &mut next);
                }
            }
        }
    }
}

/// A block's weights in a few views.
pub(super) struct Batch<'a, T, const USUAL: bool> {
    pub weights: &'a [Weights<T>],
    /// Which of a quad's pixels casts each shadow.
    pub order: [usize; 4],
}

impl<T: Real, const USUAL: bool> Batch<'_, T, USUAL> {
    #[inline(always)]
    fn spread<S: Simd, R: Register<T, S>, const LANES: usize>(
        &self,
        simd: S,
        index: usize,
        quad: &Quad<T, LANES>,
        rays: &mut [[T; LANES]],
    ) {
        for lane in (0..LANES / R::LEN).map(|piece| piece * R::LEN) {
            let mut pixels = [R::zero(simd); 4];
            for pixel in 0..4 {
                pixels[pixel] = R::load(simd, &quad[self.order[pixel]][lane..]);
            }
            for weights in self.weights {
                for (bin, ray) in rays[weights.rays(index)].iter_mut().enumerate() {
                    let mut sum = R::load(simd, &ray[lane..]);
                    for (pixel, &values) in pixels.iter().enumerate() {
                        if may_touch(USUAL, pixel, bin) {
                            sum = sum.plus_scaled(weights.of[pixel][bin][index], values);
                        }
                    }
                    sum.store(&mut ray[lane..]);
                }
            }
        }
    }

    #[inline(always)]
    fn collect<S: Simd, R: Register<T, S>, const LANES: usize>(
        &self,
        simd: S,
        index: usize,
        rays: &[[T; LANES]],
        quad: &mut Quad<T, LANES>,
    ) {
        for lane in (0..LANES / R::LEN).map(|piece| piece * R::LEN) {
            // Eight registers of sums keep the processor from waiting on any one.
            let mut sums = [[R::zero(simd); 4]; 2];
            for weights in self.weights {
                for (bin, ray) in rays[weights.rays(index)].iter().enumerate() {
                    let values = R::load(simd, &ray[lane..]);
                    for (pixel, sum) in
                        sums[if R::IS_PAIR { 0 } else { bin % 2 }].iter_mut().enumerate()
                    {
                        if may_touch(USUAL, pixel, bin) {
                            *sum = sum.plus_scaled(weights.of[pixel][bin][index], values);
                        }
                    }
                }
            }
            for (pixel, &corner) in self.order.iter().enumerate() {
                let total = &mut quad[corner][lane..];
                let sum =
                    if R::IS_PAIR { sums[0][pixel] } else { sums[0][pixel].plus(sums[1][pixel]) };
                sum.plus(R::load(simd, total)).store(total);
            }
        }
    }
}
