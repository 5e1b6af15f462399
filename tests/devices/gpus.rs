//! The GPUs under test.

use std::sync::{Mutex, MutexGuard, PoisonError};

use lcembed::Device;
use lcembed_backend::Backend;
use lcembed_backend::gpu::Counts;

/// The GPUs in `LCEMBED_TEST_DEVICES`, or else wgpu. Counts are kept for a whole GPU, so tests take turns.
pub fn gpus() -> (MutexGuard<'static, ()>, Vec<Device>) {
    static TURN: Mutex<()> = Mutex::new(());
    let default = if cfg!(feature = "wgpu") { "wgpu" } else { "cuda" };
    let names = std::env::var("LCEMBED_TEST_DEVICES").unwrap_or_default();
    let named = names.split(',').filter(|name| name.starts_with("cuda") || *name == "wgpu").collect::<Vec<_>>();
    let names = if named.is_empty() { vec![default] } else { named };
    (TURN.lock().unwrap_or_else(PoisonError::into_inner), names.iter().map(|name| name.parse().unwrap()).collect())
}

pub fn counts(device: Device) -> Counts {
    Backend::open(device).unwrap().gpu().unwrap().install(|queue| queue.counts()).unwrap()
}
