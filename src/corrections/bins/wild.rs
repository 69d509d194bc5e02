//! Single values that nothing around them allows.

use ndarray::{Axis, s};
use rayon::prelude::*;

use super::{Fault, STRAY_SHARE, Scan};
use crate::geometry::is_full_circle;

/// A point that falls between four bins is four times as faint as one that falls on a bin.
const HOT_RATIO: f64 = 5.0;
/// Noise that reaches one depth below 0 also reaches every eighth of it.
const EMPTY_OCTAVES: usize = 3;

fn mark_each(scan: &mut Scan, bins: Vec<[usize; 3]>) {
    for bin in bins {
        scan.mark(bin.map(|index| index..index + 1), Fault::WildValue);
    }
}

/// The bins for which `test` holds, given each one's place and value.
fn find(scan: &Scan, test: impl Fn([usize; 3], f64) -> bool + Sync) -> Vec<[usize; 3]> {
    let in_view = |view: usize| {
        let mut found = Vec::new();
        for (slice, row) in scan.counts.index_axis(Axis(0), view).outer_iter().enumerate() {
            let bins = row.iter().zip(0..).map(|(&value, bin)| ([view, slice, bin], value));
            found.extend(bins.filter(|&(bin, value)| test(bin, value)).map(|(bin, _)| bin));
        }
        found
    };
    (0..scan.counts.dim().0).into_par_iter().with_min_len(4).flat_map_iter(in_view).collect()
}

/// Noise takes corrected data below 0 by every amount up to its greatest. A marker, or a number that
/// wrapped round, lies beyond a wide gap, or is the only negative value that there is.
pub(super) fn mark_negative(scan: &mut Scan) {
    let lowest =
        scan.counts.fold(0.0, |lowest: f64, &value| if value < lowest { value } else { lowest });
    let is_marker = || {
        lowest < 0.0
            && lowest.fract() == 0.0
            && scan.counts.iter().all(|&value| value >= 0.0 || value == lowest)
    };
    let unit = if is_marker() { scan.noise.least_step } else { scan.noise.in_faint_bins };
    if unit == 0.0 || -lowest < unit * f64::from(1 << EMPTY_OCTAVES) {
        return;
    }
    let octave = |value: f64| (-value / unit).log2().ceil().clamp(0.0, 4000.0) as usize;
    let mut is_reached = vec![false; octave(lowest) + 1];
    for (bin, &value) in scan.counts.indexed_iter() {
        if value < 0.0 && scan.tally(bin.into()).is_measured() {
            is_reached[octave(value)] = true;
        }
    }
    let gap = is_reached[1..].array_windows::<EMPTY_OCTAVES>().position(|run| !run.contains(&true));
    if let Some(last_of_noise) = gap {
        let wild = find(scan, |_, value| value < 0.0 && octave(value) > last_of_noise);
        mark_each(scan, wild);
    }
}

/// Marks bins that are far above, or far below, what the views beside them show.
pub(super) fn mark_isolated(scan: &mut Scan) {
    let around = Neighbours::new(scan);
    let many = scan.many();
    let wild = find(scan, |bin @ [view, slice, column], value| {
        // Nearly every bin is cleared by the same bin in one neighbouring view.
        let in_nearest = |nth: usize| scan.counts[[around.views[view][nth], slice, column]];
        let mut beside = in_nearest(0);
        if value > many && beside == value {
            beside = in_nearest(1);
        }
        (value > HOT_RATIO * beside + many && around.is_spike(scan, bin))
            || (beside > many && value < STRAY_SHARE * beside && around.is_hole(scan, bin))
    });
    // If much of a view is wild, the rest of it is not to be trusted either.
    let (_, slices, bins) = scan.counts.dim();
    for of_view in wild.chunk_by(|a, b| a[0] == b[0]) {
        if of_view.len() >= (slices * bins / 10).max(8) {
            let view = of_view[0][0];
            scan.mark([view..view + 1, 0..slices, 0..bins], Fault::WildValue);
        }
    }
    mark_each(scan, wild);
}

/// For each view, those that it is compared with.
struct Neighbours {
    /// The nearest two in angle come first.
    views: Vec<Vec<usize>>,
    /// The views at the ends of an arc that is no full circle.
    ends: Vec<usize>,
}

impl Neighbours {
    fn new(scan: &Scan) -> Self {
        let (order, count) = (&scan.order, scan.order.len());
        let is_circle = is_full_circle(scan.detector.angles_deg);
        let mut views = vec![Vec::new(); count];
        for (place, &view) in order.iter().enumerate() {
            for step in [-1, 1, -2, 2] {
                let other = place as isize + step;
                if is_circle || (0..count as isize).contains(&other) {
                    views[view].push(order[other.rem_euclid(count as isize) as usize]);
                }
            }
            // The file's own neighbours protect a point source if the angles are wrong.
            views[view]
                .extend([view.wrapping_sub(1), view + 1].iter().filter(|&&other| other < count));
        }
        Self { views, ends: if is_circle { Vec::new() } else { vec![order[0], order[count - 1]] } }
    }

    /// Whether no neighbouring view has anything like this bin, anywhere that a point could move to.
    fn is_spike(&self, scan: &Scan, bin @ [view, slice, column]: [usize; 3]) -> bool {
        let (_, slices, bins) = scan.counts.dim();
        let own = scan.tally(bin);
        let mut witnesses = 0;
        for &other in &self.views[view] {
            // A source may be half as far again from the axis as the detector's ends are.
            let turn =
                (scan.detector.angles_deg[other] - scan.detector.angles_deg[view]).to_radians();
            let moves = 2 + (1.5 * bins as f64 * (0.5 * turn).sin().abs()) as usize;
            let columns = column.saturating_sub(moves)..bins.min(column + moves + 1);
            let may_have_just_come = self.ends.contains(&view) && columns.len() <= 2 * moves;
            if may_have_just_come && other == self.views[view][0] {
                return false;
            }
            // A fault may last into the next view, and counts never repeat to the digit.
            if scan.counts[[other, slice, column]] == own.counts {
                continue;
            }
            let rows = slice.saturating_sub(2)..slices.min(slice + 3);
            let window = scan.counts.slice(s![other, rows.clone(), columns.clone()]);
            for (row, place) in ndarray::indices(window.dim()) {
                let tally = scan.tally([other, rows.start + row, columns.start + place]);
                if own.counts <= HOT_RATIO * tally.expects(own)[1] + scan.many() {
                    return false;
                }
            }
            witnesses += usize::from(scan.tally([other, slice, column]).is_measured());
        }
        witnesses >= 2
    }

    /// Whether this bin is empty in the midst of bins that are evenly bright.
    fn is_hole(&self, scan: &Scan, bin @ [view, slice, column]: [usize; 3]) -> bool {
        if !(2..scan.counts.dim().2 - 2).contains(&column) {
            return false;
        }
        let own = scan.tally(bin);
        let across =
            [column - 2, column - 1, column + 1, column + 2].map(|column| [view, slice, column]);
        let along = self.views[view][..2].iter().map(|&other| [other, slice, column]);
        let expected: Vec<_> =
            across.into_iter().chain(along).map(|other| scan.tally(other).expects(own)).collect();
        let least = expected.iter().map(|[least, _]| *least).fold(f64::INFINITY, f64::min);
        let most = expected.iter().map(|[_, most]| *most).fold(0.0, f64::max);
        least > scan.many() && most < 2.0 * least && own.counts < STRAY_SHARE * least
    }
}
