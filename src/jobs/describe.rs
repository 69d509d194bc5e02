//! Facts in words, as rows of a table. The terminal and the report show the same ones.

use super::watch::Convergence;
use super::{ecm, info, reconstruct, verify};
use crate::em::Stop;
use crate::geometry::SpectView;
use crate::monitor::{Claim, Figure, Rate};
use crate::report::{duration, percent, significant, three_digits};
use crate::statistics::paper;

pub(crate) type Rows = Vec<Vec<String>>;

/// Scripts search a log for the word "error", so a good run does not print it.
const FROM_PHANTOM: &str = "off the phantom by";

pub(crate) fn row(label: &str, text: impl ToString) -> Vec<String> {
    vec![label.into(), text.to_string()]
}

pub(crate) fn shape(sides: &[usize]) -> String {
    sides.iter().map(usize::to_string).collect::<Vec<_>>().join(" × ")
}

fn iterations(done: usize, stop: Stop) -> Vec<String> {
    let reason = match stop {
        Stop::Iterations => "stopped at the iteration limit",
        Stop::Tolerance => "stopped within the tolerance",
        Stop::Interrupted => "interrupted by Ctrl-C",
    };
    row("iterations", format!("{done}, {reason}"))
}

pub(crate) fn reconstruction(facts: &reconstruct::Facts) -> Rows {
    let (setup, each) = (duration(facts.setup_seconds), duration(facts.seconds_per_iteration));
    let subsets =
        if facts.subsets > 1 { format!(", with {} subsets", facts.subsets) } else { String::new() };
    let mut rows = vec![
        row("image", format!("{}, from {:.4e} counts", shape(&facts.shape), facts.counts)),
        row("computed on", &facts.compute.device),
        row("algorithm", format!("{}{subsets}", facts.algorithm)),
    ];
    rows.extend(
        facts.study.as_ref().map(|study| {
            row("voxels", format!("{} mm, in {}", lengths(&study.voxel_mm), study.unit))
        }),
    );
    let Some((likelihood, deviance)) = facts.log_likelihood.zip(facts.deviance) else {
        rows.push(row("time", duration(facts.setup_seconds + facts.seconds_per_iteration)));
        rows.extend(facts.error.map(|error| row(FROM_PHANTOM, percent(error))));
        return rows;
    };
    let deviance =
        facts.convergence.as_ref().map_or(Figure::Known(deviance), |end| end.last.get("deviance"));
    rows.extend([
        iterations(facts.iterations, facts.stop),
        row("time", format!("{setup} to set up, then {each} an iteration")),
        row(
            "log-likelihood",
            format!(
                "{likelihood:.7e} (deviance {})",
                words(deviance, |value| format!("{value:.4e}"))
            ),
        ),
    ]);
    rows.extend(
        facts
            .objective
            .filter(|&objective| objective != likelihood)
            .map(|objective| row("less the penalty", format!("{objective:.7e}"))),
    );
    rows.extend(facts.delta.map(|delta| row("Huber's delta", three_digits(delta))));
    rows.extend(facts.convergence.iter().flat_map(|end| convergence(end, facts.counts)));
    let unsmoothed = facts.convergence.as_ref().and_then(|end| end.last.get("error").known());
    let smoothed =
        facts.error.zip(unsmoothed).filter(|(last, before)| (last / before - 1.0).abs() > 1e-3);
    rows.extend(smoothed.map(|(error, _)| row("after smoothing", percent(error))));
    rows.extend(facts.rate.iter().flat_map(rate));
    rows
}

fn words(figure: Figure, write: impl Fn(f64) -> String) -> String {
    match figure {
        Figure::Known(value) => write(value),
        Figure::Unresolved => "below what this precision resolves".into(),
        Figure::Absent => "not known".into(),
    }
}

fn convergence(end: &Convergence, counts: f64) -> Rows {
    let gap = |gap| {
        format!("at most {} ({:.1e} of the counts), certified", three_digits(gap), gap / counts)
    };
    let mut rows = vec![row("still to gain", words(end.last.get("gap"), gap))];
    for (label, name, ratio) in
        [("last step", "step", "step_ratio"), ("distance to θ*", "log_norm", "log_norm_ratio")]
    {
        let ratio = end
            .last
            .get(ratio)
            .known()
            .map_or_default(|ratio| format!(", {ratio:.6} of the one before"));
        let size = |size| format!("{} in the weighted log norm{ratio}", three_digits(size));
        rows.extend(
            (end.last.get(name) != Figure::Absent)
                .then(|| row(label, words(end.last.get(name), size))),
        );
    }
    rows.extend(
        end.last
            .get("divergence")
            .known()
            .map(|divergence| row("divergence K", three_digits(divergence))),
    );
    if let Some((least, iteration)) = end.least_error.zip(end.least_error_iteration) {
        let error = |error| {
            format!("{}; least at iteration {iteration}, {}", percent(error), percent(least))
        };
        rows.push(row(FROM_PHANTOM, words(end.last.get("error"), error)));
    }
    rows
}

