//! Hero and Fessler's Theorem 1, for any algorithm that maximises a function Q(θ, θ̄).
//!
//! With both arguments moving from a fixed point θ* to (θ⁺, θ̄), A₁ is the mean of `−∇²⁰Q` and A₂
//! the mean of `∇¹¹Q`. Then `θ⁺ − θ* = A₁⁻¹A₂(θ̄ − θ*)`.

use super::Claim;
use crate::Result;
use crate::em::dense::{Matrix, Vector, gauss_legendre, spectral_radius};

/// The function Q(θ, θ̄) that an algorithm maximises at each step.
pub trait Surrogate {
    /// Whatever of θ̄ that Q needs: an E-step's result.
    type Given;

    /// Whether `∇¹¹Q` is the same for every θ, which saves much work.
    fn coupling_ignores_point(&self) -> bool {
        false
    }

    /// The E-step at θ̄.
    fn given(&self, previous: &Vector) -> Result<Self::Given>;

    /// The θ that maximises Q.
    fn maximiser(&self, given: &Self::Given) -> Result<Vector>;

    /// `Q(best) − Q(point)`, where `best` is the maximiser.
    fn shortfall(&self, given: &Self::Given, best: &Vector, point: &Vector) -> f64;

    /// `−∇²⁰Q · directions`: the Hessian in θ.
    fn curvature(&self, given: &Self::Given, point: &Vector, directions: &Matrix)
    -> Result<Matrix>;

    /// `∇¹¹Q · directions`: the derivative in θ̄ of the gradient in θ.
    fn coupling(&self, given: &Self::Given, point: &Vector, directions: &Matrix) -> Result<Matrix>;
}

/// Theorem 1 about one fixed point, in the norm `√(Σ weights · x²)`.
pub struct Theorem1<'a, Q> {
    /// The algorithm.
    pub surrogate: &'a Q,
    /// θ*.
    pub fixed: &'a Vector,
    /// Of the norm. All are positive.
    pub weights: &'a Vector,
}

pub(super) fn root_factor_claim() -> Claim {
    Claim::new("root_factor", "Theorem 1: the root-convergence factor is ρ(A₁⁻¹A₂) at θ*")
}

/// The E-steps at the quadrature's nodes between θ* and some θ̄.
struct Path<G> {
    nodes: Vec<(f64, f64, G)>,
}

