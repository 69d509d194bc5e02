//! The order of a scan's frames, from their vectors (PS3.3, C.8.4.8).

use std::collections::{BTreeMap, BTreeSet};

use dicom_core::Tag;
use dicom_dictionary_std::tags;

use super::item::{Item, name};
use crate::error::{Result, ensure};

/// Which frame is which. Everything counts from 0.
pub(super) struct Order {
    /// From `[window, head, rotation, view]`.
    pub frames: BTreeMap<[usize; 4], usize>,
    /// Each `[head, rotation, view]`.
    pub views: Vec<[usize; 3]>,
}

impl Order {
    pub fn new(file: Item, count: usize, [windows, heads, rotations]: [usize; 3]) -> Result<Self> {
        let vector = |tag: Tag, limit: usize| {
            let mut values = file.numbers(tag)?;
            if values.is_empty() && limit == 1 {
                values.resize(count, 1.0);
            }
            ensure!(
                values.len() == count,
                Input,
                "its frame counts disagree: it has {count} frames, and {} entries in its {}",
                values.len(),
                name(tag)
            );
            ensure!(
                values.iter().all(|value| (1.0..=limit as f64).contains(value)),
                Input,
                "its {} goes outside 1 to {limit}",
                name(tag)
            );
            Ok(values)
        };
        let vectors = [
            vector(tags::ENERGY_WINDOW_VECTOR, windows)?,
            vector(tags::DETECTOR_VECTOR, heads)?,
            vector(tags::ROTATION_VECTOR, rotations)?,
            vector(tags::ANGULAR_VIEW_VECTOR, count)?,
        ];
        let frames: BTreeMap<_, _> = (0..count)
            .map(|frame| (vectors.each_ref().map(|vector| vector[frame] as usize - 1), frame))
            .collect();
        let views = Vec::from_iter(BTreeSet::from_iter(frames.keys().map(|&[_, view @ ..]| view)));
        ensure!(
            frames.len() == count && views.len() * windows == count,
            Input,
            "its frame counts disagree: {count} frames are not {} views in each of {windows} windows",
            views.len()
        );
        Ok(Self { frames, views })
    }

    /// The views in each rotation, which every head that takes part must have.
    pub fn lengths(&self, rotations: &[Item]) -> Result<Vec<usize>> {
        let mut lengths = vec![0; rotations.len()];
        for sweep in self.views.chunk_by(|a, b| a[..2] == b[..2]) {
            let (rotation, found) = (sweep[0][1], sweep.len());
            let stated = rotations[rotation]
                .number(tags::NUMBER_OF_FRAMES_IN_ROTATION)?
                .map_or(found, |frames| frames as usize);
            ensure!(
                stated == found && sweep[found - 1][2] + 1 == found,
                Input,
                "its frame counts disagree: a rotation should have {stated} views, and has {found}"
            );
            lengths[rotation] = found;
        }
        Ok(lengths)
    }
}