/// A rate, with as many digits as show its distance from 1.
fn near_one(rate: f64) -> String {
    format!("{rate:.0$}", (4.0 - (1.0 - rate).abs().max(1e-11).log10()).clamp(6.0, 14.0) as usize)
}

fn rate(rate: &Rate) -> Rows {
    let (name, (equals, below)) = (
        if rate.applicable { "α" } else { "rate" },
        if rate.resolved { ("=", "=") } else { ("≥", "≤") },
    );
    let figures = match rate.one_minus_rate {
        0.0 => "none that is linear".into(),
        gap => format!("{name} {equals} {}, 1 − {name} {below} {gap:.4e}", near_one(rate.rate)),
    };
    let theorem =
        rate.reason.as_ref().map_or("applies".into(), |reason| format!("does not apply: {reason}"));
    vec![row("Theorem 2", theorem), row("contraction", figures)]
}

pub(crate) fn verification(facts: &verify::Facts) -> Rows {
    let mut rows = vec![row("unknowns", facts.unknowns), row("computed on", &facts.compute.device)];
    rows.extend(rate(&facts.rate));
    let source =
        if facts.observed_by == "run" { "at the end of the run" } else { "by the one-step probe" };
    rows.extend(
        facts
            .observed_ratio
            .map(|ratio| row("observed ratio", format!("{}, {source}", near_one(ratio)))),
    );
    rows.push(row("verdict", if facts.passed { "no check failed" } else { "A CHECK FAILED" }));
    rows
}

pub(crate) fn claims(claims: &[Claim]) -> Rows {
    [["claim", "measured", "verdict"].map(String::from).to_vec()]
        .into_iter()
        .chain(claims.iter().map(Claim::cells))
        .collect()
}

pub(crate) fn estimates(facts: &ecm::Estimates) -> Rows {
    let header = ["parameter", "estimate", "SE"].map(String::from).to_vec();
    let figures = facts.estimate.iter().zip(&facts.standard_errors);
    let rows = facts.parameters.iter().zip(figures).map(|(name, (&estimate, &error))| {
        // Two digits more than the standard error has, so that no estimate is cut short of it.
        let digits = 5 + (estimate.abs() / error).log10().clamp(0.0, 10.0) as usize;
        vec![name.clone(), significant(estimate, digits), three_digits(error)]
    });
    [header].into_iter().chain(rows).collect()
}

pub(crate) fn model_fit(facts: &ecm::Estimates) -> Rows {
    let (seen, hidden) = (facts.observed, facts.unobserved);
    let data = match facts.model {
        ecm::Subject::Hmm => format!("{seen} values"),
        ecm::Subject::Regression => format!("{seen} values observed, {hidden} missing"),
        _ => format!("{seen} values uncensored, {hidden} censored"),
    };
    let observed = facts.observed_rate.map_or_default(|rate| format!(" (observed {rate:.4})"));
    vec![
        row("model", &facts.formula),
        row("data", data),
        row("computed on", &facts.compute.device),
        row("algorithm", format!("{:?}", facts.algorithm).to_lowercase()),
        iterations(facts.iterations, facts.stop),
        row("log-likelihood", format!("{:.6}", facts.log_likelihood)),
        row(
            "rate",
            format!(
                "{:.4}{observed}; EM has {:.4}, and ECM {:.4}",
                facts.rate, facts.rate_em, facts.rate_ecm
            ),
        ),
        row(
            "blocks",
            format!(
                "largest cosine {:.4}; a CM cycle has the rate {:.4}",
                facts.block_cosine, facts.rate_cm
            ),
        ),
    ]
}

pub(crate) fn table1(columns: &[paper::Column]) -> Rows {
    let across = |label: &str, cell: &dyn Fn(&paper::Column) -> String| {
        [label.to_owned()].into_iter().chain(columns.iter().map(cell)).collect()
    };
    let mut rows = vec![across("ours (published)", &|column| format!("shape {}", column.shape))];
    for (index, name) in ["ECM(r)", "ECM(o)"].into_iter().enumerate() {
        rows.push(across(&format!("{name} rate"), &|column| {
            format!("{:.3} ({:.2})", column.rates[index], column.published_rates[index])
        }));
        rows.push(across(&format!("{name} iterations"), &|column| {
            format!("{:.0} ({})", column.iterations[index], column.published_iterations[index])
        }));
    }
    rows.push(across("samples fitted", &|column| column.replicates.to_string()));
    rows
}