impl<Q: Surrogate> Theorem1<'_, Q> {
    fn path(&self, previous: &Vector, nodes: usize) -> Result<Path<Q::Given>> {
        let node =
            |(t, weight)| Ok((t, weight, self.surrogate.given(&self.fixed.lerp(previous, t))?));
        Ok(Path { nodes: gauss_legendre(nodes).into_iter().map(node).collect::<Result<_>>()? })
    }

    /// The mean of one of Q's derivatives along the path, as θ moves to `point`.
    fn mean(
        &self,
        derivative: fn(&Q, &Q::Given, &Vector, &Matrix) -> Result<Matrix>,
        path: &Path<Q::Given>,
        point: &Vector,
        directions: &Matrix,
    ) -> Result<Matrix> {
        path.nodes.iter().try_fold(directions * 0.0, |sum, (t, weight, given)| {
            Ok(sum
                + derivative(self.surrogate, given, &self.fixed.lerp(point, *t), directions)?
                    * *weight)
        })
    }

    fn identity(&self) -> Matrix {
        Matrix::identity(self.fixed.len(), self.fixed.len())
    }

    /// `‖A₁(θ⁺ − θ*) − A₂(θ̄ − θ*)‖ / ‖A₂(θ̄ − θ*)‖` in the dual norm, for the step `previous → next`.
    pub fn recursion_residual(
        &self,
        previous: &Vector,
        next: &Vector,
        nodes: usize,
    ) -> Result<f64> {
        let path = self.path(previous, nodes)?;
        let error = |point: &Vector| Matrix::from_columns(&[point - self.fixed]);
        let left = self.mean(Q::curvature, &path, next, &error(next))?;
        let right = self.mean(Q::coupling, &path, next, &error(previous))?;
        let norm = |column: &Matrix| {
            column.column(0).zip_map(self.weights, |x, weight| x * x / weight).sum().sqrt()
        };
        Ok(norm(&(&left - &right))
            / norm(&right).max(norm(&self.mean(Q::curvature, &path, next, &error(previous))?)))
    }

    /// The claim that the step `previous → next` obeys the recursion.
    pub fn check_recursion(&self, previous: &Vector, next: &Vector, limit: f64) -> Result<Claim> {
        let mut residual = self.recursion_residual(previous, next, 16)?;
        // A start far from θ* bends the integrands more than 16 nodes can follow.
        if residual > limit {
            residual = self.recursion_residual(previous, next, 128)?;
        }
        Ok(Claim::new("recursion", "Theorem 1: a step multiplies the error by A₁⁻¹A₂")
            .at_most("residual", residual, limit))
    }

    /// The induced norm of `A₁⁻¹A₂` for the step `previous → next`.
    pub fn contraction(&self, previous: &Vector, next: &Vector) -> Result<f64> {
        let (path, identity) = (self.path(previous, 16)?, self.identity());
        let coupling = self.mean(Q::coupling, &path, next, &identity)?;
        let product =
            self.scaled_quotient(self.mean(Q::curvature, &path, next, &identity)?, &coupling);
        Ok(product.map_or(f64::INFINITY, |product| {
            product.tr_mul(&product).symmetric_eigenvalues().max().sqrt()
        }))
    }

    /// `A₁⁻¹A₂` in coordinates where the norm is Euclidean, if A₁ is positive definite.
    fn scaled_quotient(&self, curvature: Matrix, coupling: &Matrix) -> Option<Matrix> {
        let scale = self.weights.map(f64::sqrt);
        Some(
            curvature
                .cholesky()?
                .solve(coupling)
                .map_with_location(|i, j, value| value * scale[i] / scale[j]),
        )
    }

    /// The claim that the update's measured rate is `ρ((−∇²⁰Q)⁻¹∇¹¹Q)` at θ*.
    pub fn check_root_factor(&self, measured: f64, accuracy: f64) -> Result<Claim> {
        let (given, identity) = (self.surrogate.given(self.fixed)?, self.identity());
        let coupling = self.surrogate.coupling(&given, self.fixed, &identity)?;
        let product = self
            .scaled_quotient(self.surrogate.curvature(&given, self.fixed, &identity)?, &coupling);
        let predicted = product.map_or(f64::NAN, |product| spectral_radius(&product));
        let holds = (measured - predicted).abs() <= 1e-3 * (1.0 - predicted) + accuracy;
        Ok(root_factor_claim()
            .showing(measured, format!("{measured:.8}, predicted {predicted:.8}"))
            .holds_if(holds))
    }

    /// An upper estimate of the radius of the ball in which `‖A₁⁻¹A₂‖ < 1` for every θ that does
    /// not lower Q. θ̄ is tried along `directions`, and θ on the edge of that set along `probes`.
    pub fn sampled_radius(
        &self,
        directions: &[Vector],
        probes: &[Vector],
        largest: f64,
    ) -> Result<f64> {
        let mut radius = largest;
        for direction in directions {
            let unit = direction / direction.component_mul(direction).dot(self.weights).sqrt();
            let contracts =
                |distance: f64| self.contracts_from(&(self.fixed + &unit * distance), probes);
            let mut inside = radius;
            while inside > 1e-9 * largest && !contracts(inside)? {
                (radius, inside) = (inside, inside / 4.0);
            }
            while radius > 1.002 * inside {
                let middle = f64::sqrt(inside * radius);
                *(if contracts(middle)? { &mut inside } else { &mut radius }) = middle;
            }
        }
        Ok(radius)
    }

    fn contracts_from(&self, previous: &Vector, probes: &[Vector]) -> Result<bool> {
        let (given, path, identity) =
            (self.surrogate.given(previous)?, self.path(previous, 4)?, self.identity());
        let best = self.surrogate.maximiser(&given)?;
        let mut coupling = self.mean(Q::coupling, &path, &best, &identity)?;
        let edges = probes.iter().map(|probe| self.edge(&given, &best, previous, probe));
        for point in [best.clone()].into_iter().chain(edges) {
            if !self.surrogate.coupling_ignores_point() {
                coupling = self.mean(Q::coupling, &path, &point, &identity)?;
            }
            let product =
                self.scaled_quotient(self.mean(Q::curvature, &path, &point, &identity)?, &coupling);
            // ‖T‖ < 1 exactly when I − TᵀT is positive definite.
            if product
                .and_then(|product| (&identity - product.transpose() * product).cholesky())
                .is_none()
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Where the line from the maximiser along `probe` falls to Q's value at `previous`.
    fn edge(&self, given: &Q::Given, best: &Vector, previous: &Vector, probe: &Vector) -> Vector {
        let level = self.surrogate.shortfall(given, best, previous);
        let is_inside =
            |length: f64| self.surrogate.shortfall(given, best, &(best + probe * length)) <= level;
        let (mut inside, mut outside) = (1e-12 / probe.amax(), 1e3 / probe.amax());
        for _ in 0..18 {
            let middle = f64::sqrt(inside * outside);
            *(if is_inside(middle) { &mut inside } else { &mut outside }) = middle;
        }
        best + probe * inside
    }
}
