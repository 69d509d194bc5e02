//! The Rust twins of the forward–backward shaders.
//!
//! The series is cut into chunks, and [`LANES`] of those are interleaved, so that each recursion
//! runs in vectors. A pair of states is in the order (previous, current) = 00, 01, 10, 11.

use std::ops::Range;

use fearless_simd::Simd;

use crate::backend::{Kernel, Real, Totals, Word};

pub(super) const LANES: usize = 16;
/// Steps in a chunk, at most. The host joins the chunks.
pub(super) const CHUNK: usize = 64;

type Lanes<T> = [T; LANES];

/// Where a chunk's value number `row` is, in an array that has `rows` for each chunk.
pub(super) fn place(chunk: usize, row: usize, rows: usize) -> usize {
    (chunk / LANES * rows + row) * LANES + chunk % LANES
}

/// The model, and how the series is cut.
#[derive(Clone, Copy)]
pub(super) struct Chain {
    pub steps: usize,
    pub chunk: usize,
    pub levels: [f64; 2],
    pub phi: f64,
    pub variance: f64,
    pub transitions: [f64; 4],
}

impl Chain {
    fn uniforms(&self) -> Vec<Word> {
        let reals =
            self.levels.into_iter().chain([self.phi, 0.5 / self.variance]).chain(self.transitions);
        [self.steps.into(), self.chunk.into()].into_iter().chain(reals.map(Word::from)).collect()
    }

    /// A task's rows of the series, and the steps that each of its chunks really has.
    #[inline(always)]
    fn cut<'a, T: Real>(&self, first_chunk: usize, series: &'a [T]) -> (&'a [Lanes<T>], Lanes<T>) {
        let rows = &series.as_chunks().0[first_chunk / LANES * (self.chunk + 1)..][..=self.chunk];
        (
            rows,
            lanes(
                |lane| T::of(self.steps.saturating_sub((first_chunk + lane) * self.chunk) as f64),
            ),
        )
    }

    /// For one pair of states: the previous value less its level, and the innovation.
    #[inline(always)]
    fn innovation<T: Real>(
        &self,
        pair: usize,
        previous: &Lanes<T>,
        current: &Lanes<T>,
    ) -> (Lanes<T>, Lanes<T>) {
        let (before, now, phi) =
            (T::of(self.levels[pair / 2]), T::of(self.levels[pair % 2]), T::of(self.phi));
        let lag = lanes(|lane| previous[lane] - before);
        (lag, lanes(|lane| current[lane] - now - phi * lag[lane]))
    }

    /// Each transition's probability times its density, over `exp(−exponent)`; and that exponent.
    #[inline(always)]
    fn weights<T: Real>(
        &self,
        previous: &Lanes<T>,
        current: &Lanes<T>,
    ) -> ([Lanes<T>; 4], Lanes<T>) {
        let (mut weights, mut least) = ([[T::zero(); LANES]; 4], [T::infinity(); LANES]);
        for (pair, exponent) in weights.iter_mut().enumerate() {
            let residual = self.innovation(pair, previous, current).1;
            *exponent = times(times(residual, residual), [T::of(0.5 / self.variance); LANES]);
            least = lanes(|lane| least[lane].at_most(exponent[lane]));
        }
        // No path is quite impossible, or two surprises in a row could leave none.
        let floor = T::of(if size_of::<T>() == 4 { -55.0 } else { -450.0 });
        for (weight, chance) in weights.iter_mut().zip(self.transitions) {
            *weight = lanes(
                #[inline(always)]
                |lane| T::of(chance) * (least[lane] - weight[lane]).at_least(floor).exponential(),
            );
        }
        (weights, least)
    }
}

/// One small operation on all lanes is what the compiler reliably turns into vector instructions.
#[inline(always)]
fn lanes<T: Real>(value: impl Fn(usize) -> T) -> Lanes<T> {
    let mut values = [T::zero(); LANES];
    for (lane, slot) in values.iter_mut().enumerate() {
        *slot = value(lane);
    }
    values
}

#[inline(always)]
fn plus<T: Real>(a: Lanes<T>, b: Lanes<T>) -> Lanes<T> {
    lanes(|lane| a[lane] + b[lane])
}

#[inline(always)]
fn times<T: Real>(a: Lanes<T>, b: Lanes<T>) -> Lanes<T> {
    lanes(|lane| a[lane] * b[lane])
}

/// `real` in the chunks that have this step, and `padding` in the others.
#[inline(always)]
fn where_real<T: Real>(
    step: usize,
    lengths: &Lanes<T>,
    real: Lanes<T>,
    padding: Lanes<T>,
) -> Lanes<T> {
    lanes(|lane| if T::of(step as f64) < lengths[lane] { real[lane] } else { padding[lane] })
}

/// A row of two probabilities times a step's weights.
#[inline(always)]
fn advance<T: Real>([first, second]: [Lanes<T>; 2], weights: &[Lanes<T>; 4]) -> [Lanes<T>; 2] {
    [
        plus(times(first, weights[0]), times(second, weights[2])),
        plus(times(first, weights[1]), times(second, weights[3])),
    ]
}

/// Multiplies the steps of each chunk into a 2 × 2 matrix that sums to 1, and the log of its scale.
pub(super) struct Transfer(pub Chain);

