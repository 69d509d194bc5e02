//! `recon verify`: Hero and Fessler's theorems, checked on the update that really runs.

use std::path::PathBuf;

use ndarray::{Array3, Axis};

use super::engine::Task;
use super::phantom::{PhantomOptions, load_phantom};
use super::record::{RecordOptions, settings_section, without_folders};
use super::scan::Scan;
use super::{
    BeamOptions, Compute, ComputeOptions, Feedback, PriorOptions, ScanOptions, Size, describe,
    refuse, watch,
};
use crate::backend::{Backend, Cpu, Real};
use crate::em::dense::Vector;
use crate::error::{Result, ensure};
use crate::geometry::{Footprint, Grid};
use crate::io::Input;
use crate::io::{Outputs, Precision};
use crate::monitor::verify::{Example, Verifier, standard_beam, standard_phantom};
use crate::monitor::{Claim, Limit, Objective, Rate, Verdict, Work};
use crate::phantom;
use crate::projector::System;
use crate::report::{Page, Section};
use crate::tomography::{Model, Potential, Prior, Reconstruction};

/// The most pixels along a side of a simulated scan. Beyond it the rate cannot be found in time.
const MAX_SIZE: usize = 512;

/// Options of `recon verify`.
#[derive(Clone, Debug, Default, clap::Args, serde::Serialize)]
pub struct Options {
    /// Your own counts, for --matrix [default: a simulated scan]
    #[arg(value_name = "COUNTS")]
    pub scan: Option<Input>,
    /// Your own system matrix: .mtx or .npz
    #[arg(long, value_name = "FILE")]
    pub matrix: Option<Input>,
    /// Pixels along each side of the image [default: 8]
    #[arg(long, value_name = "N|ROWSxCOLUMNS")]
    pub size: Option<Size>,
    /// The number of views [default: twice the size]
    #[arg(long, value_name = "N")]
    pub views: Option<usize>,
    /// Draw Poisson counts with this expected total [default: no noise]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub counts: Option<f64>,
    /// The seed of the noise; alone, it draws 1e6 counts
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    /// Scan this picture, resampled to the size [default: a disc with a hot spot]
    #[arg(long, value_name = "FILE")]
    pub phantom: Option<Input>,
    /// Add a uniform activity, as a fraction of the phantom's highest
    #[arg(long, value_name = "F", allow_negative_numbers = true)]
    pub floor: Option<f64>,
    /// What a bin measures [default: line]
    #[arg(long, value_enum, ignore_case = true)]
    pub projector: Option<Footprint>,
    /// A prior, for penalised EM.
    #[command(flatten)]
    pub penalty: PriorOptions,
    /// What to write.
    #[command(flatten)]
    pub record: RecordOptions,
    /// Where the update runs. On the CPU it is in `f64` unless `f32` is asked for.
    #[command(flatten)]
    pub compute: ComputeOptions,
}

/// What `recon verify` found.
#[derive(Debug, serde::Serialize)]
pub struct Facts {
    /// Where the update ran.
    #[serde(flatten)]
    pub compute: Compute,
    /// Pixels that some ray sees.
    pub unknowns: usize,
    /// At θ*, less any penalty.
    pub log_likelihood: f64,
    /// What the theory predicts.
    #[serde(flatten)]
    pub rate: Rate,
    /// The measured ratio of successive errors, to hold against `rate`.
    pub observed_ratio: Option<f64>,
    /// `run` if it comes from the end of a run, and `probe` if from single steps near θ*.
    pub observed_by: &'static str,
    /// Whether no check failed.
    pub passed: bool,
    /// Each claim, with its verdict.
    pub checks: Vec<Claim>,
    /// The files that were written.
    #[serde(serialize_with = "super::lossy_paths")]
    pub outputs: Vec<PathBuf>,
}

/// Runs the checks. One that fails is no error: see [`Facts::passed`].
pub fn run(options: &Options, feedback: &dyn Feedback) -> Result<Facts> {
    options.penalty.validate()?;
    options.compute.with_threads(|| {
        let inputs = [&options.scan, &options.matrix, &options.phantom];
        let outputs = Outputs::new(inputs.into_iter().flatten().map(Input::as_path));
        let engine = options.compute.open(0.0, Precision::F64, feedback)?;
        engine.run(&Job { options, compute: engine.describe(), outputs, feedback })
    })
}

