//! From the columns of a table to a model's data.

use std::collections::HashMap;

use super::{ColumnOptions, Subject};
use crate::em::dense::Matrix;
use crate::error::{Result, ensure, fail};
use crate::io::Columns;
use crate::io::Input;
use crate::jobs::refuse;
use crate::memory;
use crate::statistics::{Censored, Design};

pub(super) enum Data {
    Regression(Design),
    Bivariate([Censored; 2]),
    Hmm(Vec<f64>),
    Gamma(Censored),
}

impl Data {
    /// How many values were seen, and how many were censored or missing.
    pub fn counts(&self) -> [usize; 2] {
        let of = |sample: &Censored| [sample.observed.len(), sample.censored.len()];
        match self {
            Self::Regression(design) => {
                let missing = design.responses.iter().filter(|value| value.is_nan()).count();
                [design.responses.len() - missing, missing]
            }
            Self::Bivariate([first, second]) => {
                [0, 1].map(|kind| of(first)[kind] + of(second)[kind])
            }
            Self::Hmm(series) => [series.len(), 0],
            Self::Gamma(sample) => of(sample),
        }
    }
}

/// The names that were given, or else the usual ones. There must be as many.
fn named<'a, const N: usize>(
    given: &'a [String],
    usual: [&'a str; N],
    option: &str,
) -> Result<[&'a str; N]> {
    ensure!(
        given.is_empty() || given.len() == N,
        Usage,
        "{option} takes {N} of the columns for this model, not {}",
        given.len()
    );
    Ok(std::array::from_fn(|index| given.get(index).map_or(usual[index], |name| name.trim())))
}

