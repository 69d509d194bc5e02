//! EM and ECM for the statistical models.

use std::fmt::Write;

use rand::RngExt;
use rand_distr::StandardNormal;
use recon::backend::Cpu;
use recon::em::dense::{Matrix, Vector, jacobian, spectral_radius};
use recon::em::ecm::{Cycle, Ecm, Model, fit};
use recon::statistics::{Bivariate, Censored, Design, Gamma, Hmm, Regression, Standardised};
use serde_json::Value;

use crate::support::{
    Folder, assert_close, assert_near, backends, difference, fixture, fixture_json, number,
    numbers, seeded,
};

const MODELS: [&str; 4] = ["regression", "bivariate", "hmm", "gamma"];

fn fixture_command(model: &str) -> String {
    format!("ecm {model} @maths/{model}.csv {}", if model == "hmm" { "--paper" } else { "" })
}

fn square(value: &Value) -> Matrix {
    let entries = numbers(value);
    Matrix::from_row_slice(entries.len().isqrt(), entries.len().isqrt(), &entries)
}

fn assert_each_near(actual: &[f64], expected: &[f64], tolerance: f64, context: &str) {
    assert_eq!(actual.len(), expected.len());
    actual
        .iter()
        .zip(expected)
        .for_each(|(&actual, &expected)| assert_near!(actual, expected, tolerance, "{context}"));
}

#[test]
fn the_fixtures_are_matched() {
    let folder = Folder::new();
    for (model, algorithm) in MODELS
        .into_iter()
        .flat_map(|model| ["em", "ecm", "conjugate"].map(|algorithm| (model, algorithm)))
    {
        let (case, context) =
            (fixture_json(&format!("maths/{model}.json")), format!("{model} {algorithm}"));
        let start =
            numbers(&case["start"]).iter().map(f64::to_string).collect::<Vec<_>>().join(",");
        let facts = folder.run(&format!(
            "{} --algorithm {algorithm} --start {start} --history h.json --verify",
            fixture_command(model)
        ));
        assert_eq!(
            (&facts["parameters"], &facts["algorithm"]),
            (&case["parameters"], &algorithm.into())
        );
        assert_each_near(&numbers(&facts["estimate"]), &numbers(&case["mle"]), 1e-8, &context);
        assert_near!(number(&facts["log_likelihood"]), number(&case["loglik"]), 1e-9, "{context}");
        for (ours, theirs) in [
            ("rate_em", "rate_em"),
            ("rate_ecm", "rate_ecm"),
            ("rate", if algorithm == "ecm" { "rate_ecm" } else { "rate_em" }),
        ] {
            assert_near!(number(&facts[ours]), number(&case[theirs]), 1e-6, "{context}");
        }
        assert_near!(number(&facts["observed_rate"]), number(&facts["rate"]), 0.05, "{context}");
        for matrix in ["info_complete", "info_observed", "jacobian_em", "jacobian_ecm"] {
            assert_close!(
                &numbers(&facts[matrix]),
                &numbers(&case[matrix]),
                1e-6,
                "{context} {matrix}"
            );
        }
        let errors =
            square(&case["info_observed"]).try_inverse().unwrap().diagonal().map(f64::sqrt);
        assert_close!(&numbers(&facts["standard_errors"]), &errors, 1e-6, "{context}");
        assert!(facts["checks"][0]["verdict"] == "pass" && facts["checks"][1]["verdict"] == "pass");

        let history: Vec<Value> = serde_json::from_str(&folder.text("h.json")).unwrap();
        assert_near!(number(&history[0]["log_likelihood"]), number(&case["loglik_start"]), 1e-9);
        assert!(history.is_sorted_by(
            |a, b| number(&a["log_likelihood"]) <= number(&b["log_likelihood"]) + 1e-12
        ));
        let iterates = match (model, algorithm) {
            ("gamma", "em") => "iterates_ecm_o",
            ("gamma", "ecm") => "iterates_ecm_r",
            ("gamma", _) => "iterates_ecm_cd",
            (_, "conjugate") => continue,
            _ => &format!("iterates_{algorithm}"),
        };
        for (iteration, expected) in case[iterates].as_object().unwrap() {
            let row = &history[iteration.parse::<usize>().unwrap()];
            let ours: Vec<_> = case["parameters"]
                .as_array()
                .unwrap()
                .iter()
                .map(|name| number(&row[name.as_str().unwrap()]))
                .collect();
            assert_each_near(&ours, &numbers(expected), 1e-9, &context);
        }
    }
}

