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
        let (len, zero) = (items.len(), T::zero());
        let [image, sensitivity, back, cost] = inputs.map(|array| &array[items.start..][..len]);
        let previous = &mut previous[..len];
        totals[..4].copy_from_slice(&sum_terms(
            len,
            #[inline(always)]
            |i| {
                let (weight, step) =
                    (sensitivity[i] * image[i], T::log_ratio(image[i], previous[i]));
                let is_free = (sensitivity[i] > zero) & (cost[i] <= zero);
                [
                    weight * step * step,
                    weight,
                    image[i] * (cost[i] - back[i]),
                    if is_free { T::one() } else { zero },
                ]
            },
        ));
        totals[4] = largest(
            len,
            #[inline(always)]
            |i| (back[i] - cost[i]).over(cost[i]),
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
        let [image, sensitivity, goal] = inputs.map(|array| &array[items.start..][..items.len()]);
        totals.copy_from_slice(&sum_terms(
            items.len(),
            #[inline(always)]
            |i| {
                let (pixel, goal) = (image[i].at_least(T::of(T::VANISHING)), goal[i]);
                let error = T::log_ratio(pixel, goal);
                [
                    (image[i] - goal) * (image[i] - goal),
                    sensitivity[i] * goal * error * error,
                    sensitivity[i] * T::divergence(goal, pixel),
                ]
            },
        ));
    }
}
