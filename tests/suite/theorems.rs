//! Hero and Fessler's theorems: the reference values, and that the checks can fail.

use std::sync::Arc;

use ndarray::{Array3, Axis};
use rand::RngExt;
use recon::backend::Cpu;
use recon::em::dense::Vector;
use recon::geometry::{Footprint, Grid};
use recon::monitor::theorem1::Theorem1;
use recon::monitor::verify::{Example, Verifier, standard_beam, standard_phantom};
use recon::monitor::{Goals, Limit, LogSurrogate, Objective, Tracker, Verdict, Work};
use recon::projector::{System, UserMatrix};
use recon::tomography::{Measurement, Model, Reconstruction};

use crate::support::*;

/// A problem as a plain matrix, so that its update can be the plain reference's.
struct Case(Reference);

impl Case {
    fn noise_free(system: &System, image: &Array3<f64>, scale: f64) -> Self {
        let matrix = system.to_matrix().unwrap().map(|weight| weight * scale);
        let counts = (&matrix * &image.flatten()).to_vec();
        Self(Reference::new(matrix, counts))
    }

    fn standard() -> Self {
        let beam = standard_beam(Grid::new(8, 8), 16, Footprint::Line);
        Self::noise_free(&System::Parallel(beam), &standard_phantom([8, 8]), 1.0 / 16.0)
    }

    fn example(example: Example) -> Self {
        let (system, image) = example.problem().unwrap();
        Self::noise_free(&system, &image, 1.0)
    }

    fn with_model<R>(&self, work: impl FnOnce(&Model<Cpu<f64>>) -> R) -> R {
        let matrix = UserMatrix::new(self.0.matrix.clone(), [1, self.0.matrix.cols()]).unwrap();
        let projector = System::Matrix(Arc::new(matrix)).projector(&Cpu::new(), 1).unwrap();
        let counts =
            Array3::from_shape_vec((self.0.counts.len(), 1, 1), self.0.counts.clone()).unwrap();
        work(&Model::new(&*projector, Measurement::of(counts.view())).unwrap())
    }

    fn update(&self, image: &Vector) -> Vector {
        let mut next = image.clone();
        self.0.update(next.as_mut_slice(), |_| true);
        next
    }

    fn verifying<R>(
        &self,
        update: impl Fn(&Vector) -> Vector,
        move_limit: f64,
        work: impl FnOnce(&mut Verifier) -> R,
    ) -> R {
        self.with_model(|model| {
            let objective = Objective::new(model, Work::new(Work::FULL, 1.0)).unwrap();
            let mut limit = Limit::find(&objective, None, true).unwrap();
            limit.image[0] *= 1.0 + move_limit;
            work(&mut Verifier {
                objective: &objective,
                limit: &limit,
                weights: objective.weights(&limit.image).unwrap(),
                step: &mut |image| Ok(update(image)),
                round_off: f64::EPSILON,
                steps: 40_000,
                is_standard: false,
            })
        })
    }

    fn with_verifier<R>(&self, work: impl FnOnce(&mut Verifier) -> R) -> R {
        self.verifying(|image| self.update(image), 0.0, work)
    }
}

/// The log norm of a run, and its ratio less α, for the step from each iterate.
fn course(verifier: &mut Verifier, start: Vector) -> (Vec<f64>, Vec<f64>) {
    let norms: Vec<_> = verifier
        .run(start)
        .unwrap()
        .history()
        .points("log_norm")
        .iter()
        .map(|point| point.1)
        .collect();
    let excess =
        norms.windows(2).map(|pair| pair[1] / pair[0] - verifier.limit.rate.alpha).collect();
    (norms, excess)
}

fn claim_value(verifier: &mut Verifier, name: &str) -> f64 {
    verifier
        .verify()
        .unwrap()
        .claims
        .iter()
        .find(|claim| claim.name == name)
        .unwrap()
        .value
        .unwrap()
}

