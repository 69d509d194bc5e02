//! A packed matrix times a block of lanes. The twin of `shaders/multiply.wgsl`.

use fearless_simd::{Level, Simd, SimdBase, SimdFloat, dispatch};
use rayon::prelude::*;

use super::pack::{BUNDLE, Block, Bundle, Packed, Step};
use super::scratch;
use crate::backend::{MAX_LANES, Real};

/// So long that any 16-bit offset is in bounds and needs no check. Only its start is ever touched.
const STAGE_LEN: usize = (1 << 16) + MAX_LANES;

/// Steps in one task, below which waking another thread costs more than it saves.
const GRAIN: usize = 8192;

pub(super) fn multiply<T: Real>(
    level: Level,
    matrix: &Packed<T>,
    input: &[T],
    mut output: &mut [T],
) {
    let shares: Vec<_> = matrix
        .blocks
        .iter()
        .map(|block| output.split_off_mut(..block.rows * matrix.lanes).unwrap_or_default())
        .collect();
    let steps: usize = matrix.blocks.iter().map(|block| block.steps.len()).sum();
    let blocks_per_task = (GRAIN * shares.len() / steps.max(1)).max(1);
    let tasks = matrix
        .blocks
        .par_iter()
        .zip(shares)
        .with_min_len(blocks_per_task)
        .with_max_len(2 * blocks_per_task);
    tasks.for_each(|(block, output)| {
        scratch::with(STAGE_LEN, |stage| {
            let stage = stage.try_into().expect("the length asked for");
            dispatch!(level, simd => match matrix.lanes {
                1 => multiply_block::<T, _, 1>(simd, block, input, stage, output),
                2 => multiply_block::<T, _, 2>(simd, block, input, stage, output),
                4 => multiply_block::<T, _, 4>(simd, block, input, stage, output),
                8 => multiply_block::<T, _, 8>(simd, block, input, stage, output),
                16 => multiply_block::<T, _, 16>(simd, block, input, stage, output),
                _ => multiply_block::<T, _, MAX_LANES>(simd, block, input, stage, output),
            });
        });
    });
}

#[inline(always)]
fn multiply_block<T: Real, S: Simd, const LANES: usize>(
    simd: S,
    block: &Block<T>,
    input: &[T],
    stage: &mut [T; STAGE_LEN],
    output: &mut [T],
) {
    output.fill(T::zero());
    let (input, output) = (input.as_chunks::<LANES>().0, output.as_chunks_mut::<LANES>().0);
    for (tile, columns) in block.tiles.iter().zip(block.columns.chunks(block.tile_columns)) {
        for (staged, &column) in stage.as_chunks_mut::<LANES>().0.iter_mut().zip(columns) {
            *staged = input[column as usize];
        }
        let tile = StagedTile {
            stage,
            bundles: &block.bundles[tile.bundles.clone()],
            steps: &block.steps[tile.first_step..],
        };
        if const { LANES > T::Native::<S>::LEN } {
            tile.add_to::<S, Vector<T::Native<S>>, 2, LANES>(simd, output);
        } else if const { LANES == T::Native::<S>::LEN } {
            tile.add_to::<S, Vector<T::Native<S>>, 1, LANES>(simd, output);
        } else if const { LANES == T::Vector256::<S>::LEN } {
            tile.add_to::<S, Vector<T::Vector256<S>>, 1, LANES>(simd, output);
        } else if const { LANES == T::Vector128::<S>::LEN } {
            tile.add_to::<S, Vector<T::Vector128<S>>, 1, LANES>(simd, output);
        } else {
            tile.add_to::<S, Scalar<T>, LANES, LANES>(simd, output);
        }
    }
}

struct StagedTile<'a, T> {
    stage: &'a [T; STAGE_LEN],
    bundles: &'a [Bundle],
    steps: &'a [Step<T>],
}

impl<T: Real> StagedTile<'_, T> {
    /// Holds `N` registers for each row of a bundle, and repeats until all lanes are done.
    #[inline(always)]
    fn add_to<S: Simd, R: Register<T, S>, const N: usize, const LANES: usize>(
        &self,
        simd: S,
        output: &mut [[T; LANES]],
    ) {
        let mut ahead = self.steps;
        for bundle in self.bundles {
            let steps;
            (steps, ahead) = ahead.split_at(bundle.steps as usize);
            for pass in 0..LANES / (N * R::LEN) {
                let first_lane = pass * N * R::LEN;
                let mut sums = [[R::zero(simd); N]; BUNDLE];
                for step in steps {
                    prefetch_beyond(step);
                    for (member, sums) in sums.iter_mut().enumerate() {
                        let values = &self.stage[usize::from(step.offsets[member]) + first_lane..];
                        for (n, sum) in sums.iter_mut().enumerate() {
                            sum.add_product(
                                simd,
                                &values[n * R::LEN..][..R::LEN],
                                step.weights[member],
                            );
                        }
                    }
                }
                for (&row, sums) in bundle.rows.iter().zip(sums) {
                    let totals = &mut output[usize::from(row)][first_lane..];
                    for (n, sum) in sums.into_iter().enumerate() {
                        sum.add_to(simd, &mut totals[n * R::LEN..][..R::LEN]);
                    }
                }
            }
        }
    }
}

/// Asks for the matrix well ahead of its use: the hardware's own prefetcher stops at each page.
#[inline(always)]
fn prefetch_beyond<T>(step: &Step<T>) {
    let ahead = std::ptr::from_ref(step).cast::<i8>().wrapping_add(3072);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing and cannot fault, and SSE is part of every x86-64.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(ahead);
    }
    let _ = ahead;
}

/// A running sum of `LEN` lanes.
trait Register<T, S>: Copy {
    const LEN: usize;
    fn zero(simd: S) -> Self;
    fn add_product(&mut self, simd: S, values: &[T], weight: T);
    fn add_to(self, simd: S, totals: &mut [T]);
}

#[derive(Clone, Copy)]
struct Vector<V>(V);

impl<T: Real, S: Simd, V: SimdFloat<S, Element = T>> Register<T, S> for Vector<V> {
    const LEN: usize = V::LEN;

    #[inline(always)]
    fn zero(simd: S) -> Self {
        Self(V::splat(simd, T::zero()))
    }

    #[inline(always)]
    fn add_product(&mut self, simd: S, values: &[T], weight: T) {
        self.0 = V::from_slice(simd, values).mul_add(V::splat(simd, weight), self.0);
    }

    #[inline(always)]
    fn add_to(self, simd: S, totals: &mut [T]) {
        (self.0 + V::from_slice(simd, totals)).store_slice(totals);
    }
}

#[derive(Clone, Copy)]
struct Scalar<T>(T);

impl<T: Real, S> Register<T, S> for Scalar<T> {
    const LEN: usize = 1;

    #[inline(always)]
    fn zero(_: S) -> Self {
        Self(T::zero())
    }

    #[inline(always)]
    fn add_product(&mut self, _: S, values: &[T], weight: T) {
        self.0 += values[0] * weight;
    }

    #[inline(always)]
    fn add_to(self, _: S, totals: &mut [T]) {
        totals[0] += self.0;
    }
}