fn normals(seed: u64) -> impl FnMut() -> f64 {
    let mut random = seeded(seed);
    move || random.sample(StandardNormal)
}

/// Levels of −1 and 2, φ = 0.5, unit variance, and chances of 0.9 and 0.7 of staying.
fn switching_series(len: usize) -> Vec<f64> {
    let (mut normal, mut random, mut state, mut deviation) = (normals(1), seeded(2), 0, 0.0);
    let next = |_| {
        state = if random.random_bool([0.9, 0.7][state]) { state } else { 1 - state };
        deviation = 0.5 * deviation + normal();
        deviation + [-1.0, 2.0][state]
    };
    (0..len).map(next).collect()
}

/// What must hold of any model, with derivatives taken of what really runs.
fn assert_consistent(model: &impl Standardised) {
    let start = model.starts().swap_remove(0);
    let found = fit(model, Cycle::Em, start.clone(), 10_000, &mut []).unwrap();
    let (best, steps) = (&found.estimate, start.map(|_| 1e-5));
    let [em, ecm, conjugate] = [Cycle::Em, Cycle::Ecm, Cycle::Conjugate]
        .map(|cycle| jacobian(|point| cycle.map(model, point), best, &steps).unwrap());
    assert_near!(spectral_radius(&conjugate), spectral_radius(&em), 1e-6);
    assert_close!(&ecm, &found.rates.ecm, 1e-5);

    let score = |point: &Vector| {
        jacobian(|point| Ok(vec![model.expect(point)?.1].into()), point, &(&steps * 30.0))
            .map(|row| row.row(0).transpose())
    };
    assert_close!(
        &-jacobian(score, best, &(&steps * 30.0)).unwrap(),
        &found.rates.observed_information,
        1e-4
    );

    // Away from the E-step's own parameters, every term of Q is at work.
    let (statistics, _) = model.expect(&start).unwrap();
    let q = |point: &Vector| model.surrogate(&statistics, point).unwrap();
    assert_close!(
        &jacobian(|point| Ok(vec![q(point).value].into()), best, &steps).unwrap(),
        &q(best).gradient,
        1e-6
    );
    assert_close!(
        &jacobian(|point| Ok(q(point).gradient), best, &steps).unwrap(),
        &q(best).hessian,
        1e-6
    );
    for (cycle, scale) in [Cycle::Em, Cycle::Ecm, Cycle::Conjugate]
        .into_iter()
        .flat_map(|cycle| [(cycle, 0.02), (cycle, 1.05)])
    {
        let far = &start * scale;
        let (statistics, _) = model.expect(&far).unwrap();
        let value = |point| model.surrogate(&statistics, point).unwrap().value;
        assert!(value(&cycle.apply(model, &statistics, &far)) > value(&far));
    }
}