#[test]
fn the_counterexample_to_theorem_2() {
    Case::example(Example::AboveAlpha).with_verifier(|verifier| {
        assert_near!(verifier.limit.rate.alpha, 0.8, 1e-13);
        let slowest = Vector::from(vec![-3f64.sqrt() / 2.0, 3f64.sqrt() / 6.0]);
        assert_near!(verifier.limit.slowest.as_ref().unwrap()[0].abs(), -slowest[0], 1e-12);
        assert_near!(verifier.second_order(&slowest).unwrap(), 0.04618802, 1e-8);
        for (start, expected) in [
            ([0.5, 3.5], [0.03431017, 0.004544434, 6.19769e-7]),
            ([2.0, 2.0], [-0.04063042, -0.003904182, -5.08310e-7]),
        ] {
            let mut error = verifier.error(&start.to_vec().into());
            let excess = [(); 51].map(|()| {
                let before = verifier.norm(&error);
                error = verifier.step_error(&error).unwrap();
                verifier.norm(&error) / before - 0.8
            });
            assert!(excess.iter().all(|excess| excess * expected[0] > 0.0));
            for (step, expected, tolerance) in
                [(0, expected[0], 1e-8), (10, expected[1], 1e-9), (50, expected[2], 1e-8)]
            {
                assert_near!(excess[step], expected, tolerance);
            }
        }
        assert_near!(course(verifier, vec![20.0, 1.0].into()).1[0] + 0.8, 1.109271, 1e-6);
        assert_near!(claim_value(verifier, "certified_radius"), 0.193248, 1e-6);
        assert_near!(claim_value(verifier, "sampled_radius"), 0.483, 0.02);
    });
}

#[test]
fn the_example_in_which_the_norm_matters() {
    let case = Case::example(Example::NormMatters);
    case.with_verifier(|verifier| {
        assert_near!(verifier.limit.rate.alpha, 0.9980984389, 1e-10);
        let mut image = verifier.objective.flat().unwrap();
        for (euclidean, log) in [(4.434712, 4.843402), (4.875901, 4.503518), (5.378336, 4.331630)] {
            assert_near!((&image - &verifier.limit.image).norm(), euclidean, 1e-6);
            assert_near!(verifier.norm(&verifier.error(&image)), log, 1e-6);
            image = case.update(&image);
        }
    });
}

#[test]
fn the_standard_scan() {
    let case = Case::standard();
    assert_eq!(case.0.matrix.nnz(), 1280);
    assert_near!(case.0.matrix.data().iter().sum(), 64.18290976738, 1e-10);
    assert_near!(case.0.counts.iter().sum(), 104.03167779489, 1e-10);
    case.with_verifier(|verifier| {
        let (objective, best, gap) =
            (verifier.objective, &verifier.limit.image, verifier.limit.rate.one_minus_alpha);
        assert_close!(best, &standard_phantom([8, 8]), 1e-10);
        assert_near!(objective.value(best).unwrap(), -126.84147535292, 1e-10);
        assert_near!(gap, 2.974130627e-4, 1e-13);

        let flat = objective.flat().unwrap();
        let mirror = best.zip_map(&flat, |best, flat| best * best / flat);
        for (start, expected) in [
            (flat.clone(), [(4.337513e-1, -3.105e-2), (2.939464e-2, -9.681e-4)]),
            (mirror, [(4.085435e-1, -5.545e-3), (2.839779e-2, 9.461e-4)]),
        ] {
            let (norms, excess) = course(verifier, start);
            assert_near!(norms[0], 4.791894, 1e-6);
            for (step, (norm, scaled_excess)) in [1000, 10_000].into_iter().zip(expected) {
                assert_near!(norms[step] / norm, 1.0, 1e-6);
                assert_near!(excess[step] / gap / scaled_excess, 1.0, 1e-3);
            }
        }

        let surrogate = LogSurrogate::new(objective, best);
        let theorem = Theorem1 {
            surrogate: &surrogate,
            fixed: &surrogate.point(best),
            weights: &verifier.weights,
        };
        let step_from =
            |image: &Vector| [image, &case.update(image)].map(|image| surrogate.point(image));
        let [previous, next] = step_from(&flat);
        for (nodes, range) in [(2, 1e-5..2e-4), (4, 5e-10..1e-8), (16, 0.0..1e-14)] {
            let residual = theorem.recursion_residual(&previous, &next, nodes).unwrap();
            assert!(range.contains(&residual), "{nodes}: {residual}");
        }
        assert_near!(theorem.contraction(&previous, &next).unwrap(), 1.01303046, 1e-8);
        let [previous, next] = step_from(&case.0.ml_em(1000).into());
        assert_near!(theorem.contraction(&previous, &next).unwrap(), 1.00014444, 1e-8);
    });
}

