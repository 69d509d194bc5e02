//! The files that record how a run converged.

use std::io::Write;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::Value;

use crate::Result;
use crate::io::{self, Output, Outputs};
use crate::monitor::History;
use crate::report::convergence::{self, Prediction};
use crate::report::{self, Page, Section};

/// Options that record a run.
#[derive(Clone, Debug, Default, clap::Args, Serialize)]
#[command(next_help_heading = "Convergence")]
pub struct RecordOptions {
    /// Write the figures of every iteration: .csv or .json
    #[arg(long, value_name = "FILE")]
    pub history: Option<PathBuf>,
    /// Write a self-contained page with the results, their convergence and the settings
    #[arg(long, value_name = "FILE.html")]
    pub report: Option<PathBuf>,
    /// Write the convergence figure alone
    #[arg(long, value_name = "FILE.svg")]
    pub plot: Option<PathBuf>,
}

/// Those files, found safe to write.
pub(super) struct Records {
    history: Option<Output>,
    pub report: Option<Output>,
    plot: Option<Output>,
}

impl RecordOptions {
    pub(super) fn claim(&self, outputs: &mut Outputs) -> Result<Records> {
        Ok(Records {
            history: outputs.claim_if_named(&self.history, io::HISTORY_FORMATS)?,
            report: outputs.claim_if_named(&self.report, &["html", "htm"])?,
            plot: outputs.claim_if_named(&self.plot, &["svg"])?,
        })
    }
}

impl Records {
    pub fn are_wanted(&self) -> bool {
        self.history.is_some() || self.report.is_some() || self.plot.is_some()
    }

    /// The history file takes the first run. `page` gets its charts here.
    pub fn write(
        &self,
        runs: &[(&str, &History)],
        prediction: Prediction,
        page: impl FnOnce() -> Page,
    ) -> Result<()> {
        if let Some(output) = &self.history {
            io::write_history(output, runs[0].1)?;
        }
        if let Some(output) = &self.plot {
            write_text(output, &report::svg(&convergence::figure(runs, prediction))?)?;
        }
        if let Some(output) = &self.report {
            write_text(
                output,
                &Page { charts: convergence::all(runs, prediction), ..page() }.html()?,
            )?;
        }
        Ok(())
    }
}

pub(super) fn write_text(output: &Output, text: &str) -> Result<()> {
    output.write(|file| Ok(file.write_all(text.as_bytes())?))
}

/// The options that were given, by name. A file name that is not Unicode has no place in JSON.
fn settings(options: &impl Serialize) -> serde_json::Map<String, Value> {
    fn flatten(name: String, value: Value, into: &mut serde_json::Map<String, Value>) {
        match value {
            Value::Object(fields) => {
                fields.into_iter().for_each(|(name, value)| flatten(name, value, into))
            }
            Value::Null | Value::Bool(false) => {}
            Value::Array(items) if items.is_empty() => {}
            value => drop(into.insert(name, value)),
        }
    }
    let mut given = serde_json::Map::new();
    given.insert("version".into(), env!("CARGO_PKG_VERSION").into());
    flatten(
        "settings".into(),
        serde_json::to_value(options).unwrap_or_else(|cause| cause.to_string().into()),
        &mut given,
    );
    given
}

/// The options that were given, with each file only marked as given. Its name may be a patient's.
pub(super) fn anonymous_settings(options: &impl Serialize) -> serde_json::Map<String, Value> {
    const CHOICES: [&str; 8] =
        ["version", "algorithm", "prior", "filter", "direction", "centre", "backend", "precision"];
    let mut settings = settings(options);
    for (name, value) in &mut settings {
        let is_text = value.is_string() || value[0].is_string();
        let is_word = CHOICES.contains(&name.as_str()) || *value == "none" || *value == "auto";
        if is_text && !is_word {
            *value = true.into();
        }
    }
    settings
}

/// A path as a page may show it. Pages are made to be sent on, and a folder is often named after its
/// patient.
pub(super) fn without_folders(path: &Path) -> String {
    match path.file_name() {
        _ if path.is_dir() => "a folder".into(),
        Some(name) if path.parent().is_some_and(Path::is_dir) => name.to_string_lossy().into(),
        _ => path.to_string_lossy().into(),
    }
}

pub(super) fn settings_section(options: &impl Serialize) -> Section {
    section_of(settings(options))
}

pub(super) fn section_of(settings: serde_json::Map<String, Value>) -> Section {
    let row = |(name, value): (String, Value)| {
        let text = value.as_str().map_or(value.to_string(), |text| without_folders(text.as_ref()));
        vec![name.replace('_', "-"), text]
    };
    Section {
        heading: "Settings",
        has_header: false,
        rows: settings.into_iter().map(row).collect(),
    }
}