#[test]
fn conjugate_has_ems_rate_and_every_derivative_is_right() {
    let (cpu, mut normal) = (Cpu::<f64>::new(), normals(3));
    let mut uneven = |shift: f64| {
        let (hidden, seen): (Vec<_>, Vec<_>) = (0..301)
            .map(|_| [normal() + shift, 2.0 * normal() + 1.0].map(|x| (0.5 * x).exp()))
            .partition(|pair| pair[0] > pair[1]);
        Censored {
            observed: seen.iter().map(|pair| pair[0]).collect(),
            censored: hidden.iter().map(|pair| pair[1]).collect(),
        }
    };
    assert_consistent(&Gamma::new(&cpu, &uneven(0.0)).unwrap());
    assert_consistent(&Bivariate::new(&cpu, &[uneven(0.0), uneven(0.4)]).unwrap());
    assert_consistent(&Hmm::new(&cpu, &switching_series(2500), false).unwrap());
    assert_consistent(&Hmm::new(&cpu, &switching_series(77), true).unwrap());
    for shares_coefficients in [false, true] {
        let design = Design {
            responses: Matrix::from_fn(45, 3, |unit, component| {
                if (unit + component) % (4 + component) == 0 {
                    f64::NAN
                } else {
                    normal() + (unit % 3) as f64
                }
            }),
            covariates: Matrix::from_fn(if shares_coefficients { 135 } else { 45 }, 2, |_, _| {
                1.0 + normal()
            }),
            shares_coefficients,
            response_names: vec!["y".into(); 3],
            covariate_names: vec!["x".into(); 2],
        };
        assert_consistent(&Regression::new(&cpu, design).unwrap());
    }
}

#[test]
fn hidden_gamma_values_have_the_right_moments() {
    for (shape, scale, point, mean, mean_log) in
        [(2.0, 1.0, 1.0, 2.5, 0.798173681162), (3.0, 0.5, 4.0, 4.621951219512, 1.523179230370)]
    {
        let model = Gamma::new(
            &Cpu::<f64>::new(),
            &Censored { observed: vec![0.5, 2.0], censored: vec![point] },
        )
        .unwrap();
        let ([_, sum, logs], _) =
            model.expect(&model.units().standardise(&vec![scale, shape].into())).unwrap();
        let unit = (2.5 + point) / 3.0;
        assert_near!(sum * unit - 2.5, mean, 1e-11);
        assert_near!(logs + 3.0 * f64::ln(unit), mean_log, 1e-11);
    }
    let invalid =
        Gamma::new(&Cpu::<f64>::new(), &Censored::above(9.0, [1.0, 2.0].into_iter())).unwrap();
    assert!(Ecm::new(&invalid, Cycle::Em, vec![-1.0, 1.0].into()).is_err());
}

fn table(header: &str, rows: impl IntoIterator<Item = Vec<f64>>) -> String {
    let mut text = format!("{header}\n");
    for row in rows {
        row.iter().for_each(|value| write!(text, "{value},").unwrap());
        text.replace_range(text.len() - 1.., "\n");
    }
    text
}

#[test]
fn the_chunked_scan_equals_a_plain_one() {
    let (folder, series) = (Folder::new(), switching_series(4321));
    folder.write("y.csv", table("y", series.iter().map(|y| vec![y + 500.0])));
    for backend in backends() {
        let facts = folder.run(&format!("ecm hmm y.csv --backend {backend} -o states.csv"));
        let (estimate, errors) = (numbers(&facts["estimate"]), numbers(&facts["standard_errors"]));
        for ((estimate, error), truth) in
            estimate.iter().zip(errors).zip([499.0, 502.0, 0.5, 1.0, 0.9, 0.7])
        {
            assert_near!(*estimate, truth, 4.0 * error);
        }
        let &[low, high, phi, variance, p11, p22] = &estimate[..] else { panic!() };
        let step = |t: usize| {
            Matrix::from_fn(2, 2, |from, to| {
                let residual = series[t] + 500.0
                    - [low, high][to]
                    - phi * (series[t - 1] + 500.0 - [low, high][from]);
                [[p11, 1.0 - p11], [1.0 - p22, p22]][from][to]
                    * (-0.5 * residual * residual / variance).exp()
                    / (std::f64::consts::TAU * variance).sqrt()
            })
        };
        let (mut forward, mut log_likelihood) =
            (vec![Vector::from(vec![1.0 - p22, 1.0 - p11]) / (2.0 - p11 - p22)], 0.0);
        for t in 1..series.len() {
            let next = step(t).tr_mul(&forward[t - 1]);
            log_likelihood += next.sum().ln();
            forward.push(&next / next.sum());
        }
        let tolerance = if backend == "cpu" { 1e-11 } else { 1e-5 };
        assert_near!(number(&facts["log_likelihood"]) / log_likelihood, 1.0, tolerance);
        let (states, mut backward) = (folder.load("states.csv"), Vector::repeat(2, 1.0));
        for t in (0..series.len()).rev() {
            assert_near!(
                states[[t, 1]],
                forward[t][1] * backward[1] / forward[t].dot(&backward),
                tolerance
            );
            backward = (step(t.max(1)) * backward).normalize();
        }
    }
}

