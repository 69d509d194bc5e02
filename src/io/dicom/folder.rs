//! Finding the series of images in a folder, among whatever else an export holds.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use dicom_dictionary_std::{tags, uids};
use dicom_object::DefaultDicomObject;
use rayon::prelude::*;
use walkdir::{DirEntry, WalkDir};

use super::file::{self, Extent};
use super::item::Item;
use super::series::{Member, Series};
use crate::error::{Result, ensure, fail};
use crate::io::study::Format;

/// A whole study has some thousands.
const MAX_FILES: usize = 100_000;

/// The DICOM files in a folder and its subfolders, in the order of their names, but for hidden ones.
pub(in crate::io) fn files(folder: &Path) -> Result<Vec<PathBuf>> {
    let is_shown = |entry: &DirEntry| {
        entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b".")
    };
    let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name();
    let entries: Vec<_> =
        walk.into_iter().filter_entry(is_shown).flatten().take(MAX_FILES + 1).collect();
    ensure!(
        entries.len() <= MAX_FILES,
        Input,
        "it holds over {MAX_FILES} files: give the folder of one study"
    );
    let is_dicom = |path: &PathBuf| path.is_file() && Format::of(path) == Some(Format::Dicom);
    Ok(entries.into_par_iter().map(DirEntry::into_path).filter(is_dicom).collect())
}

/// Why a file cannot be part of a volume, if it cannot.
fn reason_to_skip(object: &DefaultDicomObject) -> Option<&'static str> {
    let file = Item(object);
    let class = object.meta().media_storage_sop_class_uid();
    let is_scan = file.word(tags::MODALITY).as_deref() == Some("NM")
        && !file.lists(tags::IMAGE_TYPE, "RECON TOMO");
    let is_placed = [tags::IMAGE_POSITION_PATIENT, tags::PER_FRAME_FUNCTIONAL_GROUPS_SEQUENCE]
        .into_iter()
        .chain([tags::DETECTOR_INFORMATION_SEQUENCE])
        .any(|tag| object.get(tag).is_some());
    if is_scan {
        Some("it is a scan, not an image")
    } else if file.lists(tags::IMAGE_TYPE, "LOCALIZER") {
        Some("it is a localizer, not a slice")
    } else if class == uids::CT_IMAGE_STORAGE && !file.lists(tags::IMAGE_TYPE, "SECONDARY") {
        // A slice that lacks its position is damaged, and must not pass for a dose page.
        None
    } else if !is_placed || object.get(tags::ROWS).is_none() {
        Some("it holds no image with a position")
    } else {
        None
    }
}

/// What the files of one volume share: their series, their size and their direction.
fn key(file: Item) -> (Option<String>, [Option<String>; 2], Vec<i64>) {
    let plane = file.of_frame(0, tags::PLANE_ORIENTATION_SEQUENCE);
    let cosines = plane.numbers(tags::IMAGE_ORIENTATION_PATIENT).unwrap_or_default();
    (
        file.word(tags::SERIES_INSTANCE_UID),
        [tags::ROWS, tags::COLUMNS].map(|tag| file.word(tag)),
        cosines.into_iter().map(|cosine| (10.0 * cosine).round() as i64).collect(),
    )
}

/// The series in a folder, or the one that a single file is. No pixels are read yet.
pub(in crate::io) fn find_series(path: &Path) -> Result<Vec<Series>> {
    if !path.is_dir() {
        let object = file::open(path, Extent::Attributes)?;
        if let Some(reason) = reason_to_skip(&object) {
            fail!(Input, "{reason}");
        }
        return Ok(vec![Series::new(Item(&object), vec![Member::alone(path)])]);
    }

    let paths = files(path)?;
    let describe = |(index, path): (usize, &PathBuf)| {
        let member = Member::among(path, index, paths.len());
        let object = member.open(Extent::Attributes)?;
        let file = Item(&object);
        let found = (key(file), file.word(tags::SOP_INSTANCE_UID), Series::new(file, vec![member]));
        Ok(reason_to_skip(&object).is_none().then_some(found))
    };
    let found: Vec<Result<_>> = paths.par_iter().enumerate().map(describe).collect();

    let mut all = BTreeMap::<_, Series>::new();
    let mut instances = BTreeSet::new();
    for file in found {
        let Some((key, instance, part)) = file? else { continue };
        // An export may hold a slice twice, under two names.
        if instance.is_some() && !instances.insert((instance, part.first_position.clone())) {
            continue;
        }
        match all.get_mut(&key) {
            Some(series) => series.members.extend(part.members),
            None => drop(all.insert(key, part)),
        }
    }
    ensure!(!all.is_empty(), Input, "it holds no DICOM image");
    let mut all = Vec::from_iter(all.into_values());
    all.sort_by_key(|series| series.members[0].path.clone());
    Ok(all)
}
