//! A regression's data, checked and standardised.

use crate::em::dense::{Matrix, Vector};
use crate::error::{Result, ensure, fail};
use crate::statistics::standard::Units;

/// The most parameters. Standard errors take two iterations for each, and an iteration cubes them.
const MAX_PARAMETERS: usize = 1000;

/// The data of a multivariate regression.
#[derive(Clone, Debug)]
pub struct Design {
    /// A row for each unit and a column for each component. NaN is a missing value.
    pub responses: Matrix,
    /// A column for each covariate. If `shares_coefficients`, it has the rows of the first component,
    /// then those of the second, and so on. Otherwise it has a row for each unit.
    pub covariates: Matrix,
    /// Whether one set of coefficients serves all components.
    pub shares_coefficients: bool,
    /// Of the components.
    pub response_names: Vec<String>,
    /// Of the covariates.
    pub covariate_names: Vec<String>,
}

/// The entries of Σ that are parameters: its lower triangle, row by row.
pub(super) fn triangle(components: usize) -> impl Iterator<Item = (usize, usize)> + Clone {
    (0..components).flat_map(|row| (0..=row).map(move |column| (row, column)))
}

impl Design {
    /// How many sets of coefficients there are.
    pub(super) fn sets(&self) -> usize {
        if self.shares_coefficients { 1 } else { self.responses.ncols() }
    }

    /// Fails if a model of this size is past the limit.
    pub(crate) fn check_size(components: usize, coefficients: usize) -> Result<()> {
        let parameters = coefficients + components * (components + 1) / 2;
        ensure!(
            parameters <= MAX_PARAMETERS,
            Input,
            "{components} components and {coefficients} coefficients make {parameters} parameters: the limit is {MAX_PARAMETERS}"
        );
        Ok(())
    }

    /// Makes the covariates orthonormal, and replaces the responses by their scaled residuals from
    /// least squares.
    pub(super) fn standardise(&mut self) -> Result<Units> {
        let ((units, components), count) = (self.responses.shape(), self.covariates.ncols());
        let (rows, coefficients) = (self.covariates.nrows(), count * self.sets());
        Self::check_size(components, coefficients)?;
        ensure!(
            components > 0 && rows * self.sets() == units * components,
            Input,
            "the responses and covariates differ in their rows"
        );
        ensure!(
            (self.response_names.len(), self.covariate_names.len()) == (components, count),
            Input,
            "each component and each covariate needs a name"
        );
        self.check_pairs()?;

        let seen = self.responses.iter().filter(|value| !value.is_nan()).count() as f64;
        let size_before: Vec<_> =
            self.responses.column_iter().map(|column| root_mean_square(column.iter())).collect();
        let mut offset = Vector::zeros(coefficients + triangle(components).count());
        for (set, responses) in self.responses.as_mut_slice().chunks_mut(rows).enumerate() {
            let observed: Vec<_> = (0..rows).filter(|&row| !responses[row].is_nan()).collect();
            let place = if self.shares_coefficients {
                String::new()
            } else {
                format!(" where {:?} is observed", self.response_names[set])
            };
            ensure!(
                observed.len() > count,
                Input,
                "too few rows{place}: {} values for {count} coefficients",
                observed.len()
            );
            let mut basis = self.covariates.select_rows(&observed);
            let triangular = orthonormalise(&mut basis, &self.covariate_names, &place)?;
            let values =
                Vector::from_iterator(observed.len(), observed.iter().map(|&row| responses[row]));
            let fitted = triangular
                .solve_upper_triangular_unchecked(&(basis.tr_mul(&values) / observed.len() as f64));
            responses
                .iter_mut()
                .zip(&(&self.covariates * &fitted))
                .for_each(|(value, mean)| *value -= mean);
            offset.rows_mut(set * count, count).copy_from(&fitted);
        }
        for ((column, before), name) in
            self.responses.column_iter().zip(size_before).zip(&self.response_names)
        {
            ensure!(
                root_mean_square(column.iter()) > 1e-12 * before,
                Input,
                "the covariates explain {name:?} exactly, so its variance is zero"
            );
        }
        let scale = root_mean_square(self.responses.iter());
        ensure!(
            (1e-70..1e70).contains(&scale),
            Input,
            "its values are too large or too small: rescale them"
        );
        self.responses /= scale;

        let triangular = orthonormalise(&mut self.covariates, &self.covariate_names, "")?;
        let unmix = triangular
            .solve_upper_triangular_unchecked(&Matrix::from_diagonal_element(count, count, scale));
        let mut matrix = Matrix::from_diagonal_element(offset.len(), offset.len(), scale * scale);
        (0..self.sets()).for_each(|set| {
            matrix.view_mut((set * count, set * count), (count, count)).copy_from(&unmix)
        });
        Ok(Units { names: self.parameter_names(), offset, matrix, log_jacobian: seen * scale.ln() })
    }

    fn check_pairs(&self) -> Result<()> {
        let ((units, components), names) = (self.responses.shape(), &self.response_names);
        for (a, b) in triangle(components) {
            let both =
                |&unit: &usize| !(self.responses[(unit, a)] + self.responses[(unit, b)]).is_nan();
            match (0..units).filter(both).take(3).count() {
                0 if a != b => fail!(
                    Input,
                    "{:?} and {:?} are never observed together, so their covariance is unknown",
                    names[b],
                    names[a]
                ),
                few @ 0..2 if a == b => {
                    fail!(Input, "too few rows: {:?} has {few} values", names[a])
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn parameter_names(&self) -> Vec<String> {
        let (responses, covariates) = (&self.response_names, &self.covariate_names);
        let pairs = triangle(responses.len());
        if self.shares_coefficients {
            let between = if responses.len() > 9 { "," } else { "" };
            let betas = (1..=covariates.len()).map(|number| format!("beta{number}"));
            betas.chain(pairs.map(|(a, b)| format!("sigma{}{between}{}", a + 1, b + 1))).collect()
        } else {
            let betas = responses.iter().flat_map(|response| {
                covariates.iter().map(move |covariate| format!("beta[{response}~{covariate}]"))
            });
            betas
                .chain(pairs.map(|(a, b)| format!("sigma[{},{}]", responses[a], responses[b])))
                .collect()
        }
    }
}

/// Of the values that are not missing.
pub(super) fn root_mean_square<'a>(values: impl Iterator<Item = &'a f64>) -> f64 {
    let (count, squares) = values
        .filter(|value| !value.is_nan())
        .fold((0.0, 0.0), |(count, sum), value| (count + 1.0, sum + value * value));
    f64::sqrt(squares / count)
}

/// Gives the columns a mean square of 1 and no correlation, by Gram and Schmidt's method. Returns the
/// triangular matrix that turns them back.
fn orthonormalise(columns: &mut Matrix, names: &[String], place: &str) -> Result<Matrix> {
    let (rows, count) = (columns.nrows() as f64, columns.ncols());
    let mut triangular = Matrix::zeros(count, count);
    for index in 0..count {
        let (done, mut column) = columns.columns_range_pair_mut(..index, index);
        let before = column.norm();
        // A second pass removes what rounding left of the first.
        for earlier in (0..index).chain(0..index) {
            let share = done.column(earlier).dot(&column) / rows;
            column.axpy(-share, &done.column(earlier), 1.0);
            triangular[(earlier, index)] += share;
        }
        ensure!(
            column.norm() > 1e-10 * before,
            Input,
            "the covariates are collinear{place}: {:?} is zero, or follows from those before it",
            names[index]
        );
        triangular[(index, index)] = column.norm() / rows.sqrt();
        column /= triangular[(index, index)];
    }
    Ok(triangular)
}
