//! What a kernel is: a value that holds its parameters, with a WGSL and a Rust body.

use std::ops::Range;

use fearless_simd::Simd;

use super::Real;

/// Work on independent items that reads `IN` arrays and writes `OUT`.
pub trait Kernel<const IN: usize, const OUT: usize>: Sync {
    /// The name of the file in `shaders/`. No two kernels share one.
    const NAME: &'static str;

    /// The shader. It defines `fn item(i: u32)`, and binds a uniform `params` whose first field is
    /// `items: u32`, then the inputs, then the outputs. It may use `shaders/shared/maths.wgsl`,
    /// and a kernel with totals calls `add_to` and `keep_largest` of `shaders/shared/totals.wgsl`.
    const WGSL: &'static str;

    /// The fields of the shader's `params` that follow `items`.
    fn uniforms(&self) -> Vec<Word> {
        Vec::new()
    }

    /// What the kernel reduces over its items.
    fn totals(&self) -> Totals {
        Totals::sums(0)
    }

    /// Items in one CPU task. It is fixed, so sums do not depend on the number of threads.
    fn grain(&self) -> usize {
        8192
    }

    /// Does `items`, given the whole inputs and these items' share of the outputs.
    ///
    /// Mark it `#[inline(always)]`: that is how it is compiled for each instruction set.
    fn cpu<T: Real, S: Simd>(
        &self,
        simd: S,
        items: Range<usize>,
        inputs: [&[T]; IN],
        outputs: [&mut [T]; OUT],
        totals: &mut [f64],
    );
}

/// A kernel's reductions: some sums, followed by some maxima of values that are not negative.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Totals {
    /// How many sums.
    pub sums: usize,
    /// How many maxima.
    pub maxima: usize,
}

impl Totals {
    /// Sums alone.
    pub const fn sums(sums: usize) -> Self {
        Self { sums, maxima: 0 }
    }

    /// Sums and maxima together.
    pub const fn count(self) -> usize {
        self.sums + self.maxima
    }
}

/// One scalar field of a shader's uniform: a `u32` or an `f32`.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub struct Word(u32);

impl From<usize> for Word {
    fn from(value: usize) -> Self {
        Self(value as u32)
    }
}

impl From<bool> for Word {
    fn from(value: bool) -> Self {
        Self(value.into())
    }
}

impl From<f64> for Word {
    fn from(value: f64) -> Self {
        Self((value as f32).to_bits())
    }
}

/// Floating-point sums vectorise only when they are written as separate running sums.
const RUNNING: usize = 128;

/// Sums each of `K` terms over `0..len`, in an order that vectorises.
#[inline(always)]
pub(crate) fn sum_terms<T: Real, const K: usize>(
    len: usize,
    mut terms: impl FnMut(usize) -> [T; K],
) -> [f64; K] {
    let mut running = [[T::zero(); RUNNING]; K];
    for first in (0..len).step_by(RUNNING) {
        for lane in 0..RUNNING.min(len - first) {
            for (sums, term) in running.iter_mut().zip(terms(first + lane)) {
                sums[lane] += term;
            }
        }
    }
    running.map(|sums| sums[..RUNNING.min(len)].iter().map(|sum| sum.wide()).sum())
}

/// The largest of zero and `value` over `0..len`, in an order that vectorises.
#[inline(always)]
pub(crate) fn largest<T: Real>(len: usize, value: impl Fn(usize) -> T) -> f64 {
    let mut running = [T::zero(); RUNNING];
    for first in (0..len).step_by(RUNNING) {
        for (lane, best) in running[..RUNNING.min(len - first)].iter_mut().enumerate() {
            *best = best.at_least(value(first + lane));
        }
    }
    running[..RUNNING.min(len)].iter().fold(T::zero(), |best, &value| best.at_least(value)).wide()
}
