//! The CPU backend: rayon's threads, and vector instructions chosen when the program starts.

mod cast;
mod gather;
mod multiply;
mod pack;
mod planar;
mod register;
mod scratch;
mod weigh;

use std::marker::PhantomData;

use fearless_simd::{Level, dispatch};
use rayon::prelude::*;

use super::{Backend, Direction, Folding, Kernel, Real, RowBlocks, Shadows};
use crate::Result;
use cast::Cast;
use pack::Packed;

/// The values of a product's input and output, past which groups of slices are taken in turn.
const LARGE_GROUP: usize = 8 << 20;

/// Computes in `T` on the current rayon pool. Results do not depend on the pool's size.
#[derive(Clone, Debug)]
pub struct Cpu<T> {
    level: Level,
    real: PhantomData<T>,
}

impl<T: Real> Default for Cpu<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Real> Cpu<T> {
    /// Uses the widest vectors that this processor has.
    pub fn new() -> Self {
        Self { level: Level::new(), real: PhantomData }
    }

    /// One backend for each instruction set that this processor can run, the widest first.
    pub fn each_instruction_set() -> Vec<Self> {
        let widest = Level::new();
        #[cfg(target_arch = "x86_64")]
        let levels = [
            widest.as_avx512().map(Level::Avx512),
            widest.as_avx2().map(Level::Avx2),
            widest.as_sse2().map(Level::Sse2),
        ];
        #[cfg(not(target_arch = "x86_64"))]
        let levels = [Some(widest)];
        levels.into_iter().flatten().map(|level| Self { level, real: PhantomData }).collect()
    }

    /// The name of the vector instructions in use.
    pub fn instruction_set(&self) -> &'static str {
        match self.level {
            #[cfg(target_arch = "x86_64")]
            Level::Avx512(_) => "AVX-512",
            #[cfg(target_arch = "x86_64")]
            Level::Avx2(_) => "AVX2",
            #[cfg(target_arch = "x86_64")]
            Level::Sse4_2(_) | Level::Sse2(_) => "SSE",
            #[cfg(target_arch = "aarch64")]
            Level::Neon(_) => "NEON",
            _ => "scalar",
        }
    }

    /// Runs the kernel's tasks, and returns the totals of each in turn.
    fn run<K: Kernel<IN, OUT>, const IN: usize, const OUT: usize>(
        &self,
        kernel: &K,
        items: usize,
        inputs: [&Vec<T>; IN],
        outputs: [&mut Vec<T>; OUT],
    ) -> Vec<f64> {
        let (grain, count) = (kernel.grain(), kernel.totals().count());
        let inputs = inputs.map(Vec::as_slice);
        let mut partials = vec![0.0; items.div_ceil(grain) * count];
        let mut unclaimed = partials.as_mut_slice();
        let mut shares = outputs.map(|output| {
            let per_item = output.len() / items.max(1);
            output.chunks_mut((per_item * grain).max(1))
        });
        let tasks: Vec<_> = (0..items)
            .step_by(grain)
            .map(|first| {
                let outputs = shares.each_mut().map(|share| share.next().unwrap_or_default());
                let totals = unclaimed.split_off_mut(..count).unwrap_or_default();
                (first..items.min(first + grain), outputs, totals)
            })
            .collect();
        tasks.into_par_iter().for_each(|(items, outputs, totals)| {
            dispatch!(self.level, simd => kernel.cpu(simd, items, inputs, outputs, totals));
        });
        partials
    }
}

/// A matrix packed for [`Cpu`].
pub struct CpuSparse<T> {
    entries: Entries<T>,
    /// Rows and columns.
    shape: [usize; 2],
    folding: Option<Folding>,
    width: usize,
}

enum Entries<T> {
    Stored(Packed<T>),
    Computed(Cast<T>),
}

