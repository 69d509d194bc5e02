//! SIMIND's projections (`.h00`), maps (`.hct`) and orbits (`.cor`).

use std::path::Path;

use super::Header;
use crate::error::{Error, Result, ensure};
use crate::io::interfile::header::parse_number;
use crate::io::read_with;
use crate::io::table::Table;

/// Keys that SIMIND writes only as comments.
const COMMENTED: [&str; 4] = [
    "radius",
    "energy window lower level",
    "energy window upper level",
    "scaling factor (mm/pixel) [3]",
];
/// No camera has a larger radius in cm, so one that is has been rewritten in mm.
const LARGEST_RADIUS_CM: f64 = 90.0;

/// Converters to STIR's dialect keep SIMIND's name, and comment out its author and version.
pub(super) fn wrote(header: &Header) -> bool {
    let is_converted = ["program author", "program version"]
        .iter()
        .any(|key| !header.has(key) && header.comment(key).is_some());
    header.word("originating system").contains("simind") && !is_converted
}

pub(super) fn translate(header: &mut Header) -> Result<()> {
    for key in COMMENTED {
        if let Some(value) = header.comment(key).filter(|_| header.word(key).is_empty()) {
            header.set(key, [value.to_owned()]);
        }
    }
    if header.is_image() || !header.has("number of projections") {
        header.habits.is_centred = true;
        header.note_habit("SIMIND: a map is centred on the axis");
        return Ok(());
    }
    header.convert_starts("SIMIND: its 0° is DICOM's and STIR's 180°", |start| start + 180.0)?;

    if let Some(name) = header.comment("non-uniform orbit file")
        && !header.has("radii")
        && !name.eq_ignore_ascii_case("none")
    {
        let path = header.locate(name);
        return translate_orbit(header, &path);
    }
    let version = header.word("program version");
    let major = version.trim_start_matches('v').split('.').next().unwrap_or_default();
    let radius = header.texts("radius").next().map(|text| parse_number("radius", text));
    if let Some(radius) = radius.transpose()?
        && major.parse().is_ok_and(|major: u32| major < 8)
        && radius <= LARGEST_RADIUS_CM
    {
        header.set("radius", [10.0 * radius]);
        header.note_habit("SIMIND: before version 8 the radius is in cm");
    }
    Ok(())
}

/// An orbit has a line for each view: its radius in cm, and perhaps where the axis falls.
fn translate_orbit(header: &mut Header, path: &Path) -> Result<()> {
    header.remove("radius");
    if !path.exists() {
        header.note_habit("SIMIND: the orbit file that it names is not there, so it has no radii");
        return Ok(());
    }
    let orbit = read_with(path, |file, len| Table::read(file, len)?.into_columns())?;
    let middle = 0.5 * header.required("matrix size [1]")?;
    let check = || {
        ensure!(
            orbit.ncols() <= 2,
            Input,
            "an orbit has one or two columns, not {}",
            orbit.ncols()
        );
        // SIMIND's versions count the axis' place from 0 or from 1, and 0 is no place.
        let is_centred = |&place: &f64| place == 0.0 || (place - middle).abs() <= 1.0;
        ensure!(
            orbit.columns().into_iter().skip(1).flatten().all(is_centred),
            Input,
            "its second column puts the axis off the frames' middle, which is not supported"
        );
        Ok(())
    };
    check().map_err(|error: Error| error.in_file(path))?;
    header.set("orbit", ["non-circular"]);
    header.set("radii", orbit.column(0).iter().map(|radius_cm| 10.0 * radius_cm));
    header.habits.orbit_file = Some(path.to_owned());
    header.note_habit("SIMIND: the radii are in the orbit file that it names, in cm");
    Ok(())
}
