//! Small problems whose behaviour is known.

use std::sync::Arc;

use ndarray::{Array3, array};

use super::Verifier;
use crate::Result;
use crate::em::dense::Vector;
use crate::geometry::{Footprint, Grid, ParallelBeam, even_angles_deg};
use crate::monitor::Claim;
use crate::projector::{System, UserMatrix};

/// Views midway between the multiples of `180°/views`, on a detector that spans the diagonal.
pub fn standard_beam(grid: Grid, views: usize, footprint: Footprint) -> ParallelBeam {
    let bins = 2 * (f64::hypot(grid.rows as f64, grid.columns as f64) / 2.0).ceil() as usize;
    let angles = even_angles_deg(views, 180.0, 90.0 / views as f64, false);
    ParallelBeam { grid, footprint, ..ParallelBeam::new(angles, bins) }
}

/// A disc with a hot spot off its centre, on a uniform background, as `[1, row, column]`.
pub fn standard_phantom([rows, columns]: [usize; 2]) -> Array3<f64> {
    Array3::from_shape_fn((1, rows, columns), |(_, row, column)| {
        let (x, y) = (
            (2 * column + 1) as f64 / columns as f64 - 1.0,
            1.0 - (2 * row + 1) as f64 / rows as f64,
        );
        1.0 + f64::from(x * x + y * y < 0.64)
            + 2.0 * f64::from((x - 0.3).powi(2) + (y - 0.2).powi(2) < 0.09)
    })
}

/// A problem of two or three pixels that makes one point.
#[derive(Clone, Copy, Debug)]
pub enum Example {
    /// The Euclidean error rises for eight steps while the weighted log error falls.
    NormMatters,
    /// From the start (0.5, 3.5) the ratio is above α = 0.8 at every step.
    AboveAlpha,
}

impl Example {
    /// The matrix, and θ* as `[1, 1, pixel]`. The counts are their product.
    pub fn problem(self) -> Result<(System, Array3<f64>)> {
        let (matrix, image) = match self {
            Self::NormMatters => {
                (array![[3., 3., 0.], [3., 0., 1.], [2., 3., 0.]], array![[[6., 1., 1.]]])
            }
            Self::AboveAlpha => (array![[0.75, 0.25], [0.25, 0.75]], array![[[1., 3.]]]),
        };
        let matrix =
            UserMatrix::new(sprs::CsMatI::csr_from_dense(matrix.view(), 0.0), [1, image.len()])?;
        Ok((System::Matrix(Arc::new(matrix)), image))
    }

    /// Makes the point, with a verifier of [`Self::problem`].
    pub fn check(self, verifier: &mut Verifier) -> Result<Claim> {
        let mut images = vec![match self {
            Self::NormMatters => verifier.objective.flat()?,
            Self::AboveAlpha => Vector::from(vec![0.5, 3.5]),
        }];
        for step in 0..8 {
            images.push((verifier.step)(&images[step])?);
        }
        let logs: Vec<_> =
            images.iter().map(|image| verifier.norm(&verifier.error(image))).collect();
        Ok(match self {
            Self::NormMatters => {
                let plain: Vec<_> =
                    images.iter().map(|image| (image - &verifier.limit.image).norm()).collect();
                let measured = format!(
                    "Euclidean {:.2} → {:.2}, log {:.2} → {:.2}",
                    plain[0], plain[8], logs[0], logs[8]
                );
                Claim::new(
                    "norm_matters",
                    "Example: the Euclidean error rises, the log error falls",
                )
                .showing(plain[8], measured)
                .holds_if(plain.is_sorted_by(|a, b| a < b) && logs.is_sorted_by(|a, b| a > b))
            }
            Self::AboveAlpha => {
                let excess = logs
                    .array_windows()
                    .map(|[before, after]| after / before - verifier.limit.rate.alpha)
                    .fold(1.0, f64::min);
                Claim::new("above_alpha", "Example: r ≤ α itself is false")
                    .showing(excess, format!("r − α ≥ {excess:.1e} for 8 steps"))
                    .holds_if(excess > 0.0)
            }
        })
    }
}