impl<T: Real> CpuSparse<T> {
    /// The product for one group of slices.
    fn apply(&self, level: Level, input: &[T], output: &mut [T]) {
        let lanes = Folding::lanes(self.folding.as_ref(), self.width);
        let multiply = |input: &[T], output: &mut [T]| match &self.entries {
            Entries::Stored(packed) => multiply::multiply(level, packed, input, output),
            Entries::Computed(cast) => cast.multiply(level, lanes, input, output),
        };
        let Some(folding) = &self.folding else { return multiply(input, output) };
        scratch::with(self.shape[1] * lanes, |folded| {
            scratch::with(self.shape[0] * lanes, |product| {
                gather::gather(level, &folding.before, self.width, input, folded);
                multiply(folded, product);
                gather::gather(level, &folding.after, self.width, product, output);
            });
        });
    }
}

impl<T: Real> Backend for Cpu<T> {
    type Real = T;
    type Array = Vec<T>;
    type Sparse = CpuSparse<T>;
    const QUEUES: bool = false;

    fn zeros(&self, len: usize) -> Result<Vec<T>> {
        Ok(bytemuck::zeroed_vec(len))
    }

    fn upload(&self, values: Vec<T>) -> Result<Vec<T>> {
        Ok(values)
    }

    fn read(&self, array: &Vec<T>) -> Result<Vec<T>> {
        Ok(array.clone())
    }

    fn pack(
        &self,
        matrix: &dyn RowBlocks,
        folding: Option<Folding>,
        width: usize,
    ) -> Result<CpuSparse<T>> {
        let packed = Packed::new(matrix, Folding::lanes(folding.as_ref(), width));
        let shape = [packed.rows, matrix.columns()];
        Ok(CpuSparse { entries: Entries::Stored(packed), shape, folding, width })
    }

    fn cast(
        &self,
        shadows: &Shadows,
        direction: Direction,
        folding: Folding,
        width: usize,
    ) -> Result<CpuSparse<T>> {
        let entries = Entries::Computed(Cast::new(shadows, direction));
        Ok(CpuSparse { entries, shape: shadows.shape(direction), folding: Some(folding), width })
    }

    fn multiply(&self, matrix: &CpuSparse<T>, input: &Vec<T>, output: &mut Vec<T>) -> Result<()> {
        let (inputs, outputs) = match &matrix.folding {
            Some(folding) => (folding.before.shape()[1], folding.after.shape()[0]),
            None => (matrix.shape[1], matrix.shape[0]),
        };
        let (inputs, outputs) = (inputs * matrix.width, outputs * matrix.width);
        // Each group of slices in hand needs working space, and a large one keeps every thread busy.
        let together = if inputs + outputs > LARGE_GROUP { usize::MAX } else { 1 };
        input
            .par_chunks_exact(inputs)
            .zip_eq(output.par_chunks_exact_mut(outputs))
            .with_min_len(together)
            .for_each(|(input, output)| matrix.apply(self.level, input, output));
        Ok(())
    }

    fn launch<K: Kernel<IN, OUT>, const IN: usize, const OUT: usize>(
        &self,
        kernel: &K,
        items: usize,
        inputs: [&Vec<T>; IN],
        outputs: [&mut Vec<T>; OUT],
    ) -> Result<()> {
        self.run(kernel, items, inputs, outputs);
        Ok(())
    }

    fn reduce<K: Kernel<IN, OUT>, const IN: usize, const OUT: usize>(
        &self,
        kernel: &K,
        items: usize,
        inputs: [&Vec<T>; IN],
        outputs: [&mut Vec<T>; OUT],
        (into, first): (&mut Vec<T>, usize),
    ) -> Result<()> {
        let totals = kernel.totals();
        let partials = self.run(kernel, items, inputs, outputs);
        for (index, total) in into[first..first + totals.count()].iter_mut().enumerate() {
            let parts = partials.iter().copied().skip(index).step_by(totals.count());
            *total =
                T::of(if index < totals.sums { parts.sum() } else { parts.fold(0.0, f64::max) });
        }
        Ok(())
    }

    fn wait(&self) -> Result<()> {
        Ok(())
    }
}
