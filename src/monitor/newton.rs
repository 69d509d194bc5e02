//! The maximiser θ*, by a projected and damped Newton's method.
//!
//! A late EM iterate will not do: its error is its last step over 1 − α, and it has no exact zeros.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::objective::{Expectation, Objective};
use crate::Result;
use crate::backend::Real;
use crate::em::dense::{Matrix, Vector};

/// Up to this many unknowns, matrices are formed and factorised.
pub(super) const DENSE: usize = 300;
const STEPS: usize = 2000;
/// The residual to reach, and the one to accept where rounding leaves no more to gain.
const RESIDUAL: f64 = 1e-13;
pub(super) const STALLED_RESIDUAL: f64 = 1e-10;

/// The maximiser near `image`, unless the objective's work runs out first.
pub(super) fn maximise(objective: &Objective, mut image: Vector) -> Result<Option<Vector>> {
    let (mut damping, mut previous) = (0.1, f64::INFINITY);
    for _ in 0..STEPS {
        let at = objective.expect(&image)?;
        let residual = objective.residual(&image, &at)?;
        if residual < RESIDUAL || (residual < STALLED_RESIDUAL && residual >= previous) {
            return Ok(Some(image));
        } else if objective.work.left() == 0 {
            break;
        }
        previous = residual;

        let gradient = &at.back - objective.cost(&image)?;
        let direction = direction(
            objective,
            &image,
            &at,
            &gradient,
            damping,
            residual.sqrt().clamp(1e-4, 0.1),
        )?;
        let mut length = 1.0;
        while length > 1e-9 {
            let change =
                direction.zip_map(&image, |direction, pixel| (length * direction).max(-pixel));
            let enough = 1e-4 * gradient.dot(&change).max(0.0) - 1e-18 * objective.counts.sum();
            if objective.gain(&image, &at.means, &change)? >= enough {
                image += change;
                break;
            }
            length /= 2.0;
        }
        // Damping shortens the steps along nearly flat directions, which would cross many zeros.
        damping = if length == 1.0 { damping / 4.0 } else { damping / length }.clamp(1e-12, 1e3);
    }
    Ok(None)
}

/// Sends to zero the pixels that are heading there, and takes a Newton step in the others.
fn direction(
    objective: &Objective,
    image: &Vector,
    at: &Expectation,
    gradient: &Vector,
    damping: f64,
    accuracy: f64,
) -> Result<Vector> {
    let diagonal = hessian_diagonal(objective, at)?;
    let is_free = |&pixel: &usize| {
        diagonal[pixel] > 0.0 && image[pixel] * diagonal[pixel] + gradient[pixel] > 0.0
    };
    let free: Vec<_> = (0..image.len()).filter(is_free).collect();
    let (gradient, diagonal) = (gradient.select_rows(&free), diagonal.select_rows(&free));
    let product = |step: &Vector| {
        let curved =
            objective.hessian_times(at, &spread(step, &free, Vector::zeros(image.len())))?;
        Ok(curved.select_rows(&free) + damping * diagonal.component_mul(step))
    };
    let factors = if free.len() <= DENSE { dense(free.len(), product)?.cholesky() } else { None };
    let step = match factors {
        Some(factors) => factors.solve(&gradient),
        None => {
            conjugate_gradients(product, gradient, &diagonal, accuracy, objective.work.left() / 2)?
        }
    };
    Ok(spread(&step, &free, -image))
}

/// Puts values at these places of `whole`.
pub(super) fn spread(values: &Vector, places: &[usize], mut whole: Vector) -> Vector {
    places.iter().zip(values).for_each(|(&place, &value)| whole[place] = value);
    whole
}

/// The matrix of a linear map.
pub(super) fn dense(len: usize, map: impl Fn(&Vector) -> Result<Vector>) -> Result<Matrix> {
    let mut matrix = Matrix::identity(len, len);
    for mut column in matrix.column_iter_mut() {
        column.copy_from(&map(&column.clone_owned())?);
    }
    Ok(matrix)
}

/// About `Σ P²·Y/ŷ²`. A projector cannot square its weights, so they are taken as P times a typical
/// weight, which a projection of random signs reveals.
fn hessian_diagonal(objective: &Objective, at: &Expectation) -> Result<Vector> {
    let mut random = ChaCha8Rng::seed_from_u64(0);
    let unsquared = objective.back(at.curvatures.clone())?;
    let mut squares = 0.0;
    for _ in 0..4 {
        let signs =
            at.curvatures.map(|curvature| curvature.sqrt() * random.random_range(-1.0..1.0));
        squares +=
            0.75 * objective.back(signs)?.map(|x| x * x).zip_map(&unsquared, f64::over).sum();
    }
    let seen = unsquared.iter().filter(|&&value| value > 0.0).count();
    Ok(unsquared * squares.over(seen as f64) + &objective.stiffness * 0.5)
}

fn conjugate_gradients(
    product: impl Fn(&Vector) -> Result<Vector>,
    mut residual: Vector,
    diagonal: &Vector,
    accuracy: f64,
    steps: usize,
) -> Result<Vector> {
    let mut solution = Vector::zeros(residual.len());
    let mut direction = residual.component_div(diagonal);
    let mut size = residual.dot(&direction);
    let goal = accuracy * accuracy * size;
    for _ in 0..steps {
        let curved = product(&direction)?;
        let length = size.over(direction.dot(&curved));
        solution.axpy(length, &direction, 1.0);
        residual.axpy(-length, &curved, 1.0);
        let scaled = residual.component_div(diagonal);
        let previous = std::mem::replace(&mut size, residual.dot(&scaled));
        if size <= goal || length == 0.0 {
            break;
        }
        direction.axpy(1.0, &scaled, size / previous);
    }
    Ok(solution)
}