#[test]
fn the_fixtures_maximisers_and_rates() {
    let folder = Folder::new();
    for name in ["tomo", "tomo_boundary"] {
        let expected = fixture_json(&format!("maths/{name}.json"));
        let problem = format!("@maths/{name}_Y.csv --matrix @maths/tomo_P.mtx");
        let facts = folder.run(&format!("verify {problem}"));
        assert_near!(number(&facts["alpha"]), number(&expected["alpha"]), 1e-9);
        assert_near!(number(&facts["rate"]), number(&expected["rate"]), 1e-9);
        assert_near!(number(&facts["observed_ratio"]), number(&expected["rate"]), 1e-6);
        assert_near!(number(&facts["log_likelihood"]), number(&expected["loglik"]), 1e-8);
        assert_eq!(
            (&facts["passed"], &facts["applicable"]),
            (&true.into(), &(name == "tomo").into())
        );

        folder.run(&format!(
            "{problem} --reference auto --precision f64 --iterations 10 --history h.json"
        ));
        let history: serde_json::Value = serde_json::from_str(&folder.text("h.json")).unwrap();
        for (iteration, norm) in expected["weighted_log_error"].as_object().unwrap() {
            assert_near!(
                number(&history[iteration.parse::<usize>().unwrap()]["log_norm"]),
                number(norm),
                1e-7
            );
        }

        let counts = recon::io::read_list(&fixture(&format!("maths/{name}_Y.csv"))).unwrap();
        let matrix = recon::io::read_matrix(&fixture("maths/tomo_P.mtx"), counts.len()).unwrap();
        let best = Case(Reference::new(matrix, counts))
            .with_verifier(|verifier| verifier.limit.image.clone());
        for (pixel, expected) in best.iter().zip(numbers(&expected["theta_star"])) {
            assert_near!(*pixel, expected, 1e-8 * expected);
        }
    }
}

fn failures(verifier: &mut Verifier) -> Vec<&'static str> {
    let claims = verifier.verify().unwrap().claims;
    claims.iter().filter(|claim| claim.verdict == Verdict::Fail).map(|claim| claim.name).collect()
}

#[test]
fn each_wrong_program_is_caught() {
    let case = Case::standard();
    let brief = |verifier: &mut Verifier| {
        verifier.steps = 300;
        failures(verifier)
    };
    let caught = |failed: Vec<&str>, by: &[&str]| {
        assert!(by.iter().all(|name| failed.contains(name)), "{failed:?}")
    };
    assert_eq!(case.with_verifier(brief), [""; 0]);

    let damped = |image: &Vector| image.lerp(&case.update(image), 0.99);
    caught(case.verifying(damped, 0.0, brief), &["probe", "recursion", "root_factor"]);

    let flat_sensitivity =
        |image: &Vector| case.update(image).component_mul(&Vector::from(case.0.back(|_| 1.0)));
    caught(case.verifying(flat_sensitivity, 0.0, brief), &["fixed_point", "counts"]);

    // With its own sensitivity, an unmatched back projector keeps the fixed point.
    let other =
        Reference::new(case.0.matrix.map(|weight| weight.powf(1.02)), case.0.counts.clone());
    let unmatched = |image: &Vector| {
        let means = case.0.means(image.as_slice());
        let back = other.back(|row| other.counts[row] / means[row]);
        image.component_mul(&Vector::from(back)).component_div(&Vector::from(other.back(|_| 1.0)))
    };
    caught(case.verifying(unmatched, 0.0, brief), &["weights", "counts", "recursion"]);

    let unweighted = |verifier: &mut Verifier| {
        verifier.weights.fill(1.0);
        brief(verifier)
    };
    caught(case.with_verifier(unweighted), &["weights"]);
    caught(case.verifying(|image| case.update(image), 1e-5, brief), &["fixed_point", "probe"]);
}

