//! The two calls into GPU drivers that have no safe form.
#![allow(unsafe_code)]

use burn_cubecl::cubecl::client::Graph;
use burn_cubecl::cubecl::server::ServerError;

/// Only for a graph that a [`Queue`](super::Queue) holds.
pub(super) fn replay(graph: &Graph) -> Result<(), ServerError> {
    // SAFETY: a queue is used only on its GPU's thread, so recording, uploads, replays and downloads share one stream.
    // The queue holds the inputs and outputs. The weights belong to whoever holds the `Program` that each launch
    // needs, and nothing writes to them. CubeCL keeps the pages of all other tensors for as long as the graph lives.
    unsafe { graph.replay() }
}

/// The newest CUDA that the driver supports, such as 12040; `None` without a driver.
#[cfg(feature = "cuda")]
pub(super) fn cuda_driver_version() -> Option<u32> {
    use cudarc::driver::sys::{cuDriverGetVersion, is_culib_present};

    let mut version = 0;
    // SAFETY: the first call only loads NVIDIA's library. The second needs no initialisation, and writes one integer.
    let found = unsafe { is_culib_present() && cuDriverGetVersion(&raw mut version).result().is_ok() };
    u32::try_from(version).ok().filter(|&version| found && version > 0)
}
