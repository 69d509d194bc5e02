//! The Rust twins of ML-EM's shaders.

use std::ops::Range;

use fearless_simd::Simd;

use super::bins::{Bin, Terms, bin_shader};
use crate::backend::{Kernel, Real, Totals, Word, sum_terms};

/// `ratio = factor · counts / mean`.
pub(crate) struct Ratio(pub Terms);

impl Kernel<4, 1> for Ratio {
    const NAME: &'static str = "ratio";
    const WGSL: &'static str = bin_shader!("ratio");

    fn uniforms(&self) -> Vec<Word> {
        self.0.uniforms()
    }

    #[inline(always)]
    fn cpu<T: Real, S: Simd>(
        &self,
        _: S,
        items: Range<usize>,
        [counts, factors, background, projection]: [&[T]; 4],
        [ratios]: [&mut [T]; 1],
        _: &mut [f64],
    ) {
        let (terms, first, len) = (self.0, items.start, ratios.len());
        let (counts, factors, background, projection) = (
            &counts[first..][..len],
            &factors[first..][..len],
            &background[first..][..len],
            &projection[first..][..len],
        );
        for i in 0..len {
            let bin = terms.bin([counts[i], factors[i], background[i], projection[i]]);
            ratios[i] = (bin.factor * bin.counts).over(bin.mean);
        }
    }
}

/// `image ← image · back / sensitivity`. A pixel that is not seen is left as it is.
pub(crate) struct Update;

impl Kernel<2, 1> for Update {
    const NAME: &'static str = "update";
    const WGSL: &'static str = include_str!("../../shaders/update.wgsl");

    #[inline(always)]
    fn cpu<T: Real, S: Simd>(
        &self,
        _: S,
        items: Range<usize>,
        [back, sensitivity]: [&[T]; 2],
        [image]: [&mut [T]; 1],
        _: &mut [f64],
    ) {
        for ((pixel, &back), &sensitivity) in
            image.iter_mut().zip(&back[items.clone()]).zip(&sensitivity[items])
        {
            let next = (*pixel * (back / sensitivity)).flushed();
            *pixel = if sensitivity > T::zero() { next } else { *pixel };
        }
    }
}

/// Sums over the bins, in this order:
///
/// 0. half the deviance, `Y ln(Y/ŷ) − Y + ŷ`, where `ŷ > 0`;
/// 1. the counts that the background accounts for, `Y·b/ŷ`;
/// 2. the counts where `ŷ = 0`;
/// 3. `Y ln Y − Y` where `ŷ = 0`.
pub(crate) struct Misfit(pub Terms);

impl Misfit {
    pub const SUMS: usize = 4;
}

impl Kernel<4, 0> for Misfit {
    const NAME: &'static str = "misfit";
    const WGSL: &'static str = bin_shader!("misfit");

    fn uniforms(&self) -> Vec<Word> {
        self.0.uniforms()
    }

    fn totals(&self) -> Totals {
        Totals::sums(Self::SUMS)
    }

    #[inline(always)]
    fn cpu<T: Real, S: Simd>(
        &self,
        _: S,
        items: Range<usize>,
        data: [&[T]; 4],
        _: [&mut [T]; 0],
        totals: &mut [f64],
    ) {
        let (terms, zero, one) = (self.0, T::zero(), T::one());
        totals.copy_from_slice(&sum_terms(
            data.map(|array| &array[items.clone()]),
            #[inline(always)]
            |values| {
                let Bin { counts, mean, additive, .. } = terms.bin(values);
                let (divisor, explained) = if mean > zero { (mean, one) } else { (one, zero) };
                let (divergence, unexplained) = (T::divergence(counts, divisor), one - explained);
                [
                    explained * divergence,
                    counts * additive / divisor,
                    unexplained * counts,
                    unexplained * (divergence - one),
                ]
            },
        ));
    }
}

/// The total of its items.
pub(crate) struct Sum;

impl Kernel<1, 0> for Sum {
    const NAME: &'static str = "sum";
    const WGSL: &'static str = include_str!("../../shaders/sum.wgsl");

    fn totals(&self) -> Totals {
        Totals::sums(1)
    }

    #[inline(always)]
    fn cpu<T: Real, S: Simd>(
        &self,
        _: S,
        items: Range<usize>,
        [terms]: [&[T]; 1],
        _: [&mut [T]; 0],
        totals: &mut [f64],
    ) {
        totals[0] = terms[items].iter().map(|term| term.wide()).sum();
    }
}
