//! The Rust twins of the monitor's shaders.

use std::ops::Range;

use fearless_simd::Simd;

use crate::backend::{Kernel, Real, Totals, largest, sum_terms};

/// Reads the image θ, the sensitivity s, the back-projected ratios and what a unit of each pixel
/// costs (s, plus a penalty's gradient). It leaves θ as the previous image θ′, and totals:
///
/// 0. the squared step, `Σ s·θ·ln²(θ/θ′)`;
/// 1. its weights, `Σ s·θ`;
/// 2. `Σ θ·(cost − back)`;
/// 3. how many seen pixels have no positive cost;
/// 4. the largest `back/cost − 1`.
pub(super) struct Progress;

impl Progress {
    pub const TOTALS: usize = 5;
}

impl Kernel<4, 1> for Progress {
    const NAME: &'static str = "progress";
    const WGSL: &'static str = include_str!("../../shaders/progress.wgsl");

    fn totals(&self) -> Totals {
        Totals { sums: Self::TOTALS - 1, maxima: 1 }
    }

    #[inline(always)]
    fn cpu<T: Real, S: Simd>(
        &self,
        _: S,
        items: Range<usize>,
        inputs: [&[T]; 4],
        [previous]: [&mut [T]; 1],
        totals: &mut [f64],
    ) {
        let [image, sensitivity, back, cost] = inputs.map(|array| &array[items.clone()]);
        totals[..4].copy_from_slice(&sum_terms(
            [image, previous, sensitivity, back, cost],
            #[inline(always)]
            |[pixel, previous, seen, back, cost]| {
                let (weight, step) = (seen * pixel, T::log_ratio(pixel, previous));
                let is_free = (seen > T::zero()) & (cost <= T::zero());
                [
                    weight * step * step,
                    weight,
                    pixel * (cost - back),
                    if is_free { T::one() } else { T::zero() },
                ]
            },
        ));
        totals[4] = largest(
            [back, cost],
            #[inline(always)]
            |[back, cost]| (back - cost).over(cost),
        );
        previous.copy_from_slice(image);
    }
}

/// From the image θ, the sensitivity s and a goal θ*, totals:
///
/// 0. `Σ (θ − θ*)²`;
/// 1. the squared weighted log norm, `Σ s·θ*·ln²(θ/θ*)`;
/// 2. the divergence `Σ s·(θ*·ln(θ*/θ) − θ* + θ)`.
pub(super) struct Distance;

impl Distance {
    pub const TOTALS: usize = 3;
}

impl Kernel<3, 0> for Distance {
    const NAME: &'static str = "distance";
    const WGSL: &'static str = include_str!("../../shaders/distance.wgsl");

    fn totals(&self) -> Totals {
        Totals::sums(Self::TOTALS)
    }

    #[inline(always)]
    fn cpu<T: Real, S: Simd>(
        &self,
        _: S,
        items: Range<usize>,
        inputs: [&[T]; 3],
        _: [&mut [T]; 0],
        totals: &mut [f64],
    ) {
        totals.copy_from_slice(&sum_terms(
            inputs.map(|array| &array[items.clone()]),
            #[inline(always)]
            |[pixel, seen, goal]| {
                let positive = pixel.at_least(T::of(T::VANISHING));
                let error = T::log_ratio(positive, goal);
                [
                    (pixel - goal) * (pixel - goal),
                    seen * goal * error * error,
                    seen * T::divergence(goal, positive),
                ]
            },
        ));
    }
}
