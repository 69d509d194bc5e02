//! A run's figures, iteration by iteration.

use serde::ser::{Serialize, SerializeMap, Serializer};

/// One cell of a [`History`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Figure {
    /// A finite number.
    Known(f64),
    /// Too small for the precision in use to tell from rounding.
    Unresolved,
    /// It has no meaning here, as a step has none at the start.
    Absent,
}

impl Figure {
    /// The value, if it is finite and stands above the noise.
    pub fn above(value: f64, noise: f64) -> Self {
        match value {
            _ if !value.is_finite() => Self::Absent,
            _ if value > noise => Self::Known(value),
            _ => Self::Unresolved,
        }
    }

    /// Changes a known value.
    pub fn map(self, change: impl FnOnce(f64) -> f64) -> Self {
        self.known().map_or(self, |value| Self::Known(change(value)))
    }

    /// The number, if there is one.
    pub fn known(self) -> Option<f64> {
        if let Self::Known(value) = self { Some(value) } else { None }
    }
}

/// Named columns of equal length. Row 0 is the start, and row i follows iteration i.
#[derive(Clone, Debug, Default)]
pub struct History {
    columns: Vec<(String, Vec<Figure>)>,
}

impl History {
    /// Appends a column.
    pub fn add(&mut self, name: &str, figures: impl IntoIterator<Item = Figure>) {
        self.columns.push((name.to_owned(), figures.into_iter().collect()));
    }

    /// The names of the columns.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.columns.iter().map(|(name, _)| name.as_str())
    }

    /// `(iteration, value)` wherever the named column is known.
    pub fn points(&self, name: &str) -> Vec<(f64, f64)> {
        let figures =
            self.columns.iter().filter(|column| column.0 == name).flat_map(|column| &column.1);
        figures
            .zip(0u64..)
            .filter_map(|(figure, row)| Some((row as f64, figure.known()?)))
            .collect()
    }

    /// Each row in turn.
    pub fn rows(&self) -> impl DoubleEndedIterator<Item = Row> {
        (0..self.columns.first().map_or(0, |column| column.1.len())).map(|iteration| Row {
            iteration,
            figures: self
                .columns
                .iter()
                .map(|(name, figures)| (name.clone(), figures[iteration]))
                .collect(),
        })
    }
}

/// One iteration of a [`History`]. In JSON, what is not known is null, and `unresolved` lists
/// those figures that are null for being too small.
#[derive(Clone, Debug)]
pub struct Row {
    /// 0 for the start.
    pub iteration: usize,
    /// Each with its column's name.
    pub figures: Vec<(String, Figure)>,
}

impl Row {
    /// The figure in the named column.
    pub fn get(&self, name: &str) -> Figure {
        self.figures
            .iter()
            .find(|figure| figure.0 == name)
            .map_or(Figure::Absent, |figure| figure.1)
    }

    /// The names of the figures that are too small to resolve.
    pub fn unresolved(&self) -> Vec<&str> {
        self.figures
            .iter()
            .filter(|figure| figure.1 == Figure::Unresolved)
            .map(|figure| &*figure.0)
            .collect()
    }
}

impl Serialize for Row {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("iteration", &self.iteration)?;
        self.figures
            .iter()
            .try_for_each(|(name, figure)| map.serialize_entry(name, &figure.known()))?;
        map.serialize_entry("unresolved", &self.unresolved())?;
        map.end()
    }
}
