//! A packed matrix times a block of lanes. The twin of `shaders/multiply.wgsl`.

use fearless_simd::{Level, Simd};
use rayon::prelude::*;

use super::pack::{BUNDLE, Block, Packed, Step};
use super::register::{self, LaneWork, Register};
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
            register::run(level, matrix.lanes, Task { block, input, stage, output });
        });
    });
}

struct Task<'a, T> {
    block: &'a Block<T>,
    input: &'a [T],
    stage: &'a mut [T; STAGE_LEN],
    output: &'a mut [T],
}

impl<T: Real> LaneWork<T> for Task<'_, T> {
    #[inline(always)]
    fn run<S: Simd, R: Register<T, S>, const LANES: usize>(self, simd: S) {
        let Self { block, input, stage, output } = self;
        output.fill(T::zero());
        let (input, output) = (input.as_chunks::<LANES>().0, output.as_chunks_mut::<LANES>().0);
        for (tile, columns) in block.tiles.iter().zip(block.columns.chunks(block.tile_columns)) {
            for (staged, &column) in stage.as_chunks_mut::<LANES>().0.iter_mut().zip(columns) {
                *staged = input[column as usize];
            }
            let mut ahead = &block.steps[tile.first_step..];
            for bundle in &block.bundles[tile.bundles.clone()] {
                let steps;
                (steps, ahead) = ahead.split_at(bundle.steps as usize);
                if const { LANES == 1 } {
                    for (&row, sum) in bundle.rows.iter().zip(sum_single_lane(steps, stage)) {
                        output[usize::from(row)][0] += sum;
                    }
                    continue;
                }
                for lane in (0..LANES / R::LEN).map(|piece| piece * R::LEN) {
                    let sums = sum_bundle::<T, S, R>(simd, steps, stage, lane);
                    for (&row, sum) in bundle.rows.iter().zip(sums) {
                        let total = &mut output[usize::from(row)][lane..];
                        sum.plus(R::load(simd, total)).store(total);
                    }
                }
            }
        }
    }
}

#[inline(always)]
fn sum_bundle<T: Real, S: Simd, R: Register<T, S>>(
    simd: S,
    steps: &[Step<T>],
    stage: &[T; STAGE_LEN],
    lane: usize,
) -> [R; BUNDLE] {
    let mut sums = [R::zero(simd); BUNDLE];
    for step in steps {
        prefetch_beyond(step);
        for (member, sum) in sums.iter_mut().enumerate() {
            let values = R::load(simd, &stage[usize::from(step.offsets[member]) + lane..]);
            *sum = sum.plus_scaled(step.weights[member], values);
        }
    }
    sums
}

/// With one lane, the rows of a bundle share a vector. Two sets of sums overlap their additions.
#[inline(always)]
fn sum_single_lane<T: Real>(steps: &[Step<T>], stage: &[T; STAGE_LEN]) -> [T; BUNDLE] {
    let add = |sums: [T; BUNDLE], step: &Step<T>| {
        let offsets: u64 = bytemuck::cast(step.offsets.map(u16::to_le));
        let values: [T; BUNDLE] = std::array::from_fn(|member| {
            let offset = (u64::from_le(offsets) >> (16 * member)) as u16;
            // SAFETY: it reads through a reference. `volatile` only keeps the compiler from using a
            // gather instruction, which is slower than four loads.
            unsafe { std::ptr::read_volatile(&stage[usize::from(offset)]) }
        });
        std::array::from_fn(|member| sums[member] + step.weights[member] * values[member])
    };
    let ((pairs, last), mut sums) = (steps.as_chunks(), [[T::zero(); BUNDLE]; 2]);
    for [even, odd] in pairs {
        prefetch_beyond(even);
        sums = [add(sums[0], even), add(sums[1], odd)];
    }
    last.iter().fold(std::array::from_fn(|member| sums[0][member] + sums[1][member]), add)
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
