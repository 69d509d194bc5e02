//! PET sinograms, in STIR's dialect.

use ndarray::{Array3, ArrayView3, s};

use super::header::{plain, whole_number};
use super::{Header, braces};
use crate::error::{Result, ensure, fail};
use crate::geometry::{PetScanner, Segment};
use crate::io::Output;
use crate::io::study::{Acquisition, Scanner};
use crate::report::tidy;

/// The keys that describe a scanner.
const SCANNER_KEYS: [&str; 7] = [
    "number of rings",
    "number of detectors per ring",
    "inner ring diameter (cm)",
    "average depth of interaction (cm)",
    "distance between rings (cm)",
    "default bin size (cm)",
    "view offset (degrees)",
];

/// Their values for a header that only names its scanner, as STIR 6.3.1 gives them.
#[rustfmt::skip]
const SCANNERS: [(&[&str], [f64; 7]); 14] = [
    (&["ECAT 931"], [8., 512., 102.0, 0.7, 1.35, 0.3129, 0.]),
    (&["ECAT 951"], [16., 512., 102.0, 0.7, 0.675, 0.312932, 0.]),
    (&["ECAT 953"], [16., 384., 76.5, 0.7, 0.675, 0.312932, -15.]),
    (&["ECAT 921", "ECAT EXACT", "EXACT"], [24., 384., 82.5, 0.7, 0.675, 0.3375, -15.]),
    (&["ECAT 962", "ECAT HR+"], [32., 576., 82.4, 0.7, 0.485, 0.225, 0.]),
    (&["ECAT 966", "ECAT HR++", "ECAT EXACT 3D"], [48., 576., 82.4, 0.7, 0.485, 0.225, 0.]),
    (&["PRT-1", "RPT"], [16., 384., 74.6, 0.7, 0.675, 0.31088, 0.]),
    (&["Siemens mMR", "mMR", "2008"], [64., 504., 65.6, 0.7, 0.40625, 0.208626, 0.]),
    (&["Siemens mCT", "mCT", "2011", "1104", "1094"], [55., 672., 84.2, 0.7, 0.4054, 0.2005, 0.]),
    (&["GE Advance", "Advance", "GE Discovery LS", "Discovery LS"], [18., 672., 92.695, 0.84, 0.85, 0.1970177, 0.]),
    (&["GE Discovery ST", "Discovery ST"], [24., 420., 88.62, 0.84, 0.654, 0.3195, -4.54224]),
    (&["GE Discovery STE", "Discovery STE"], [24., 560., 88.62, 0.84, 0.654, 0.2397, -4.549]),
    (&["GE Discovery 690", "Discovery 690", "GE Discovery 710", "Discovery 710"], [24., 576., 81.02, 0.94, 0.654, 0.21306, -5.021]),
    (&["GE Signa PET/MR", "Signa PET/MR", "PET/MR Signa"], [45., 448., 62.36, 0.85, 0.556, 0.201565, -5.23]),
];

impl Header {
    fn refuse_other_pet_data(&self) -> Result<()> {
        let is_list_mode = self.word("SMS-MI header name space").contains("petlink")
            || self.word("data format").contains("list");
        ensure!(!is_list_mode, Input, "it is list-mode data, and only sinograms are supported");
        ensure!(
            self.word("compression") != "on",
            Input,
            "its sinograms are compressed, which is not supported"
        );
        let timing_bins =
            self.count_or("matrix size [5]", 1)?.max(self.count_or("number of TOF time bins", 1)?);
        ensure!(timing_bins <= 1, Input, "it is time-of-flight data, which is not supported");
        let geometry = self.word("scanner geometry (BlocksOnCylindrical/Cylindrical/Generic)");
        ensure!(
            ["", "cylindrical"].contains(&geometry.as_str()),
            Input,
            "its scanner has block or generic geometry, and only cylindrical is supported"
        );
        ensure!(
            self.count_or("number of time frames", 1)? <= 1,
            Input,
            "it has several time frames, which is not supported"
        );
        ensure!(
            self.word("SMS-MI header name space").is_empty(),
            Input,
            "it is in Siemens' own dialect, which is not supported: convert it with STIR"
        );
        Ok(())
    }

    /// One of [`SCANNER_KEYS`], from the header or else from the scanner's name.
    fn dimension(&self, index: usize) -> Result<Option<f64>> {
        let names = [self.word("scanner type"), self.word("originating system")];
        let known = SCANNERS
            .iter()
            .find(|scanner| scanner.0.iter().any(|name| names.contains(&plain(name))));
        // STIR writes −1, or 0, for a length that it does not know.
        let is_known = |&value: &f64| value > 0.0 || index == 6 || (index == 3 && value == 0.0);
        Ok(self
            .number(SCANNER_KEYS[index])?
            .filter(is_known)
            .or(known.map(|scanner| scanner.1[index])))
    }

