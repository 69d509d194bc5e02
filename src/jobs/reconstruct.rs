//! `recon SCAN` and `recon --phantom FILE`.

use std::path::{Path, PathBuf};
use std::time::Instant;

use ndarray::{Array3, ArrayD, Axis};

use super::record::{Records, settings_section};
use super::scan::Scan;
use super::simulate::PhantomOptions;
use super::solve::{Problem, Solution};
use super::{
    BeamOptions, Compute, ComputeOptions, Convergence, Feedback, RecordOptions, ScanOptions,
    WatchOptions, describe, refuse, watch,
};
use crate::em::Stop;
use crate::error::{Error, Result, ensure, fail};
use crate::io::{self, Output, Outputs, Precision};
use crate::monitor::{self, Goals, History, Rate};
use crate::projector::System;
use crate::report::{Page, Section};
use crate::{phantom, report};

/// Options of a reconstruction.
#[derive(Clone, Debug, Default, clap::Args, serde::Serialize)]
pub struct Options {
    /// A sinogram or a stack of them: .npy, TIFF or CSV
    #[arg(value_name = "SCAN")]
    pub scan: Option<PathBuf>,
    /// Where to write the image: .npy, .tif or .png [default: NAME_recon.npy]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Full passes over the data [default: 50, or up to 100000 with --tolerance]
    #[arg(long, value_name = "N")]
    pub iterations: Option<usize>,
    /// The image to start from [default: flat]
    #[arg(long, value_name = "FILE")]
    pub start: Option<PathBuf>,
    /// Also write the system matrix, unfolded: .mtx or .npz
    #[arg(long, value_name = "FILE")]
    pub save_matrix: Option<PathBuf>,
    /// The scanner.
    #[command(flatten)]
    pub geometry: BeamOptions,
    /// What the scan's numbers mean.
    #[command(flatten)]
    pub model: ScanOptions,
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
}

/// A finished reconstruction.
#[derive(Debug)]
pub struct Reconstructed {
    /// The image, shaped as in its file.
    pub image: ArrayD<f64>,
    /// The figures of each iteration. It is empty unless something asked for them.
    pub history: History,
    /// How it was made.
    pub facts: Facts,
}

/// What `--json` prints of a reconstruction.
#[derive(Debug, serde::Serialize)]
pub struct Facts {
    /// Where it ran.
    #[serde(flatten)]
    pub compute: Compute,
    /// The image's shape.
    pub shape: Vec<usize>,
    /// Iterations done.
    pub iterations: usize,
    /// Why no more were.
    pub stop: Stop,
    /// From the scan being in memory to the first iteration: opening the device, and the matrix.
    pub setup_seconds: f64,
    /// Wall time, with the device finished.
    pub seconds_per_iteration: f64,
    /// Of the final image: `Σ (Y ln ŷ − ŷ)`.
    pub log_likelihood: f64,
    /// Of the final image.
    pub deviance: f64,
    /// The sum of the counts that are modelled, with their shifts.
    pub counts: f64,
    /// The share of all counts that the image cannot explain, and that the fit leaves out.
    pub left_out_share: f64,
    /// What was added to each slice's counts and background to lift its negative values.
    pub shifts: Vec<f64>,
    /// The bin of the axis of rotation, for a parallel beam.
    pub centre: Option<f64>,
    /// How many symmetries share each stored weight.
    pub symmetries: usize,
    /// For a phantom, `‖image − truth‖ / ‖truth‖`.
    pub error: Option<f64>,
    /// For a phantom, what it was multiplied by to give the counts.
    pub phantom_scale: Option<f64>,
    /// The last figures of a run that was monitored.
    pub convergence: Option<Convergence>,
    /// With a reference, how fast ML-EM approaches it.
    #[serde(flatten)]
    pub rate: Option<Rate>,
    /// The files that were written.
    #[serde(serialize_with = "super::lossy_paths")]
    pub outputs: Vec<PathBuf>,
}

/// Reconstructs a scan or a phantom, and writes the result.
pub fn run(options: &Options, feedback: &dyn Feedback) -> Result<Reconstructed> {
    options.compute.with_threads(|| reconstruct(options, feedback))
}

