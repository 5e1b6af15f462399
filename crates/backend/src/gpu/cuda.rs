//! Finding and opening an NVIDIA GPU. All that would make CubeCL panic is checked first.

use std::collections::BTreeMap;
use std::fmt;
use std::panic::catch_unwind;
use std::sync::{Mutex, PoisonError};

use cudarc::driver::sys::CUresult;
use cudarc::driver::{DriverError, result as driver};

use super::cube::{self, Alarm, CubeDriver};
use super::{Gpu, foreign, message};
use crate::{Adapter, AdapterKind, Device, DeviceError};

/// The oldest CUDA of both the driver and NVRTC. cudarc loads each function when it is first called, so a build for a
/// newer one runs on this.
const OLDEST: Version = Version { major: 12, minor: 2 };
/// NVRTC 13 compiles for nothing older than Turing.
const OLDEST_CARD_OF_NVRTC_13: Version = Version { major: 7, minor: 5 };
const BLACKWELL: Version = Version { major: 10, minor: 0 };
const OLDEST_NVRTC_FOR_BLACKWELL: Version = Version { major: 12, minor: 8 };
const OLDEST_CARD_WITH_TENSOR_CORES: Version = Version { major: 7, minor: 0 };
/// What the kernels for tensor cores include. NVIDIA's Python packages have the last apart from the others.
const TENSOR_CORE_HEADERS: [&str; 3] = ["cuda_fp16.h", "mma.h", "crt/mma.h"];

/// A release of CUDA, or a card's compute capability.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Version {
    pub major: i32,
    pub minor: i32,
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

/// One for each index, if the driver and NVRTC will do. Errors name `device`.
pub(crate) fn adapters(device: Device) -> Result<Vec<Adapter>, DeviceError> {
    let needed = format!("one for CUDA {OLDEST} or later is needed");
    let Some(version) = foreign::cuda_driver_version() else {
        return Err(
            device.absent(format!("no NVIDIA driver was found, and {needed}; install one or move to a GPU node"))
        );
    };
    let found = format!("the NVIDIA driver for CUDA {version}");
    if version < OLDEST {
        return Err(device.refused(format!("{found} is too old, and {needed}; update it")));
    }
    let names = match names() {
        Ok(names) if !names.is_empty() => names,
        Ok(_) | Err(DriverError(CUresult::CUDA_ERROR_NO_DEVICE)) => {
            let fix = "check CUDA_VISIBLE_DEVICES, and that the job asks for a GPU";
            return Err(device.absent(format!("{found} sees no GPU; {fix}")));
        }
        Err(DriverError(code)) => {
            return Err(device.refused(format!("{found} does not start ({code:?}); check it with nvidia-smi")));
        }
    };
    let nvrtc = check_nvrtc(version).map_err(|problem| device.refused(format!("{found} works, but {problem}")))?;
    let describe = |(index, name)| Adapter {
        device: Device::Cuda(index),
        name,
        kind: AdapterKind::Discrete,
        driver: format!("CUDA {version}, NVRTC {nvrtc}"),
        vendor: Adapter::NVIDIA,
    };
    Ok(names.into_iter().enumerate().map(describe).collect())
}

fn names() -> Result<Vec<String>, DriverError> {
    driver::init()?;
    (0..driver::device::get_count()?).map(|index| driver::device::get_name(driver::device::get(index)?)).collect()
}

/// NVRTC compiles each kernel to PTX, which a driver accepts only up to its own version.
fn check_nvrtc(driver: Version) -> Result<Version, String> {
    let fix = format!("put the libnvrtc of a CUDA toolkit from {OLDEST} to {driver} first on LD_LIBRARY_PATH");
    match foreign::nvrtc_version() {
        None => Err(format!("NVRTC was not found; {fix}")),
        Some(nvrtc) if nvrtc < OLDEST => Err(format!("NVRTC {nvrtc} is too old; {fix}")),
        Some(nvrtc) if nvrtc > driver => Err(format!("NVRTC {nvrtc} is too new for it; {fix}")),
        // CubeCL panics without a folder to look for headers in, though float32 kernels include none.
        Some(_) if cubecl_cuda::install::cuda_path().is_none() => {
            Err("CUDA_PATH is not set; set it to the toolkit, or to any folder if there is none".into())
        }
        Some(nvrtc) => Ok(nvrtc),
    }
}

fn check_card(index: usize, adapter: &Adapter) -> Result<(), String> {
    match foreign::nvrtc_version().zip(foreign::compute_capability(index)) {
        Some((nvrtc, card)) if nvrtc.major >= 13 && card < OLDEST_CARD_OF_NVRTC_13 => Err(format!(
            "NVRTC {nvrtc} is too new for {} (compute capability {card}); put the libnvrtc of CUDA 12 first on \
             LD_LIBRARY_PATH",
            adapter.name
        )),
        Some((nvrtc, card)) if nvrtc < OLDEST_NVRTC_FOR_BLACKWELL && card >= BLACKWELL => Err(format!(
            "NVRTC {nvrtc} is too old for {} (compute capability {card}); put the libnvrtc of CUDA \
             {OLDEST_NVRTC_FOR_BLACKWELL} or later first on LD_LIBRARY_PATH",
            adapter.name
        )),
        _ => Ok(()),
    }
}

/// For a GPU that is open.
pub(crate) fn check_tensor_cores(index: usize) -> Result<(), DeviceError> {
    let (device, folder) = (Device::Cuda(index), cubecl_cuda::install::include_path());
    if foreign::compute_capability(index).is_some_and(|card| card < OLDEST_CARD_WITH_TENSOR_CORES) {
        return Err(device.refused("it has no tensor cores for float16; use float32"));
    }
    let Some(missing) = TENSOR_CORE_HEADERS.into_iter().find(|header| !folder.join(header).exists()) else {
        return Ok(());
    };
    Err(device.refused(format!(
        "float16 needs the toolkit's headers, and {} has no {missing}; set CUDA_PATH to a whole toolkit, or to the folder \
         nvidia/cu13 after `pip install nvidia-cuda-runtime nvidia-cuda-crt`",
        folder.display()
    )))
}

pub(crate) fn open(index: usize) -> Result<&'static Gpu, DeviceError> {
    static OPENED: Mutex<BTreeMap<usize, &Gpu>> = Mutex::new(BTreeMap::new());
    let mut opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(gpu) = opened.get(&index) {
        return Ok(gpu);
    }
    let device = Device::Cuda(index);
    let adapters = adapters(device)?;
    let Some(adapter) = adapters.get(index).cloned() else {
        let last = adapters.len() - 1;
        return Err(device.absent(format!("the last GPU that the driver sees is cuda:{last}; name one of those")));
    };
    if !opened.is_empty() {
        cube::stop_recording();
    }
    let gpu = start(index, adapter).map_err(|cause| device.refused(cause))?;
    opened.insert(index, gpu);
    Ok(gpu)
}

fn start(index: usize, adapter: Adapter) -> Result<&'static Gpu, String> {
    check_card(index, &adapter)?;
    cube::configure();
    let device = burn::tensor::Device::cuda(index);
    let driver = catch_unwind(std::panic::AssertUnwindSafe(|| CubeDriver::new(&device, &adapter, Alarm::default())))
        .map_err(|panic| format!("{adapter} does not start: {}; check it with nvidia-smi", message(panic)))?;
    Gpu::start(adapter, device, Box::new(driver))
}
