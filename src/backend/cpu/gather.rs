//! Applies a [`Gather`]. The twin of `shaders/gather.wgsl`.

use fearless_simd::{Level, Simd};
use rayon::prelude::*;

use super::register::{self, LaneWork, Register};
use crate::backend::{Gather, Line, Real};

/// Values that one task moves.
const GRAIN: usize = 16384;

/// Each input and output is `width` neighbouring values.
pub(super) fn gather<T: Real>(
    level: Level,
    gather: &Gather,
    width: usize,
    input: &[T],
    mut output: &mut [T],
) {
    match gather {
        Gather::Table(table) => {
            let (terms, size) = (table.terms, GRAIN.div_ceil(table.terms * width));
            let tasks =
                output.par_chunks_mut(size * width).zip_eq(table.sources.par_chunks(size * terms));
            tasks.for_each(|(output, sources)| {
                register::run(level, width, Lookups { terms, sources, input, output });
            });
        }
        Gather::Runs(runs) => {
            let size = (GRAIN * runs.lines.len()).div_ceil(output.len().max(input.len()).max(1));
            let tasks: Vec<_> = (runs.lines.chunks(size.max(1)))
                .map(|lines| {
                    let len = width * lines.iter().map(|line| line.outputs).sum::<usize>();
                    Lines { lines, input, output: output.split_off_mut(..len).unwrap_or_default() }
                })
                .collect();
            tasks.into_par_iter().for_each(|task| register::run(level, width, task));
        }
    }
}

struct Lookups<'a, T> {
    terms: usize,
    sources: &'a [u32],
    input: &'a [T],
    output: &'a mut [T],
}

impl<T: Real> LaneWork<T> for Lookups<'_, T> {
    #[inline(always)]
    fn run<S: Simd, R: Register<T, S>, const WIDTH: usize>(self, simd: S) {
        let (input, output) = (self.input.as_chunks::<WIDTH>().0, self.output.as_chunks_mut().0);
        let nothing = [T::zero(); WIDTH];
        let value = |source: u32| input.get(source as usize).unwrap_or(&nothing);
        for (output, sources) in output.iter_mut().zip(self.sources.iter().step_by(self.terms)) {
            *output = *value(*sources);
        }
        for term in 1..self.terms {
            for (output, sources) in output.iter_mut().zip(self.sources.chunks(self.terms)) {
                add::<T, S, R, WIDTH>(simd, output, value(sources[term]));
            }
        }
    }
}

struct Lines<'a, T> {
    lines: &'a [Line],
    input: &'a [T],
    output: &'a mut [T],
}

impl<T: Real> LaneWork<T> for Lines<'_, T> {
    #[inline(always)]
    fn run<S: Simd, R: Register<T, S>, const WIDTH: usize>(self, simd: S) {
        let (input, mut rest) = (self.input.as_chunks::<WIDTH>().0, self.output.as_chunks_mut().0);
        for line in self.lines {
            let output = rest.split_off_mut(..line.outputs).unwrap_or_default();
            output.as_flattened_mut().fill(T::zero());
            for &run in &line.runs {
                for k in 0..run.len {
                    add::<T, S, R, WIDTH>(
                        simd,
                        &mut output[run.output.at(k)],
                        &input[run.input.at(k)],
                    );
                }
            }
        }
    }
}

#[inline(always)]
fn add<T: Real, S: Simd, R: Register<T, S>, const WIDTH: usize>(
    simd: S,
    sums: &mut [T; WIDTH],
    values: &[T; WIDTH],
) {
    for lane in (0..WIDTH / R::LEN).map(|piece| piece * R::LEN) {
        R::load(simd, &sums[lane..]).plus(R::load(simd, &values[lane..])).store(&mut sums[lane..]);
    }
}
