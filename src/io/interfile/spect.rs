//! SPECT projections. The frames are in the order window, head, view.

use ndarray::{Array3, ArrayView3};

use super::header::parse_number;
use super::{Header, braces};
use crate::error::{Result, ensure, fail};
use crate::geometry::{SpectCamera, SpectView};
use crate::io::Output;
use crate::io::study::{Acquisition, Direction, Scanner, Stated};
use crate::report::tidy;

/// Radii that differ by less than this are one circle, rounded differently.
const SAME_RADIUS_MM: f64 = 0.5;

impl Header {
    fn windows(&self) -> Result<usize> {
        let windows = self.count_or("number of energy windows", 1)?.max(1);
        ensure!(windows <= 64, Input, "{windows} energy windows: the limit is 64");
        Ok(windows)
    }

    pub(super) fn spect(&self, stated: &Stated, with_counts: bool) -> Result<Acquisition> {
        match self.word("type of data").as_str() {
            "tomographic" | "" => {}
            "static" | "dynamic" | "wholebody" => {
                fail!(Input, "it is a planar study, not a tomographic one")
            }
            "gated" | "gspect" => fail!(Input, "it is a gated study, which is not supported"),
            _ => fail!(Input, "its `type of data` is neither Tomographic nor PET"),
        }
        ensure!(
            self.count_or("number of time frames", 1)? <= 1,
            Input,
            "it has several time frames, which is not supported"
        );
        let collimator = self.word("collimator type") + &self.word("collimator name");
        ensure!(
            !["fan", "pinhole", "cone"].iter().any(|kind| collimator.contains(kind)),
            Input,
            "its collimator is fan-beam, cone-beam or pinhole, and only parallel holes are supported"
        );
        let is_centred = self.word("centre_of_rotation") == "corrected"
            || self.list("X_offset")?.iter().all(|&offset| offset == 0.0);
        ensure!(
            is_centred,
            Input,
            "its projections are not corrected for their `X_offset`, which is not supported"
        );

        let (windows, per_head) = (self.windows()?, self.count("number of projections")?);
        let (bins, rows) = (self.count("matrix size [1]")?, self.count("matrix size [2]")?);
        let images = self.count_or("total number of images", 0)?;
        let mut heads = self.count_or("number of detector heads", 1)?.max(1);
        // Some cameras name their heads, but store a single sweep.
        if images == windows * per_head
            || (images == 0 && self.list("start angle")?.len() <= windows)
        {
            heads = 1;
        }
        SpectCamera::check_size(heads * per_head, rows, bins)?;
        let frames = windows * heads * per_head;
        ensure!(
            images == 0 || images == frames,
            Input,
            "its frame counts disagree: `total number of images` is {images}, but its windows, heads and projections make {frames}"
        );

        let bin_mm = self.required("scaling factor (mm/pixel) [1]")?;
        let row_mm = self.required("scaling factor (mm/pixel) [2]")?;
        let views = self.views(stated, heads, per_head)?;
        let camera = SpectCamera::new(views, [rows, bins], [row_mm, bin_mm]);
        camera.validate()?;
        let seconds = self.number("time per projection (sec)")?.filter(|&seconds| seconds > 0.0);
        let mut acquisition = Acquisition {
            windows: (1..=windows).map(|number| self.window(number)).collect::<Result<_>>()?,
            durations_s: seconds.map(|seconds| vec![seconds; heads * per_head]),
            ..Acquisition::of(Scanner::Spect(camera))
        };
        if with_counts {
            let mut data = self.open_data(frames, rows * bins)?;
            let counts = &mut acquisition.counts;
            counts.resize_with(windows, || Array3::zeros((heads * per_head, rows, bins)));
            let each_frame = counts.iter_mut().flat_map(|window| window.outer_iter_mut());
            for (frame, scaling) in each_frame.zip(self.scalings(frames)?) {
                data.fill(frame, scaling)?;
            }
            acquisition.remarks = data.remarks;
        }
        Ok(acquisition)
    }

    /// A key that is given for each head comes once for each, in order.
    fn views(&self, stated: &Stated, heads: usize, per_head: usize) -> Result<Vec<SpectView>> {
        let (starts, arcs) = (self.list("start angle")?, self.list("extent of rotation")?);
        let directions = Vec::from_iter(self.texts("direction of rotation"));
        ensure!(
            heads == 1 || (starts.len() >= heads && starts[1] != starts[0]),
            Input,
            "it has {heads} heads, but not a `start angle` for each"
        );
        let radii = match stated.radius_mm {
            Some(radius_mm) => vec![radius_mm; heads * per_head],
            None => self.radii(heads, per_head)?,
        };
        let mut views = Vec::new();
        for head in 0..heads {
            let of_head = |values: &[f64]| values.get(head).or(values.first()).copied();
            let sign = Direction::sign(
                stated.direction,
                directions.get(head).or(directions.first()).copied(),
            )?;
            let Some(arc) = stated.arc_deg.or(of_head(&arcs)).filter(|&arc| arc > 0.0) else {
                fail!(Input, "it has no positive `extent of rotation`: add --arc DEG")
            };
            let Some(first) = stated.start_deg.or(starts.first().copied()) else {
                fail!(Input, "it has no `start angle`: add --start-angle DEG")
            };
            let start = first + of_head(&starts).map_or(0.0, |start| start - starts[0]);
            views.extend((0..per_head).map(|view| SpectView {
                angle_deg: start + sign * arc * view as f64 / per_head as f64,
                radius_mm: radii[head * per_head + view],
                offset_mm: 0.0,
            }));
        }
        Ok(views)
    }

