//! SPECT projections. The frames are in the order window, head, view.

use ndarray::{Array3, ArrayView3};

use super::{Header, braces};
use crate::error::{Result, ensure, fail};
use crate::geometry::{SpectCamera, SpectView};
use crate::io::Output;
use crate::io::study::{Direction, Scanner, Stated};

impl Header {
    pub(super) fn windows(&self) -> Result<usize> {
        let windows = self.count_or("number of energy windows", 1)?.max(1);
        ensure!(windows <= 64, Input, "{windows} energy windows: the limit is 64");
        Ok(windows)
    }

    pub(super) fn spect(
        &self,
        stated: &Stated,
        with_counts: bool,
    ) -> Result<(Scanner, Vec<Array3<f64>>)> {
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
        let camera = SpectCamera {
            views: self.views(stated, heads, per_head)?,
            rows,
            bins,
            row_mm: self.required("scaling factor (mm/pixel) [2]")?,
            bin_mm,
            padding: 0,
            padded_rows: [0; 2],
        };
        camera.validate()?;
        let mut counts = Vec::new();
        if with_counts {
            let mut data = self.open_data(frames, rows * bins)?;
            counts.resize_with(windows, || Array3::zeros((heads * per_head, rows, bins)));
            counts.iter_mut().try_for_each(|counts| data.fill(counts.view_mut()))?;
        }
        Ok((Scanner::Spect(camera), counts))
    }

    /// A key that is given for each head comes once for each, in order.
    fn views(&self, stated: &Stated, heads: usize, per_head: usize) -> Result<Vec<SpectView>> {
        let (starts, arcs) = (self.list("start angle")?, self.list("extent of rotation")?);
        let (directions, circles, radii) = (
            Vec::from_iter(self.texts("direction of rotation")),
            self.list("radius")?,
            self.list("radii")?,
        );
        ensure!(
            starts.len() >= heads || heads == 1,
            Input,
            "it has {heads} heads, but not a `start angle` for each"
        );
        let is_circular =
            self.word("orbit") == "circular" || (radii.is_empty() && self.word("orbit").is_empty());
        ensure!(
            !is_circular
                || stated.radius_mm.is_some()
                || radii.iter().all(|&radius| radius == radii[0]),
            Input,
            "its orbit is circular, but its `Radii` differ: mend one, or give --radius MM"
        );
        if !is_circular && stated.radius_mm.is_none() {
            ensure!(
                !radii.is_empty() && radii.len().is_multiple_of(per_head),
                Input,
                "its orbit is not circular, and it has {} `Radii` for {per_head} views: --radius MM gives one for all",
                radii.len()
            );
        }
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
            for view in 0..per_head {
                let own = if is_circular {
                    of_head(&circles).or(radii.first().copied())
                } else {
                    radii.get((head * per_head + view) % radii.len().max(1)).copied()
                };
                let Some(radius_mm) = stated.radius_mm.or(own) else {
                    fail!(Input, "it gives no orbit radius: add --radius MM")
                };
                views.push(SpectView {
                    angle_deg: start + sign * arc * view as f64 / per_head as f64,
                    radius_mm,
                    offset_mm: 0.0,
                });
            }
        }
        Ok(views)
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
    let orbit = match views.iter().all(|view| view.radius_mm == views[0].radius_mm) {
        true => format!("Circular\nRadius := {}", views[0].radius_mm),
        false => {
            format!("Non-circular\nRadii := {}", braces(views.iter().map(|view| view.radius_mm)))
        }
    };
    let keys = format!(
        "!matrix size [1] := {bins}\n!scaling factor (mm/pixel) [1] := {bin_mm}\n!matrix size [2] := {rows}\n!scaling factor (mm/pixel) [2] := {row_mm}\n\
         !number of projections := {}\n!extent of rotation := {}\nprocess status := acquired\n!SPECT STUDY (acquired data) :=\n\
         !direction of rotation := {}\nstart angle := {}\norbit := {orbit}\n",
        views.len(),
        (step.abs() * views.len() as f64) as f32,
        if step < 0.0 { "CW" } else { "CCW" },
        views[0].angle_deg,
    );
    super::write(output, counts, false, &keys)
}
