//! Energy windows: which is the photopeak, and the scatter that its neighbours show.

use std::borrow::Cow;

use ndarray::Array3;

use super::Loader;
use crate::corrections::bins::{Detector, Faults};
use crate::corrections::scatter::{self, SideWindow};
use crate::error::{Result, ensure, fail};
use crate::geometry::SpectCamera;
use crate::io::{Acquisition, Scanner, Window};
use crate::report::{percent, three_digits};
use crate::tomography::divide_and_fill;

/// The photopeaks of Tl-201, Lu-177, Tc-99m, I-123, In-111, Ga-67 and I-131.
const PHOTOPEAKS_KEV: [f64; 12] =
    [71.0, 167.0, 112.9, 208.4, 140.5, 159.0, 171.3, 245.4, 93.3, 184.6, 300.2, 364.5];

/// The centre of a window that has one range.
pub(super) fn energy_kev(window: &Window) -> Option<f64> {
    if let [[low, high]] = window.ranges_kev[..] { Some(0.5 * (low + high)) } else { None }
}

fn width_kev(window: &Window) -> Option<f64> {
    window.ranges_kev.iter().map(|[low, high]| high - low).reduce(|a, b| a + b)
}

/// Whether `upper` begins about where `lower` ends.
fn adjoin(lower: &Window, upper: &Window) -> bool {
    let ranges = |window: &Window| window.ranges_kev.clone().into_iter();
    ranges(lower).any(|lower| ranges(upper).any(|upper| ranges_adjoin(lower, upper)))
}

fn ranges_adjoin([low, end]: [f64; 2], [start, high]: [f64; 2]) -> bool {
    (start - end).abs() < 0.03 * end && low < start && end < high
}

/// The ranges of the photopeak whose scatter a side window shows: those that it adjoins, or else the
/// nearest. A window of unknown energy stands for them all.
fn ranges_served(peak: &Window, side: &Window) -> Window {
    let mut served = Vec::new();
    for &own in &side.ranges_kev {
        let distance = |[low, high]: &&[f64; 2]| (low - own[1]).max(own[0] - high);
        let nearest = peak.ranges_kev.iter().min_by(|a, b| distance(a).total_cmp(&distance(b)));
        let is_served = |range: &&[f64; 2]| {
            Some(*range) == nearest || ranges_adjoin(own, **range) || ranges_adjoin(**range, own)
        };
        served.extend(peak.ranges_kev.iter().filter(is_served));
    }
    let is_served = |range: &[f64; 2]| served.is_empty() || served.contains(range);
    Window { ranges_kev: peak.ranges_kev.iter().copied().filter(is_served).collect() }
}

/// The windows that adjoin each range of the photopeak, counting from 1.
fn adjoining_windows(acquisition: &Acquisition, peak: usize) -> Result<Vec<usize>> {
    let windows = &acquisition.windows;
    let mut numbers = Vec::new();
    for &range in &windows[peak].ranges_kev {
        let range = Window { ranges_kev: vec![range] };
        let sides: [&dyn Fn(&Window) -> bool; 2] =
            [&|other| adjoin(other, &range), &|other| adjoin(&range, other)];
        for is_on_side in sides {
            let others = (0..windows.len()).filter(|&index| index != peak);
            let found = Vec::from_iter(others.filter(|&index| is_on_side(&windows[index])));
            ensure!(
                found.len() <= 1,
                Usage,
                "several windows adjoin the photopeak on one side ({}): add --scatter-windows N,N",
                list(acquisition)
            );
            numbers.extend(
                found.first().map(|index| index + 1).filter(|number| !numbers.contains(number)),
            );
        }
    }
    ensure!(
        !numbers.is_empty(),
        Usage,
        "no window adjoins the photopeak ({}): add --scatter-windows N,N or --scatter-files",
        list(acquisition)
    );
    Ok(numbers)
}