    /// The radius of each view of each head.
    fn radii(&self, heads: usize, per_head: usize) -> Result<Vec<f64>> {
        let under_radius = self.lengths("radius")?;
        let mut listed = self.lengths("radii")?.concat();
        let differ = listed.iter().any(|radius| (radius - listed[0]).abs() > SAME_RADIUS_MM);
        let orbit = self.word("orbit");
        ensure!(
            orbit != "circular" || !differ,
            Input,
            "its orbit is circular, but its `Radii` differ: mend one, or give --radius MM"
        );
        if listed.is_empty() && under_radius.iter().any(|line| line.len() > 1) {
            listed = under_radius.concat();
        } else if orbit == "circular" || listed.is_empty() {
            // One radius says nothing of an orbit that is not a circle.
            let circles = match orbit.as_str() {
                "circular" | "" => under_radius.concat(),
                _ => Vec::new(),
            };
            let of_head = |head: usize| {
                let radius = circles.get(head).or(circles.first()).or(listed.first());
                std::iter::repeat_n(*radius.unwrap_or(&SpectView::UNKNOWN_RADIUS), per_head)
            };
            return Ok((0..heads).flat_map(of_head).collect());
        }
        ensure!(
            listed.len().is_multiple_of(per_head),
            Input,
            "it lists {} radii for {per_head} views: --radius MM gives one for all",
            listed.len()
        );
        Ok(listed.into_iter().cycle().take(heads * per_head).collect())
    }

    /// The numbers of each of a key's lines, which may be a list with or without braces.
    fn lengths(&self, key: &str) -> Result<Vec<Vec<f64>>> {
        let numbers = |line: &str| {
            // On its own, one comma is a decimal comma.
            let is_list = line.contains(['{', '.']) || line.matches(',').count() > 1;
            line.split(|mark: char| {
                mark.is_whitespace() || "{}".contains(mark) || (is_list && mark == ',')
            })
            .filter(|item| !item.is_empty())
            .map(|item| parse_number(key, item))
            .collect()
        };
        self.texts(key).map(numbers).collect()
    }
}

pub(super) fn write(output: &Output, camera: &SpectCamera, counts: ArrayView3<f64>) -> Result<()> {
    let SpectCamera { views, rows, bins, row_mm, bin_mm, .. } = camera;
    let turn = |from: f64, to: f64| (to - from + 180.0).rem_euclid(360.0) - 180.0;
    let step = views.get(1).map_or(360.0, |second| turn(views[0].angle_deg, second.angle_deg));
    let is_one_sweep = views.iter().zip(0..).all(|(view, number)| {
        view.offset_mm == 0.0
            && turn(views[0].angle_deg + step * f64::from(number), view.angle_deg).abs() < 1e-3
    });
    ensure!(
        is_one_sweep,
        Usage,
        "these views are not one even sweep about a centred axis, as STIR's Interfile needs: write .npy"
    );
    let radii = Vec::from_iter(views.iter().map(|view| tidy(view.radius_mm)));
    let orbit = if radii.contains(&SpectView::UNKNOWN_RADIUS) {
        "Circular".into()
    } else if radii.iter().all(|&radius| radius == radii[0]) {
        format!("Circular\nRadius := {}", radii[0])
    } else {
        format!("Non-circular\nRadii := {}", braces(radii))
    };
    let keys = format!(
        "!matrix size [1] := {bins}\n!scaling factor (mm/pixel) [1] := {bin_mm}\n!matrix size [2] := {rows}\n!scaling factor (mm/pixel) [2] := {row_mm}\n\
         !number of projections := {}\n!extent of rotation := {}\nprocess status := acquired\n!SPECT STUDY (acquired data) :=\n\
         !direction of rotation := {}\nstart angle := {}\norbit := {orbit}\n",
        views.len(),
        (step.abs() * views.len() as f64) as f32,
        if step < 0.0 { "CW" } else { "CCW" },
        tidy(views[0].angle_deg),
    );
    super::write(output, counts, false, &keys)
}
