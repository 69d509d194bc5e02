//! Where programs depart from the standard or from each other, a file for each. The name that a
//! header gives its writer chooses, and the writer's file rewrites the keys in STIR's terms.

mod gate;
mod medcon;
mod simind;
pub(super) mod stir;

use std::path::PathBuf;

use super::Header;
use crate::Result;
use crate::geometry::PatientAxes;

/// What a writer's habits say that no key can.
#[derive(Default)]
pub(super) struct Habits {
    /// How a scan's axes lie in the patient, if that is fixed.
    pub patient_axes: Option<PatientAxes>,
    /// Whether an image is centred on the scan's field.
    pub is_centred: bool,
    /// Whether other windows' data may follow the header's own.
    pub may_share_data_file: bool,
    /// A file from which the radii were read.
    pub orbit_file: Option<PathBuf>,
    /// Each habit that was found, in words.
    pub applied: Vec<String>,
}

pub(super) fn translate(header: &mut Header) -> Result<()> {
    if medcon::wrote(header) {
        medcon::translate(header)
    } else if simind::wrote(header) {
        simind::translate(header)
    } else if gate::wrote(header) {
        gate::translate(header)
    } else {
        // STIR does not name itself, and its dialect is the one that people copy.
        stir::translate(header)
    }
}

impl Header {
    fn note_habit(&mut self, habit: &str) {
        self.habits.applied.push(habit.into());
    }

    /// Puts each head's start angle through `convert`, and notes the habit if it has any.
    fn convert_starts(&mut self, habit: &str, convert: impl Fn(f64) -> f64) -> Result<()> {
        let starts = self.list("start angle")?;
        if !starts.is_empty() {
            self.note_habit(habit);
            self.set(
                "start angle",
                starts.into_iter().map(|start| convert(start).rem_euclid(360.0)),
            );
        }
        Ok(())
    }
}
