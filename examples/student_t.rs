//! A model of your own: Student's t with known degrees of freedom, fitted by EM and by ECM.
//!
//! A t value is normal with a variance that is divided by a hidden gamma weight.

use std::ops::Range;

use rand::{RngExt, SeedableRng};
use recon::em::dense::{Matrix, Vector};
use recon::em::ecm::{Cycle, Expansion, Model, fit};

struct StudentT {
    values: Vec<f64>,
    freedom: f64,
}

impl Model for StudentT {
    /// With w the expected weights: `Σ w`, `Σ w·y` and `Σ w·y²`.
    type Statistics = [f64; 3];

    fn expect(&self, parameters: &Vector) -> recon::Result<([f64; 3], f64)> {
        let (centre, variance) = (parameters[0], parameters[1]);
        let (mut sums, mut log_likelihood) = ([0.0; 3], 0.0);
        for y in &self.values {
            let spread = self.freedom + (y - centre).powi(2) / variance;
            let weight = (self.freedom + 1.0) / spread;
            sums = [sums[0] + weight, sums[1] + weight * y, sums[2] + weight * y * y];
            log_likelihood -= 0.5 * (variance.ln() + (self.freedom + 1.0) * spread.ln());
        }
        Ok((sums, log_likelihood))
    }

    fn surrogate(&self, &[w, wy, wyy]: &[f64; 3], parameters: &Vector) -> Option<Expansion> {
        let (centre, v, n) = (parameters[0], parameters[1], self.values.len() as f64);
        let (sum, squares) = (wy - w * centre, wyy - 2.0 * centre * wy + w * centre * centre);
        let hessian = [w * v, sum, sum, squares / v - 0.5 * n];
        (v > 0.0).then(|| Expansion {
            value: -0.5 * (n * v.ln() + squares / v),
            gradient: Vector::from(vec![sum, 0.5 * (squares / v - n)]) / v,
            hessian: Matrix::from_row_slice(2, 2, &hessian) / -(v * v),
        })
    }

    fn blocks(&self) -> Vec<Range<usize>> {
        vec![0..1, 1..2]
    }

    fn observations(&self) -> usize {
        self.values.len()
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (freedom, mut random) = (4.0, rand_chacha::ChaCha8Rng::seed_from_u64(1));
    let law = rand_distr::StudentT::new(freedom)?;
    let model =
        StudentT { values: (0..5000).map(|_| 10.0 + 2.0 * random.sample(law)).collect(), freedom };

    for cycle in [Cycle::Em, Cycle::Ecm, Cycle::Conjugate] {
        let found = fit(&model, cycle, vec![0.0, 1.0].into(), 1000, &mut [])?;
        let (estimate, errors) = (&found.estimate, found.rates.standard_errors());
        print!("{cycle:?}: centre {:.3} ± {:.3}, ", estimate[0], errors[0]);
        println!(
            "variance {:.3} ± {:.3}, rate {:.3}",
            estimate[1],
            errors[1],
            found.rates.rate(cycle)
        );
        // Theory gives the centre a variance of σ²(ν + 3) / (n(ν + 1)).
        assert!((errors[0] / f64::sqrt(4.0 * 7.0 / (5000.0 * 5.0)) - 1.0).abs() < 0.05);
    }
    Ok(())
}

#[test]
fn it_runs() {
    main().unwrap();
}
