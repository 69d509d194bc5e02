//! `recon SCAN` and `recon --phantom FILE`.

mod facts;
mod files;
mod writer;

use std::path::{Path, PathBuf};
use std::time::Instant;

use ndarray::{Array3, Axis};

pub use facts::Facts;
pub use writer::Reconstructed;

use super::phantom::{PhantomOptions, Truth};
use super::scan::Scan;
use super::solve::{Fbp, Problem, Solution};
use super::study::Loader;
use super::{
    BeamOptions, Caller, ComputeOptions, Convergence, Feedback, MethodOptions, RecordOptions,
    ScanOptions, StudyOptions, WatchOptions, refuse, watch,
};
use crate::em::Stop;
use crate::error::{Error, Result, ensure, fail};
use crate::io::Input;
use crate::io::{self};
use crate::monitor::{self, Goals, History};
use crate::projector::System;
use crate::tomography::{self, Method, Potential};
use crate::{phantom, report};
use files::Files;
pub(crate) use writer::Writer;

/// Options of a reconstruction.
#[derive(Clone, Debug, Default, clap::Args, serde::Serialize)]
pub struct Options {
    /// A sinogram or a stack of them (.npy, TIFF or CSV), or a SPECT or PET scan (Interfile or DICOM)
    #[arg(value_name = "SCAN")]
    pub scan: Option<Input>,
    /// Where to write the image: .npy, .tif or .png; for SPECT and PET also .nii.gz, .dcm or .hv
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Full passes over the data [default: 50 updates, or up to 100000 passes with --tolerance]
    #[arg(long, value_name = "N")]
    pub iterations: Option<usize>,
    /// The image to start from [default: flat]
    #[arg(long, value_name = "FILE")]
    pub start: Option<Input>,
    /// Also write the image after every N iterations, with their number in its name
    #[arg(long, value_name = "N")]
    pub save_every: Option<usize>,
    /// Also write the system matrix, unfolded: .mtx or .npz
    #[arg(long, value_name = "FILE")]
    pub save_matrix: Option<PathBuf>,
    /// How to reconstruct.
    #[command(flatten)]
    pub method: MethodOptions,
    /// The scanner.
    #[command(flatten)]
    pub geometry: BeamOptions,
    /// What the scan's numbers mean.
    #[command(flatten)]
    pub model: ScanOptions,
    /// For SPECT and PET.
    #[command(flatten)]
    pub study: StudyOptions,
    /// A scan to simulate, in place of `scan`.
    #[command(flatten)]
    pub simulation: PhantomOptions,
    /// What to measure.
    #[command(flatten)]
    pub watch: WatchOptions,
    /// What to write of that.
    #[command(flatten)]
    pub record: RecordOptions,
    /// Where to run.
    #[command(flatten)]
    pub compute: ComputeOptions,
    /// For a program that calls this.
    #[arg(skip)]
    #[serde(skip)]
    pub caller: Caller,
}

/// Reconstructs a scan or a phantom, and writes the result.
pub fn run(options: &Options, feedback: &dyn Feedback) -> Result<Reconstructed> {
    options.compute.with_threads(|| {
        let source = options.validate().and_then(|()| options.source())?;
        let files = Files::claim(options, source)?;
        let (scan, truth) = options.load(feedback)?;
        let job = Job {
            options,
            source,
            files,
            writer: Writer::new(options, &scan),
            scan,
            truth,
            feedback,
        };
        let (image, history, facts) = job.run()?;
        Ok(Reconstructed { image, history, facts, writer: job.writer })
    })
}