#[test]
fn the_gpu_agrees_even_far_from_zero() {
    if backends().len() < 2 {
        return;
    }
    let (folder, mut normal) = (Folder::new(), normals(4));
    let rows = (0..1_000_000).map(|row| {
        let [x, a, b, limit] = [(); 4].map(|()| (1e4 * normal()).round() / 1e4);
        let missing = if row % 5 == 0 { f64::NAN } else { 1000.0 + a + b - x };
        let limit = 1001.0 + (8.0 * limit).round() / 8.0;
        vec![
            1000.0 + x,
            1000.0 + a + 0.5 * x,
            missing,
            limit.min(1000.0 + a),
            f64::from(1000.0 + a > limit),
            1001f64.min(1000.0 + b),
            f64::from(b > 1.0),
        ]
    });
    folder.write("big.csv", table("x,a,b,y1,censored1,y2,censored2", rows));
    let large = ["ecm regression big.csv --response a,b --covariates x", "ecm bivariate big.csv"]
        .map(String::from);
    for command in MODELS.map(fixture_command).into_iter().chain(large) {
        let [gpu, cpu] =
            ["gpu", "cpu"].map(|backend| folder.run(&format!("{command} --backend {backend}")));
        assert_eq!(gpu["backend"], "gpu");
        assert_each_near(&numbers(&gpu["estimate"]), &numbers(&cpu["estimate"]), 1e-4, &command);
        assert!(
            difference(&numbers(&gpu["standard_errors"]), &numbers(&cpu["standard_errors"])) < 3e-3,
            "{command}"
        );
    }
}

#[test]
fn complete_wide_data_give_least_squares() {
    let folder = Folder::new();
    folder.write("a.csv", "Dose,A,B\n0,1,2\n1,3,1\n2,4,4\n3,8,1\n4,9,2\n");
    let command = "ecm regression a.csv --response A,B --covariates dose";
    let facts = folder.run(command);
    assert_each_near(
        &numbers(&facts["estimate"]),
        &[0.8, 2.1, 2.0, 0.0, 0.38, -0.6, 1.2],
        1e-12,
        "",
    );
    assert_near!(numbers(&facts["standard_errors"])[1], f64::sqrt(0.38 / 10.0), 1e-8);
    let [summary, _] = folder.says(command);
    assert!(
        summary.contains("beta[B~dose]") && summary.contains("(A, B) ~ N(intercept + dose"),
        "{summary}"
    );
}

#[test]
fn spreadsheet_files_give_the_clean_result() {
    let folder = Folder::new();
    for model in MODELS {
        let clean = std::fs::read_to_string(fixture(&format!("maths/{model}.csv"))).unwrap();
        let expected = folder.run(&fixture_command(model));
        let (header, body) = clean.split_once('\n').unwrap();
        let empty_row = ",".repeat(header.matches(',').count());
        let spaced = if model == "hmm" {
            body.to_owned()
        } else {
            body.replacen('\n', &format!("\n{empty_row}\n\n"), 3)
        };
        let saved = format!(
            "\u{feff}Results of 3 May{empty_row}\n\n{}\n\n{spaced}{empty_row}\n",
            header.to_uppercase()
        )
        .replace('\n', "\r\n");
        for text in [
            saved.replace(',', ";").replace('.', ","),
            saved.replace(',', "\t"),
            clean.replace(",,", ",NA,"),
            saved,
        ] {
            folder.write("a.csv", &text);
            let facts =
                folder.run(&fixture_command(model).replace(&format!("@maths/{model}"), "a"));
            assert_eq!(facts["estimate"], expected["estimate"], "{text}");
        }
    }
    let events = std::fs::read_to_string(fixture("maths/gamma.csv"))
        .unwrap()
        .replace("y,censored", "time,died")
        .replace(",0\n", ",TRUE\n")
        .replace(",1\n", ",false\n");
    folder.write("a.csv", events);
    let (renamed, expected) = (
        folder.run("ecm gamma a.csv --response time --event died"),
        folder.run(&fixture_command("gamma")),
    );
    assert!(["estimate", "observed", "unobserved"].iter().all(|key| renamed[key] == expected[key]));
}

