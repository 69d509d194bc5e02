//! Each job's facts as a few lines of text.

use std::path::PathBuf;

use super::Devices;
use crate::em::Stop;
use crate::jobs::{bench, reconstruct, simulate};
use crate::memory::readable;
use crate::report::{duration, percent};

pub(super) trait Summary {
    fn lines(&self) -> Vec<String>;
}

fn line(label: &str, text: impl std::fmt::Display) -> String {
    format!("{label:<16}{text}")
}

fn shape(sides: &[usize]) -> String {
    sides.iter().map(usize::to_string).collect::<Vec<_>>().join(" × ")
}

fn saved(paths: &[PathBuf]) -> impl Iterator<Item = String> {
    paths.iter().map(|path| line("saved", path.display()))
}

/// Pads cells into columns.
fn table(rows: &[Vec<String>]) -> Vec<String> {
    let width = |column: usize| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|cell| cell.chars().count())
            .max()
            .unwrap_or(0)
    };
    let pad = |(column, cell): (usize, &String)| format!("{cell:<0$}", width(column) + 3);
    rows.iter()
        .map(|row| row.iter().enumerate().map(pad).collect::<String>().trim_end().to_owned())
        .collect()
}

fn stop_reason(stop: Stop) -> &'static str {
    match stop {
        Stop::Iterations => "stopped at the iteration limit",
        Stop::Tolerance => "stopped within the tolerance",
        Stop::Interrupted => "interrupted by Ctrl-C",
    }
}

impl Summary for reconstruct::Facts {
    fn lines(&self) -> Vec<String> {
        let mut lines = vec![
            line("image", format!("{}, from {:.4e} counts", shape(&self.shape), self.counts)),
            line("computed on", &self.compute.device),
            line("iterations", format!("{}, {}", self.iterations, stop_reason(self.stop))),
            line(
                "time",
                format!(
                    "{} to set up, then {} an iteration",
                    duration(self.setup_seconds),
                    duration(self.seconds_per_iteration)
                ),
            ),
            line(
                "log-likelihood",
                format!("{:.7e} (deviance {:.4e})", self.log_likelihood, self.deviance),
            ),
        ];
        lines.extend(self.error.map(|error| {
            line("error", format!("{} of the phantom (relative L2)", percent(error)))
        }));
        lines.extend(saved(&self.outputs));
        lines
    }
}

impl Summary for simulate::Facts {
    fn lines(&self) -> Vec<String> {
        let sinogram =
            line("sinogram", format!("{}, with {:.4e} counts", shape(&self.shape), self.counts));
        [sinogram].into_iter().chain(saved(&self.outputs)).collect()
    }
}

impl Summary for bench::Facts {
    fn lines(&self) -> Vec<String> {
        let mut lines = vec![format!(
            "One ML-EM iteration, averaged over {}, on {}",
            self.iterations, self.cpu
        )];
        if let Some(adapter) = &self.gpu {
            let caveat =
                if adapter.is_hardware() { "" } else { ", whose times say nothing of a real GPU" };
            lines.push(format!("and on {adapter}{caveat}"));
        }
        let headings = ["size", "slices", "CPU", "GPU", "CPU/GPU", "difference", "workgroup/team"];
        let mut rows = vec![
            headings[..if self.gpu.is_some() { 7 } else { 3 }]
                .iter()
                .map(|&heading| heading.to_owned())
                .collect(),
        ];
        for row in &self.rows {
            let problem =
                vec![format!("{}²", row.size), row.slices.to_string(), duration(row.cpu_seconds)];
            rows.extend(row.gpu.is_empty().then(|| problem.clone()));
            rows.extend(row.gpu.iter().map(|gpu| {
                let ratio = format!("{:.3}", row.cpu_seconds / gpu.seconds);
                [
                    &problem[..],
                    &[
                        duration(gpu.seconds),
                        ratio,
                        format!("{:.1e}", gpu.difference),
                        format!("{}/{}", gpu.workgroup, gpu.team),
                    ],
                ]
                .concat()
            }));
        }
        [lines, vec![String::new()], table(&rows)].concat()
    }
}

impl Summary for Devices {
    fn lines(&self) -> Vec<String> {
        let mut rows = vec![vec!["cpu".into(), self.cpu.into()]];
        for (number, adapter) in self.adapters.iter().enumerate() {
            let use_by_default =
                if adapter.is_hardware() { "" } else { "; never chosen by --backend auto" };
            let limit = readable(adapter.binding_bytes as f64);
            rows.push(vec![
                format!("gpu {number}"),
                format!("{adapter}; {}; arrays up to {limit}{use_by_default}", adapter.driver),
            ]);
        }
        rows.extend(self.adapters.is_empty().then(|| vec!["gpu".into(), "none found".into()]));
        table(&rows)
    }
}
