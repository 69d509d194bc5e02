//! Applies a [`Table`]. The twin of `shaders/gather.wgsl`.

use fearless_simd::{Level, dispatch};
use rayon::prelude::*;

use crate::backend::{Real, Table};

/// Table lookups in one task.
const GRAIN: usize = 16384;

/// Each input and output is `width` neighbouring values.
pub(super) fn gather<T: Real>(
    level: Level,
    table: &Table,
    width: usize,
    input: &[T],
    output: &mut [T],
) {
    let terms = table.terms;
    let per_task = GRAIN.div_ceil(terms);
    let tasks =
        output.par_chunks_mut(per_task * width).zip_eq(table.sources.par_chunks(per_task * terms));
    tasks.for_each(|(output, sources)| {
        dispatch!(level, _ => match width {
            1 => by_terms::<T, 1>(terms, sources, input, output),
            2 => by_terms::<T, 2>(terms, sources, input, output),
            4 => by_terms::<T, 4>(terms, sources, input, output),
            8 => by_terms::<T, 8>(terms, sources, input, output),
            16 => by_terms::<T, 16>(terms, sources, input, output),
            _ => by_terms::<T, 32>(terms, sources, input, output),
        });
    });
}

/// Spells out the usual numbers of terms, so that their loops unroll.
#[inline(always)]
fn by_terms<T: Real, const WIDTH: usize>(
    terms: usize,
    sources: &[u32],
    input: &[T],
    output: &mut [T],
) {
    let (input, output) = (input.as_chunks::<WIDTH>().0, output.as_chunks_mut::<WIDTH>().0);
    match terms {
        1 => sum_sources(1, sources, input, output),
        2 => sum_sources(2, sources, input, output),
        8 => sum_sources(8, sources, input, output),
        _ => sum_sources(terms, sources, input, output),
    }
}

#[inline(always)]
fn sum_sources<T: Real, const WIDTH: usize>(
    terms: usize,
    sources: &[u32],
    input: &[[T; WIDTH]],
    output: &mut [[T; WIDTH]],
) {
    for (output, sources) in output.iter_mut().zip(sources.chunks_exact(terms)) {
        let mut sum = [T::zero(); WIDTH];
        for &source in sources {
            if let Some(values) = input.get(source as usize) {
                sum = std::array::from_fn(|lane| sum[lane] + values[lane]);
            }
        }
        *output = sum;
    }
}
