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

struct Panel<'a> {
    title: String,
    values: ArrayView2<'a, f64>,
    scale: Scale,
    /// Whether its pixels are square. A sinogram's axes have no common unit.
    keeps_shape: bool,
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
        counts.index_axis(Axis(1), slice),
        image.index_axis(Axis(0), slice),
    );
    let last = history.rows().next_back();
    let difference = &image - &truth;
    let panels = [
        Panel { title, values: truth, scale: Scale::heat(truth), keeps_shape: true },
        Panel {
            title: "Sinogram".into(),
            values: counts,
            scale: Scale::heat(counts),
            keeps_shape: false,
        },
        Panel {
            title: last
                .as_ref()
                .map_or("Result".into(), |row| format!("Result, iteration {}", row.iteration)),
            values: image,
            scale: Scale::heat(truth),
            keeps_shape: true,
        },
        Panel {
            title: "Result − truth".into(),
            values: difference.view(),
            scale: Scale::signed(&difference),
            keeps_shape: true,
        },
    ];

    let width = MARGIN + panels.len() as u32 * (SIDE + MARGIN);
    let mut canvas =
        RgbImage::from_pixel(width + CHART * u32::from(last.is_some()), HEIGHT, Rgb([255; 3]));
    for (index, panel) in (0..).zip(&panels) {
        panel.draw(&mut canvas, MARGIN + index * (SIDE + MARGIN))?;
    }
    let size = canvas.dimensions();
    let area = BitMapBackend::with_buffer(&mut canvas, size).into_drawing_area();
    if last.is_some() {
        convergence::overview(history).draw(&area.split_horizontally(width).1)?;
    }
    drop(area);
    Ok(canvas)
}

impl Panel<'_> {
    fn draw(&self, canvas: &mut RgbImage, left: u32) -> Result<()> {
        let painted = self.scale.paint(self.values);
        let longest = painted.width().max(painted.height());
        let [width, height] = [painted.width(), painted.height()]
            .map(|side| if self.keeps_shape { (side * SIDE / longest).max(1) } else { SIDE });
        let fitted = imageops::resize(
            &painted,
            width,
            height,
            if longest > SIDE { FilterType::Triangle } else { FilterType::Nearest },
        );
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
        Ok(())
    }
}
