//! The CPU backend: rayon's threads, and vector instructions chosen when the program starts.

mod gather;
mod multiply;
mod pack;
mod scratch;

use std::marker::PhantomData;

use fearless_simd::{Level, dispatch};
use rayon::prelude::*;

use super::{Backend, Folding, Kernel, Real, RowBlocks};
use crate::Result;
use pack::Packed;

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
    packed: Packed<T>,
    folding: Option<Folding>,
    width: usize,
}

impl<T: Real> CpuSparse<T> {
    /// The product for one group of slices.
    fn apply(&self, level: Level, input: &[T], output: &mut [T]) {
        let packed = &self.packed;
        let Some(folding) = &self.folding else {
            return multiply::multiply(level, packed, input, output);
        };
        scratch::with(packed.columns * packed.lanes, |folded| {
            scratch::with(packed.rows * packed.lanes, |product| {
                gather::gather(level, &folding.before, self.width, input, folded);
                multiply::multiply(level, packed, folded, product);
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
        let lanes = width * folding.as_ref().map_or(1, |folding| folding.copies);
        Ok(CpuSparse { packed: Packed::new(matrix, lanes), folding, width })
    }

    fn multiply(&self, matrix: &CpuSparse<T>, input: &Vec<T>, output: &mut Vec<T>) -> Result<()> {
        let (inputs, outputs) = match &matrix.folding {
            Some(folding) => (folding.before.inputs, folding.after.outputs()),
            None => (matrix.packed.columns, matrix.packed.rows),
        };
        input
            .par_chunks_exact(inputs * matrix.width)
            .zip_eq(output.par_chunks_exact_mut(outputs * matrix.width))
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
