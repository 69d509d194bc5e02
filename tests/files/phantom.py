"""A Gaussian source in a cone of water, and its projections in closed form.

Both are off the axis, and the cone widens along z, so any turn, mirror or shift shows. Lengths
are in mm from the middle of the field, and angles are in degrees, as in docs/spect.md.
"""

import numpy as np
import pytest
from scipy.stats import norm

BINS, BIN_MM = 21, 8.0
ROWS, ROW_MM = 11, 6.0
VIEWS = 21

SOURCE = np.array([30.0, -18.0, 9.0])
# Interfile counts z from the first row.
SOURCE_FROM_FIRST_ROW = SOURCE + [0, 0, (ROWS - 1) / 2 * ROW_MM]
SOURCE_SIGMA = 7.0
COUNTS_PER_VIEW = 100_000.0

CONE_AXIS = (14.0, -8.0)
# Water's attenuation coefficients in 1/cm, at 140.5 keV and at 511 keV.
WATER_SPECT, WATER_PET = 0.1537, 0.096


def grid(count, step):
    """The centres of so many cells, about 0."""
    return step * (np.arange(count) - (count - 1) / 2)


def orbit(start=0.0, arc=360.0, views=VIEWS):
    """The angles of one head. A negative arc is clockwise."""
    return np.linspace(start, start + arc, views, endpoint=False)


def cone_radius(z):
    return 50.0 + 0.4 * z


def half_chords(offsets):
    """[view, row, bin]: half the water on lines that pass so far from the cone's axis."""
    radii = cone_radius(grid(ROWS, ROW_MM))[:, None]
    return np.sqrt(np.clip(radii**2 - offsets**2, 0, None))


def unattenuated(offsets):
    """[view, row, bin]: the counts on lines that pass so far from the source."""
    in_row = ROW_MM * norm.pdf(grid(ROWS, ROW_MM), SOURCE[2], SOURCE_SIGMA)[:, None]
    return COUNTS_PER_VIEW * in_row * BIN_MM * norm.pdf(offsets, 0, SOURCE_SIGMA)


def spect_frames(angles, mu=0.0, bins=BINS):
    """[view, row, bin], with z rising along the rows."""
    phi = np.radians(angles)[:, None, None]
    along_bins = np.stack([-np.cos(phi), np.sin(phi)], axis=-1)
    to_detector = np.stack([np.sin(phi), np.cos(phi)], axis=-1)
    positions = grid(bins, BIN_MM)
    # The source is small, so all of its photons are taken to start at its centre's depth.
    depth = half_chords(positions - along_bins @ CONE_AXIS) - to_detector @ (SOURCE[:2] - CONE_AXIS)
    return unattenuated(positions - along_bins @ SOURCE[:2]) * np.exp(-0.1 * mu * depth.clip(0))


def pet_sinograms(mu=0.0, positions=None):
    """[view, plane, bin]. The bins are even unless their `positions` are given."""
    phi = np.radians(orbit(arc=180.0))[:, None, None]
    normal = np.stack([np.cos(phi), np.sin(phi)], axis=-1)
    positions = grid(BINS, BIN_MM) if positions is None else positions
    chords = 2 * half_chords(positions - normal @ CONE_AXIS)
    return unattenuated(positions - normal @ SOURCE[:2]) * np.exp(-0.1 * mu * chords)


def water(heights=None, rows=BINS, columns=BINS, pixel_mm=BIN_MM):
    """[z, y, x]: the share of each voxel that the cone fills."""
    heights = grid(ROWS, ROW_MM) if heights is None else np.asarray(heights)
    x = grid(columns, pixel_mm) - CONE_AXIS[0]
    y = grid(rows, pixel_mm)[:, None] - CONE_AXIS[1]
    inside = cone_radius(heights)[:, None, None] - np.hypot(x, y)
    return np.clip(0.5 + inside / pixel_mm, 0, 1)


def near(position):
    """Within an eighth of a bin, which is less than the half voxel that a wrong origin costs."""
    return pytest.approx(position, abs=1.0)


def all_counts(scale=1.0):
    """The source's total. The coarse map costs up to 2%, and having no map costs about half."""
    return pytest.approx(scale * COUNTS_PER_VIEW, rel=0.03)


def same_as(image):
    """Equal to an image, but for the rounding of f32 over the iterations."""
    return pytest.approx(image.values, abs=1e-5 * image.values.max())
