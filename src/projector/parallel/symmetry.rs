//! The eight symmetries of a square grid, and the views that they relate.

use crate::geometry::ParallelBeam;

/// Angles this close are one angle. It covers the rounding of angles that were saved as `f32`, and
/// moves a pixel 1000 bins from the axis by under 0.001 bins.
const SAME_ANGLE_DEG: f64 = 4e-5;

/// An optional mirror in the x axis, then quarter turns anticlockwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Symmetry {
    mirrored: bool,
    quarter_turns: u8,
}

const fn turn(quarter_turns: u8) -> Symmetry {
    Symmetry { mirrored: false, quarter_turns }
}

const fn mirror(quarter_turns: u8) -> Symmetry {
    Symmetry { mirrored: true, quarter_turns }
}

/// Every subgroup, the largest first.
pub(super) const GROUPS: [&[Symmetry]; 10] = [
    &[turn(0), turn(1), turn(2), turn(3), mirror(0), mirror(1), mirror(2), mirror(3)],
    &[turn(0), turn(2), mirror(0), mirror(2)],
    &[turn(0), turn(1), turn(2), turn(3)],
    &[turn(0), turn(2), mirror(1), mirror(3)],
    &[turn(0), turn(2)],
    &[turn(0), mirror(0)],
    &[turn(0), mirror(2)],
    &[turn(0), mirror(1)],
    &[turn(0), mirror(3)],
    &[turn(0)],
];

impl Symmetry {
    /// Where it takes a point.
    pub fn apply(self, [x, y]: [i32; 2]) -> [i32; 2] {
        let y = if self.mirrored { -y } else { y };
        [[x, y], [-y, x], [-x, -y], [y, -x]][usize::from(self.quarter_turns)]
    }

    /// The angle that sees a point as `angle_deg` sees the point's image.
    fn undo(self, angle_deg: f64) -> f64 {
        let turned = angle_deg - 90.0 * f64::from(self.quarter_turns);
        if self.mirrored { -turned } else { turned }
    }

    /// Whether it exchanges the x and y axes.
    pub fn swaps_axes(self) -> bool {
        self.quarter_turns % 2 == 1
    }
}

/// The angle in `[0, 360)`, with near multiples of 90° made exact.
pub(super) fn normalise(angle_deg: f64) -> f64 {
    let square = 90.0 * (angle_deg / 90.0).round();
    if (angle_deg - square).abs() < SAME_ANGLE_DEG { square } else { angle_deg }.rem_euclid(360.0)
}

/// Whether reversing the detector about the axis takes bins onto bins. Then opposite views are
/// made of the same rays.
pub(super) fn is_reversible(beam: &ParallelBeam) -> bool {
    (2.0 * beam.centre_bin).fract() == 0.0
}

/// Which stored view serves a measured view under one symmetry.
#[derive(Clone, Copy, Default)]
pub(super) struct Alias {
    pub stored_view: usize,
    /// Whether the bins run the other way.
    pub reversed: bool,
}

/// The views that must be stored so that every symmetry of every measured view is among them.
pub(super) struct StoredViews {
    /// Rising.
    pub angles_deg: Vec<f64>,
    /// For each measured view in turn, one for each symmetry.
    pub aliases: Vec<Alias>,
}

impl StoredViews {
    pub fn new(beam: &ParallelBeam, views: &[usize], group: &[Symmetry]) -> Self {
        let period = if is_reversible(beam) { 180.0 } else { 360.0 };
        let needed = views.iter().flat_map(|&view| {
            group.iter().map(move |symmetry| normalise(symmetry.undo(beam.angles_deg[view])))
        });
        let mut needed: Vec<_> = needed
            .enumerate()
            .map(|(index, angle)| (angle % period, angle >= period, index))
            .collect();
        needed.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));

        let mut stored =
            Self { angles_deg: Vec::new(), aliases: vec![Alias::default(); needed.len()] };
        for (angle, reversed, index) in needed {
            if stored.angles_deg.last().is_none_or(|last| angle - last > SAME_ANGLE_DEG) {
                stored.angles_deg.push(angle);
            }
            stored.aliases[index] = Alias { stored_view: stored.angles_deg.len() - 1, reversed };
        }
        stored
    }

    /// Puts side by side the `views` that share their stored views, which then stay in the cache.
    pub fn by_orbits(self, views: &mut Vec<usize>, copies: usize) -> Self {
        let mut order: Vec<_> = self.aliases.chunks(copies).zip(views.drain(..)).collect();
        order.sort_by_key(|(aliases, _)| orbit(aliases));
        views.extend(order.iter().map(|&(_, view)| view));
        let aliases = order.iter().flat_map(|&(aliases, _)| aliases).copied().collect();
        Self { aliases, ..self }
    }
}

/// A number that only the views of one orbit share, from the aliases of one of them.
pub(super) fn orbit(aliases: &[Alias]) -> Option<usize> {
    aliases.iter().map(|alias| alias.stored_view).min()
}
