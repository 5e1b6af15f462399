//! The calls into GPU drivers that have no safe form.
#![allow(unsafe_code)]

use burn_cubecl::cubecl::client::Graph;
use burn_cubecl::cubecl::server::ServerError;

#[cfg(feature = "cuda")]
use super::cuda::Version;

/// Only for a graph that a [`Queue`](super::Queue) holds.
pub(super) fn replay(graph: &Graph) -> Result<(), ServerError> {
    // SAFETY: a queue is used only on its GPU's thread, so recording, uploads, replays and downloads share one stream.
    // The queue holds the inputs and outputs. The weights belong to whoever holds the `Program` that each launch
    // needs, and nothing writes to them. CubeCL keeps the pages of all other tensors for as long as the graph lives.
    unsafe { graph.replay() }
}

/// The newest CUDA that the driver supports; `None` without a driver.
#[cfg(feature = "cuda")]
pub(super) fn cuda_driver_version() -> Option<Version> {
    use cudarc::driver::sys::{cuDriverGetVersion, is_culib_present};

    let mut version = 0;
    // SAFETY: the first call only loads NVIDIA's library. The second needs no initialisation, and writes one integer.
    let found = unsafe { is_culib_present() && cuDriverGetVersion(&raw mut version).result().is_ok() };
    (found && version > 0).then_some(Version { major: version / 1000, minor: version % 1000 / 10 })
}

/// `None` without the library.
#[cfg(feature = "cuda")]
pub(super) fn nvrtc_version() -> Option<Version> {
    use cudarc::nvrtc::sys::{is_culib_present, nvrtcVersion};

    let (mut major, mut minor) = (0, 0);
    // SAFETY: the first call only loads NVIDIA's library, and the second writes two integers.
    let found = unsafe { is_culib_present() && nvrtcVersion(&raw mut major, &raw mut minor).result().is_ok() };
    found.then_some(Version { major, minor })
}

#[cfg(feature = "cuda")]
pub(super) fn compute_capability(index: usize) -> Option<Version> {
    use cudarc::driver::result::device;
    use cudarc::driver::sys::CUdevice_attribute::{
        CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR as MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR as MINOR,
    };

    let card = device::get(index.try_into().ok()?).ok()?;
    // SAFETY: the driver has just given out this device.
    let [major, minor] = [MAJOR, MINOR].map(|attribute| unsafe { device::get_attribute(card, attribute) }.ok());
    Some(Version { major: major?, minor: minor? })
}