impl Options {
    /// The scan, and its phantom if it has one.
    pub(super) fn load(&self, feedback: &dyn Feedback) -> Result<(Scan, Option<Truth>)> {
        let (source, Self { geometry, model, study, .. }) =
            (self.validate().and_then(|()| self.source())?, self);
        let (mut scan, truth) = match self.scan {
            Some(_) if self.is_study() => {
                (Loader { options: study, geometry, model, feedback }.load(source)?, None)
            }
            Some(_) => {
                refuse(&study.given(), "a bare array: it needs a SPECT or PET header")?;
                (model.load(source, geometry, feedback)?, None)
            }
            None => self
                .simulation
                .simulate(source, geometry, study, feedback)
                .map(|(scan, truth)| (scan, Some(truth)))?,
        };
        scan.space_slices(self.method.slice_spacing).map(|()| (scan, truth))
    }

    /// Every file that is read.
    fn inputs(&self) -> impl Iterator<Item = &Path> {
        let own = [&self.scan, &self.start, &self.geometry.angles, &self.simulation.phantom]
            .into_iter()
            .flatten()
            .chain(self.watch.reference_file());
        own.map(Input::as_path)
            .chain(self.simulation.template.as_deref())
            .chain(self.model.inputs())
            .chain(self.study.inputs())
    }

    fn validate(&self) -> Result<()> {
        self.method.validate()?;
        self.study.validate()?;
        refuse(
            &[("--save-matrix", self.save_matrix.is_some() && self.is_study())],
            "SPECT or PET",
        )?;
        self.watch.validate(self.compute.precision)?;
        let tolerance = ("--tolerance", self.watch.tolerance.is_some());
        if self.method.is_osem() {
            refuse(&[tolerance], "--subsets without a prior: OSEM does not converge")?;
        }
        let iterative = [
            tolerance,
            ("--iterations", self.iterations.is_some()),
            ("--start", self.start.is_some()),
            ("--save-every", self.save_every.is_some()),
            ("--reference", self.watch.reference.is_some()),
            ("--history", self.record.history.is_some()),
            ("--plot", self.record.plot.is_some()),
        ];
        self.method.method().map_or_else(|| refuse(&iterative, "--algorithm fbp"), |_| Ok(()))
    }

    /// With options that only a study takes, a missing file is taken for one, so that the error names it.
    fn is_study(&self) -> bool {
        let Some(scan) = &self.scan else { return self.simulation.is_study(&self.study) };
        scan.format().is_some()
            || (!scan.is_in_memory()
                && !scan.exists()
                && self.study.given().iter().any(|option| option.1))
    }

    /// The scan or the phantom, whichever was given.
    fn source(&self) -> Result<&Input> {
        match (&self.scan, &self.simulation.phantom) {
            (Some(word), None)
                if word.extension().is_none() && !word.is_in_memory() && !word.exists() =>
            {
                fail!(
                    File,
                    "{}: there is no such file, and `recon --help` lists the commands",
                    word.display()
                )
            }
            (Some(scan), None) => {
                refuse(&self.simulation.given(), "a measured scan: it belongs to --phantom")
                    .map(|()| scan)
            }
            (None, Some(phantom)) => refuse(&self.model.given(), "--phantom").map(|()| phantom),
            (Some(_), Some(_)) => fail!(Usage, "give a SCAN or --phantom, not both"),
            (None, None) => {
                fail!(Usage, "give a SCAN to reconstruct, or try: recon --phantom shepp.png")
            }
        }
    }

    fn iterations(&self) -> usize {
        let passes = (50.0 / self.method.subsets.unwrap_or(1).max(1) as f64).round() as usize;
        self.iterations.unwrap_or(match self.watch.tolerance {
            Some(_) => 100_000,
            None if self.method.is_osem() => passes.max(1),
            // SVRG spends a third of its passes on anchors.
            None => passes.max(12),
        })
    }
}

struct Job<'a> {
    options: &'a Options,
    source: &'a Path,
    files: Files,
    writer: Writer,
    scan: Scan,
    truth: Option<Truth>,
    feedback: &'a dyn Feedback,
}