fn list(acquisition: &Acquisition) -> String {
    let describe = |(index, window): (usize, &Window)| {
        format!("{}: {window}, {} counts", index + 1, three_digits(acquisition.counts[index].sum()))
    };
    Vec::from_iter(acquisition.windows.iter().enumerate().map(describe)).join("; ")
}

impl Loader<'_> {
    /// The window to reconstruct, counting from 0.
    pub(super) fn photopeak(&self, acquisition: &Acquisition) -> Result<usize> {
        let (windows, all) = (&acquisition.windows, 0..acquisition.windows.len());
        if let Some(number) = self.options.window.or((windows.len() == 1).then_some(1)) {
            ensure!(
                (1..=windows.len()).contains(&number),
                Usage,
                "--window {number} is not one of its windows ({})",
                list(acquisition)
            );
            return Ok(number - 1);
        }
        let totals: Vec<_> = acquisition.counts.iter().map(|counts| counts.sum()).collect();
        let fullest = all.clone().max_by(|&a, &b| totals[a].total_cmp(&totals[b])).unwrap_or(0);
        // It is plain only if every other window is a neighbour of the fullest, and not a peak itself.
        let density = |index: usize| width_kev(&windows[index]).map(|width| totals[index] / width);
        let is_on_a_peak = |index: usize| {
            energy_kev(&windows[index]).is_some_and(|energy| {
                PHOTOPEAKS_KEV.iter().any(|peak| (energy / peak - 1.0).abs() < 0.02)
            })
        };
        let is_flank = |other: usize| {
            let is_beside = adjoin(&windows[other], &windows[fullest])
                || adjoin(&windows[fullest], &windows[other]);
            let is_rival = is_on_a_peak(other)
                && (!is_on_a_peak(fullest) || totals[other] > 0.5 * totals[fullest]);
            is_beside && !is_rival && density(other) < density(fullest)
        };
        ensure!(
            all.filter(|&other| other != fullest).all(is_flank),
            Usage,
            "it is not plain which window is the photopeak ({}): add --window N",
            list(acquisition)
        );
        self.feedback.remark(&format!(
            "the photopeak is window {}, {}",
            fullest + 1,
            windows[fullest]
        ));
        Ok(fullest)
    }

    /// The scatter in the photopeak, and its share of the counts there. `exposure` is as
    /// [`scatter::smooth`] takes it.
    pub(super) fn scatter(
        &self,
        acquisition: &Acquisition,
        peak: usize,
        exposure: Option<&Array3<f64>>,
    ) -> Result<Option<(Array3<f64>, f64)>> {
        let (options, windows) = (self.options, &acquisition.windows);
        let (Scanner::Spect(camera), true) = (&acquisition.scanner, options.wants_scatter()) else {
            return Ok(None);
        };
        let files = options
            .scatter_files
            .iter()
            .map(|path| self.like(path, &acquisition.scanner))
            .collect::<Result<Vec<_>>>()?;
        let mut numbers = options.scatter_windows.clone();
        if numbers.is_empty() && files.is_empty() {
            numbers = adjoining_windows(acquisition, peak)?;
        }
        ensure!(
            numbers
                .iter()
                .all(|&number| (1..=windows.len()).contains(&number) && number != peak + 1),
            Usage,
            "--scatter-windows must be others of its windows ({})",
            list(acquisition)
        );
        let own =
            numbers.iter().map(|&number| (&windows[number - 1], &acquisition.counts[number - 1]));
        let (side_windows, side_counts): (Vec<_>, Vec<_>) =
            own.chain(files.iter().map(|file| (&file.windows[0], &file.counts[0]))).unzip();
        let weights = self.scatter_weights(&windows[peak], &side_windows)?;
        let side_counts =
            Vec::from_iter(side_counts.iter().map(|counts| self.mended(counts, exposure, camera)));
        let sides = Vec::from_iter(
            side_counts
                .iter()
                .zip(&weights)
                .map(|(counts, &weight)| SideWindow { counts: counts.view(), weight }),
        );

        let counts = &acquisition.counts[peak];
        let mut estimate = scatter::from_windows(&sides);
        if let Some(exposure) = exposure {
            estimate.zip_mut_with(exposure, |scatter, &own| {
                *scatter = if own > 0.0 { *scatter } else { 0.0 }
            });
        }
        let fraction = estimate.sum() / counts.sum().max(f64::MIN_POSITIVE);
        let fwhm_mm = options
            .scatter_smooth
            .unwrap_or_else(|| scatter::unbiased_fwhm_mm(camera, counts.view(), &sides));
        let is_automatic = options.scatter_smooth.is_none();
        if fwhm_mm > 0.0 {
            estimate = scatter::smooth(estimate, exposure, camera, fwhm_mm, is_automatic);
        }

        let term = |(window, &weight): (&&Window, &f64)| {
            format!("{} × the window of {window}", three_digits(weight))
        };
        let smoothing = if is_automatic && fwhm_mm > 0.0 {
            format!("; it is smoothed by {fwhm_mm} mm, or its noise would raise the image")
        } else {
            String::new()
        };
        self.feedback.remark(&format!(
            "scatter is {}, which is {} of the photopeak's counts{smoothing}",
            Vec::from_iter(side_windows.iter().zip(&weights).map(term)).join(" + "),
            percent(fraction)
        ));
        Ok(Some((estimate, fraction)))
    }

    /// A side window's counts, with its own faulty bins filled in from their neighbours.
    fn mended<'c>(
        &self,
        counts: &'c Array3<f64>,
        exposure: Option<&Array3<f64>>,
        camera: &SpectCamera,
    ) -> Cow<'c, Array3<f64>> {
        if self.model.keep_bins {
            return Cow::Borrowed(counts);
        }
        let detector = Detector {
            angles_deg: &camera.angles_deg(),
            axis_bin: Some(camera.centre_bin()),
            is_camera: true,
            blur_sigma: None,
        };
        let faults = Faults::find(counts.view(), exposure.map(|own| own.view()), &detector);
        if faults.total() == 0 {
            return Cow::Borrowed(counts);
        }
        self.feedback.remark(&format!(
            "in a scatter window, bins that are not measurements are filled in, {} of {} (--keep-bins keeps them)",
            faults.total(),
            counts.len()
        ));
        let mut is_measured = Array3::ones(counts.dim());
        faults.zero(&mut is_measured);
        Cow::Owned(divide_and_fill(counts * &is_measured, is_measured.view()))
    }

    /// For each side window, `K · the width of the ranges that it serves / its own width`.
    fn scatter_weights(&self, peak: &Window, sides: &[&Window]) -> Result<Vec<f64>> {
        let options = self.options;
        let served = Vec::from_iter(sides.iter().map(|side| ranges_served(peak, side)));
        for range in &peak.ranges_kev {
            let count = served.iter().filter(|served| served.ranges_kev.contains(range)).count();
            ensure!(
                (1..=2).contains(&count),
                Usage,
                "scatter comes from one or two windows for each range of the photopeak, but {} has {count}",
                Window { ranges_kev: vec![*range] }
            );
        }
        ensure!(
            sides.len() <= 2 * peak.ranges_kev.len().max(1),
            Usage,
            "scatter comes from one or two windows, not {}",
            sides.len()
        );
        let widths = |index: usize| match &options.window_widths[..] {
            [] => width_kev(&served[index]).zip(width_kev(sides[index])),
            [of_peak, of_sides @ ..] if of_sides.len() == sides.len() => {
                let share = width_kev(&served[index])
                    .zip(width_kev(peak))
                    .map(|(part, whole)| part / whole);
                Some((of_peak * share.unwrap_or(1.0), of_sides[index]))
            }
            _ => None,
        };
        let weight = |index| {
            widths(index).map(|(peak, own)| options.scatter_weight.unwrap_or(0.5) * peak / own)
        };
        match (0..sides.len()).map(weight).collect() {
            Some(weights) => Ok(weights),
            None => fail!(
                Usage,
                "scatter needs the widths of the photopeak and of its {} other windows: add --window-widths, with that many",
                sides.len()
            ),
        }
    }
}
