use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::Progress;

type Listener = dyn Fn(Progress<'_>) + Send + Sync;

/// Follows long work, and stops it. Cancelling one clone cancels them all.
#[derive(Clone, Default)]
pub struct Control {
    pub(crate) cancel: Arc<AtomicBool>,
    listener: Option<Arc<Listener>>,
}

impl Control {
    /// Calls `listener` as the work goes on, from the threads that do it.
    #[must_use]
    pub fn on_progress(self, listener: impl Fn(Progress<'_>) + Send + Sync + 'static) -> Self {
        Self { listener: Some(Arc::new(listener)), ..self }
    }

    /// Makes the work end soon with [`ErrorKind::Cancelled`](crate::ErrorKind::Cancelled), leaving no partial file.
    pub fn cancel(&self) {
        self.cancel.store(true, Ordering::Relaxed);
    }

    /// The flag that [`cancel`](Self::cancel) sets, for a signal handler.
    pub fn flag(&self) -> Arc<AtomicBool> {
        self.cancel.clone()
    }

    pub(crate) fn report(&self, progress: Progress<'_>) {
        self.listener.iter().for_each(|listener| listener(progress));
    }
}
