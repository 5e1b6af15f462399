//! The progress bar of long commands.

use std::io;

use indicatif::{ProgressBar, ProgressStyle};
use lcembed_pipeline::Control;
use lcembed_pipeline::front_end::counted;

use crate::signals;

const STEPS: u64 = 10_000;

/// Runs `work` with a control that draws its progress, and that a signal cancels. The bar is drawn only on a terminal,
/// and not before the first report, so that a download can show its own.
pub fn watch<T>(work: impl FnOnce(Control) -> T) -> io::Result<T> {
    let style = ProgressStyle::with_template("{wide_bar} {percent}%  {msg}  {eta} left").expect("it is valid");
    let bar = if log::log_enabled!(log::Level::Info) { ProgressBar::new(STEPS) } else { ProgressBar::hidden() };
    let drawn = bar.clone().with_style(style);
    let control = Control::default().on_progress(move |now| {
        drawn.set_position((now.fraction * STEPS as f64) as u64);
        drawn.set_message(if now.stage == "embedding" { counted(now.count, "curve") } else { now.stage.to_owned() });
    });
    let _signals = signals::watch(control.clone())?;
    let outcome = work(control);
    bar.finish_and_clear();
    Ok(outcome)
}
