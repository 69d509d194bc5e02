//! Rate matrices at the maximum, and the standard errors that follow from them.

use super::{Cycle, Model, axes};
use crate::em::dense::{Matrix, Vector, jacobian, spectral_radius};
use crate::error::{Error, Result, ensure};

/// Each Jacobian is `J[i][j] = ∂newᵢ/∂oldⱼ`, the transpose of the paper's DM.
#[derive(Clone, Debug)]
pub struct Rates {
    /// `I_c`: minus the Hessian of Q.
    pub complete_information: Matrix,
    /// `I_o`: minus the Hessian of the log-likelihood.
    pub observed_information: Matrix,
    /// `I_o⁻¹`, by SEM or SECM.
    pub covariance: Matrix,
    /// `J_EM = I − I_c⁻¹·I_o`.
    pub em: Matrix,
    /// `J_CM`: one cycle of CM-steps on a fixed Q.
    pub cm: Matrix,
    /// `J_ECM = J_EM + J_CM·(I − J_EM)`.
    pub ecm: Matrix,
    /// The largest cosine, under `I_c`, between a direction in one block and one in the blocks before
    /// it. At 0, ECM has EM's rate (Proposition 1), and near 0 nearly so (Proposition 2).
    pub block_cosine: f64,
}

fn no_maximum() -> Error {
    Error::Input("the run ended where the likelihood is flat or at a saddle: these data do not determine every parameter".into())
}

/// A step along each axis of `size` times one observation's standard error, or less if that would
/// come near the edge of the valid parameters.
pub(crate) fn difference_steps<M: Model + ?Sized>(
    model: &M,
    statistics: &M::Statistics,
    point: &Vector,
    size: f64,
) -> Result<Vector> {
    let hessian = model.surrogate(statistics, point).ok_or_else(no_maximum)?.hessian;
    let steps = hessian
        .diagonal()
        .map(|curvature| size * (model.observations() as f64 / curvature.abs()).sqrt());
    let is_valid = |axis: usize, step: f64| {
        let mut moved = point.clone();
        moved[axis] += step;
        model.surrogate(statistics, &moved).is_some()
    };
    let shorten = |(axis, &step): (usize, &f64)| {
        let mut shorter = (0..200).map(|halvings| step * 0.5f64.powi(halvings));
        shorter
            .find(|&step| is_valid(axis, 16.0 * step) && is_valid(axis, -16.0 * step))
            .ok_or_else(no_maximum)
    };
    steps.iter().enumerate().map(shorten).collect::<Result<Vec<_>>>().map(Vector::from)
}

impl Rates {
    /// Differentiates the map of `cycle` at the maximum, and derives the rest from that.
    pub fn at<M: Model + ?Sized>(model: &M, cycle: Cycle, maximum: &Vector) -> Result<Self> {
        let (statistics, _) = model.expect(maximum)?;
        let here = model.surrogate(&statistics, maximum).ok_or_else(no_maximum)?;
        let (complete, len) = (-here.hessian, maximum.len());
        let (identity, factors) =
            (Matrix::identity(len, len), complete.clone().cholesky().ok_or_else(no_maximum)?);

        let (mut cm, mut block_cosine) = (identity.clone(), 0.0);
        for block in model.blocks() {
            let own = complete
                .view_range(block.clone(), block.clone())
                .clone_owned()
                .cholesky()
                .ok_or_else(no_maximum)?;
            cm -= axes(len, block.clone()) * own.solve(&(complete.rows_range(block.clone()) * &cm));
            // These rows of the Cholesky factor hold what the earlier blocks explain of this one.
            let explained = factors.l_dirty().view_range(block.clone(), ..block.start);
            block_cosine = spectral_radius(&own.solve(&(explained * explained.transpose())))
                .sqrt()
                .max(block_cosine);
        }

        let steps = difference_steps(model, &statistics, maximum, 2.0 * model.round_off().cbrt())?;
        let speed = &identity - jacobian(|point| cycle.map(model, point), maximum, &steps)?;
        let em_speed = match cycle {
            Cycle::Ecm => (&identity - &cm).lu().solve(&speed).ok_or_else(no_maximum)?,
            Cycle::Em | Cycle::Conjugate => speed,
        };
        let em = &identity - &em_speed;
        let observed = (&complete * &em_speed).symmetric_part();
        ensure!(
            spectral_radius(&em) < 1.0 - 30.0 * model.round_off().powf(2.0 / 3.0),
            Input,
            "{}",
            no_maximum()
        );
        let covariance = observed.clone().cholesky().ok_or_else(no_maximum)?.inverse();

        let distance = here.gradient.dot(&(&covariance * &here.gradient)).sqrt();
        ensure!(
            distance < 0.1,
            Input,
            "the run stalled {distance:.1} standard errors from the maximum: try --algorithm em, on the CPU in f64"
        );
        Ok(Self {
            ecm: &em + &cm * em_speed,
            complete_information: complete,
            observed_information: observed,
            covariance,
            em,
            cm,
            block_cosine,
        })
    }

    /// The factor by which a late iteration of `cycle` shrinks the error.
    pub fn rate(&self, cycle: Cycle) -> f64 {
        spectral_radius(if cycle == Cycle::Ecm { &self.ecm } else { &self.em })
    }

    /// The square roots of the covariance's diagonal.
    pub fn standard_errors(&self) -> Vector {
        self.covariance.diagonal().map(f64::sqrt)
    }
}