    pub(super) fn pet(&self, with_counts: bool) -> Result<Acquisition> {
        self.refuse_other_pet_data()?;
        let (view_axis, axial_axis) = match [1, 2, 3, 4]
            .map(|axis| self.word(&format!("matrix axis label [{axis}]")))
            .each_ref()
            .map(String::as_str)
        {
            ["tangentialcoordinate", "axialcoordinate", "view", "segment"] => (3, 2),
            ["tangentialcoordinate", "view", "axialcoordinate", "segment"] => (2, 3),
            _ => fail!(
                Input,
                "its `matrix axis label`s must be the tangential coordinate, then the view and axial coordinate in either order, then the segment"
            ),
        };
        let positions = self.list(&format!("matrix size [{axial_axis}]"))?;
        let (lows, highs) = (
            self.list("minimum ring difference per segment")?,
            self.list("maximum ring difference per segment")?,
        );
        let count = self.count("matrix size [4]")?;
        ensure!(
            [&positions, &lows, &highs].iter().all(|list| list.len() == count),
            Input,
            "it has {count} segments, but not an axial size and two ring differences for each"
        );
        let segment = |index: usize| {
            Ok(Segment {
                ring_differences: [lows[index] as i32, highs[index] as i32],
                positions: whole_number("matrix size", positions[index])?,
            })
        };
        let stored: Vec<_> = (0..count).map(segment).collect::<Result<_>>()?;

        let required = |index: usize| match self.dimension(index)? {
            Some(value) => Ok(value),
            None => fail!(
                Input,
                "it has no positive `{}`, and names no scanner whose dimensions are known",
                SCANNER_KEYS[index]
            ),
        };
        let (detectors, radius_mm) = (
            whole_number(SCANNER_KEYS[1], required(1)?)?,
            5.0 * required(2)? + 10.0 * self.dimension(3)?.unwrap_or(0.0),
        );
        let (default_cm, central_cm) = (
            self.dimension(5)?,
            self.number("effective central bin size (cm)")?.filter(|&size| size > 0.0),
        );
        let is_arc_corrected = ["arccorrection", "arccorrected"]
            .iter()
            .any(|word| self.word("applied corrections").contains(word));
        ensure!(
            !is_arc_corrected || central_cm.or(default_cm).is_some(),
            Input,
            "it is arc-corrected, but has no `effective central bin size (cm)`"
        );
        let mut scanner = PetScanner {
            rings: whole_number(SCANNER_KEYS[0], required(0)?)?,
            detectors,
            radius_mm,
            ring_spacing_mm: 10.0 * required(4)?,
            view_offset_deg: self.dimension(6)?.unwrap_or(0.0),
            views: self.count(&format!("matrix size [{view_axis}]"))?,
            bins: self.count("matrix size [1]")?,
            arc_corrected_bin_mm: central_cm
                .or(default_cm)
                .filter(|_| is_arc_corrected)
                .map(|size| 10.0 * size),
            default_bin_mm: default_cm
                .or(central_cm)
                .map_or(std::f64::consts::PI * radius_mm / detectors as f64, |size| 10.0 * size),
            segments: stored.clone(),
        };
        scanner.segments.sort();
        scanner.validate()?;
        let acquisition = Acquisition {
            windows: vec![self.window(1)?],
            ..Acquisition::of(Scanner::Pet(scanner.clone()))
        };
        if !with_counts {
            return Ok(acquisition);
        }

        let mut data = self.open_data(scanner.sinograms(), scanner.views * scanner.bins)?;
        let mut counts = Array3::zeros((scanner.views, scanner.sinograms(), scanner.bins));
        let scaling = self.scalings(1)?[0];
        for segment in &stored {
            let first: usize = scanner
                .segments
                .iter()
                .take_while(|&other| other < segment)
                .map(|other| other.positions)
                .sum();
            let part = counts.slice_mut(s![.., first..first + segment.positions, ..]);
            let mut part = part.permuted_axes(if view_axis == 3 { [0, 1, 2] } else { [1, 0, 2] });
            part.rows_mut().into_iter().try_for_each(|row| data.fill(row, scaling))?;
        }
        Ok(Acquisition { counts: vec![counts], remarks: data.remarks, ..acquisition })
    }
}

pub(super) fn write(output: &Output, scanner: &PetScanner, counts: ArrayView3<f64>) -> Result<()> {
    let PetScanner { rings, detectors, views, bins, segments, .. } = scanner;
    let each = |value: fn(&Segment) -> i32| braces(segments.iter().map(value));
    let values = [
        *rings as f64,
        *detectors as f64,
        scanner.radius_mm / 5.0,
        0.0,
        scanner.ring_spacing_mm / 10.0,
        scanner.default_bin_mm / 10.0,
        scanner.view_offset_deg,
    ]
    .map(tidy);
    let dimensions: String =
        SCANNER_KEYS.iter().zip(values).map(|(key, value)| format!("{key} := {value}\n")).collect();
    let keys = format!(
        "!PET data type := Emission\napplied corrections := {{{}}}\nnumber of dimensions := 4\nmatrix axis label [4] := segment\n!matrix size [4] := {}\n\
         matrix axis label [3] := view\n!matrix size [3] := {views}\nmatrix axis label [2] := axial coordinate\n!matrix size [2] := {}\n\
         matrix axis label [1] := tangential coordinate\n!matrix size [1] := {bins}\nminimum ring difference per segment := {}\n\
         maximum ring difference per segment := {}\nScanner parameters :=\nScanner type := unknown\n{dimensions}\
         Maximum number of non-arc-corrected bins := {bins}\nDefault number of arc-corrected bins := {bins}\nEnd scanner parameters :=\n\
         effective central bin size (cm) := {}\nnumber of time frames := 1\n",
        if scanner.arc_corrected_bin_mm.is_some() { "arc correction" } else { "None" },
        segments.len(),
        each(|segment| segment.positions as i32),
        each(|segment| segment.ring_differences[0]),
        each(|segment| segment.ring_differences[1]),
        tidy(scanner.position_mm((bins / 2 + 1) as f64) / 10.0),
    );
    let parts = segments.iter().scan(0, |first, segment| {
        *first += segment.positions;
        Some(counts.slice_move(s![.., *first - segment.positions..*first, ..]))
    });
    super::write(output, parts.flatten(), true, &keys)
}