fn reconstruct(options: &Options, feedback: &dyn Feedback) -> Result<Reconstructed> {
    let source = options.source()?;
    options.watch.validate(options.compute.precision)?;
    let files = Files::claim(options, source)?;
    let (scan, truth) = if options.scan.is_some() {
        (options.model.load(source, &options.geometry, feedback)?, None)
    } else {
        let simulation = options.simulation.simulate(source, &options.geometry)?;
        (simulation.scan, Some((simulation.truth, simulation.scale)))
    };
    let start = options.start.as_deref().map(|path| read_start(&scan, path)).transpose()?;

    let exact = truth.as_ref().filter(|_| options.simulation.noise_free).map(|truth| &truth.0);
    let has_floor = options.simulation.floor.is_some_and(|floor| floor > 0.0);
    let reference = options
        .watch
        .reference(&scan, exact, has_floor, feedback)
        .map_err(|error| error.in_file(source))?;
    let goals = Goals {
        truth: truth.as_ref().map(|truth| truth.0.view()),
        reference: reference.as_ref().map(|reference| reference.0.view()),
        tolerance: options.watch.tolerance,
    };
    let is_watched = files.records.are_wanted()
        || truth.is_some()
        || reference.is_some()
        || goals.tolerance.is_some();

    let loaded = Instant::now();
    let problem = Problem {
        system: &scan.system,
        measurement: scan.measurement(),
        start: start.as_ref().map(|start| start.view()),
        iterations: options.iterations.unwrap_or(if goals.tolerance.is_some() {
            100_000
        } else {
            50
        }),
        goals: is_watched.then_some(goals),
        keeps_milestones: files.records.report.is_some() && scan.slices() == 1,
        feedback,
    };
    let engine = options.compute.open(problem.thread_seconds(), Precision::F32, feedback)?;
    let solution = engine.run(&problem).map_err(|error| error.in_file(source))?;
    let Solution { image, outcome, fit, .. } = &solution;
    let left_out = solution.left_out + fit.unexplained;
    ensure!(
        left_out == 0.0 || solution.counts > 1.000_001 * fit.unexplained,
        Input,
        "{}: all its counts are on rays that meet no pixel of the image, or only pixels that start at zero",
        source.display()
    );

    let history = monitor::tabulate(&solution.samples, &goals);
    let facts = Facts {
        compute: engine.describe(),
        shape: scan.image_shape.clone(),
        iterations: outcome.iterations,
        stop: outcome.stop,
        setup_seconds: (solution.ready - loaded).as_secs_f64(),
        seconds_per_iteration: outcome.seconds / outcome.iterations.max(1) as f64,
        log_likelihood: fit.log_likelihood,
        deviance: fit.deviance,
        counts: solution.counts,
        left_out_share: if left_out > 0.0 {
            left_out / (solution.counts + solution.left_out)
        } else {
            0.0
        },
        shifts: solution.shifts.clone(),
        centre: if let System::Parallel(beam) = &scan.system {
            Some(beam.centre_bin)
        } else {
            None
        },
        symmetries: solution.symmetries,
        error: truth.as_ref().map(|(truth, _)| phantom::relative_error(image.view(), truth.view())),
        phantom_scale: truth.as_ref().map(|&(_, scale)| scale),
        convergence: Convergence::of(&history),
        rate: reference.as_ref().map(|reference| reference.1.clone()),
        outputs: files.paths.clone(),
    };
    remark_on(&facts, feedback);

    let shaped = image.to_shape(scan.image_shape.as_slice()).map_err(Error::input)?;
    if let Some(output) = &files.image {
        io::write_array(output, shaped.view(), facts.compute.precision)?;
    }
    if let Some((output, (truth, _))) = files.picture.as_ref().zip(truth.as_ref()) {
        let picture = report::comparison(truth.view(), scan.counts.view(), image.view(), &history)?;
        output.write(|file| io::write_png(file, &picture.into()))?;
    }
    if let Some(output) = &files.matrix {
        io::write_matrix(output, &scan.system.to_matrix()?)?;
    }
    let prediction = facts.rate.as_ref().and_then(watch::prediction);
    files
        .records
        .write(&[("", &history)], prediction, || page(options, source, &facts, &solution))?;
    let image = solution.image.into_shape_with_order(scan.image_shape).map_err(Error::input)?;
    Ok(Reconstructed { image, history, facts })
}