impl ColumnOptions {
    pub(super) fn given(&self) -> [(&'static str, bool); 6] {
        [
            ("--covariates", !self.covariates.is_empty()),
            ("--unit", self.unit.is_some()),
            ("--component", self.component.is_some()),
            ("--censored", !self.censored.is_empty()),
            ("--event", !self.event.is_empty()),
            ("--response", !self.response.is_empty()),
        ]
    }

    pub(super) fn load(&self, subject: Subject, path: &Input) -> Result<Data> {
        let foreign = match subject {
            Subject::Regression => 3..5,
            Subject::Hmm => 0..5,
            _ => 0..3,
        };
        refuse(&self.given()[foreign], "this model")?;
        ensure!(
            self.censored.is_empty() || self.event.is_empty(),
            Usage,
            "--censored does not go with --event"
        );
        let usual = ["y", "y1", "y2", "censored", "censored1", "censored2", "unit", "component"];
        let given = [&self.response, &self.covariates, &self.censored, &self.event]
            .into_iter()
            .flatten()
            .map(|name| name.trim());
        let table = path.columns(&Vec::from_iter(given.chain(usual)))?;
        let data = match subject {
            Subject::Regression
                if self.response.is_empty() || self.unit.is_some() || self.component.is_some() =>
            {
                self.long(&table).map(Data::Regression)
            }
            Subject::Regression => self.wide(&table).map(Data::Regression),
            Subject::Hmm => self.series(&table).map(Data::Hmm),
            Subject::Bivariate => self
                .samples(&table, ["y1", "y2"], ["censored1", "censored2"], false)
                .map(Data::Bivariate),
            _ => {
                self.samples(&table, ["y"], ["censored"], true).map(|[sample]| Data::Gamma(sample))
            }
        };
        data.map_err(|error| error.in_file(path))
    }

    fn samples<const N: usize>(
        &self,
        table: &Columns,
        values: [&str; N],
        flags: [&str; N],
        is_positive: bool,
    ) -> Result<[Censored; N]> {
        let marks_events = !self.event.is_empty();
        let flags = if marks_events {
            named(&self.event, flags, "--event")?
        } else {
            named(&self.censored, flags, "--censored")?
        };
        let mut samples = [(); N].map(|()| Censored::default());
        for ((sample, name), flag_name) in
            samples.iter_mut().zip(named(&self.response, values, "--response")?).zip(flags)
        {
            let values = table.numbers(name)?;
            let flags = if flag_name == "none" && !marks_events {
                vec![Some(false); values.len()]
            } else {
                table.flags(flag_name)?
            };
            for (row, (value, flag)) in
                values.into_iter().zip(flags).enumerate().filter(|(_, cells)| !cells.0.is_nan())
            {
                ensure!(
                    value > 0.0 || !is_positive,
                    Input,
                    "line {}: a gamma value must be positive, and {name:?} is {value}",
                    table.line(row)
                );
                let Some(flag) = flag else {
                    fail!(
                        Input,
                        "line {}: {name:?} has a value, but {flag_name:?} is missing",
                        table.line(row)
                    )
                };
                if flag == marks_events { &mut sample.observed } else { &mut sample.censored }
                    .push(value);
            }
        }
        Ok(samples)
    }

    fn series(&self, table: &Columns) -> Result<Vec<f64>> {
        let [name] = named(&self.response, ["y"], "--response")?;
        let mut values = table.numbers(name)?;
        let rows: Vec<_> = (0..values.len()).filter(|&row| !values[row].is_nan()).collect();
        if let Some(pair) =
            rows.windows(2).find(|pair| table.line(pair[1]) > table.line(pair[0]) + 1)
        {
            fail!(
                Input,
                "line {} is a gap inside the series {name:?}, and closing it up would join values that are not neighbours",
                table.line(pair[0]) + 1
            );
        }
        values.retain(|value| !value.is_nan());
        Ok(values)
    }

    /// The covariates of each row. They may be missing only where the responses are.
    fn covariates(
        table: &Columns,
        names: &[String],
        rows: usize,
        has_response: impl Fn(usize) -> bool,
    ) -> Result<Matrix> {
        let mut covariates = Matrix::zeros(rows, names.len());
        for (name, mut column) in names.iter().zip(covariates.column_iter_mut()) {
            column.copy_from_slice(&table.numbers(name.trim())?);
            if let Some(row) = (0..rows).find(|&row| column[row].is_nan() && has_response(row)) {
                fail!(
                    Input,
                    "line {}: the covariate {name:?} is missing, and only responses may be",
                    table.line(row)
                );
            }
        }
        Ok(covariates)
    }

    /// A row for each unit, and coefficients for each response.
    fn wide(&self, table: &Columns) -> Result<Design> {
        Design::check_size(self.response.len(), self.response.len() * (self.covariates.len() + 1))?;
        let columns = self
            .response
            .iter()
            .map(|name| table.numbers(name.trim()))
            .collect::<Result<Vec<_>>>()?;
        let has_response = |row: usize| columns.iter().any(|column| !column[row].is_nan());
        let covariates = Self::covariates(table, &self.covariates, columns[0].len(), has_response)?;
        let rows: Vec<_> = (0..columns[0].len()).filter(|&row| has_response(row)).collect();
        Ok(Design {
            responses: Matrix::from_fn(rows.len(), columns.len(), |unit, component| {
                columns[component][rows[unit]]
            }),
            covariates: covariates.select_rows(&rows).insert_column(0, 1.0),
            shares_coefficients: false,
            response_names: self.response.clone(),
            covariate_names: [&["intercept".into()], &self.covariates[..]].concat(),
        })
    }

    /// A row for each component of each unit, and shared coefficients.
    fn long(&self, table: &Columns) -> Result<Design> {
        let [name] = named(&self.response, ["y"], "--response")?;
        let (unit_name, component_name) = (
            self.unit.as_deref().unwrap_or("unit"),
            self.component.as_deref().unwrap_or("component"),
        );
        let hint = |error| {
            crate::Error::Input(format!(
                "{error}; for a row of responses for each unit, use --response A,B"
            ))
        };
        let (units, unit_labels) = levels(table, unit_name)
            .map_err(|error| if self.unit.is_none() { hint(error) } else { error })?;
        let ((components, labels), values) = (levels(table, component_name)?, table.numbers(name)?);
        let number = |name: &str| name.strip_prefix(['x', 'X'])?.parse::<u32>().ok();
        let mut names = self.covariates.clone();
        if names.is_empty() {
            let usual = table.names().filter(|name| number(name).is_some());
            names.extend(usual.map(str::to_lowercase));
            names.sort_by_key(|name| number(name));
        }
        ensure!(
            !names.is_empty(),
            Input,
            "it has no column \"x1\": name the covariates with --covariates"
        );
        Design::check_size(labels.len(), names.len())?;
        let given = Self::covariates(table, &names, values.len(), |row| !values[row].is_nan())?;

        let cells = unit_labels.len() * labels.len();
        memory::require(32.0 * cells as f64 * (names.len() + 1) as f64, "the regression")?;
        let mut rows = vec![None; cells];
        for (row, (unit, component)) in units.into_iter().zip(components).enumerate() {
            if let Some(earlier) = rows[component * unit_labels.len() + unit].replace(row) {
                fail!(
                    Input,
                    "lines {} and {} have the same {unit_name:?} and {component_name:?}",
                    table.line(earlier),
                    table.line(row)
                );
            }
        }
        // The covariates of a missing response change no estimate, and typical ones slow EM least.
        let known = |column: usize| {
            given.column(column).into_iter().copied().filter(|value| !value.is_nan())
        };
        let means: Vec<_> = (0..names.len())
            .map(|column| known(column).sum::<f64>() / known(column).count() as f64)
            .collect();
        let covariate = |cell: usize, column| {
            rows[cell]
                .map(|row| given[(row, column)])
                .filter(|value: &f64| !value.is_nan())
                .unwrap_or(means[column])
        };
        Ok(Design {
            responses: Matrix::from_iterator(
                unit_labels.len(),
                labels.len(),
                rows.iter().map(|row| row.map_or(f64::NAN, |row| values[row])),
            ),
            covariates: Matrix::from_fn(cells, names.len(), covariate),
            shares_coefficients: true,
            response_names: labels.iter().map(|label| format!("{name}[{label}]")).collect(),
            covariate_names: names,
        })
    }
}

/// Each row's label as a number, and the labels: rising if they are numbers, or else as they appear.
fn levels<'a>(table: &'a Columns, name: &str) -> Result<(Vec<usize>, Vec<&'a str>)> {
    let (mut numbers, mut labels, mut rows) = (HashMap::new(), Vec::new(), Vec::new());
    for (row, cell) in table.texts(name)?.into_iter().enumerate() {
        let Some(label) = cell else {
            fail!(Input, "line {}: {name:?} is missing", table.line(row))
        };
        rows.push(*numbers.entry(label).or_insert_with(|| {
            labels.push(label);
            labels.len() - 1
        }));
    }
    let Ok(values) = labels.iter().map(|label| label.parse()).collect::<Result<Vec<f64>, _>>()
    else {
        return Ok((rows, labels));
    };
    let mut order: Vec<_> = (0..labels.len()).collect();
    order.sort_by(|&a, &b| values[a].total_cmp(&values[b]));
    let mut ranks = vec![0; order.len()];
    order.iter().enumerate().for_each(|(rank, &level)| ranks[level] = rank);
    Ok((
        rows.into_iter().map(|level| ranks[level]).collect(),
        order.into_iter().map(|level| labels[level]).collect(),
    ))
}
