//! A run's history as CSV or JSON.

use serde::Serializer;

use super::{Output, extension};
use crate::monitor::History;
use crate::{Error, Result};

/// The extensions that [`write_history`] knows.
pub(crate) const HISTORY_FORMATS: &[&str] = &["csv", "json"];

/// Writes a row, or a JSON object, for each iteration.
pub fn write_history(output: &Output, history: &History) -> Result<()> {
    if extension(output.path()) == "json" {
        return output.write(|file| {
            serde_json::Serializer::new(file).collect_seq(history.rows()).map_err(Error::input)
        });
    }
    let header = ["iteration"].into_iter().chain(history.names()).chain(["unresolved"]);
    let rows = history.rows().map(|row| {
        let figures = row
            .figures
            .iter()
            .map(|figure| figure.1.known().map_or_default(|value| format!("{value:?}")));
        [row.iteration.to_string()]
            .into_iter()
            .chain(figures)
            .chain([row.unresolved().join(" ")])
            .collect()
    });
    write_table(output, header, rows)
}

/// Writes comma-separated values under a header.
pub(crate) fn write_table<'a>(
    output: &Output,
    header: impl IntoIterator<Item = &'a str>,
    mut rows: impl Iterator<Item = Vec<String>>,
) -> Result<()> {
    output.write(|file| {
        let mut table = csv::Writer::from_writer(file);
        table
            .write_record(header)
            .and_then(|()| rows.try_for_each(|row| table.write_record(row)))
            .map_err(std::io::Error::from)?;
        Ok(table.flush()?)
    })
}
