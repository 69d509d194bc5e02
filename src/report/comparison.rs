//! The picture of a simulated run: truth, sinogram, result, difference and convergence.

use image::imageops::{self, FilterType};
use image::{Rgb, RgbImage};
use ndarray::{ArrayView2, ArrayView3, Axis};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::colour::Scale;
use super::{convergence, drawing_failed, font, three_digits};
use crate::Result;
use crate::monitor::History;

/// Sizes in pixels.
const SIDE: u32 = 256;
const MARGIN: u32 = 16;
const TITLE: u32 = 36;
const BAR: u32 = 10;
const CHART: u32 = 380;
const HEIGHT: u32 = TITLE + SIDE + BAR + 36;

pub(super) struct Panel<'a> {
    pub title: String,
    pub values: ArrayView2<'a, f64>,
    pub scale: Scale,
    /// A pixel's height over its width. A sinogram's axes have no common unit.
    pub aspect: Option<f64>,
    /// What lies to the left and right, and above and below.
    pub sides: Option<[[&'static str; 2]; 2]>,
    pub outline: Option<ArrayView2<'a, bool>>,
}

/// Of a stack it shows the slice with the most activity.
pub(crate) fn comparison(
    truth: ArrayView3<f64>,
    counts: ArrayView3<f64>,
    image: ArrayView3<f64>,
    history: &History,
) -> Result<RgbImage> {
    let activity = |slice: &usize| truth.index_axis(Axis(0), *slice).sum();
    let slice = (0..truth.dim().0).max_by(|a, b| activity(a).total_cmp(&activity(b))).unwrap_or(0);
    let title = if truth.dim().0 > 1 { format!("Truth, slice {slice}") } else { "Truth".into() };
    let (truth, counts, image) = (
        truth.index_axis(Axis(0), slice),
        counts.index_axis(Axis(1), slice * counts.dim().1 / image.dim().0),
        image.index_axis(Axis(0), slice),
    );
    let last = history.rows().next_back();
    let difference = &image - &truth;
    let result =
        last.as_ref().map_or("Result".into(), |row| format!("Result, iteration {}", row.iteration));
    let panels = [
        Panel::new(title, truth, Scale::heat(truth)),
        Panel { aspect: None, ..Panel::new("Sinogram".into(), counts, Scale::heat(counts)) },
        Panel::new(result, image, Scale::heat(truth)),
        Panel::new("Result − truth".into(), difference.view(), Scale::signed(&difference)),
    ];
    let mut canvas = draw_panels(&panels, CHART * u32::from(last.is_some()))?;
    let size = canvas.dimensions();
    let area = BitMapBackend::with_buffer(&mut canvas, size).into_drawing_area();
    if last.is_some() {
        convergence::overview(history).draw(&area.split_horizontally(size.0 - CHART).1)?;
    }
    drop(area);
    Ok(canvas)
}

/// Panels side by side, with some room to spare on their right.
pub(super) fn draw_panels(panels: &[Panel], spare: u32) -> Result<RgbImage> {
    let mut canvas = RgbImage::from_pixel(
        MARGIN + panels.len() as u32 * (SIDE + MARGIN) + spare,
        HEIGHT,
        Rgb([255; 3]),
    );
    (0..)
        .zip(panels)
        .try_for_each(|(index, panel)| panel.draw(&mut canvas, MARGIN + index * (SIDE + MARGIN)))?;
    Ok(canvas)
}

impl<'a> Panel<'a> {
    pub fn new(title: String, values: ArrayView2<'a, f64>, scale: Scale) -> Self {
        Self { title, values, scale, aspect: Some(1.0), sides: None, outline: None }
    }

    fn draw(&self, canvas: &mut RgbImage, left: u32) -> Result<()> {
        let painted = self.scale.paint(self.values);
        let longest = painted.width().max(painted.height());
        let shape = self.aspect.map_or(1.0, |aspect| {
            aspect * f64::from(painted.height()) / f64::from(painted.width())
        });
        let [width, height] =
            [1.0 / shape, shape].map(|share| ((share.min(1.0) * f64::from(SIDE)) as u32).max(1));
        let mut fitted = imageops::resize(
            &painted,
            width,
            height,
            if longest > SIDE { FilterType::Triangle } else { FilterType::Nearest },
        );
        self.outline.inspect(|&mask| super::views::draw_outline(&mut fitted, mask));
        imageops::replace(
            canvas,
            &fitted,
            (left + (SIDE - width) / 2).into(),
            (TITLE + (SIDE - height) / 2).into(),
        );
        imageops::replace(
            canvas,
            &self.scale.bar(SIDE, BAR),
            left.into(),
            (TITLE + SIDE + 6).into(),
        );

        let size = canvas.dimensions();
        let area = BitMapBackend::with_buffer(canvas, size).into_drawing_area();
        let below = TITLE + SIDE + BAR + 10;
        for (text, points, anchor, x, y) in [
            (self.title.clone(), 19, HPos::Center, left + SIDE / 2, 10),
            (three_digits(self.scale.low), 15, HPos::Left, left, below),
            (three_digits(self.scale.high), 15, HPos::Right, left + SIDE, below),
        ] {
            let style = TextStyle::from((font(), points)).pos(Pos::new(anchor, VPos::Top));
            area.draw_text(&text, &style, (x as i32, y as i32)).map_err(drawing_failed)?;
        }
        let (middle, reach) = (
            [left + SIDE / 2, TITLE + SIDE / 2].map(|place| place as i32),
            [width, height].map(|side| side as i32 / 2 - 12),
        );
        let style =
            TextStyle::from((font(), 18)).color(&WHITE).pos(Pos::new(HPos::Center, VPos::Center));
        for (axis, names) in self.sides.into_iter().flatten().enumerate() {
            for (name, sign) in names.into_iter().zip([-1, 1]) {
                let mut place = middle;
                place[axis] += sign * reach[axis];
                area.draw_text(name, &style, place.into()).map_err(drawing_failed)?;
            }
        }
        Ok(())
    }
}
