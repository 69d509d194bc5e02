//! Energy windows: which is the photopeak, and the scatter that its neighbours show.

use ndarray::Array3;

use super::Loader;
use crate::error::{Result, ensure, fail};
use crate::geometry::Spacing;
use crate::io::{Acquisition, Scanner, Window};
use crate::report::{percent, three_digits};
use crate::tomography;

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
    matches!((&lower.ranges_kev[..], &upper.ranges_kev[..]), (&[[low, end]], &[[start, high]]) if (start - end).abs() < 0.03 * end && low < start && end < high)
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

    /// `weight · peak's width · Σ counts / width`, over the scatter windows.
    pub(super) fn scatter(
        &self,
        acquisition: &Acquisition,
        peak: usize,
    ) -> Result<Option<Array3<f64>>> {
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
            for is_below in [true, false] {
                let is_beside = |&number: &usize| {
                    if is_below {
                        adjoin(&windows[number - 1], &windows[peak])
                    } else {
                        adjoin(&windows[peak], &windows[number - 1])
                    }
                };
                let found = Vec::from_iter((1..=windows.len()).filter(is_beside));
                ensure!(
                    found.len() <= 1,
                    Usage,
                    "several windows adjoin the photopeak on one side ({}): add --scatter-windows N,N",
                    list(acquisition)
                );
                numbers.extend(found);
            }
            ensure!(
                !numbers.is_empty(),
                Usage,
                "no window adjoins the photopeak ({}): add --scatter-windows N,N or --scatter-files",
                list(acquisition)
            );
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
        let sides: Vec<_> =
            own.chain(files.iter().map(|file| (&file.windows[0], &file.counts[0]))).collect();
        ensure!(
            sides.len() <= 2,
            Usage,
            "scatter comes from one or two windows, not {}",
            sides.len()
        );

        let known = [&windows[peak]]
            .into_iter()
            .chain(sides.iter().map(|side| side.0))
            .map(width_kev)
            .collect();
        let widths: Option<Vec<f64>> = if options.window_widths.is_empty() {
            known
        } else {
            Some(options.window_widths.clone())
        };
        let Some(widths) = widths.filter(|widths| widths.len() == 1 + sides.len()) else {
            fail!(
                Usage,
                "scatter needs the widths of the photopeak and of its {} other windows: add --window-widths, with that many",
                sides.len()
            )
        };
        let (mut scatter, mut terms) = (Array3::zeros(acquisition.counts[peak].dim()), Vec::new());
        for ((window, counts), width) in sides.into_iter().zip(&widths[1..]) {
            let weight = options.scatter_weight.unwrap_or(0.5) * widths[0] / width;
            scatter.scaled_add(weight, counts);
            terms.push(format!("{} × the window of {window}", three_digits(weight)));
        }
        scatter.mapv_inplace(|value: f64| value.max(0.0));
        options.scatter_smooth.inspect(|&fwhm| {
            tomography::smooth(
                &mut scatter,
                fwhm,
                Spacing { slice: None, row: camera.row_mm, column: camera.bin_mm },
            )
        });
        let fraction = scatter.sum() / acquisition.counts[peak].sum().max(f64::MIN_POSITIVE);
        self.feedback.remark(&format!(
            "scatter is {}, which is {} of the photopeak's counts",
            terms.join(" + "),
            percent(fraction)
        ));
        Ok(Some(scatter))
    }
}
