// Functions that every kernel may use. Their Rust twins are methods of `Real`.

const SMALLEST_NORMAL = 1.17549435e-38f;
// A pixel below this is set to zero.
const VANISHING = SMALLEST_NORMAL * 4294967296.0;

// `value / divisor`, or 0 where the divisor is not positive: an empty bin or an unseen pixel.
fn over(value: f32, divisor: f32) -> f32 {
    return select(0.0, value / divisor, divisor > 0.0);
}

// atanh(s) - s, for |s| <= 3 - 2 sqrt(2).
fn atanh_excess(s: f32) -> f32 {
    let q = s * s;
    return s * q * (1.0 / 3.0 + q * (1.0 / 5.0 + q * (1.0 / 7.0 + q * (1.0 / 9.0 + q / 11.0))));
}

// WGSL's own `log` promises only absolute accuracy near 1, where a converging run lives.
fn log_positive(x: f32) -> f32 {
    let bits = bitcast<i32>(x);
    let exponent = (bits - bitcast<i32>(0.70710678f)) >> 23u;
    let mantissa = bitcast<f32>(bits - (exponent << 23u));
    let s = (mantissa - 1.0) / (mantissa + 1.0);
    return 2.0 * (s + atanh_excess(s)) + f32(exponent) * 0.69314718;
}

// y ln(y / m) - y + m for m > 0, with no cancellation where the two are close.
fn divergence(y: f32, m: f32) -> f32 {
    let s = (y - m) / (y + m);
    if abs(s) < 0.17 {
        return (y - m) * s + 2.0 * y * atanh_excess(s);
    }
    return y * log_positive(max(y / m, SMALLEST_NORMAL)) - y + m;
}

// ln(a / b), or 0 unless both are positive.
fn log_ratio(a: f32, b: f32) -> f32 {
    return select(0.0, log_positive(max(a / b, SMALLEST_NORMAL)), a > 0.0 && b > 0.0);
}

// exp(x) - 1, with no cancellation near 0.
fn exp_less_one(x: f32) -> f32 {
    let high = 1.0 + x / 5.0 * (1.0 + x / 6.0 * (1.0 + x / 7.0));
    let series = x * (1.0 + x / 2.0 * (1.0 + x / 3.0 * (1.0 + x / 4.0 * high)));
    return select(exp(x) - 1.0, series, abs(x) < 0.35);
}