impl Options {
    /// The scan or the phantom, whichever was given.
    fn source(&self) -> Result<&Path> {
        match (&self.scan, &self.simulation.phantom) {
            (Some(scan), None) => {
                refuse(&self.simulation.given(), "a measured scan: it belongs to --phantom")
                    .map(|()| scan.as_path())
            }
            (None, Some(phantom)) => {
                refuse(&self.model.given(), "--phantom").map(|()| phantom.as_path())
            }
            (Some(_), Some(_)) => fail!(Usage, "give a SCAN or --phantom, not both"),
            (None, None) => {
                fail!(Usage, "give a SCAN to reconstruct, or try: recon --phantom shepp.png")
            }
        }
    }
}

/// The slider goes through the iterations of a slice, or through the slices of a stack.
fn page(options: &Options, source: &Path, facts: &Facts, solution: &Solution) -> Page {
    let (image, done) = (&solution.image, facts.iterations);
    let frames: Vec<_> = if image.dim().0 == 1 {
        let earlier =
            solution.milestones.iter().filter(|kept| kept.0 < done).map(|kept| (kept.0, &kept.1));
        earlier
            .chain([(done, image)])
            .map(|(number, image)| {
                (format!("iteration {number}"), image.index_axis(Axis(0), 0).to_owned())
            })
            .collect()
    } else {
        image
            .outer_iter()
            .enumerate()
            .map(|(number, slice)| (format!("slice {number}"), slice.to_owned()))
            .collect()
    };
    let peak = |&frame: &usize| frames[frame].1.fold(0.0, |peak: f64, &value| peak.max(value));
    let brightest = (0..frames.len()).max_by(|a, b| peak(a).total_cmp(&peak(b)));
    Page {
        title: format!("Reconstruction of {}", source.display()),
        first_frame: brightest.filter(|_| image.dim().0 > 1).unwrap_or(frames.len() - 1),
        frames,
        charts: Vec::new(),
        sections: vec![
            Section { heading: "Result", has_header: false, rows: describe::reconstruction(facts) },
            settings_section(options),
        ],
    }
}

fn read_start(scan: &Scan, path: &Path) -> Result<Array3<f64>> {
    let start = scan.read_image(path)?;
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

fn remark_on(facts: &Facts, feedback: &dyn Feedback) {
    let shifted = facts.shifts.iter().filter(|&&shift| shift > 0.0).count();
    if shifted > 0 {
        let largest = facts.shifts.iter().copied().fold(0.0, f64::max);
        let amount = if facts.shifts.len() == 1 {
            format!("{largest:.4e}")
        } else {
            format!("up to {largest:.4e} in {shifted} of {} slices", facts.shifts.len())
        };
        feedback.remark(&format!(
            "the data go below zero, so counts and background were both shifted by {amount}"
        ));
    }
    if facts.left_out_share > 0.0 {
        feedback.remark(&format!(
            "{} of the counts are on rays that meet no active pixel, and were left out",
            report::percent(facts.left_out_share)
        ));
    }
}

/// The files that a run will write, all checked before it starts.
struct Files {
    image: Option<Output>,
    picture: Option<Output>,
    matrix: Option<Output>,
    records: Records,
    paths: Vec<PathBuf>,
}

impl Files {
    fn claim(options: &Options, source: &Path) -> Result<Self> {
        let others =
            [&options.start, &options.geometry.angles].into_iter().flatten().map(PathBuf::as_path);
        let mut outputs = Outputs::new(
            others
                .chain(options.model.inputs())
                .chain(options.watch.reference_file())
                .chain([source]),
        );
        let named = outputs.claim_if_named(&options.output, io::ARRAY_FORMATS)?;
        let matrix = outputs.claim_if_named(&options.save_matrix, io::MATRIX_FORMATS)?;
        let records = options.record.claim(&mut outputs)?;

        let stem = options
            .output
            .as_ref()
            .map_or(io::name_after(source, "_recon"), |path| path.with_extension(""));
        let (image, picture) = match (named, options.simulation.phantom.is_some()) {
            (Some(named), true) if io::extension(named.path()) == "png" => (None, Some(named)),
            (named, true) => (named, Some(outputs.claim_unused(&stem, "png")?)),
            (Some(named), false) => (Some(named), None),
            (None, false) => (Some(outputs.claim_unused(&stem, "npy")?), None),
        };
        Ok(Self { image, picture, matrix, records, paths: outputs.paths() })
    }
}
