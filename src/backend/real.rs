//! `f32` and `f64` behind one trait, with the functions that `shaders/shared/maths.wgsl` gives WGSL.

use fearless_simd::{Simd, SimdFloat, SimdFloatElement, f32x4, f32x8, f64x2, f64x4};

const RECIPROCAL_FACTORIALS: [f64; 14] = {
    let (mut table, mut term) = ([1.0; 14], 1);
    while term < table.len() {
        table[term] = table[term - 1] / term as f64;
        term += 1;
    }
    table
};

/// A floating-point type that kernels compute in.
pub trait Real: num_traits::Float + SimdFloatElement + bytemuck::Pod + Send + Sync {
    /// A 128-bit vector of this type.
    type Vector128<S: Simd>: SimdFloat<S, Element = Self>;
    /// A 256-bit vector of this type.
    type Vector256<S: Simd>: SimdFloat<S, Element = Self>;

    /// `f32` or `f64`.
    const NAME: &'static str;

    /// The distance from 1 to the next number.
    const ROUND_OFF: f64;
    /// The value below which a pixel is set to zero, because subnormal arithmetic is slow.
    const VANISHING: f64;

    /// Adding this rounds a number of less than 2²² to a whole one, and leaves it in the low bits.
    const ROUNDER: f64 = 1.5 / Self::ROUND_OFF;

    /// The whole number, not negative, that has been added to [`Self::ROUNDER`].
    fn rounded_index(self) -> usize;

    /// The nearest value of this type.
    fn of(value: f64) -> Self;

    /// The same value as an `f64`.
    fn wide(self) -> f64;

    /// `(m, e)` with `self = m·2^e` and `√½ ≤ m < √2`, for a positive normal number.
    fn split(self) -> (Self, Self);

    /// The whole number n nearest to `self`, and `2ⁿ`, which must be a normal number.
    fn round_to_power(self) -> (Self, Self);

    /// `(2ⁿ, q)` with `exp(self) = 2ⁿ·(1 + q)`. It stops short of underflow and overflow.
    #[inline(always)]
    fn exp_parts(self) -> (Self, Self) {
        let limit = Self::of(if size_of::<Self>() == 4 { 80.0 } else { 700.0 });
        let x = self.at_least(-limit).at_most(limit);
        let (n, power) = (x * Self::of(std::f64::consts::LOG2_E)).round_to_power();
        // ln 2 in two parts, the first short enough that its product is exact.
        let rest = x - n * Self::of(0.693_359_375) + n * Self::of(2.121_944_400_546_905_8e-4);
        // Terms are paired, because one long chain of products would leave the processor waiting.
        let pair = |term: usize| {
            Self::of(RECIPROCAL_FACTORIALS[term]) + Self::of(RECIPROCAL_FACTORIALS[term + 1]) * rest
        };
        let square = rest * rest;
        let (fourth, low) = (square * square, pair(2) + pair(4) * square);
        let high = match size_of::<Self>() {
            4 => pair(6),
            _ => pair(6) + pair(8) * square + (pair(10) + pair(12) * square) * fourth,
        };
        (power, rest + square * (low + high * fourth))
    }

    /// The exponential. Unlike `exp`, a loop over it vectorises.
    #[inline(always)]
    fn exponential(self) -> Self {
        let (power, series) = self.exp_parts();
        power + power * series
    }

    /// `exp(self) − 1`, with no cancellation near 0.
    #[inline(always)]
    fn exp_less_one(self) -> Self {
        let (power, series) = self.exp_parts();
        (power - Self::one()) + power * series
    }

    /// `max` without its rule for NaN, which makes it one instruction.
    #[inline(always)]
    fn at_least(self, other: Self) -> Self {
        if other > self { other } else { self }
    }

    /// `min` without its rule for NaN.
    #[inline(always)]
    fn at_most(self, other: Self) -> Self {
        if other < self { other } else { self }
    }

    /// `self / divisor`, or 0 where the divisor is not positive: an empty bin or an unseen pixel.
    #[inline(always)]
    fn over(self, divisor: Self) -> Self {
        if divisor > Self::zero() { self / divisor } else { Self::zero() }
    }

    /// Zero, if this is negative or below [`Self::VANISHING`].
    #[inline(always)]
    fn flushed(self) -> Self {
        if self < Self::of(Self::VANISHING) { Self::zero() } else { self }
    }

    /// `atanh(s) − s` for `|s| ≤ 3 − 2√2`.
    #[inline(always)]
    fn atanh_excess(self) -> Self {
        let square = self * self;
        // Written out, because a loop here would keep the caller's loop from vectorising.
        let term = |power: f64, rest: Self| (rest + Self::of(1.0 / power)) * square;
        let tail = match size_of::<Self>() {
            4 => Self::zero(),
            _ => {
                term(13.0, term(15.0, term(17.0, term(19.0, term(21.0, term(23.0, Self::zero()))))))
            }
        };
        self * term(3.0, term(5.0, term(7.0, term(9.0, term(11.0, tail)))))
    }