/// Sparse or dense, tall or wide, with few counts or many.
fn random_case(seed: u64) -> Case {
    let random = &mut seeded(seed);
    let (rows, columns) = (random.random_range(2..40), random.random_range(2..14));
    let density = random.random_range(0.25..1.0);
    let mut dense = ndarray::Array2::from_shape_simple_fn((rows, columns), || {
        f64::from(random.random_bool(density)) * random.random::<f64>()
    });
    dense[[0, 0]] = 1.0;
    if seed.is_multiple_of(7) {
        let first = dense.column(0).to_owned();
        dense.column_mut(1).assign(&first);
    }
    let image = random_array([1, 1, columns], random) * 10f64.powf(random.random_range(0.0..5.0));
    let mut counts: Array3<f64> =
        dense.dot(&image.flatten()).insert_axis(Axis(1)).insert_axis(Axis(2));
    recon::phantom::draw_counts(&mut counts, seed);
    counts[[0, 0, 0]] += 1.0;
    Case(Reference::new(Matrix::csr_from_dense(dense.view(), 0.0), counts.flatten().to_vec()))
}

#[test]
fn a_correct_run_never_fails_and_its_gap_is_certified() {
    let (mut applicable, mut with_zeros, mut deficient) = (0, 0, 0);
    for seed in (0..120).chain([979]) {
        let case = random_case(seed);
        let best = case.with_verifier(|verifier| {
            verifier.steps = 5000;
            let failed: Vec<_> = verifier
                .verify()
                .unwrap()
                .claims
                .into_iter()
                .filter(|claim| claim.verdict == Verdict::Fail)
                .collect();
            assert!(failed.is_empty(), "seed {seed}: {failed:?} {:?}", verifier.limit.rate);
            let rate = &verifier.limit.rate;
            applicable += usize::from(rate.applicable);
            with_zeros += usize::from(rate.zeros > 0);
            deficient += usize::from(rate.deficient_rank);
            case.0.log_likelihood(verifier.limit.image.as_slice())
        });
        let samples = case.with_model(|model| {
            let mut run = Reconstruction::new(model, None).unwrap();
            let mut tracker = Tracker::new(&run, Goals::default()).unwrap();
            recon::em::run(&mut run, 200, &mut [&mut tracker]).unwrap();
            tracker.finish(model).unwrap()
        });
        for sample in samples {
            let (true_gap, rounding) = (best - sample.fit.log_likelihood, 1e-13 * sample.counts);
            assert!(
                (-rounding..sample.gap + rounding).contains(&true_gap),
                "seed {seed}: {true_gap} {sample:?}"
            );
        }
    }
    assert!(
        applicable.min(with_zeros).min(deficient) >= 10,
        "{applicable} {with_zeros} {deficient}"
    );
}

#[test]
fn verify_passes_on_each_backend_and_finds_the_rate() {
    let folder = Folder::new();
    for backend in backends() {
        let facts = folder.run(&format!("verify --backend {backend}"));
        let checks = facts["checks"].as_array().unwrap();
        let value = |name: &str| {
            number(&checks.iter().find(|check| check["name"] == name).unwrap()["value"])
        };
        let passes = checks.iter().filter(|check| check["verdict"] == "pass").count();
        assert!(
            facts["passed"] == true && passes >= if backend == "cpu" { 15 } else { 11 },
            "{facts:#}"
        );
        assert_near!(value("certified_radius"), 2.07785e-4, 1e-9);
        assert_near!(value("sampled_radius"), 1.9e-3, 5e-5);
    }
    for (size, gap) in [(16, 1.41e-4), (32, 2.21e-5)] {
        let facts = folder.run(&format!("verify --size {size}"));
        assert_near!((1.0 - number(&facts["alpha"])) / gap, 1.0, 0.005);
        assert_near!((1.0 - number(&facts["observed_ratio"])) / gap, 1.0, 0.005);
    }
}

#[test]
fn zeros_and_deficient_rank_are_no_failure() {
    let folder = Folder::new();
    for (options, reason) in [
        ("--views 8", "deficient rank"),
        ("--size 20 --views 6", "deficient rank"),
        ("--size 16 --counts 1e4", "zero in"),
        ("--size 24 --seed 5 --projector strip", "zero in"),
        ("--phantom shepp.png --size 32", "no linear rate"),
    ] {
        let facts = folder.run(&format!("verify {options}"));
        assert!(facts["passed"] == true && facts["applicable"] == false, "{options}");
        assert!(
            facts["reason"].as_str().unwrap().contains(reason),
            "{options}: {}",
            facts["reason"]
        );
        assert_eq!(number(&facts["rate"]) < 1.0, reason != "no linear rate", "{options}");
    }
}
