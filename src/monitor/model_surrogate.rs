//! Theorem 1 for the EM algorithm of a statistical model.

use super::Claim;
use super::theorem1::{Surrogate, Theorem1};
use crate::em::dense::{Matrix, Vector, differences};
use crate::em::ecm::{Cycle, Expansion, Fit, Model, difference_steps};
use crate::{Error, Result};

struct ModelSurrogate<'a, M> {
    model: &'a M,
    /// Of the central difference along each axis.
    steps: Vector,
}

impl<M: Model> ModelSurrogate<'_, M> {
    fn expand(&self, statistics: &M::Statistics, point: &Vector) -> Result<Expansion> {
        self.model
            .surrogate(statistics, point)
            .ok_or_else(|| Error::Input("Theorem 1's path leaves the valid parameters".into()))
    }
}

impl<M: Model> Surrogate for ModelSurrogate<'_, M> {
    type Given = (Vector, M::Statistics);

    fn given(&self, previous: &Vector) -> Result<Self::Given> {
        Ok((previous.clone(), self.model.expect(previous)?.0))
    }

    fn maximiser(&self, (previous, statistics): &Self::Given) -> Result<Vector> {
        Ok(Cycle::Em.apply(self.model, statistics, previous))
    }

    fn shortfall(&self, (_, statistics): &Self::Given, best: &Vector, point: &Vector) -> f64 {
        let value =
            |point| self.model.surrogate(statistics, point).map_or(f64::NEG_INFINITY, |q| q.value);
        value(best) - value(point)
    }

    fn curvature(
        &self,
        (_, statistics): &Self::Given,
        point: &Vector,
        directions: &Matrix,
    ) -> Result<Matrix> {
        Ok(-self.expand(statistics, point)?.hessian * directions)
    }

    fn coupling(
        &self,
        (previous, _): &Self::Given,
        point: &Vector,
        directions: &Matrix,
    ) -> Result<Matrix> {
        let lengths: Vec<_> = directions
            .column_iter()
            .map(|column| column.component_div(&self.steps).norm())
            .collect();
        let steps = directions.map_with_location(|_, column, entry| entry / lengths[column]);
        let gradient =
            |previous: &Vector| Ok(self.expand(&self.model.expect(previous)?.0, point)?.gradient);
        Ok(differences(gradient, previous, &steps)?
            .map_with_location(|_, column, change| change * lengths[column]))
    }
}

/// Checks the recursion on one EM step towards a fitted maximum, and the root-convergence factor.
pub fn check_model<M: Model>(model: &M, fit: &Fit) -> Result<Vec<Claim>> {
    let (fixed, (statistics, _)) = (&fit.estimate, model.expect(&fit.estimate)?);
    let size = 2.0 * model.round_off().cbrt();
    let surrogate =
        ModelSurrogate { model, steps: difference_steps(model, &statistics, fixed, size)? };
    let theorem = Theorem1 {
        surrogate: &surrogate,
        fixed,
        weights: &fit.rates.complete_information.diagonal(),
    };

    let previous =
        fixed + difference_steps(model, &statistics, fixed, 0.3)? / (fixed.len() as f64).sqrt();
    let limit = (100.0 * size * size).max(1e-7);
    let recursion = theorem.check_recursion(&previous, &Cycle::Em.map(model, &previous)?, limit)?;
    Ok(vec![recursion, theorem.check_root_factor(fit.rates.rate(Cycle::Em), limit)?])
}
