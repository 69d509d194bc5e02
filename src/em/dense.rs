//! Small dense algebra in `f64`, for what is solved on the host.

use nalgebra::{DMatrix, DVector};

use crate::Result;

/// A column of numbers.
pub type Vector = DVector<f64>;
/// A dense matrix.
pub type Matrix = DMatrix<f64>;

/// The largest modulus of an eigenvalue, as the limit of `‖Aⁿ‖^(1/n)`. The QR iteration would
/// stall on the clusters of eigenvalues that EM's Jacobians have.
pub fn spectral_radius(matrix: &Matrix) -> f64 {
    let (mut power, mut radius) = (matrix.clone(), 1.0);
    for squarings in 0..48 {
        let size = power.norm();
        if size == 0.0 {
            return 0.0;
        }
        radius *= size.powf(0.5f64.powi(squarings));
        // Entries that have died away would turn subnormal, and slow.
        power.apply(|entry| *entry = if entry.abs() < 1e-100 * size { 0.0 } else { *entry / size });
        power = &power * &power;
    }
    radius
}

/// The derivative of `map` at `point` along each column of `steps`, by central differences.
pub fn differences(
    mut map: impl FnMut(&Vector) -> Result<Vector>,
    point: &Vector,
    steps: &Matrix,
) -> Result<Matrix> {
    let along = |step| Ok((map(&(point + step))? - map(&(point - step))?) / 2.0);
    Ok(Matrix::from_columns(&steps.column_iter().map(along).collect::<Result<Vec<_>>>()?))
}

/// `J[i][j] = ∂mapᵢ/∂pointⱼ`, from a central difference of the given size along each axis.
pub fn jacobian(
    map: impl FnMut(&Vector) -> Result<Vector>,
    point: &Vector,
    steps: &Vector,
) -> Result<Matrix> {
    let changes = differences(map, point, &Matrix::from_diagonal(steps))?;
    Ok(changes.map_with_location(|_, column, change| change / steps[column]))
}

/// The `(node, weight)` pairs of Gauss–Legendre quadrature over `[0, 1]`.
pub(crate) fn gauss_legendre(nodes: usize) -> Vec<(f64, f64)> {
    let rule = gauss_quad::GaussLegendre::new(nodes.try_into().expect("at least one node"));
    rule.iter().map(|&(node, weight)| (0.5 + 0.5 * node, 0.5 * weight)).collect()
}
