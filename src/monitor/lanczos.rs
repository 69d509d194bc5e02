//! The low end of the spectrum of a symmetric operator whose eigenvalues lie in `[0, 1]`.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::newton::{DENSE, dense};
use crate::Result;
use crate::backend::Real;
use crate::em::dense::Vector;

/// An eigenvalue below this is taken for zero.
const NULL: f64 = 1e-12;
/// The residual of a converged Ritz pair, relative to its value. The value's error is far smaller.
const RESIDUAL: f64 = 2e-3;

pub(super) struct Spectrum {
    /// The smallest eigenvalue that is not zero. If it has not converged, it is too high.
    pub smallest: f64,
    pub converged: bool,
    pub has_null_space: bool,
    /// Its unit eigenvector, if that was wanted.
    pub vector: Option<Vector>,
}

/// Uses at most `steps` products, and as many again for the vector.
pub(super) fn low_end(
    len: usize,
    operator: impl Fn(&Vector) -> Result<Vector>,
    steps: usize,
    wants_vector: bool,
) -> Result<Spectrum> {
    if len <= DENSE {
        let eigen = dense(len, operator)?.symmetric_eigen();
        let (index, smallest) =
            eigen.eigenvalues.map(|value| if value > NULL { value } else { 1.5 }).argmin();
        return Ok(Spectrum {
            smallest: smallest.min(1.0),
            converged: true,
            has_null_space: eigen.eigenvalues.min() <= NULL,
            vector: Some(eigen.eigenvectors.column(index).into()),
        });
    }
    let (mut lanczos, mut next_look) = (Lanczos::new(len), 20);
    let (smallest, converged, ritz) = loop {
        let done = lanczos.advance(&operator)?;
        let is_last = done >= steps || lanczos.beside[done - 1] < NULL;
        if done >= next_look || is_last {
            next_look = done + 10 + done / 20;
            let value = lanczos.eigenvalue(lanczos.count_below(NULL));
            let ritz = lanczos.eigenvector(value);
            let converged = (lanczos.beside[done - 1] * ritz[done - 1]).abs() <= RESIDUAL * value;
            if converged || is_last {
                break (value, converged, ritz);
            }
        }
    };
    let has_null_space = lanczos.count_below(NULL) > 0;
    // The basis was not kept, so it is made again.
    let (mut again, mut vector) = (Lanczos::new(len), Vector::zeros(len));
    for &share in ritz.iter().filter(|_| wants_vector && converged) {
        vector.axpy(share, &again.current, 1.0);
        again.advance(&operator)?;
    }
    Ok(Spectrum { smallest, converged, has_null_space, vector: vector.try_normalize(0.0) })
}

/// The three-term recurrence, with no reorthogonalisation: lost orthogonality only repeats
/// eigenvalues that have already converged.
struct Lanczos {
    previous: Vector,
    current: Vector,
    /// The tridiagonal matrix so far.
    diagonal: Vec<f64>,
    beside: Vec<f64>,
}

impl Lanczos {
    fn new(len: usize) -> Self {
        // A symmetric start could be orthogonal to the slowest direction.
        let mut random = ChaCha8Rng::seed_from_u64(0);
        let current = Vector::from_fn(len, |_, _| random.random_range(-1.0..1.0)).normalize();
        Self { previous: Vector::zeros(len), current, diagonal: Vec::new(), beside: Vec::new() }
    }

    /// Returns the number of steps done.
    fn advance(&mut self, operator: impl Fn(&Vector) -> Result<Vector>) -> Result<usize> {
        let mut next = operator(&self.current)?;
        next.axpy(-self.beside.last().unwrap_or(&0.0), &self.previous, 1.0);
        let along = next.dot(&self.current);
        next.axpy(-along, &self.current, 1.0);
        let length = next.norm();
        self.diagonal.push(along);
        self.beside.push(length);
        self.previous = std::mem::replace(&mut self.current, next * 1f64.over(length));
        Ok(self.diagonal.len())
    }

    /// The pivots of the LDLᵀ factorisation of the matrix less `shift`.
    fn pivots(&self, shift: f64) -> impl Iterator<Item = f64> {
        self.diagonal.iter().zip(&self.beside).scan(0.0, move |carried, (diagonal, beside)| {
            let pivot = diagonal - shift - *carried;
            let pivot = if pivot == 0.0 { 1e-30 } else { pivot };
            *carried = beside * beside / pivot;
            Some(pivot)
        })
    }

    fn count_below(&self, value: f64) -> usize {
        self.pivots(value).filter(|&pivot| pivot < 0.0).count()
    }

    /// The eigenvalue that has `rank` others below it, by bisection.
    fn eigenvalue(&self, rank: usize) -> f64 {
        let (mut low, mut high) = (NULL, 1.0);
        for _ in 0..60 {
            let middle = f64::sqrt(low * high);
            *(if self.count_below(middle) > rank { &mut high } else { &mut low }) = middle;
        }
        low
    }

    /// By inverse iteration.
    fn eigenvector(&self, value: f64) -> Vector {
        let pivots: Vec<_> = self.pivots(value).collect();
        let mut vector = Vector::zeros(pivots.len());
        vector[0] = 1.0;
        for _ in 0..3 {
            for i in 1..pivots.len() {
                vector[i] -= self.beside[i - 1] / pivots[i - 1] * vector[i - 1];
            }
            for i in (0..pivots.len()).rev() {
                vector[i] =
                    (vector[i] - self.beside[i] * vector.get(i + 1).unwrap_or(&0.0)) / pivots[i];
            }
            vector.normalize_mut();
        }
        vector
    }
}