impl Kernel<1, 1> for Transfer {
    const NAME: &'static str = "transfer";
    const WGSL: &'static str = concat!(
        include_str!("../../../shaders/shared/chain.wgsl"),
        include_str!("../../../shaders/transfer.wgsl")
    );

    fn uniforms(&self) -> Vec<Word> {
        self.0.uniforms()
    }

    fn grain(&self) -> usize {
        LANES
    }

    #[inline(always)]
    fn cpu<T: Real, S: Simd>(
        &self,
        _: S,
        items: Range<usize>,
        [series]: [&[T]; 1],
        [transfers]: [&mut [T]; 1],
        _: &mut [f64],
    ) {
        let (chain, (rows, lengths)) = (self.0, self.0.cut(items.start, series));
        let mut state = [1.0, 0.0, 0.0, 1.0, 0.0].map(|value| [T::of(value); LANES]);
        for step in 0..chain.chunk {
            let (weights, exponent) = chain.weights(&rows[step], &rows[step + 1]);
            let [a, b] = advance([state[0], state[1]], &weights);
            let [c, d] = advance([state[2], state[3]], &weights);
            let sum = plus(plus(a, b), plus(c, d));
            let scale = lanes(|lane| sum[lane].recip());
            let log_scale = lanes(
                #[inline(always)]
                |lane| state[4][lane] + sum[lane].log_positive() - exponent[lane],
            );
            let next =
                [times(a, scale), times(b, scale), times(c, scale), times(d, scale), log_scale];
            for entry in 0..5 {
                state[entry] = where_real(step, &lengths, next[entry], state[entry]);
            }
        }
        transfers.copy_from_slice(state.as_flattened());
    }
}

/// Goes forward and backward through each chunk, from what is known at its two ends, and leaves each
/// step's smoothed probabilities. With p a pair's probability, e its residual and u its lag, it
/// totals `p`, `p·e` and `p·u` for each pair, and then `p·e²`, `p·e·u` and `p·u²` over all pairs.
pub(super) struct Smooth(pub Chain);

impl Kernel<2, 1> for Smooth {
    const NAME: &'static str = "smooth";
    const WGSL: &'static str = concat!(
        include_str!("../../../shaders/shared/chain.wgsl"),
        include_str!("../../../shaders/smooth.wgsl")
    );

    fn uniforms(&self) -> Vec<Word> {
        self.0.uniforms()
    }

    fn totals(&self) -> Totals {
        Totals::sums(15)
    }

    fn grain(&self) -> usize {
        LANES
    }

    #[inline(always)]
    fn cpu<T: Real, S: Simd>(
        &self,
        _: S,
        items: Range<usize>,
        [series, ends]: [&[T]; 2],
        [states]: [&mut [T]; 1],
        totals: &mut [f64],
    ) {
        let (chain, (rows, lengths)) = (self.0, self.0.cut(items.start, series));
        let ends: &[Lanes<T>] = &ends.as_chunks().0[items.start / LANES * 4..];
        let states: &mut [[Lanes<T>; 2]] = states.as_chunks_mut().0.as_chunks_mut().0;

        // A GPU thread works the weights out again on the way back, but a core has room for them.
        let mut weights = [[[T::zero(); LANES]; 4]; CHUNK];
        let mut forward = [ends[0], ends[1]];
        for (step, weights) in weights[..chain.chunk].iter_mut().enumerate() {
            *weights = chain.weights(&rows[step], &rows[step + 1]).0;
            states[step] = forward;
            forward = advance(forward, weights);
            let scale = lanes(|lane| (forward[0][lane] + forward[1][lane]).recip());
            forward = [times(forward[0], scale), times(forward[1], scale)];
        }

        let (mut backward, mut sums) = ([ends[2], ends[3]], [[T::zero(); LANES]; 15]);
        for step in (0..chain.chunk).rev() {
            let (weights, before) = (&weights[step], states[step]);
            let ahead = [
                times(weights[0], backward[0]),
                times(weights[1], backward[1]),
                times(weights[2], backward[0]),
                times(weights[3], backward[1]),
            ];
            let behind = [plus(ahead[0], ahead[1]), plus(ahead[2], ahead[3])];
            let total = plus(times(before[0], behind[0]), times(before[1], behind[1]));
            let scale = lanes(|lane| total[lane].recip());
            let scale = where_real(step, &lengths, scale, [T::zero(); LANES]);
            let backward_scale = lanes(|lane| (behind[0][lane] + behind[1][lane]).recip());
            for state in 0..2 {
                backward[state] = where_real(
                    step,
                    &lengths,
                    times(behind[state], backward_scale),
                    backward[state],
                );
                states[step][state] = [T::zero(); LANES];
            }
            for pair in 0..4 {
                let joint = times(times(before[pair / 2], ahead[pair]), scale);
                let (lag, residual) = chain.innovation(pair, &rows[step], &rows[step + 1]);
                let (residuals, lags) = (times(joint, residual), times(joint, lag));
                states[step][pair % 2] = plus(states[step][pair % 2], joint);
                sums[pair] = plus(sums[pair], joint);
                sums[4 + pair] = plus(sums[4 + pair], residuals);
                sums[8 + pair] = plus(sums[8 + pair], lags);
                sums[12] = plus(sums[12], times(residuals, residual));
                sums[13] = plus(sums[13], times(residuals, lag));
                sums[14] = plus(sums[14], times(lags, lag));
            }
        }
        totals
            .iter_mut()
            .zip(sums)
            .for_each(|(total, sums)| *total = sums.iter().map(|sum| sum.wide()).sum());
    }
}