    /// The natural logarithm of a positive normal number. Unlike `ln`, a loop over it vectorises.
    #[inline(always)]
    fn log_positive(self) -> Self {
        let (mantissa, exponent) = self.split();
        let s = (mantissa - Self::one()) / (mantissa + Self::one());
        Self::of(2.0) * (s + s.atanh_excess()) + exponent * Self::of(std::f64::consts::LN_2)
    }

    /// `ln(a/b)`, or 0 unless both are positive.
    #[inline(always)]
    fn log_ratio(a: Self, b: Self) -> Self {
        let log = (a / b).at_least(Self::min_positive_value()).log_positive();
        if (a > Self::zero()) & (b > Self::zero()) { log } else { Self::zero() }
    }

    /// `y·ln(y/mean) − y + mean` for `mean > 0`, with no cancellation where the two are close.
    #[inline(always)]
    fn divergence(y: Self, mean: Self) -> Self {
        let s = (y - mean) / (y + mean);
        let near = (y - mean) * s + Self::of(2.0) * y * s.atanh_excess();
        let far = y * (y / mean).at_least(Self::min_positive_value()).log_positive() - y + mean;
        if s.abs() < Self::of(0.17) { near } else { far }
    }
}

macro_rules! real {
    ($real:ident, $signed:ty, $vector128:ident, $vector256:ident) => {
        impl Real for $real {
            type Vector128<S: Simd> = $vector128<S>;
            type Vector256<S: Simd> = $vector256<S>;
            const NAME: &'static str = stringify!($real);

            const ROUND_OFF: f64 = $real::EPSILON as f64;
            const VANISHING: f64 = $real::MIN_POSITIVE as f64 * (1u64 << 32) as f64;

            #[inline(always)]
            fn of(value: f64) -> Self {
                value as $real
            }

            #[inline(always)]
            fn rounded_index(self) -> usize {
                self.to_bits() as usize % (1 << 22)
            }

            #[inline(always)]
            fn wide(self) -> f64 {
                self.into()
            }

            #[inline(always)]
            fn split(self) -> (Self, Self) {
                const FRACTION_BITS: u32 = $real::MANTISSA_DIGITS - 1;
                let bits = self.to_bits() as $signed;
                let lowest = std::$real::consts::FRAC_1_SQRT_2.to_bits() as $signed;
                let exponent = bits.wrapping_sub(lowest) >> FRACTION_BITS;
                let mantissa = bits.wrapping_sub(exponent << FRACTION_BITS);
                ($real::from_bits(mantissa as _), exponent as i32 as $real)
            }

            #[inline(always)]
            fn round_to_power(self) -> (Self, Self) {
                const FRACTION_BITS: u32 = $real::MANTISSA_DIGITS - 1;
                // Adding this leaves the whole number, with the exponent's bias, in the low bits.
                const SHIFT: $real =
                    ((3u64 << (FRACTION_BITS - 1)) + $real::MAX_EXP as u64 - 1) as $real;
                let shifted = self + SHIFT;
                (shifted - SHIFT, $real::from_bits(shifted.to_bits() << FRACTION_BITS))
            }
        }
    };
}

real!(f32, i32, f32x4, f32x8);
real!(f64, i64, f64x2, f64x4);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn logarithm_is_accurate_to_rounding() {
        let near_one = (1..40).map(|k| 1.0 + (-0.7f64).powi(k));
        for x in (-300..300).map(|k| 1.23f64.powi(k)).chain(near_one) {
            assert!((x.log_positive() - x.ln()).abs() <= 5e-16 * x.ln().abs(), "{x}");
            let narrow = x as f32;
            let exact = narrow.wide().ln();
            assert!((narrow.log_positive().wide() - exact).abs() <= 3e-7 * exact.abs(), "{x}");
        }
    }

    #[test]
    fn exponential_is_accurate_to_rounding() {
        for x in (-80..20).map(|k| 1.23f64.powi(k)).flat_map(|x| [x, -x]) {
            assert!((x.exponential() / x.exp() - 1.0).abs() < 5e-16, "{x}");
            assert!((x.exp_less_one() / x.exp_m1() - 1.0).abs() < 1e-15, "{x}");
            assert!(((x as f32).exp_less_one() / (x as f32).exp_m1() - 1.0).abs() < 4e-7, "{x}");
        }
    }

    #[test]
    fn divergence_keeps_its_digits_near_zero() {
        assert_eq!(f32::divergence(0.0, 2.5), 2.5);
        for mean in [0.01f32, 2.0, 2.9, 2.999, 3.0001, 4.1, 900.0] {
            let excess = mean.wide() / 3.0 - 1.0;
            let exact = 3.0 * (excess - excess.ln_1p());
            assert!((f32::divergence(3.0, mean).wide() / exact - 1.0).abs() < 3e-6, "{mean}");
        }
    }
}
