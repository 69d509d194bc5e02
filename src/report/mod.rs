//! Results as pictures, charts and pages.

mod chart;
mod colour;
mod comparison;
pub(crate) mod convergence;
mod page;
mod views;

pub(crate) use chart::{Chart, svg};
pub(crate) use page::{Page, Section};
pub(crate) use views::{middle_slice, views};

pub(crate) use comparison::comparison;

use std::sync::Once;

/// A time such as `1.52 ms`.
pub(crate) fn duration(seconds: f64) -> String {
    let (value, unit) = match seconds {
        1.0.. => (seconds, "s"),
        1e-3.. => (seconds * 1e3, "ms"),
        _ => (seconds * 1e6, "µs"),
    };
    format!("{} {unit}", three_digits(value))
}

/// A share such as `12.5%`.
pub(crate) fn percent(share: f64) -> String {
    format!("{}%", three_digits(100.0 * share))
}

pub(crate) fn three_digits(value: f64) -> String {
    significant(value, 3)
}

/// So many significant digits, with an exponent only where it is shorter.
pub(crate) fn significant(value: f64, digits: usize) -> String {
    let decimals = digits as f64 - 1.0 - value.abs().log10().floor();
    match value.abs() {
        0.0 => "0".into(),
        1e-3.. if decimals > -3.0 => format!("{value:.0$}", decimals.max(0.0) as usize),
        _ => format!("{value:.0$e}", digits - 1),
    }
}

/// The font family of every drawing. Its metrics are built in, so none depends on the system's fonts.
fn font() -> &'static str {
    static REGISTER: Once = Once::new();
    REGISTER.call_once(|| {
        let registered = plotters::style::register_font(
            "sans-serif",
            plotters::style::FontStyle::Normal,
            epaint_default_fonts::UBUNTU_LIGHT,
        );
        assert!(registered.is_ok(), "the built-in font is valid");
    });
    "sans-serif"
}

fn drawing_failed(cause: impl std::fmt::Display) -> crate::Error {
    crate::Error::input(format!("the picture could not be drawn ({cause})"))
}
