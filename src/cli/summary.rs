//! Each job's facts as a few lines of text.

use std::path::PathBuf;

use super::Status;
use crate::jobs::Devices;
use crate::jobs::describe::{self, Rows, row};
use crate::jobs::{bench, ecm, info, reconstruct, simulate, verify};
use crate::memory::readable;
use crate::monitor::Verdict;
use crate::report::duration;

pub(super) trait Summary {
    fn lines(&self) -> Vec<String>;

    fn status(&self) -> Status {
        Status::Done
    }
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

/// Rows of a label and its text, followed by the files that were written.
fn labelled(mut rows: Rows, outputs: &[PathBuf]) -> Vec<String> {
    rows.extend(outputs.iter().map(|path| row("saved", path.display())));
    table(&rows)
}

impl Summary for reconstruct::Facts {
    fn lines(&self) -> Vec<String> {
        labelled(describe::reconstruction(self), &self.outputs)
    }

    fn status(&self) -> Status {
        if self.tolerance_met == Some(false) { Status::ToleranceNotMet } else { Status::Done }
    }
}

impl Summary for verify::Facts {
    fn lines(&self) -> Vec<String> {
        let checks = table(&describe::claims(&self.checks));
        [checks, vec![String::new()], labelled(describe::verification(self), &self.outputs)]
            .concat()
    }

    fn status(&self) -> Status {
        if self.passed { Status::Done } else { Status::Failed }
    }
}

impl Summary for ecm::Facts {
    fn lines(&self) -> Vec<String> {
        let parts = match self {
            Self::Estimates(facts) => {
                let checks =
                    (!facts.checks.is_empty()).then(|| table(&describe::claims(&facts.checks)));
                let run = labelled(describe::model_fit(facts), &facts.outputs);
                [table(&describe::estimates(facts)), run].into_iter().chain(checks).collect()
            }
            Self::Table { censor_at, columns } => {
                let caption = format!(
                    "Means over samples of 100 gamma values of scale 1, censored above {censor_at}"
                );
                vec![vec![caption], table(&describe::table1(columns))]
            }
            Self::Figure { traces, outputs } => {
                let published = "that the differences fall toward 0 while the rates do not, and faster for phi = -0.7";
                vec![
                    table(&describe::figure1(traces)),
                    labelled(vec![row("published", published)], outputs),
                ]
            }
        };
        parts.join(&String::new())
    }

    fn status(&self) -> Status {
        match self {
            Self::Estimates(facts)
                if facts.checks.iter().any(|claim| claim.verdict == Verdict::Fail) =>
            {
                Status::Failed
            }
            _ => Status::Done,
        }
    }
}

impl Summary for info::Facts {
    fn lines(&self) -> Vec<String> {
        table(&describe::file(self))
    }

    fn status(&self) -> Status {
        if self.data_error.is_none() { Status::Done } else { Status::Failed }
    }
}

impl Summary for simulate::Facts {
    fn lines(&self) -> Vec<String> {
        let sinogram = format!("{}, with {:.4e} counts", describe::shape(&self.shape), self.counts);
        labelled(vec![row("sinogram", sinogram)], &self.outputs)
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
