//! The charts of a run's history.

use super::chart::Chart;
use crate::monitor::History;

/// The predicted factor by which an error shrinks at each step, and its name.
pub(crate) type Prediction = Option<(f64, &'static str)>;

fn is_long(runs: &[(&str, &History)]) -> bool {
    runs[0].1.rows().next_back().is_some_and(|row| row.iteration > 300)
}

/// The decay of the error, and its ratio from step to step. Each run comes with its label.
pub(crate) fn figure(runs: &[(&str, &History)], prediction: Prediction) -> Vec<Chart> {
    let has_norm = runs.iter().any(|run| run.1.names().any(|name| name == "log_norm"));
    let (size, ratio, titles) = match has_norm {
        true => {
            ("log_norm", "log_norm_ratio", ["Weighted log error", "1 − ratio of successive errors"])
        }
        false => ("step", "step_ratio", ["Step", "1 − ratio of successive steps"]),
    };
    let [mut decay, ratios] = titles.map(|title| Chart::new(title).logarithmic());
    let mut ratios = ratios.spreading_start(is_long(runs));
    for &(label, history) in runs {
        decay = decay.line(label, history.points(size));
        ratios = ratios.line(
            label,
            history.points(ratio).into_iter().map(|(x, ratio)| (x, 1.0 - ratio)).collect(),
        );
    }
    if let Some(((rate, name), &(end, last))) = prediction.zip(runs[0].1.points(size).last()) {
        decay = decay.prediction(
            format!("slope of {name}"),
            vec![(0.0, last / rate.powf(end)), (end, last)],
        );
        ratios =
            ratios.prediction(format!("1 − {name}"), vec![(1.0, 1.0 - rate), (end, 1.0 - rate)]);
    }
    vec![decay, ratios]
}

/// The figure, and a chart of every other column that the runs have.
pub(crate) fn all(runs: &[(&str, &History)], prediction: Prediction) -> Vec<Chart> {
    let others = [
        ("log_likelihood", Chart::new("Log-likelihood")),
        ("objective", Chart::new("Penalised log-likelihood")),
        ("gap", Chart::new("Certified distance to the maximum").logarithmic()),
        ("divergence", Chart::new("Divergence K").logarithmic()),
        ("error", Chart::new("Error against the phantom")),
    ];
    let fill = |(name, chart): (&str, Chart)| {
        runs.iter().fold(chart.spreading_start(is_long(runs)), |chart, run| {
            chart.line(run.0, run.1.points(name))
        })
    };
    figure(runs, prediction)
        .into_iter()
        .chain(others.map(fill))
        .filter(|chart| !chart.is_empty())
        .collect()
}

/// One chart for a phantom's picture.
pub(super) fn overview(history: &History) -> Chart {
    let lines = [
        ("gap", "certified gap"),
        ("log_norm", "log error"),
        ("step", "step"),
        ("error", "image error"),
    ];
    lines.into_iter().fold(Chart::new("Convergence").logarithmic(), |chart, (name, label)| {
        chart.line(label, history.points(name))
    })
}
