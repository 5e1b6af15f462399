//! The progress bar of long commands.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use lcembed_pipeline::Progress;
use lcembed_pipeline::describe::counted;

const STEPS: u64 = 10_000;

/// Draws on a terminal only, and not before it is first set, so that a download can show its own. Dropping clears it.
pub struct Bar(ProgressBar);

pub fn bar() -> Bar {
    if !log::log_enabled!(log::Level::Info) {
        return Bar(ProgressBar::hidden());
    }
    let style =
        ProgressStyle::with_template("{wide_bar} {percent}%  {msg}  {eta} left").expect("the template is valid");
    Bar(ProgressBar::new(STEPS).with_style(style).with_finish(ProgressFinish::AndClear))
}

impl Bar {
    /// `fraction` runs from 0 to 1.
    pub fn set(&self, fraction: f64, message: String) {
        self.0.set_position((fraction * STEPS as f64) as u64);
        self.0.set_message(message);
    }

    pub fn show_job(&self, progress: Progress) {
        self.set(progress.fraction, counted(progress.curves, "curve"));
    }
}
