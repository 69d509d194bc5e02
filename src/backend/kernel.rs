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

    /// The threads that the shader needs, if it changes only some of the items and finds them itself.
    fn threads(&self, items: usize) -> usize {
        items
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
const RUNNING: usize = 64;

/// Joins the `K` terms of each item of some equally long arrays. The arrays are taken in blocks of a
/// fixed size, which leaves the loop over a block with no bounds to check.
#[inline(always)]
fn join_terms<T: Real, const N: usize, const K: usize>(
    arrays: [&[T]; N],
    terms: impl Fn([T; N]) -> [T; K],
    join: impl Fn(T, T) -> T,
) -> [[T; RUNNING]; K] {
    let (len, mut running, mut blocks) =
        (arrays[0].len(), [[T::zero(); RUNNING]; K], [[T::zero(); RUNNING]; N]);
    for first in (0..len).step_by(RUNNING) {
        let filled = RUNNING.min(len - first);
        for (block, array) in blocks.iter_mut().zip(arrays) {
            match array[first..].first_chunk() {
                Some(whole) => *block = *whole,
                None => block[..filled].copy_from_slice(&array[first..len]),
            }
        }
        for lane in 0..filled {
            let mut values = [T::zero(); N];
            for n in 0..N {
                values[n] = blocks[n][lane];
            }
            let terms = terms(values);
            for k in 0..K {
                running[k][lane] = join(running[k][lane], terms[k]);
            }
        }
    }
    running
}

/// Sums each of `K` terms over the items of some equally long arrays.
#[inline(always)]
pub(crate) fn sum_terms<T: Real, const N: usize, const K: usize>(
    arrays: [&[T]; N],
    terms: impl Fn([T; N]) -> [T; K],
) -> [f64; K] {
    join_terms(arrays, terms, T::add).map(|sums| sums.iter().map(|sum| sum.wide()).sum())
}

/// The largest of zero and `value` over the items of some equally long arrays.
#[inline(always)]
pub(crate) fn largest<T: Real, const N: usize>(
    arrays: [&[T]; N],
    value: impl Fn([T; N]) -> T,
) -> f64 {
    let [running] = join_terms(
        arrays,
        #[inline(always)]
        |values| [value(values)],
        T::at_least,
    );
    running.into_iter().fold(T::zero(), T::at_least).wide()
}
