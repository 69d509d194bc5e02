//! Elements of the detector that read high, or read nothing, in view after view.
//!
//! Whatever is off the axis moves across the detector as it turns, so no body can do either.

use std::ops::Range;

use ndarray::{Array2, Axis, s};

use super::{Fault, STRAY_SHARE, Scan, Tally};
use crate::corrections::coverage_deg;

/// The edge of a thin ring about the axis is 2.4 times as bright as the column inside it.
const HOT_RATIO: f64 = 3.0;
/// The most neighbouring elements that are taken for one fault.
const WIDEST_HOT: usize = 6;
const WIDEST_DEAD: usize = 8;
/// The most that 16 bits hold, with a sign and without.
const FULL_COUNTERS: [f64; 2] = [32767.0, 65535.0];
/// A head must turn this far for every source to cross the axis' column.
const HALF_TURN_DEG: f64 = 170.0;

pub(super) fn mark_hot_and_dead(scan: &mut Scan) {
    let views = scan.counts.dim().0;
    // A camera's views come head by head, and each head has faults of its own.
    let most_heads = if scan.detector.is_camera { 4 } else { 1 };
    for heads in (1..=most_heads).filter(|&heads| views.is_multiple_of(heads) && views >= 8 * heads)
    {
        for head in 0..heads {
            mark_in_head(scan, head * views / heads..(head + 1) * views / heads);
        }
    }
}

fn mark_in_head(scan: &mut Scan, views: Range<usize>) {
    let slices = scan.counts.dim().1;
    let turn_deg = coverage_deg(&scan.detector.angles_deg[views.clone()]);
    let mut frame = scan.summed_frame(views.clone());
    // All slices together show a whole column that is too faint to judge in any one. Each round is
    // spared what those before it have found.
    let heights = || [1].into_iter().chain((slices > 1).then_some(slices));
    let faults = [Fault::HotElement, Fault::DeadElement];
    for (fault, height) in faults.into_iter().flat_map(|fault| heights().map(move |h| (fault, h))) {
        let mut found = Vec::new();
        for slices in (0..slices).step_by(height).map(|first| first..first + height) {
            let band = Band::new(scan, &frame, views.clone(), slices.clone(), turn_deg);
            let runs = if fault == Fault::HotElement { band.hot_runs() } else { band.dead_runs() };
            found.extend(runs.into_iter().map(|bins| [slices.clone(), bins]));
        }
        // If nothing else has counts, it is a source on an axis that was put in the wrong place.
        let counts = |[slices, bins]: &[Range<usize>; 2]| {
            frame.slice(s![slices.clone(), bins.clone()]).iter().copied().sum::<Tally>().counts
        };
        let Some(brightest) = found.iter().map(counts).reduce(f64::max) else { continue };
        if frame.iter().copied().sum::<Tally>().counts - brightest > scan.many() {
            for [slices, bins] in found {
                frame.slice_mut(s![slices.clone(), bins.clone()]).fill(Tally::default());
                scan.mark([views.clone(), slices, bins], fault);
            }
        }
    }
}

/// Some slices of one head's views.
struct Band<'a, 's> {
    scan: &'a Scan<'s>,
    views: Range<usize>,
    slices: Range<usize>,
    /// The sum of each column.
    columns: Vec<Tally>,
    /// How far the head turns.
    turn_deg: f64,
}

impl<'a, 's> Band<'a, 's> {
    fn new(
        scan: &'a Scan<'s>,
        frame: &Array2<Tally>,
        views: Range<usize>,
        slices: Range<usize>,
        turn_deg: f64,
    ) -> Self {
        let rows = frame.slice_axis(Axis(0), slices.clone().into());
        let columns =
            rows.columns().into_iter().map(|column| column.iter().copied().sum()).collect();
        Self { scan, views, slices, columns, turn_deg }
    }

    fn in_view(&self, view: usize, bin: usize) -> Tally {
        self.slices.clone().map(|slice| self.scan.tally([view, slice, bin])).sum()
    }

    /// The columns on either side of a run, where the detector has them.
    fn sides(&self, run: &Range<usize>) -> impl Iterator<Item = usize> + Clone + use<> {
        let bins = self.columns.len();
        [run.start.wrapping_sub(1), run.end].into_iter().filter(move |&bin| bin < bins)
    }

    /// Whether a source could stay in these columns for nine tenths of the head's turn.
    fn is_near_axis(&self, run: &Range<usize>) -> bool {
        let swing = 1.0 - (0.45 * self.turn_deg.min(180.0)).to_radians().cos();
        let is_near = |axis: f64| {
            run.clone().any(|bin| (bin as f64 - axis).abs() * swing <= run.len() as f64 + 0.5)
        };
        self.turn_deg < 30.0 || self.scan.detector.axis_bin.is_some_and(is_near)
    }