impl Job<'_> {
    fn run(&self) -> Result<(Array3<f64>, History, Facts)> {
        let Self { options, source, files, writer, scan, truth, feedback } = self;
        let start = options.start.as_ref().map(|path| read_start(scan, path)).transpose()?;
        let prior = options.method.penalty.prior(scan)?;
        let smoothing = options
            .method
            .smooth
            .map(|fwhm| scan.spacing_for("--smooth").map(|spacing| (fwhm, spacing)))
            .transpose()?;
        let (method, subsets) = (options.method.method(), options.method.subsets.unwrap_or(1));

        let is_exact = options.simulation.noise_free && prior.is_none() && method.is_some();
        let exact = truth.as_ref().filter(|_| is_exact).map(|truth| &truth.image);
        let has_floor = options.simulation.floor.is_some_and(|floor| floor > 0.0);
        let reference = options
            .watch
            .reference(scan, prior, exact, has_floor, *feedback)
            .map_err(|error| error.in_file(source))?;
        let goals = Goals {
            truth: truth.as_ref().map(|truth| truth.image.view()),
            reference: reference.as_ref().map(|reference| reference.0.view()),
            tolerance: options.watch.tolerance,
        };
        let is_watched = options.caller.wants_history
            || files.records.are_wanted()
            || truth.is_some()
            || reference.is_some()
            || goals.tolerance.is_some();

        let finish = |mut image: Array3<f64>, output: Option<&io::Output>, iterations| {
            smoothing.inspect(|&(fwhm, spacing)| tomography::smooth(&mut image, fwhm, spacing));
            scan.study.as_ref().inspect(|study| image *= study.scale);
            output
                .map_or(Ok(()), |output| writer.write(output, image.view(), iterations))
                .map(|()| image)
        };
        let every = options.save_every.unwrap_or(usize::MAX);
        let keep = |iteration: usize, image| {
            let output = files
                .intermediates
                .get((iteration / every).wrapping_sub(1))
                .filter(|_| iteration.is_multiple_of(every));
            let image = finish(image, output, iteration)?
                .into_shape_with_order(&scan.image_shape[..])
                .map_err(Error::input)?;
            feedback.iterate(iteration, image);
            Ok(())
        };
        let problem = Problem {
            method: method.unwrap_or_default(),
            subsets,
            prior,
            start: start.as_ref().map(|start| start.view()),
            start_weights: scan.start_weights.as_ref().map(|weights| weights.view()),
            goals: is_watched.then_some(goals),
            keeps_milestones: files.records.report.is_some() && scan.slices() == 1,
            reuse: options.caller.reuse.as_ref(),
            keep: feedback
                .wants_iterates()
                .then_some(1)
                .or(options.save_every)
                .map(|every| (every, &keep as _)),
            feedback: *feedback,
            ..Problem::new(
                &scan.system,
                scan.measurement(),
                if method.is_some() { options.iterations() } else { 1 },
            )
        };
        let loaded = Instant::now();
        let engine = problem.reuse.cloned().unwrap_or_default().engine(
            &options.compute,
            problem.thread_seconds(),
            *feedback,
        )?;
        let solution = match method {
            Some(_) => engine.run(&problem),
            None => engine
                .run(&Fbp { problem: &problem, filter: options.method.filter.unwrap_or_default() }),
        };
        let Solution { image, outcome, fit, samples, milestones, model, ready, .. } =
            solution.map_err(|error| error.in_file(source))?;
        let unexplained = fit.map_or(0.0, |fit| fit.unexplained);
        let left_out = model.left_out + unexplained;
        ensure!(
            left_out == 0.0 || model.counts > 1.000_001 * unexplained,
            Input,
            "{}: all its counts are on rays that meet no pixel of the image, or only pixels that start at zero",
            source.display()
        );

        let image = finish(image, files.image.as_ref(), outcome.iterations)?;
        let history = monitor::tabulate(&samples, &goals);
        let facts = Facts {
            compute: engine.describe(),
            shape: scan.image_shape.clone(),
            algorithm: options.method.name(),
            subsets,
            iterations: outcome.iterations,
            stop: outcome.stop,
            tolerance_met: goals.tolerance.map(|_| outcome.stop == Stop::Tolerance),
            setup_seconds: (ready - loaded).as_secs_f64(),
            seconds_per_iteration: outcome.seconds / outcome.iterations.max(1) as f64,
            log_likelihood: fit.map(|fit| fit.log_likelihood),
            deviance: fit.map(|fit| fit.deviance),
            objective: fit.map(|fit| fit.objective()),
            delta: model.prior.and_then(|prior| {
                if let Potential::Huber { delta } = prior.potential {
                    Some(delta * scan.image_scale())
                } else {
                    None
                }
            }),
            counts: model.counts,
            left_out_share: if left_out > 0.0 {
                left_out / (model.counts + model.left_out)
            } else {
                0.0
            },
            faulty_bins: scan.faulty_bins,
            shifts: model.shifts,
            centre: match &scan.system {
                System::Parallel(beam) => Some(beam.centre_bin),
                System::Spect(spect) => Some(spect.camera.centre_bin()),
                System::Matrix(_) | System::Pet(_) => None,
            },
            symmetries: model.symmetries,
            error: truth
                .as_ref()
                .map(|truth| phantom::relative_error(image.view(), truth.image.view())),
            phantom_scale: truth.as_ref().map(|truth| truth.scale),
            study: scan.study.as_ref().map(|study| study.facts.clone()),
            convergence: Convergence::of(&history),
            // The rate is that of EM, and says nothing of the other algorithms.
            rate: reference
                .as_ref()
                .and_then(|reference| reference.1.clone())
                .filter(|_| method == Some(Method::Em) && subsets == 1),
            outputs: Vec::new(),
        };
        facts.remark(*feedback);
        self.write_records(&facts, &history, &image, &milestones)?;
        Ok((image, history, Facts { outputs: files.paths(), ..facts }))
    }

    fn write_records(
        &self,
        facts: &Facts,
        history: &History,
        image: &Array3<f64>,
        milestones: &[(usize, Array3<f64>)],
    ) -> Result<()> {
        let Self { options, source, files, scan, truth, .. } = self;
        if let Some((output, truth)) = files.picture.as_ref().zip(truth.as_ref()) {
            let picture =
                report::comparison(truth.image.view(), scan.counts.view(), image.view(), history)?;
            output.write(|file| io::write_png(file, &picture.into()))?;
        }
        if let Some(output) = &files.matrix {
            io::write_matrix(output, &scan.system.to_matrix()?)?;
        }
        let prediction = facts.rate.as_ref().and_then(watch::prediction);
        let overview = match files.records.report {
            Some(_) => self.writer.views(image.view())?,
            None => None,
        };
        files.records.write(&[("", history)], prediction, || report::Page {
            overview,
            ..files::page(options, source, facts, image, milestones)
        })
    }
}

fn read_start(scan: &Scan, path: &Input) -> Result<Array3<f64>> {
    let start = scan.read_image(path)?;
    if scan.study.is_some() {
        ensure!(
            start.sum() > 0.0,
            Input,
            "{}: the start is all zeros, and ML-EM never moves a zero voxel",
            path.display()
        );
        return Ok(start);
    }
    for (index, (slice, counts)) in
        start.outer_iter().zip(scan.counts.axis_iter(Axis(1))).enumerate()
    {
        let is_stuck =
            slice.iter().all(|&value| value == 0.0) && counts.iter().any(|&count| count != 0.0);
        let place = if scan.slices() > 1 { format!(" in slice {index}") } else { String::new() };
        ensure!(
            !is_stuck,
            Input,
            "{}: the start is all zeros{place}, and ML-EM never moves a zero pixel",
            path.display()
        );
    }
    Ok(start)
}