struct Job<'a> {
    options: &'a Options,
    compute: Compute,
    outputs: Outputs,
    feedback: &'a dyn Feedback,
}

impl Task for Job<'_> {
    type Output = Facts;

    fn run<B: Backend>(&self, backend: &B) -> Result<Facts> {
        let (options, mut outputs) = (self.options, self.outputs.clone());
        let records = options.record.claim(&mut outputs)?;
        let (scan, exact) = options.problem(self.feedback)?;
        let prior = options.penalty.prior(&scan)?;
        ensure!(
            prior.is_none_or(|prior| prior.potential == Potential::Quadratic),
            Usage,
            "Theorem 1 needs a smooth Q, so verify takes only --prior quadratic; --history shows the others' objective"
        );
        let exact = exact.filter(|_| prior.is_none());
        let mut examples = Vec::new();
        for example in [Example::NormMatters, Example::AboveAlpha] {
            let (system, image) = example.problem()?;
            let counts = system.projector(&Cpu::<f64>::new(), 1)?.project(image.view())?;
            let scan = Scan::of(system, counts, false);
            examples.push(with_verifier(backend, &scan, None, Some(&image), |verifier| {
                example.check(verifier)
            })?);
        }

        with_verifier(backend, &scan, prior, exact.as_ref(), |verifier| {
            verifier.is_standard = options.is_standard();
            let found = verifier.verify()?;
            let (objective, limit) = (verifier.objective, verifier.limit);
            let checks = [found.claims, examples].concat();
            let vanishing =
                checks.iter().find(|claim| claim.name == "zero").and_then(|claim| claim.value);
            let probed = found.probe_ratio.map(|ratio| ratio.max(vanishing.unwrap_or(0.0)));
            let facts = Facts {
                compute: self.compute.clone(),
                unknowns: objective.sensitivity.iter().filter(|&&seen| seen > 0.0).count(),
                log_likelihood: objective.value(&limit.image)?,
                rate: limit.rate.clone(),
                observed_ratio: found.run_ratio.or(probed),
                observed_by: if found.run_ratio.is_some() { "run" } else { "probe" },
                passed: checks.iter().all(|claim| claim.verdict != Verdict::Fail),
                checks,
                outputs: Vec::new(),
            };
            if records.are_wanted() {
                let [flat, mirror] = [0, 1].map(|run| found.runs[run].history());
                let runs = [("flat start", &flat), ("mirrored start", &mirror)];
                records.write(&runs, watch::prediction(&limit.rate), || {
                    let iterates = found.runs[0]
                        .images
                        .iter()
                        .map(|(number, image)| (format!("iteration {number}"), image));
                    let images = iterates.chain([("the maximiser θ*".into(), &limit.image)]);
                    let frames: Vec<_> = images
                        .map(|(label, image)| {
                            (label, objective.unflatten(image).remove_axis(Axis(0)))
                        })
                        .collect();
                    page(options, &facts, frames)
                })?;
            }
            Ok(Facts { outputs: outputs.paths(), ..facts })
        })
    }
}

fn page(options: &Options, facts: &Facts, frames: Vec<(String, ndarray::Array2<f64>)>) -> Page {
    let subject = options.scan.as_ref().or(options.phantom.as_ref());
    Page {
        title: format!(
            "Convergence of ML-EM on {}",
            subject.map_or("a simulated scan".into(), |path| without_folders(path))
        ),
        first_frame: frames.len() - 1,
        frames,
        overview: None,
        charts: Vec::new(),
        sections: vec![
            Section { heading: "Checks", has_header: true, rows: describe::claims(&facts.checks) },
            Section { heading: "Result", has_header: false, rows: describe::verification(facts) },
            settings_section(options),
        ],
    }
}

