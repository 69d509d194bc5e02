//! The part of a frame that lies outside the detector.
//!
//! Empty lines at a frame's edge are usually true zeros, beyond the body. They are padding only if the
//! counts stop more suddenly than the blur allows, or than any body's outline does.

use std::ops::Range;

use ndarray::{ArrayView2, Axis};

use super::{Fault, STRAY_SHARE, Scan, Tally};

/// How flat the last four columns must be for a body to go on beyond them. At the rim of a disc that
/// absorbs strongly, the last has up to 0.8 of the fourth.
const FLAT: std::ops::Range<f64> = 0.87..1.15;

pub(super) fn mark(scan: &mut Scan) {
    let (views, slices, bins) = scan.counts.dim();
    let frame = scan.summed_frame(0..views);
    let [row_sigma, bin_sigma] =
        scan.detector.blur_sigma.map_or([None; 2], |sigma| sigma.map(Some));

    let columns = profile(frame.view(), Axis(0));
    let live_bins = live_lines(&columns, |lines, is_reversed| {
        let column = |line: usize| if is_reversed { bins - 1 - line } else { line };
        let cut = || cut_lines(lines, scan).filter(|&line| is_lit_throughout(scan, column(line)));
        bin_sigma.and_then(|sigma| too_sharp_lines(lines, sigma, scan)).or_else(cut)
    });
    let rows = profile(frame.view(), Axis(1));
    // With no blur, nothing tells padded rows from the end of a body, and nothing depends on it.
    let live_rows = live_lines(&rows, |lines, _| too_sharp_lines(lines, row_sigma?, scan));

    for outside in [0..live_bins.start, live_bins.end..bins] {
        scan.mark([0..views, 0..slices, outside], Fault::Padding);
    }
    for outside in [0..live_rows.start, live_rows.end..slices] {
        scan.mark([0..views, outside, 0..bins], Fault::Padding);
    }
    if let Some(sigma) = bin_sigma.filter(|_| (live_rows.len(), live_bins.len()) != (slices, bins))
    {
        // A detector's corners may be cut off, so that some rows are shorter than others.
        for slice in live_rows.clone() {
            let row = Vec::from_iter(frame.row(slice).iter().map(|tally| tally.counts));
            let live = live_lines(&row, |lines, _| too_sharp_lines(lines, sigma, scan));
            for outside in [0..live.start, live.end..bins] {
                scan.mark([0..views, slice..slice + 1, outside], Fault::Padding);
            }
        }
    }
    for (first, &[far_below, below, own, above, far_above]) in rows.array_windows().enumerate() {
        let is_dead = |sigma| {
            is_too_sharp([own, below, far_below], sigma, scan)
                && is_too_sharp([own, above, far_above], sigma, scan)
        };
        if row_sigma.is_some_and(is_dead) {
            scan.mark([0..views, first + 2..first + 3, 0..bins], Fault::DeadElement);
        }
    }
    scan.faults.active_area = [live_rows, live_bins];
}

/// The counts of each row, or of each column.
fn profile(frame: ArrayView2<Tally>, summed: Axis) -> Vec<f64> {
    let lines = frame.lanes(summed).into_iter().map(|line| line.iter().copied().sum::<Tally>());
    lines.map(|line| line.counts).collect()
}

/// The lines that are left when `padded` has counted the padding from each end. It is given the lines
/// from the edge inward, and whether that is backward.
fn live_lines(lines: &[f64], padded: impl Fn(&[f64], bool) -> Option<usize>) -> Range<usize> {
    let reversed = Vec::from_iter(lines.iter().rev().copied());
    let live =
        padded(lines, false).unwrap_or(0)..lines.len() - padded(&reversed, true).unwrap_or(0);
    // No detector fills so little of its frame.
    if 4 * live.len() < lines.len() { 0..lines.len() } else { live }
}

/// How many lines at the edge are empty but for strays, before lines with many counts.
fn empty_lines(lines: &[f64], scan: &Scan) -> Option<usize> {
    let mut strays: f64 = 0.0;
    for (index, &[line, first, second]) in lines.array_windows().enumerate() {
        strays = strays.max(line.abs());
        let is_stray = |counts: f64| counts <= STRAY_SHARE * second;
        if second > scan.many() && is_stray(strays) && !is_stray(first) {
            return Some(index + 1);
        }
    }
    None
}

/// Whether an outer line has far fewer counts than a blur must bring it from the two inside it. The
/// logarithm of anything blurred by a Gaussian bends down by at most 1/σ² from line to line.
fn is_too_sharp([outer, first, second]: [f64; 3], sigma: f64, scan: &Scan) -> bool {
    let least = first * (first / second).min(1.0) * (-sigma.powi(-2)).exp();
    // Simulations cut their Gaussians off, so a far tail proves nothing.
    least > scan.many().max(0.003 * second) && outer < 0.1 * least
}

/// The lines of padding, if the counts begin more suddenly than the blur allows.
fn too_sharp_lines(lines: &[f64], sigma: f64, scan: &Scan) -> Option<usize> {
    let empty = empty_lines(lines, scan)?;
    let &[outer, first, second, third] = lines[empty - 1..].first_chunk()?;
    if first < 0.5 * second
        && is_too_sharp([outer, second, third], sigma, scan)
        && FLAT.contains(&(second / third))
    {
        // The first line with counts is only partly on the detector.
        return Some(empty + 1);
    }
    is_too_sharp([outer, first, second], sigma, scan).then_some(empty)
}

/// The columns of padding, if the counts begin at their full level, as those of a truncated body do.
fn cut_lines(lines: &[f64], scan: &Scan) -> Option<usize> {
    let empty = empty_lines(lines, scan)?;
    let edge: &[f64; 4] = lines[empty..].first_chunk()?;
    let doubt = 3.0 * (2.0 * scan.noise.count_size / edge[3]).sqrt();
    let is_flat =
        |line: &f64| [-doubt, doubt].iter().all(|doubt| FLAT.contains(&(line / edge[3] + doubt)));
    // In PET a disc's rim is flat too, but only where attenuation makes it brighter than the middle.
    let rises_inward = lines[lines.len() / 2] > 0.95 * edge[3];
    (edge.iter().all(is_flat) && rises_inward).then_some(empty)
}

/// Whether most views have counts in a column, which those of a few point sources do not.
fn is_lit_throughout(scan: &Scan, bin: usize) -> bool {
    let (views, slices, _) = scan.counts.dim();
    let is_lit =
        |&view: &usize| (0..slices).any(|slice| scan.tally([view, slice, bin]).counts > 0.0);
    2 * (0..views).filter(is_lit).count() >= views
}