#[test]
fn bad_data_give_an_error_and_no_estimate() {
    let folder = Folder::new();
    for (command, text, causes) in [
        ("gamma", "y,status\n1,0\n2,1\n", &["no column \"censored\"", "status"][..]),
        ("gamma", "y,censored\n1,0\n\ntwo,0\n3,0\n", &["line 4", "two"]),
        ("gamma", "y,censored\n1,1\n2,1\n3,1\n", &["all 3 values are censored"]),
        ("gamma", "y,censored\n1,0\n0,0\n3,0\n", &["line 3", "positive"]),
        ("gamma", "y,censored\n1,0\n2,2\n3,0\n", &["line 3", "0 or 1"]),
        ("gamma", "y,censored\n1,0\n2,1\n", &["too few"]),
        ("gamma", "y,censored\n", &["too few"]),
        (
            "gamma --iterations 3 --algorithm ecm",
            "y,censored\n1,0\n2,0\n3,1\n",
            &["did not converge"],
        ),
        ("gamma --start 1,-2", "y,censored\n1,0\n2,0\n", &["start"]),
        ("bivariate", "y1,censored1,y2,censored2\n0,0,1,1\n0.5,0,1,1\n", &["second", "censored"]),
        ("hmm", "y\n1\n2\n\n3\n", &["line 4", "gap"]),
        ("hmm", "t,y\n1,1\n2,NA\n3,3\n", &["line 3", "gap"]),
        ("hmm", "y\n1\n2\n3\n", &["too few"]),
        ("hmm", "y\n0\n1\n0\n0\n1\n1\n0\n1\n0\n0\n1\n1\n", &["do not determine"]),
        (
            "regression --response a --covariates x,z",
            "a,x,z\n1,1,2\n3,2,4\n2,3,6\n5,4,8\n",
            &["collinear", "\"z\""],
        ),
        ("regression --response a --covariates x", "a,x\n1,1\n3,\n2,3\n", &["line 3", "missing"]),
        ("regression --response a,b", "a,b\n1,\n3,\n,3\n,4\n", &["never observed together"]),
        ("regression --response a,b", "a,b\n1,2\n3,6\n4,8\n5,10\n", &["converge"]),
        ("regression", "unit,component,y,x1\n1,1,2,1\n1,1,3,1\n", &["lines 2 and 3"]),
    ] {
        folder.write("a.csv", text);
        folder.refuses(&format!("ecm {command} a.csv"), 1, &[&["a.csv"], causes].concat());
    }
}

#[test]
fn the_papers_simulations_reproduce() {
    let folder = Folder::new();
    for column in folder.run("ecm table1 --replicates 100")["columns"].as_array().unwrap() {
        for index in 0..2 {
            assert_near!(
                number(&column["rates"][index]),
                number(&column["published_rates"][index]),
                0.04
            );
        }
    }
    let figure = folder.run("ecm figure1 --replicates 40");
    for trace in figure["traces"].as_array().unwrap() {
        let (differences, rates) = (numbers(&trace["differences"]), numbers(&trace["ecm_rates"]));
        assert!(differences[8] < 0.5 * differences[0] && rates[8] > 0.2, "{trace}");
    }
    assert_eq!(folder.run("ecm figure1 --replicates 40 --threads 3")["traces"], figure["traces"]);
    assert!(folder.text("figure1.svg").contains("(d) Hidden Markov"));
}
