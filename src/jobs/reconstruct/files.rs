//! The files that a reconstruction writes.

use std::path::{Path, PathBuf};

use ndarray::{Array3, Axis};

use super::{Facts, Options};
use crate::error::{Result, ensure};
use crate::io::{self, Output, Outputs};
use crate::jobs::describe;
use crate::jobs::record::{
    Records, anonymous_settings, section_of, settings_section, without_folders,
};
use crate::report::{Page, Section};

/// Intermediate images of one run, at most.
const MAX_INTERMEDIATES: usize = 10_000;

/// They are all checked before the run starts.
pub(super) struct Files {
    pub image: Option<Output>,
    pub picture: Option<Output>,
    pub matrix: Option<Output>,
    pub records: Records,
    /// One for each multiple of `--save-every`.
    pub intermediates: Vec<Output>,
    outputs: Outputs,
}

impl Files {
    pub fn claim(options: &Options, source: &Path) -> Result<Self> {
        let mut outputs = Outputs::new(options.inputs());
        let formats = if options.is_study() { io::VOLUME_FORMATS } else { io::ARRAY_FORMATS };
        let named = outputs.claim_if_named(&options.output, formats)?;
        let matrix = outputs.claim_if_named(&options.save_matrix, io::MATRIX_FORMATS)?;
        let records = options.record.claim(&mut outputs)?;
        let (stem, format) = options
            .output
            .as_deref()
            .map_or((io::name_after(source, "_recon"), formats[0].into()), io::split_name);
        let (image, picture) = match (named, options.simulation.phantom.is_some()) {
            (Some(named), true) if format == "png" => (None, Some(named)),
            (named, _) if options.caller.takes_result => (named, None),
            (named, true) => (named, Some(outputs.claim_unused(&stem, "png")?)),
            (Some(named), false) => (Some(named), None),
            (None, false) => (Some(outputs.claim_unused(&stem, formats[0])?), None),
        };

        let every = options.save_every.unwrap_or(usize::MAX);
        ensure!(
            every > 0 && options.iterations() / every <= MAX_INTERMEDIATES,
            Usage,
            "--save-every must be at least 1, and keep at most {MAX_INTERMEDIATES} images"
        );
        let claim = |number: usize| {
            let mut name = stem.clone().into_os_string();
            name.push(format!("_{:04}", number * every));
            match options.output {
                Some(_) => {
                    outputs.claim(&PathBuf::from(name).with_added_extension(&format), formats)
                }
                None => outputs.claim_unused(name.as_ref(), &format),
            }
        };
        let intermediates = (1..=options.iterations() / every).map(claim).collect::<Result<_>>()?;
        Ok(Self { image, picture, matrix, records, intermediates, outputs })
    }

    /// Those that have been written.
    pub fn paths(&self) -> Vec<PathBuf> {
        self.outputs.paths()
    }
}

/// The slider goes through the iterations of a slice, or through the slices of a stack.
pub(super) fn page(
    options: &Options,
    source: &Path,
    facts: &Facts,
    image: &Array3<f64>,
    milestones: &[(usize, Array3<f64>)],
) -> Page {
    let frames: Vec<_> = if image.dim().0 == 1 {
        let earlier = milestones
            .iter()
            .filter(|kept| kept.0 < facts.iterations)
            .map(|kept| (kept.0, &kept.1));
        let frame = |(number, image): (usize, &Array3<f64>)| {
            (format!("iteration {number}"), image.index_axis(Axis(0), 0).to_owned())
        };
        earlier.chain([(facts.iterations, image)]).map(frame).collect()
    } else {
        image
            .outer_iter()
            .enumerate()
            .map(|(number, slice)| (format!("slice {number}"), slice.to_owned()))
            .collect()
    };
    let peak = |&frame: &usize| frames[frame].1.fold(0.0, |peak: f64, &value| peak.max(value));
    let brightest = (0..frames.len()).max_by(|a, b| peak(a).total_cmp(&peak(b)));
    // A study's files may be named after its patient too.
    let (subject, settings) = match facts.study {
        Some(_) => ("a study".into(), section_of(anonymous_settings(options))),
        None => (without_folders(source), settings_section(options)),
    };
    Page {
        title: format!("Reconstruction of {subject}"),
        first_frame: brightest.filter(|_| image.dim().0 > 1).unwrap_or(frames.len() - 1),
        frames,
        overview: None,
        charts: Vec::new(),
        sections: vec![
            Section { heading: "Result", has_header: false, rows: describe::reconstruction(facts) },
            settings,
        ],
    }
}
