//! Sexton and Swensen's simulations. A seed gives the same figures on any number of threads.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;
use rayon::prelude::*;

use super::{Bivariate, Censored, Gamma, Hmm, Standardised};
use crate::backend::Cpu;
use crate::em::ecm::{Cycle, Ecm, fit};
use crate::em::{self, Observer, Stop};
use crate::error::{Result, ensure};

/// The sample sizes of Figure 1.
const SIZES: [usize; 9] = [30, 90, 150, 210, 270, 330, 390, 450, 510];

/// One column of Table 1: 100 gamma values of scale 1. Each pair is ECM(r) and then ECM(o).
#[derive(Debug, serde::Serialize)]
pub struct Column {
    /// The true shape α.
    pub shape: f64,
    /// The replicates that could be fitted.
    pub replicates: usize,
    /// Our mean rates.
    pub rates: [f64; 2],
    /// The paper's.
    pub published_rates: [f64; 2],
    /// Our mean iterations from (1, 1) until no parameter changes by 1e-4.
    pub iterations: [f64; 2],
    /// The paper's.
    pub published_iterations: [f64; 2],
}

/// One trace of Figure 1.
#[derive(Debug, serde::Serialize)]
pub struct Trace {
    /// `bivariate` (Example 1b) or `hmm` (Example 2).
    pub model: &'static str,
    /// The true parameter that sets it apart.
    pub label: &'static str,
    /// The sample sizes.
    pub sizes: Vec<usize>,
    /// The mean of `|ECM's rate − EM's rate|` at each.
    pub differences: Vec<f64>,
    /// The mean of ECM's rate at each.
    pub ecm_rates: Vec<f64>,
}

/// The mean figures of the replicates that can be fitted, and their number.
fn simulate<const N: usize>(
    seed: u64,
    experiment: usize,
    replicates: usize,
    replicate: impl Fn(&mut ChaCha8Rng) -> Result<[f64; N]> + Sync,
) -> Result<([f64; N], usize)> {
    let one = |number: usize| {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        random.set_stream((experiment as u64) << 32 | number as u64);
        replicate(&mut random).ok()
    };
    let fitted: Vec<_> = (0..replicates).into_par_iter().filter_map(one).collect();
    ensure!(!fitted.is_empty(), Input, "none of {replicates} simulated samples could be fitted");
    Ok((
        std::array::from_fn(|figure| {
            fitted.iter().map(|row| row[figure]).sum::<f64>() / fitted.len() as f64
        }),
        fitted.len(),
    ))
}

/// The rates of ECM and of EM, at the maximum that EM reaches from `start`.
fn rates(model: &impl Standardised, start: &[f64]) -> Result<[f64; 2]> {
    let rates =
        fit(model, Cycle::Em, model.units().standardise(&start.to_vec().into()), 10_000, &mut [])?
            .rates;
    Ok([Cycle::Ecm, Cycle::Em].map(|cycle| rates.rate(cycle)))
}

/// Stops a run when no parameter, in the data's units, changes by 1e-4.
struct SmallChange<'a, M>(&'a M, em::dense::Vector);

impl<M: Standardised> Observer<Ecm<'_, M>> for SmallChange<'_, M> {
    fn review(&mut self, run: &mut Ecm<M>, _: usize) -> Result<Option<Stop>> {
        let before = std::mem::replace(&mut self.1, self.0.units().restore(&run.visit.parameters));
        Ok(((before - &self.1).amax() < 1e-4).then_some(Stop::Tolerance))
    }
}

/// Table 1, with values above `censoring_point` censored.
pub fn table1(seed: u64, replicates: usize, censoring_point: f64) -> Result<Vec<Column>> {
    let published = [
        ([0.60, 0.02], [19., 6.]),
        ([0.79, 0.07], [36., 8.]),
        ([0.87, 0.19], [95., 20.]),
        ([0.92, 0.43], [345., 52.]),
    ];
    let column = |((published_rates, published_iterations), shape): (_, usize)| {
        let law = rand_distr::Gamma::new(shape as f64, 1.0).expect("a positive shape");
        let ([ecm, em, ecm_steps, em_steps], replicates) =
            simulate(seed, shape, replicates, |random| {
                let model = Gamma::new(
                    &Cpu::<f64>::new(),
                    &Censored::above(censoring_point, (0..100).map(|_| random.sample(law))),
                )?;
                let steps = |cycle| -> Result<f64> {
                    let mut small = SmallChange(&model, vec![1.0; 2].into());
                    let mut run = Ecm::new(&model, cycle, model.units().standardise(&small.1))?;
                    Ok(em::run(&mut run, 10_000, &mut [&mut small])?.iterations as f64)
                };
                let [ecm, em] = rates(&model, &[1.0, shape as f64])?;
                Ok([ecm, em, steps(Cycle::Ecm)?, steps(Cycle::Em)?])
            })?;
        Ok(Column {
            shape: shape as f64,
            replicates,
            rates: [ecm, em],
            published_rates,
            iterations: [ecm_steps, em_steps],
            published_iterations,
        })
    };
    published.into_iter().zip(1..).map(column).collect()
}

/// The four traces of Figure 1. Each fit starts from the true parameters.
pub fn figure1(seed: u64, replicates: usize) -> Result<Vec<Trace>> {
    let normal = |random: &mut ChaCha8Rng| -> f64 { random.sample(StandardNormal) };
    let bivariate = |random: &mut ChaCha8Rng, size: usize, variance: f64| {
        let samples = [1.0, variance].map(|variance| {
            Censored::above(1.0, (0..size).map(|_| variance.sqrt() * normal(random)))
        });
        rates(&Bivariate::new(&Cpu::<f64>::new(), &samples)?, &[0.0, 1.0, variance])
    };
    let hmm = |random: &mut ChaCha8Rng, size: usize, phi: f64| {
        let later = (1..size).scan(0.0, |deviation, _| {
            *deviation = phi * *deviation + normal(random);
            Some(*deviation + 3.0 * f64::from(random.random_bool(0.5)))
        });
        rates(
            &Hmm::new(&Cpu::<f64>::new(), &Vec::from_iter([0.0].into_iter().chain(later)), true)?,
            &[3.0, phi],
        )
    };
    let settings = [
        ("bivariate", "var2 = 1", 1.0),
        ("bivariate", "var2 = 1.25", 1.25),
        ("hmm", "phi = 0.7", 0.7),
        ("hmm", "phi = -0.7", -0.7),
    ];
    let trace = |(index, (model, label, truth))| {
        let mut trace = Trace {
            model,
            label,
            sizes: SIZES.to_vec(),
            differences: Vec::new(),
            ecm_rates: Vec::new(),
        };
        for size in SIZES {
            let ([difference, rate], _) =
                simulate(seed, 1000 * index + size, replicates, |random| {
                    let [ecm, em] = if model == "hmm" {
                        hmm(random, size, truth)
                    } else {
                        bivariate(random, size, truth)
                    }?;
                    Ok([(ecm - em).abs(), ecm])
                })?;
            trace.differences.push(difference);
            trace.ecm_rates.push(rate);
        }
        Ok(trace)
    };
    settings.into_iter().enumerate().map(trace).collect()
}