pub(crate) fn figure1(traces: &[paper::Trace]) -> Rows {
    let mut rows: Rows = vec![
        ["sample size".to_owned()]
            .into_iter()
            .chain(traces[0].sizes.iter().map(usize::to_string))
            .collect(),
    ];
    for trace in traces {
        for (name, values) in [("|ECM − EM|", &trace.differences), ("ECM rate", &trace.ecm_rates)]
        {
            let label = format!("{}, {}: {name}", trace.model, trace.label);
            rows.push(
                [label]
                    .into_iter()
                    .chain(values.iter().map(|value| format!("{value:.4}")))
                    .collect(),
            );
        }
    }
    rows
}

fn lengths(values: &[f64]) -> String {
    Vec::from_iter(values.iter().map(|&value| (value as f32).to_string())).join(" × ")
}

fn sweep(views: &[SpectView]) -> Vec<String> {
    let first = views[0];
    let step = views.get(1).map_or(0.0, |second| second.angle_deg - first.angle_deg);
    let [least, most] = [f64::min, f64::max]
        .map(|pick| views.iter().map(|view| view.radius_mm).fold(first.radius_mm, pick) as f32);
    let radii = match least {
        f32::INFINITY => "with no radius given".into(),
        _ if least == most => format!("at {least} mm"),
        _ => format!("at {least} to {most} mm"),
    };
    let sense = if step < 0.0 { "clockwise" } else { "anticlockwise" };
    let (count, start) = (views.len(), first.angle_deg as f32);
    row(
        "sweep",
        format!("{count} views from {start}°, {sense} in steps of {}°, {radii}", step.abs() as f32),
    )
}

pub(crate) fn file(facts: &info::Facts) -> Rows {
    let format = facts.format.map_or_default(|format| {
        format!(", as {}", serde_json::json!(format).as_str().unwrap_or_default())
    });
    let axes = match facts.kind {
        "SPECT scan" => " (view, row, bin)",
        "PET scan" => " (view, sinogram, bin)",
        _ => "",
    };
    let mut rows = vec![
        row("holds", format!("{}{format}", facts.kind)),
        row("shape", shape(&facts.shape) + axes),
    ];
    rows.extend(
        SpectView::sweeps(&facts.views).into_iter().map(|views| sweep(&facts.views[views])),
    );
    rows.extend(facts.view_seconds.map(|seconds| row("each view", duration(seconds))));
    if let Some(pet) = &facts.scanner {
        let (first, last) = (
            pet.segments[0].ring_differences,
            pet.segments[pet.segments.len() - 1].ring_differences,
        );
        rows.extend([
            row(
                "scanner",
                format!(
                    "{} rings of {} detectors, {} mm apart, at a radius of {} mm",
                    pet.rings, pet.detectors, pet.ring_spacing_mm as f32, pet.radius_mm as f32
                ),
            ),
            row("views", format!("from {}°", pet.angle_deg(0) as f32)),
            row(
                "bins",
                pet.arc_corrected_bin_mm.map_or("not arc-corrected".into(), |width| {
                    format!("arc-corrected, {} mm wide", width as f32)
                }),
            ),
            row(
                "segments",
                format!(
                    "{}, with ring differences {} to {}",
                    pet.segments.len(),
                    first[0],
                    last[1]
                ),
            ),
        ]);
    }
    rows.extend(facts.image_shape.zip(facts.voxel_mm).map(|(sides, size)| {
        row(
            "image",
            format!("{} voxels (z, y, x) of {} mm (x, y, z)", shape(&sides), lengths(&size)),
        )
    }));
    rows.extend(facts.origin_mm.map(|origin| row("first voxel", format!("at {:.2?} mm", origin))));
    for (number, values) in (1..).zip(&facts.windows) {
        let figures = values.total.zip(values.range).map(|(total, [low, high])| {
            format!(
                "a total of {}, from {} to {}",
                significant(total, 7),
                three_digits(low),
                three_digits(high)
            )
        });
        let window = (facts.kind.ends_with("scan"))
            .then(|| crate::io::Window { ranges_kev: values.ranges_kev.clone() }.to_string());
        rows.push(row(
            &window.as_ref().map_or("values".into(), |_| format!("window {number}")),
            Vec::from_iter(window.into_iter().chain(figures)).join(": "),
        ));
    }
    rows.extend(facts.has_patient_sides.map(|is_fixed| {
        row(
            "patient's sides",
            if is_fixed { "fixed by the file" } else { "not fixed, so no output claims them" },
        )
    }));
    rows.extend(facts.habits.iter().map(|habit| row("habit", habit)));
    rows.extend(facts.remarks.iter().map(|remark| row("note", remark)));
    rows.extend(facts.data_error.as_ref().map(|error| row("data not read", error)));
    rows
}
