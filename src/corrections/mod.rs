//! What stands between a file's numbers and a model of them, as functions on plain values.
//!
//! Three modules are checks, each one general test of the data: which [`bins`] are measurements,
//! whether the stated [`geometry`] fits them, and whether an attenuation map fits the body
//! ([`map_fit`]). None knows a file or an option. They measure, and their callers decide.

pub mod attenuation;
pub mod bins;
pub mod geometry;
pub mod map_fit;
mod rough;
pub mod scatter;
pub mod span;
pub mod truncation;

/// The value below which this share of `values` lies, or 0 if there are none.
fn quantile(mut values: Vec<f64>, share: f64) -> f64 {
    let Some(last) = values.len().checked_sub(1) else { return 0.0 };
    *values.select_nth_unstable_by((share * last as f64).round() as usize, f64::total_cmp).1
}

/// The value below which half of the weight lies, or 0 if there is none.
fn weighted_median(mut values: Vec<f64>, weight: impl Fn(f64) -> f64) -> f64 {
    values.sort_unstable_by(f64::total_cmp);
    let mut left = 0.5 * values.iter().map(|&value| weight(value)).sum::<f64>();
    for value in values {
        left -= weight(value);
        if left <= 0.0 {
            return value;
        }
    }
    0.0
}

/// At most about `count` indices below `len`, spread so that they follow no row or column.
fn spread_indices(len: usize, count: usize) -> impl Iterator<Item = usize> {
    let spread = move |number: usize| {
        ((number as f64 * std::f64::consts::GOLDEN_RATIO).fract() * len as f64) as usize
    };
    (0..len.min(count)).map(move |number| if len <= count { number } else { spread(number) })
}

/// The views in the order of their angles, beginning after the widest gap between them.
fn angular_order(angles_deg: &[f64]) -> Vec<usize> {
    let angle = |view: usize| angles_deg[view].rem_euclid(360.0);
    let mut order = Vec::from_iter(0..angles_deg.len());
    order.sort_by(|&a, &b| angle(a).total_cmp(&angle(b)));
    let gap_before = |place: usize| {
        (angle(order[place]) - angle(order[(place + order.len() - 1) % order.len()]))
            .rem_euclid(360.0)
    };
    let first = (0..order.len()).max_by(|&a, &b| gap_before(a).total_cmp(&gap_before(b)));
    order.rotate_left(first.unwrap_or(0));
    order
}

/// The angle that some views cover, in degrees, counting one step for the last.
fn coverage_deg(angles_deg: &[f64]) -> f64 {
    let order = angular_order(angles_deg);
    let [first, .., last] = order[..] else { return 0.0 };
    let span = (angles_deg[last] - angles_deg[first]).rem_euclid(360.0);
    span * order.len() as f64 / (order.len() - 1) as f64
}