/// Analyses a scan in `f64`, and hands over a verifier of `backend`'s update on it.
fn with_verifier<B: Backend, R>(
    backend: &B,
    scan: &Scan,
    prior: Option<Prior>,
    exact: Option<&Array3<f64>>,
    check: impl FnOnce(&mut Verifier) -> Result<R>,
) -> Result<R> {
    let projector = scan.system.projector(&Cpu::<f64>::new(), 1)?;
    let cost = scan.projection_cost(projector.symmetries());
    let model = Model::new(&*projector, scan.measurement())?.with_prior(prior)?;
    let objective = Objective::new(&model, Work::new(Work::FULL, cost))?;
    let limit = Limit::find(
        &objective,
        exact.map(|image| objective.flatten(image.view())).transpose()?,
        true,
    )?;

    let tested_projector = scan.system.projector(backend, 1)?;
    let tested_model = Model::new(&*tested_projector, scan.measurement())?.with_prior(prior)?;
    let mut tested = Reconstruction::new(&tested_model, None)?;
    check(&mut Verifier {
        objective: &objective,
        limit: &limit,
        weights: objective.weights(&limit.image)?,
        step: &mut |image| tested.step_from(image.as_slice()).map(Vector::from),
        round_off: B::Real::ROUND_OFF,
        // Each step on a GPU is a round trip.
        steps: ((4e8 / cost) as usize).clamp(30, if B::QUEUES { 1000 } else { 100_000 }),
        is_standard: false,
    })
}

impl Options {
    fn simulation_given(&self) -> [(&'static str, bool); 6] {
        [
            ("--views", self.views.is_some()),
            ("--counts", self.counts.is_some()),
            ("--seed", self.seed.is_some()),
            ("--phantom", self.phantom.is_some()),
            ("--floor", self.floor.is_some()),
            ("--projector", self.projector.is_some()),
        ]
    }

    fn is_standard(&self) -> bool {
        self.scan.is_none()
            && self.penalty.prior.is_none()
            && self.size.is_none()
            && self.simulation_given().iter().all(|option| !option.1)
    }

    /// The scan, and a maximiser of it if one is known.
    fn problem(&self, feedback: &dyn Feedback) -> Result<(Scan, Option<Array3<f64>>)> {
        ensure!(
            self.scan.is_some() == self.matrix.is_some(),
            Usage,
            "your own problem needs both COUNTS and --matrix FILE"
        );
        let Some(path) = &self.scan else { return self.simulate() };
        refuse(&self.simulation_given(), "--matrix")?;
        let model = ScanOptions { matrix: self.matrix.clone(), ..ScanOptions::default() };
        let scan = model.load(
            path,
            &BeamOptions { size: self.size, ..BeamOptions::default() },
            feedback,
        )?;
        ensure!(
            scan.slices() == 1,
            Input,
            "{}: it has {} frames, and verify takes one",
            path.display(),
            scan.slices()
        );
        Ok((scan, None))
    }

    fn simulate(&self) -> Result<(Scan, Option<Array3<f64>>)> {
        let Size(shape @ [rows, columns]) = self.size.unwrap_or(Size([8; 2]));
        ensure!(
            rows.max(columns) <= MAX_SIZE,
            Usage,
            "--size: verify simulates up to {MAX_SIZE} pixels a side"
        );
        let views = self.views.unwrap_or(2 * rows.max(columns));
        let options = PhantomOptions {
            counts: self.counts,
            floor: self.floor,
            views: Some(views),
            ..PhantomOptions::default()
        };
        let (total, floor) = options.validate()?;
        let load = |path: &Input| load_phantom(path, Some(Size(shape))).map(|phantom| phantom.0);
        let mut truth = self.phantom.as_ref().map_or(Ok(standard_phantom(shape)), load)?;
        ensure!(
            truth.dim().0 == 1,
            Input,
            "the phantom has {} slices, and verify takes one",
            truth.dim().0
        );
        truth += floor * truth.fold(0.0, |peak: f64, &value| peak.max(value));

        let beam = standard_beam(
            Grid::new(rows, columns),
            views,
            self.projector.unwrap_or(Footprint::Line),
        );
        let system = System::Parallel(beam);
        // Each view counts for an equal share, so that a pixel's sensitivity is about 1.
        let mut counts =
            system.projector(&Cpu::<f64>::new(), 1)?.project(truth.view())? / views as f64;
        let factors = Some(counts.mapv(|_| 1.0 / views as f64));
        let is_noisy = self.counts.is_some() || self.seed.is_some();
        if is_noisy {
            counts *= total / counts.sum();
            phantom::draw_counts(&mut counts, self.seed.unwrap_or(0));
        }
        Ok((Scan { factors, ..Scan::of(system, counts, false) }, (!is_noisy).then_some(truth)))
    }
}
