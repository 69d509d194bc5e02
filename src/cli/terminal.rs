//! Remarks, the progress bar and Ctrl-C, on standard error.

use std::io::Write;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Once, OnceLock};

use indicatif::{ProgressBar, ProgressStyle};

use crate::jobs::Feedback;

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub(super) struct Terminal {
    /// indicatif draws it only on a terminal.
    bar: OnceLock<ProgressBar>,
}

impl Terminal {
    pub fn new() -> Self {
        Self { bar: OnceLock::new() }
    }

    pub fn say(&self, label: &str, text: &str) {
        let print = || drop(writeln!(std::io::stderr(), "{label}: {}", printable(text)));
        match self.bar.get() {
            Some(bar) => bar.suspend(print),
            None => print(),
        }
    }

    pub fn was_interrupted(&self) -> bool {
        INTERRUPTED.load(Ordering::Relaxed)
    }

    pub fn clear(&self) {
        self.bar.get().inspect(|bar| bar.finish_and_clear());
    }
}

impl Feedback for Terminal {
    fn remark(&self, text: &str) {
        self.say("note", text);
    }

    fn progress(&self, done: usize, limit: usize) -> ControlFlow<()> {
        catch_ctrl_c();
        let bar = self.bar.get_or_init(|| {
            let style =
                ProgressStyle::with_template("{bar:40} iteration {pos} of {len}, {eta} left")
                    .expect("a valid template");
            ProgressBar::new(limit as u64).with_style(style)
        });
        bar.set_position(done as u64);
        if self.was_interrupted() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

/// From the first iteration on there is something to save. Before it, Ctrl-C just ends the program.
fn catch_ctrl_c() {
    static HANDLER: Once = Once::new();
    HANDLER.call_once(|| {
        // If another handler is there, Ctrl-C keeps the meaning that it has.
        let _ = ctrlc::set_handler(|| {
            if INTERRUPTED.swap(true, Ordering::Relaxed) {
                std::process::exit(super::Status::Interrupted as i32);
            }
            let _ = writeln!(std::io::stderr(), "\nnote: interrupted; finishing this iteration and saving it (Ctrl-C again quits at once)");
        });
    });
}

/// Escapes control characters, so that a file's name or text cannot command the terminal.
pub(super) fn printable(text: &str) -> String {
    text.chars()
        .map(|character| {
            if character.is_control() {
                character.escape_default().to_string()
            } else {
                character.to_string()
            }
        })
        .collect()
}