    /// Whether a column shows a full counter in every view, which no source does.
    fn is_stuck(&self, bin: usize) -> bool {
        self.views.clone().all(|view| FULL_COUNTERS.contains(&self.in_view(view, bin).counts))
    }

    fn hot_runs(&self) -> Vec<Range<usize>> {
        let bins = self.columns.len();
        // A run can begin only where a column stands above the one before.
        let rises = move |&start: &usize| {
            let before = start.checked_sub(1).map_or(0.0, |before| self.columns[before].counts);
            self.columns[start].counts > HOT_RATIO * before + self.scan.many()
        };
        let runs = move |start: usize| {
            (start + 1..=bins.min(start + WIDEST_HOT)).map(move |end| start..end)
        };
        (0..bins).filter(rises).flat_map(runs).filter(|run| self.is_hot(run)).collect()
    }

    fn is_hot(&self, run: &Range<usize>) -> bool {
        let excess = |tally: &dyn Fn(usize) -> Tally, ratio: f64| {
            let over_sides = |bin: usize| {
                let sides = self.sides(run).map(|side| tally(side).expects(tally(bin))[1]);
                tally(bin).counts - ratio * sides.fold(0.0, f64::max)
            };
            run.clone().map(over_sides).fold(f64::INFINITY, f64::min)
        };
        if excess(&|bin| self.columns[bin], HOT_RATIO) <= self.scan.many()
            || (self.is_near_axis(run) && !self.is_stuck(run.start))
        {
            return false;
        }
        // A ring about the axis lights the column on its other side too.
        let own = self.columns[run.start].counts;
        let is_mirrored = self.scan.detector.axis_bin.is_some_and(|axis| {
            let mirror = 2.0 * axis - 0.5 * (run.start + run.end - 1) as f64;
            let is_like = |(bin, column): (usize, &Tally)| {
                (bin as f64 - mirror).abs() <= 1.0 && (0.5..2.0).contains(&(column.counts / own))
            };
            self.columns.iter().enumerate().any(is_like)
        });
        let measured =
            self.views.clone().filter(|&view| self.in_view(view, run.start).is_measured());
        let is_high =
            Vec::from_iter(measured.map(|view| excess(&|bin| self.in_view(view, bin), 1.5) > 0.0));
        let high = is_high.iter().filter(|&&is_high| is_high).count();
        (!is_mirrored || self.is_stuck(run.start)) && high >= 8 && 10 * high >= 9 * is_high.len()
    }

    fn dead_runs(&self) -> Vec<Range<usize>> {
        let run_from = |start: usize| {
            let lit = self.columns[start - 1].counts;
            let is_dark = |column: &&Tally| column.counts <= STRAY_SHARE * lit;
            let width =
                self.columns[start..].iter().take(WIDEST_DEAD + 1).take_while(is_dark).count();
            let is_bounded =
                (1..=WIDEST_DEAD).contains(&width) && start + width < self.columns.len();
            (lit > self.scan.many() && is_bounded).then_some(start..start + width)
        };
        (1..self.columns.len()).filter_map(run_from).filter(|run| self.is_dead(run)).collect()
    }

    /// A moving source may step over a column, so only views that light both sides at once count.
    fn is_dead(&self, run: &Range<usize>) -> bool {
        let Some(bin) = run.clone().find(|&bin| self.columns[bin].is_measured()) else {
            return false;
        };
        let least = |view: usize| {
            let sides = self.sides(run).map(|side| self.in_view(view, side));
            sides.map(|side| side.expects(self.in_view(view, bin))[0]).fold(f64::INFINITY, f64::min)
        };
        let expected = Vec::from_iter(self.views.clone().map(least));
        let total: f64 = expected.iter().sum();
        let witnesses =
            expected.iter().filter(|&&counts| counts > 0.1 * total / expected.len() as f64);
        let share = witnesses.count() as f64 / expected.len() as f64;
        let is_widely_seen = if self.turn_deg >= HALF_TURN_DEG {
            share >= 0.25
        } else {
            share >= 0.9 && !self.is_near_axis(run)
        };
        // Corrected data may add up to nothing, but only a dead element reads nothing in each view.
        let reading = |bin: usize| -> f64 {
            self.views.clone().map(|view| self.in_view(view, bin).counts.abs()).sum()
        };
        let is_dark = run.clone().all(|bin| reading(bin) <= 2.0 * STRAY_SHARE * total);
        total > self.scan.many() && is_widely_seen && is_dark
    }
}
