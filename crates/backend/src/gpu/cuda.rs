//! Finding and opening an NVIDIA GPU. All that would make CubeCL panic is checked first.

use std::collections::BTreeMap;
use std::panic::catch_unwind;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use cudarc::driver::sys::{CUDA_VERSION, CUresult};
use cudarc::driver::{DriverError, result as driver};

use super::cube::{self, Alarm, CubeDriver};
use super::{Gpu, Queue, foreign, message};
use crate::{Adapter, AdapterKind, Device};

const LIBDEVICE: &str = "nvvm/libdevice/libdevice.10.bc";
/// Where CubeCL looks if `CUDA_PATH` is not set.
const TOOLKITS: [&str; 4] = ["/usr/local/cuda", "/opt/cuda", "/usr/lib/cuda", "/usr"];

fn dotted(version: u32) -> String {
    format!("{}.{}", version / 1000, version % 1000 / 10)
}

/// One for each index, if the driver and the toolkit will do.
pub(crate) fn adapters() -> Result<Vec<Adapter>, String> {
    let needed = format!("one for CUDA {} or later is needed", dotted(CUDA_VERSION));
    let Some(version) = foreign::cuda_driver_version() else {
        return Err(format!("no NVIDIA driver was found, and {needed}; install one or move to a GPU node"));
    };
    let found = format!("the NVIDIA driver for CUDA {}", dotted(version));
    if version < CUDA_VERSION {
        return Err(format!("{found} is too old, and {needed}; update it"));
    }
    let names = match names() {
        Ok(names) if !names.is_empty() => names,
        Ok(_) | Err(DriverError(CUresult::CUDA_ERROR_NO_DEVICE)) => {
            return Err(format!("{found} sees no GPU; check CUDA_VISIBLE_DEVICES, and that the job asks for a GPU"));
        }
        Err(DriverError(code)) => return Err(format!("{found} does not start ({code:?}); check it with nvidia-smi")),
    };
    check_toolkit().map_err(|missing| format!("{found} works, but {missing}"))?;
    let describe = |(index, name)| Adapter {
        device: Device::Cuda(index),
        name,
        kind: AdapterKind::Discrete,
        driver: format!("CUDA {}", dotted(version)),
    };
    Ok(names.into_iter().enumerate().map(describe).collect())
}

fn names() -> Result<Vec<String>, DriverError> {
    driver::init()?;
    (0..driver::device::get_count()?).map(|index| driver::device::get_name(driver::device::get(index)?)).collect()
}

fn check_toolkit() -> Result<(), String> {
    let roots: Vec<PathBuf> = match std::env::var_os("CUDA_PATH") {
        Some(named) => vec![named.into()],
        None => TOOLKITS.map(PathBuf::from).into(),
    };
    if roots.iter().any(|root| root.join(LIBDEVICE).is_file()) {
        return Ok(());
    }
    let roots: Vec<_> = roots.iter().map(PathBuf::as_path).map(Path::to_string_lossy).collect();
    Err(format!("the toolkit's {LIBDEVICE} is not under {}; set CUDA_PATH to a CUDA 12 toolkit", roots.join(" or ")))
}

pub(crate) fn open(index: usize) -> Result<&'static Gpu, String> {
    static OPENED: Mutex<BTreeMap<usize, &Gpu>> = Mutex::new(BTreeMap::new());
    let mut opened = OPENED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(gpu) = opened.get(&index) {
        return Ok(gpu);
    }
    let adapters = adapters()?;
    let Some(adapter) = adapters.get(index).cloned() else {
        return Err(format!("the last GPU that the driver sees is cuda:{}; name one of those", adapters.len() - 1));
    };
    cube::configure();
    let device = burn::tensor::Device::cuda(index);
    let driver = catch_unwind(std::panic::AssertUnwindSafe(|| CubeDriver::new(&device, Alarm::default())))
        .map_err(|panic| format!("{adapter} does not start: {}; check it with nvidia-smi", message(panic)))?;
    let gpu = Gpu::start(adapter, device, Queue::new(Box::new(driver)))?;
    opened.insert(index, gpu);
    Ok(gpu)
}
