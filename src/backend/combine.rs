//! The kernel that adds, scales and copies arrays.

use std::ops::Range;

use fearless_simd::Simd;

use super::{Kernel, Real, Word};

/// `total ← keep · total + gain · term`.
pub(crate) struct Combine {
    pub keep: f64,
    pub gain: f64,
}

impl Combine {
    pub const ADD: Self = Self { keep: 1.0, gain: 1.0 };
    pub const SUBTRACT: Self = Self { keep: 1.0, gain: -1.0 };
    pub const COPY: Self = Self { keep: 0.0, gain: 1.0 };
}

impl Kernel<1, 1> for Combine {
    const NAME: &'static str = "combine";
    const WGSL: &'static str = include_str!("../../shaders/combine.wgsl");

    fn uniforms(&self) -> Vec<Word> {
        vec![self.keep.into(), self.gain.into()]
    }

    #[inline(always)]
    fn cpu<T: Real, S: Simd>(
        &self,
        _: S,
        items: Range<usize>,
        [terms]: [&[T]; 1],
        [totals]: [&mut [T]; 1],
        _: &mut [f64],
    ) {
        let (keep, gain) = (T::of(self.keep), T::of(self.gain));
        totals
            .iter_mut()
            .zip(&terms[items])
            .for_each(|(total, &term)| *total = keep * *total + gain * term);
    }
}
