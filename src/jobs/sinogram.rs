//! The parallel beam of a bare sinogram: what the options state, unless the data contradict it.

use super::beam::BeamOptions;
use super::evidence::{Evidence, Findings, OtherAngles};
use super::{Feedback, ScanOptions};
use crate::corrections::bins::Detector;
use crate::corrections::geometry;
use crate::error::{Result, ensure, fail};
use crate::geometry::ParallelBeam;
use crate::tomography::Measurement;

/// The beam, and what the data showed.
pub(super) fn examine(
    scan: Measurement,
    angles_deg: Vec<f64>,
    options: &BeamOptions,
    model: &ScanOptions,
    feedback: &dyn Feedback,
) -> Result<(ParallelBeam, Findings)> {
    let (views, _, bins) = scan.counts.dim();
    if let Some(path) = options.angles.as_ref().filter(|_| angles_deg.len() != views) {
        let hint = if scan.counts.shape().contains(&angles_deg.len()) {
            "; another of its axes has that length, so check --layout"
        } else {
            ""
        };
        fail!(
            Input,
            "it has {views} views, but {} lists {} angles{hint}",
            path.display(),
            angles_deg.len()
        );
    }
    let grid = options.grid(options.size.map_or([bins; 2], |size| size.0));
    let mut beam = options.beam(angles_deg, bins, grid)?;
    let detector = Detector {
        angles_deg: &beam.angles_deg,
        axis_bin: Some(beam.centre_bin),
        ..Detector::default()
    };
    let evidence = Evidence { scan, detector, options: model, feedback };
    refuse_other_arrays(&evidence, options)?;
    let findings = evidence.examine(options.centre, &other_angles(options, &beam.angles_deg))?;
    beam.centre_bin = findings.centre_bin;
    beam.validate()?;

    let field = (2.0 * beam.field_bins() / grid.pixel_bins).floor();
    if options.size.is_none() && field > bins as f64 * 1.02 + 1.0 {
        feedback.remark(&format!("the scan sees a field {field} pixels wide, and the image has {bins}: if the object is wider than that, add --size {field}"));
    } else if beam.reach_bins() <= beam.field_bins() {
        findings.remark_on_truncation((bins as f64 / grid.pixel_bins) as usize, feedback);
    }
    Ok((beam, findings))
}

/// Fails if the array is not the emission sinogram that it was taken for.
fn refuse_other_arrays(evidence: &Evidence, options: &BeamOptions) -> Result<()> {
    let (sinogram, _) = evidence.sinogram(None);
    let signal_is_stated = evidence.options.emission || evidence.options.open_beam.is_some();
    if !signal_is_stated && let Some(level) = geometry::open_beam_level(sinogram.view()) {
        fail!(
            Input,
            "it looks like transmitted intensity, with an open beam of {level:.4e}: add --open-beam LEVEL to take its logarithm, or --emission to use it as it is"
        );
    }
    if options.layout.is_none() {
        ensure!(
            !geometry::looks_bins_first(sinogram.view()),
            Input,
            "its first axis looks like bins, not views: add --layout bins-first, or --layout skimage for radon's output (--layout views-first overrules this)"
        );
        ensure!(
            !geometry::looks_slices_first(evidence.scan.counts),
            Input,
            "its first axis looks like slices, not views: add --layout slices-first (--layout views-first overrules this)"
        );
    }
    Ok(())
}

/// The usual arcs, and the other unit of angle.
fn other_angles(options: &BeamOptions, angles_deg: &[f64]) -> Vec<OtherAngles> {
    let [first, .., last] = *angles_deg else { return Vec::new() };
    let steps = (angles_deg.len() - 1) as f64;
    let arc_deg = (last - first) * if options.endpoint { 1.0 } else { (steps + 1.0) / steps };
    let sweeps = [angles_deg];

    let (scale, what, advice) = if options.radians {
        (1f64.to_radians(), "reading them as degrees", "leave out --radians")
    } else if options.degrees {
        (1f64.to_degrees(), "reading them as radians", "give --radians in place of --degrees")
    } else {
        (1f64.to_degrees(), "reading them as radians", "add --radians")
    };
    let other_unit = OtherAngles::stretched(&sweeps, scale, what.into(), advice.into());
    let advice = |arc: f64| match (&options.angles, options.radians) {
        (None, false) => format!("give --arc {arc}"),
        (None, true) => format!("give --arc {arc}, without --radians"),
        (Some(_), _) => format!("mend the list, or give --arc {arc} in its place"),
    };
    let mut others = OtherAngles::usual_arcs(&sweeps, arc_deg, advice);
    // The unit is the likelier mistake where both give the same angles.
    if (arc_deg * scale).abs() > 170.0 {
        others.retain(|other| {
            (other.angles_deg[1] - other_unit.angles_deg[1]).abs()
                > 0.05 * (arc_deg * scale / steps).abs()
        });
        others.push(other_unit);
    }
    others
}
