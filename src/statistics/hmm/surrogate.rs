//! The hidden Markov model's Q, in all six parameters: μ₁, μ₂, φ, σ², p₁₁ and p₂₂.

use crate::em::dense::{Matrix, Vector};
use crate::em::ecm::Expansion;

/// What an E-step found at some parameters.
pub struct Statistics {
    pub(super) at: [f64; 6],
    /// Those of `Smooth`.
    pub(super) totals: Vec<f64>,
    /// The smoothed probabilities of the first state.
    pub(super) first: [f64; 2],
}

/// Q where the variance is positive and both probabilities are strictly between 0 and 1.
pub(super) fn expand(statistics: &Statistics, parameters: [f64; 6]) -> Option<Expansion> {
    let [_, _, phi, variance, stay @ ..] = parameters;
    (variance > 0.0 && stay.iter().all(|&stay| stay > 0.0 && stay < 1.0)).then_some(())?;
    let Statistics { at, totals, first } = statistics;
    let (shifts, turn) = ([0, 1].map(|state| parameters[state] - at[state]), phi - at[2]);

    // First the expected sum of squared innovations, with half its gradient and Hessian.
    let mut squares = totals[12] - turn * (2.0 * totals[13] - turn * totals[14]);
    let (mut gradient, mut hessian) = (Vector::zeros(6), Matrix::zeros(6, 6));
    (gradient[2], hessian[(2, 2)]) = (turn * totals[14] - totals[13], totals[14]);
    for (pair, (previous, current)) in [(0, 0), (0, 1), (1, 0), (1, 1)].into_iter().enumerate() {
        let (count, lags) = (totals[pair], totals[8 + pair]);
        let (offset, turned) =
            (shifts[current] - phi * shifts[previous], totals[4 + pair] - turn * lags);
        let (innovations, new_lags) = (turned - offset * count, lags - shifts[previous] * count);
        squares -= offset * (turned + innovations);
        gradient[2] += offset * lags + shifts[previous] * innovations;
        hessian[(2, 2)] -= shifts[previous] * (lags + new_lags);
        let effects =
            [0, 1].map(|state| f64::from(current == state) - phi * f64::from(previous == state));
        for state in 0..2 {
            gradient[state] -= effects[state] * innovations;
            hessian[(2, state)] +=
                effects[state] * new_lags + f64::from(previous == state) * innovations;
            (0..2).for_each(|other| {
                hessian[(state, other)] += count * effects[state] * effects[other]
            });
        }
    }
    let steps: f64 = totals[..4].iter().sum();
    hessian /= -variance;
    (0..3).for_each(|index| hessian[(3, index)] = gradient[index] / variance.powi(2));
    gradient /= -variance;
    gradient[3] = 0.5 * (squares / variance - steps) / variance;
    hessian[(3, 3)] = (0.5 * steps - squares / variance) / variance.powi(2);
    let mut value = -0.5 * (squares / variance + steps * variance.ln());

    // The stationary law of a state is the other's chance of leaving, over the sum of both.
    let leaving = 2.0 - stay[0] - stay[1];
    value -= leaving.ln();
    hessian[(5, 4)] = leaving.powi(-2);
    for state in 0..2 {
        let (stays, leaves, stay) =
            (totals[3 * state], totals[1 + state] + first[1 - state], stay[state]);
        value += stays * stay.ln() + leaves * (-stay).ln_1p();
        gradient[4 + state] = stays / stay - leaves / (1.0 - stay) + 1.0 / leaving;
        hessian[(4 + state, 4 + state)] =
            leaving.powi(-2) - stays / stay.powi(2) - leaves / (1.0 - stay).powi(2);
    }
    hessian.fill_upper_triangle_with_lower_triangle();
    Some(Expansion { value, gradient, hessian })
}
