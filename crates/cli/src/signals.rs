//! SIGINT, SIGTERM and SIGHUP stop a job within two seconds, and leave no temporary file.

use std::io;

use lcembed_pipeline::Control;

/// Cancels `control` on a signal, until the result is dropped.
#[cfg(unix)]
pub fn watch(control: Control) -> io::Result<impl Sized> {
    use std::sync::mpsc::{self, RecvTimeoutError};
    use std::time::Duration;

    use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
    use signal_hook::iterator::{Handle, Signals};

    /// How long a job gets to stop by itself. One batch of a large model, or a download, takes longer.
    const GRACE: Duration = Duration::from_millis(500);

    struct Watch {
        signals: Handle,
        _is_running: mpsc::Sender<()>,
    }

    impl Drop for Watch {
        fn drop(&mut self) {
            self.signals.close();
        }
    }

    // With SIGXFSZ caught, a write past the file size limit fails as on a full disk, instead of killing the process.
    let mut signals = Signals::new([SIGINT, SIGTERM, SIGXFSZ])?;
    if is_ignored(SIGHUP) == Some(false) {
        signals.add_signal(SIGHUP)?;
    }
    let (_is_running, ended) = mpsc::channel();
    let watch = Watch { signals: signals.handle(), _is_running };
    std::thread::Builder::new().name("signals".to_owned()).spawn(move || {
        if signals.forever().any(|signal| signal != SIGXFSZ) {
            control.cancel();
            if ended.recv_timeout(GRACE) == Err(RecvTimeoutError::Timeout) {
                lcembed_common::atomic::remove_pending_files();
                crate::logging::report("interrupted");
                signal_hook::low_level::exit(1);
            }
        }
    })?;
    Ok(watch)
}

/// A handler would undo `nohup`, which ignores SIGHUP. Only Linux tells without `unsafe`.
#[cfg(unix)]
fn is_ignored(signal: i32) -> Option<bool> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?;
    Some(u64::from_str_radix(mask.trim(), 16).ok()? & (1 << (signal - 1)) != 0)
}

/// Cancels `control` on Ctrl-C.
#[cfg(not(unix))]
pub fn watch(control: Control) -> io::Result<impl Sized> {
    signal_hook::flag::register(signal_hook::consts::SIGINT, control.flag())
}
