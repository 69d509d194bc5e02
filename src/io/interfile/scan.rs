//! What SPECT's and PET's headers share.

use super::Header;
use crate::error::{Result, ensure};
use crate::io::study::{Acquisition, Corrected, Stated, Window};

impl Header {
    /// Without counts, the data file is not opened.
    pub fn acquisition(&self, stated: &Stated, with_counts: bool) -> Result<Acquisition> {
        ensure!(!self.is_image(), Input, "it is already reconstructed");
        let scan = if self.is_pet() {
            ensure!(
                !["nm", "nucmed", "spect"].contains(&self.word("imaging modality").as_str()),
                Input,
                "its `imaging modality` says SPECT, but its keys are PET's, which give no camera's angles: write it with SPECT's keys, or if it is PET set the modality to PT"
            );
            self.pet(with_counts)?
        } else {
            self.spect(stated, with_counts)?
        };
        Ok(Acquisition {
            patient_axes: self.habits.patient_axes,
            corrected: self.corrected(),
            habits: self.habits.applied.clone(),
            ..scan
        })
    }

    pub(super) fn is_pet(&self) -> bool {
        self.word("type of data") == "pet"
            || !self.word("PET data type").is_empty()
            || ["pt", "pet"].contains(&self.word("imaging modality").as_str())
    }

    /// An energy window, counting from 1.
    pub(super) fn window(&self, number: usize) -> Result<Window> {
        let level = |name: &str| -> Result<_> {
            let numbered = self.number(&format!("energy window {name} level [{number}]"))?;
            Ok(numbered.or(self.number(&format!("energy window {name} level"))?))
        };
        let range = level("lower")?.zip(level("upper")?).map(<[f64; 2]>::from);
        Ok(Window {
            ranges_kev: Vec::from_iter(range.filter(|[low, high]| 0.0 < *low && low < high)),
        })
    }

    fn corrected(&self) -> Corrected {
        let applied = self.word("applied corrections");
        Corrected {
            attenuation: applied.contains("atten")
                || self.word("PET data type").contains("attenuation"),
            scatter: applied.contains("scatter"),
            randoms: applied.contains("random"),
            normalisation: applied.contains("normali"),
        }
    }
}
