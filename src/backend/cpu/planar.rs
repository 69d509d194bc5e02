//! Applies a block's weights when there are only one or two lanes.
//!
//! So few lanes would leave most of a vector idle. Here the quads fill it instead: their values are
//! transposed into *planes*, one for each lane of each pixel or bin.

use fearless_simd::{Simd, SimdBase, SimdFloat};

use super::cast::{BATCH, Batch, Quad};
use super::weigh::{BLOCK, may_touch};
use crate::backend::Real;

pub(super) const MOST_LANES: usize = 2;

/// The four pixels, or the four bins, of each quad.
type Block<T, const LANES: usize> = [Quad<T, LANES>; BLOCK];

/// Only the first `4 · LANES` are used.
type Planes<V> = [V; 4 * MOST_LANES];

impl<T: Real, const USUAL: bool> Batch<'_, T, USUAL> {
    #[inline(always)]
    pub fn spread_block<S: Simd, const LANES: usize>(
        &self,
        simd: S,
        quads: &[Quad<T, LANES>],
        rays: &mut [[T; LANES]],
        windows: &mut [Block<T, LANES>; BATCH],
    ) {
        let (len, block) = (T::Native::<S>::LEN, self.ordered(quads));
        for first in (0..BLOCK / len).map(|piece| piece * len) {
            let pixels = split::<T, S, LANES>(simd, &block[first..]);
            for (weights, windows) in self.weights.iter().zip(&mut *windows) {
                let mut bins = [T::Native::<S>::splat(simd, T::zero()); 4 * MOST_LANES];
                for (plane, sum) in bins[..4 * LANES].iter_mut().enumerate() {
                    let (bin, lane) = (plane / LANES, plane % LANES);
                    for pixel in 0..4 {
                        if may_touch(USUAL, pixel, bin) {
                            let weight = T::Native::<S>::from_slice(
                                simd,
                                &weights.of[pixel][bin][first..][..len],
                            );
                            *sum = weight.mul_add(pixels[pixel * LANES + lane], *sum);
                        }
                    }
                }
                join::<T, S, LANES>(bins, &mut windows[first..]);
            }
        }
        // The views take turns, because a quad's window overlaps the one that was just written.
        for quad in 0..BLOCK {
            for (weights, windows) in self.weights.iter().zip(&*windows) {
                add(&mut rays[weights.rays(quad)], &windows[quad]);
            }
        }
    }

    #[inline(always)]
    pub fn collect_block<S: Simd, const LANES: usize>(
        &self,
        simd: S,
        rays: &[[T; LANES]],
        quads: &mut [Quad<T, LANES>],
        windows: &mut [Block<T, LANES>; BATCH],
    ) {
        for (weights, windows) in self.weights.iter().zip(&mut *windows) {
            for (quad, window) in windows.iter_mut().enumerate() {
                window.copy_from_slice(&rays[weights.rays(quad)]);
            }
        }
        let (len, mut block) = (T::Native::<S>::LEN, [[[T::zero(); LANES]; 4]; BLOCK]);
        for first in (0..BLOCK / len).map(|piece| piece * len) {
            let mut pixels = [T::Native::<S>::splat(simd, T::zero()); 4 * MOST_LANES];
            for (weights, windows) in self.weights.iter().zip(&*windows) {
                let bins = split::<T, S, LANES>(simd, &windows[first..]);
                for (plane, sum) in pixels[..4 * LANES].iter_mut().enumerate() {
                    let (pixel, lane) = (plane / LANES, plane % LANES);
                    for bin in 0..4 {
                        if may_touch(USUAL, pixel, bin) {
                            let weight = T::Native::<S>::from_slice(
                                simd,
                                &weights.of[pixel][bin][first..][..len],
                            );
                            *sum = weight.mul_add(bins[bin * LANES + lane], *sum);
                        }
                    }
                }
            }
            join::<T, S, LANES>(pixels, &mut block[first..]);
        }
        for (quad, sums) in quads.iter_mut().zip(block) {
            for (&corner, sum) in self.order.iter().zip(sums) {
                quad[corner] = std::array::from_fn(|lane| quad[corner][lane] + sum[lane]);
            }
        }
    }

    /// A whole block, with each quad's pixels in the order of their shadows.
    #[inline(always)]
    fn ordered<const LANES: usize>(&self, quads: &[Quad<T, LANES>]) -> Block<T, LANES> {
        let mut block = [[[T::zero(); LANES]; 4]; BLOCK];
        for (ordered, quad) in block.iter_mut().zip(quads) {
            for pixel in 0..4 {
                ordered[pixel] = quad[self.order[pixel]];
            }
        }
        block
    }
}

#[inline(always)]
fn add<T: Real, const LANES: usize>(sums: &mut [[T; LANES]], values: &Quad<T, LANES>) {
    let mut total: Quad<T, LANES> = *sums.first_chunk().expect("a whole window");
    for (sum, &value) in total.as_flattened_mut().iter_mut().zip(values.as_flattened()) {
        *sum += value;
    }
    sums.copy_from_slice(&total);
}

/// The planes of as many quads as a vector holds.
#[inline(always)]
fn split<T: Real, S: Simd, const LANES: usize>(
    simd: S,
    quads: &[Quad<T, LANES>],
) -> Planes<T::Native<S>> {
    let (len, values) = (T::Native::<S>::LEN, quads.as_flattened().as_flattened());
    let mut planes = [T::Native::<S>::splat(simd, T::zero()); 4 * MOST_LANES];
    for plane in 0..4 * LANES {
        planes[plane] = SimdBase::from_slice(simd, &values[plane * len..][..len]);
    }
    for _ in 0..(4 * LANES).ilog2() {
        let mixed = planes;
        for pair in 0..2 * LANES {
            (planes[pair], planes[pair + 2 * LANES]) =
                mixed[2 * pair].deinterleave(mixed[2 * pair + 1]);
        }
    }
    planes
}

/// The inverse of [`split`].
#[inline(always)]
fn join<T: Real, S: Simd, const LANES: usize>(
    mut planes: Planes<T::Native<S>>,
    quads: &mut [Quad<T, LANES>],
) {
    for _ in 0..(4 * LANES).ilog2() {
        let parted = planes;
        for pair in 0..2 * LANES {
            (planes[2 * pair], planes[2 * pair + 1]) =
                parted[pair].interleave(parted[pair + 2 * LANES]);
        }
    }
    let (len, values) = (T::Native::<S>::LEN, quads.as_flattened_mut().as_flattened_mut());
    for plane in 0..4 * LANES {
        planes[plane].store_slice(&mut values[plane * len..][..len]);
    }
}
